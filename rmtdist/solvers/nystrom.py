"""Nyström's approximation from a few columns, as a preconditioner for every shift at once."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, lapack, solve_triangular

from rmtdist.solvers.thin import combinations, overlaps
from rmtdist.tiles.strips import strips_of

_STRIP = 2048
_ROUNDING_UNITS = 30
_ROUNDS = 0.2, 0.3, 0.5  # shares of the columns
_HARMLESS_CONDITION = 10
_MOST_ISOLATED = 10
_CLEARLY_NEGATIVE = -0.05  # of the mean diagonal entry


class Nystrom:
    """``K ≈ F Fᵀ`` (Frangella, Tropp and Udell), for shifts from ``least_shift`` up.

    Up to ``count`` columns are drawn in rounds, each in proportion to the diagonal of what is still
    missed, as in randomly pivoted Cholesky. F is empty if K proves not to be ``definite``.

    Parameters
    ----------
    diagonal, columns
        K's diagonal, in its precision, and a function from sorted positions to its columns.
    centered
        Approximate ``P K P``, where P removes a vector's mean.
    """

    def __init__(
        self,
        diagonal: np.ndarray,
        columns: Callable[[np.ndarray], np.ndarray],
        count: int,
        least_shift: float,
        rng: np.random.Generator,
        *,
        centered: bool,
    ) -> None:
        n, dtype = len(diagonal), diagonal.dtype
        self.centered, self._rounding = centered, _ROUNDING_UNITS * np.finfo(dtype).eps
        self._strips = strips_of(n, _STRIP)
        self._missed = diagonal.astype(np.float64)
        factor, pivots = self._grown(np.empty((count, n), dtype), columns, least_shift, rng)
        self.definite = bool(self._missed.min() >= _CLEARLY_NEGATIVE * abs(diagonal).mean())
        self._factor = factor if self.definite else np.empty((0, n), dtype)
        self._missed = self._missed.clip(0) if self.definite else abs(diagonal)
        self._unexplained = np.zeros(n, dtype)
        if len(self._factor):  # a chosen row explains itself, so ask what the other chosen miss
            inverse = np.triu(lapack.dtrtri(factor[:, pivots])[0])
            most = _MOST_ISOLATED * self._missed.max()  # none, if F is the whole kernel
            self._unexplained[pivots] = (1 / np.vecdot(inverse, inverse)).clip(0, most)
        self._values = self._orthogonalise()

    def __call__(self, residuals: np.ndarray, shift: float) -> np.ndarray:
        """A multiple of about ``(K + shift)⁻¹`` times each row."""
        # What F misses acts as a further shift: the mean of its eigenvalues.
        inverses = 1 / (self._values + self._resolved(shift + self._missed.mean()))
        return residuals - combinations(overlaps(residuals, self._factor) * inverses, self._factor)

    def variances(self, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's variance given the others, in a Gaussian process with noise ``shift``.

        That is ``1 / (K + shift)⁻¹ᵢᵢ - shift``. Returns a lower bound, from F alone, and an
        estimate that takes what F misses as noise. Both are ``(shift, row)``.
        """
        dtype, n = self._factor.dtype, len(self._missed)
        noises = self._resolved(np.append(shifts, shifts + self._missed.mean()))[:, None]
        inverses = (1 / (self._values + noises)).astype(dtype)
        variances = np.empty((len(noises), n), dtype)
        for rows in self._strips:
            leverages = inverses @ self._factor[:, rows] ** 2 + self.centered / n
            variances[:, rows] = noises * leverages / (1 - leverages).clip(self._rounding)
        least, likely = np.split(variances, 2)
        likely += self._missed
        return least, np.hypot(likely, self._unexplained, out=likely)

    def _resolved(self, shifts: float | np.ndarray) -> np.ndarray:
        """The rounding of the largest eigenvalue hides smaller shifts."""
        return np.maximum(shifts, self._rounding / 10 * self._values.max(initial=1e-30))

    def _grown(
        self,
        factor: np.ndarray,
        columns: Callable[[np.ndarray], np.ndarray],
        least_shift: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, list[int]]:
        """The rows of Fᵀ, in as much of ``factor`` as they need, and the column that gave each."""
        pivots: list[int] = []
        missed, rank, noise = self._missed, 0, self._rounding * abs(self._missed)
        for share in _ROUNDS:
            weights = np.where(missed > noise, missed, 0)
            size = min(int(share * len(factor)), int(np.count_nonzero(weights)))
            if not size or weights.sum() < _HARMLESS_CONDITION * least_shift:
                break
            chosen = np.sort(rng.choice(len(weights), size, False, weights / weights.sum()))
            block, known = columns(chosen).T, factor[:rank, chosen].T
            for rows in self._strips:
                block[:, rows] -= known @ factor[:rank, rows]
            whitening, order = _whitening(block[:, chosen], noise[chosen])
            pivots += chosen[order].tolist()
            new = slice(rank, rank := rank + len(whitening))
            for rows in self._strips:
                factor[new, rows] = part = whitening @ block[:, rows]
                missed[rows] -= np.einsum("ij,ij->j", part, part)
            del block
        return factor[:rank], pivots

    def _orthogonalise(self) -> np.ndarray:
        """Rotate F until its columns are orthogonal. Returns their squared lengths."""
        factor = self._factor
        if not len(factor):
            return np.empty(0)
        if self.centered:
            factor -= factor.mean(axis=1, dtype=np.float64, keepdims=True).astype(factor.dtype)
        gram = np.zeros((len(factor), len(factor)))
        for rows in self._strips:
            gram += factor[:, rows] @ factor[:, rows].T
        values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        rotation = vectors.T.astype(factor.dtype)
        for rows in self._strips:
            factor[:, rows] = rotation @ factor[:, rows]
        return values.clip(0)


def _whitening(block: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """W with ``W block Wᵀ = I``, and the rows that it uses: those clear of rounding ``noise``."""
    units = noise**-0.5
    root, order, rank, _ = lapack.dpstrf(block * units * units[:, None], lower=True, tol=1)
    whitening = np.zeros((rank, len(block)))
    whitening[:, order[:rank] - 1] = solve_triangular(root[:rank, :rank], np.eye(rank), lower=True)
    return (whitening * units).astype(block.dtype), order[:rank] - 1
