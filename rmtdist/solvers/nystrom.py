"""Nyström's approximation from a few columns, as a preconditioner for every shift at once."""

import numpy as np
from scipy.linalg import eigh, lapack, solve_triangular

from rmtdist.solvers.thin import combinations, overlaps

_STRIP = 2048
_ROUNDING_UNITS = 30


class Nystrom:
    """``K ≈ F Fᵀ`` (Frangella, Tropp and Udell), with F in the memory of ``columns``.

    Parameters
    ----------
    columns, positions
        ``K[:, positions]``. Those that rounding makes dependent, or indefinite, are left out.
    centered
        Precondition ``P K P``, where P removes a vector's mean.
    """

    def __init__(self, columns: np.ndarray, positions: np.ndarray, *, centered: bool) -> None:
        block, dtype = columns[positions].astype(np.float64), columns.dtype
        diagonal = block.diagonal().copy()
        least = _ROUNDING_UNITS * np.finfo(dtype).eps * abs(diagonal).max()
        root, order, rank, _ = lapack.dpstrf(block, lower=True, tol=least)
        whitening = np.zeros((len(block), rank), dtype)
        whitening[order[:rank] - 1] = solve_triangular(
            root[:rank, :rank], np.eye(rank), lower=True
        ).T
        self._factor = factor = columns[:, :rank]
        self.explained = np.empty(len(columns))
        """What the other chosen rows explain of each row's diagonal entry."""
        strips = [slice(start, start + _STRIP) for start in range(0, len(columns), _STRIP)]
        for rows in strips:
            factor[rows] = columns[rows] @ whitening
            self.explained[rows] = np.vecdot(factor[rows], factor[rows])
        if centered:
            factor -= factor.mean(axis=0, dtype=np.float64).astype(dtype)
        gram = sum((factor[rows].T @ factor[rows]).astype(np.float64) for rows in strips)
        values, self._vectors = eigh(gram, driver="evd") if rank else (np.empty(0), gram)
        self._values = values.clip(0)
        # What F misses acts as a further shift: the mean of its eigenvalues.
        self._missed = max(diagonal.mean() - self.explained.mean(), 0)
        used = whitening[order[:rank] - 1].astype(np.float64)
        self.explained[positions[order[:rank] - 1]] -= 1 / np.vecdot(used, used)

    def __call__(self, residuals: np.ndarray, shift: float) -> np.ndarray:
        """A multiple of about ``(K + shift)⁻¹`` times each row."""
        dtype = self._factor.dtype
        weights = overlaps(residuals, self._factor.T) @ self._vectors
        # The rounding of the largest eigenvalue limits how far it can be scaled down.
        floor = _ROUNDING_UNITS * np.finfo(dtype).eps * self._values.max(initial=0)
        weights /= self._values + max(shift + self._missed, floor)
        return residuals - combinations(weights @ self._vectors.T, self._factor.T)
