"""A dense symmetric matrix rotated to a band, after which each shifted system costs almost nothing.

This is the first stage of a two-stage eigensolver (Bischof, Lang and Sun), and all of its 4m³/3
operations are matrix products. LAPACK's reduction to three diagonals does half of them at the
speed of memory, and an eigendecomposition needs room for three matrices.
"""

import numpy as np
from scipy.linalg import lapack

from rmtdist.tiles.strips import strips_of

_WIDEST_BAND = 128
_STRIP = 256
_NUDGE = 1e-3


class Banded:
    """``A = Q B Qᵀ`` for a float64 matrix, whose memory it takes over to hold Q."""

    def __init__(self, matrix: np.ndarray, width: int | None = None) -> None:
        side = len(matrix)
        self._matrix = matrix = matrix if matrix.flags.c_contiguous else matrix.T
        self._width = width = min(width or min(max(side // 32, 8), _WIDEST_BAND), side - 1)
        self._factors = {top: self._reduce(top) for top in range(width, side - 1, max(width, 1))}
        self._band = np.zeros((width + 1, side), order="F")
        for offset in range(width + 1):
            self._band[offset, : side - offset] = matrix.diagonal(-offset)

    def rotated(self, vectors: np.ndarray, *, back: bool = False) -> np.ndarray:
        """``Qᵀ vectors``, or with ``back``, ``Q vectors``."""
        vectors = np.array(vectors, np.float64)
        for top in sorted(self._factors, reverse=back):
            reflectors, factor = self._reflectors(top), self._factors[top]
            overlap = reflectors.T @ vectors[top:]
            vectors[top:] -= reflectors @ ((factor if back else factor.T) @ overlap)
        return vectors

    def solve(self, shift: float, right: np.ndarray) -> tuple[np.ndarray, float]:
        """``(B + shift)⁻¹ right`` and ``shift · tr (B + shift)⁻¹``. NaN unless it is definite."""
        below, at, above = (self._cholesky(shift * (1 + step)) for step in (-_NUDGE, 0, _NUDGE))
        if below is None or at is None or above is None:
            return np.full(right.shape, np.nan), np.nan
        # The trace of the inverse is the slope of the log-determinant.
        return lapack.dpbtrs(at, right, lower=True)[0], np.log(above[0] / below[0]).sum() / _NUDGE

    def _cholesky(self, shift: float) -> np.ndarray | None:
        band = self._band.copy("F")
        band[0] += shift
        factor, failed = lapack.dpbtrf(band, lower=True, overwrite_ab=True)
        return None if failed else factor

    def _reflectors(self, top: int) -> np.ndarray:
        count = min(self._width, len(self._matrix) - top)
        reflectors = self._matrix[top:, top - self._width :][:, :count].copy()
        reflectors[:count] = np.tril(reflectors[:count], -1) + np.eye(count)
        return reflectors

    def _reduce(self, top: int) -> np.ndarray:
        """Clear the columns left of ``top`` below the band, by ``I - V T Vᵀ``. Returns T."""
        panel, rest = self._matrix[top:, top - self._width : top], self._matrix[top:, top:]
        panel[:], factor, _ = lapack.dgeqrt(min(panel.shape), panel)
        reflectors = self._reflectors(top)
        weighted, image = reflectors @ factor, np.zeros(reflectors.shape)
        # Only the lower triangle is kept up, a strip of rows at a time.
        strips = strips_of(len(rest), _STRIP)
        for rows in strips:
            corner, beside = np.tril(rest[rows, rows]), rest[rows, : rows.start]
            image[rows] += (corner + np.tril(corner, -1).T) @ weighted[rows]
            image[rows] += beside @ weighted[: rows.start]
            image[: rows.start] += beside.T @ weighted[rows]
        image -= reflectors @ (0.5 * (weighted.T @ image))
        left, right = np.hstack([reflectors, image]), np.hstack([image, reflectors])
        for rows in strips:
            rest[rows, : rows.stop] -= left[rows] @ right[: rows.stop].T
        return factor
