"""A dense symmetric matrix rotated to a band, after which each shifted system costs almost nothing.

This is the first stage of a two-stage eigensolver (Bischof, Lang and Sun), and all of its 4m³/3
operations are matrix products. LAPACK's reduction to three diagonals does half of them at the
speed of memory, and an eigendecomposition needs room for three matrices.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, compute
from rmtdist.runtime.threads import single_threaded_blas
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
        # NumPy's BLAS and SciPy's each spin their idle threads, against the other's busy ones.
        with single_threaded_blas():
            tops = range(width, side - 1, max(width, 1))
            self._factors = {top: self._reduce(top) for top in tops}
        self._band = np.zeros((width + 1, side), order="F")
        for offset in range(width + 1):
            self._band[offset, : side - offset] = matrix.diagonal(-offset)

    def rotated(self, vectors: np.ndarray, *, back: bool = False) -> np.ndarray:
        """``Qᵀ vectors``, or with ``back``, ``Q vectors``."""
        vectors = np.array(vectors, np.float64)

        def rotate(columns: slice) -> None:
            for top in sorted(self._factors, reverse=back):
                reflectors, factor = self._reflectors(top), self._factors[top]
                overlap = reflectors.T @ vectors[top:, columns]
                vectors[top:, columns] -= reflectors @ ((factor if back else factor.T) @ overlap)

        _on_every_thread(rotate, strips_of(vectors.shape[1], _STRIP))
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
        weighted, image = reflectors @ factor, np.empty(reflectors.shape)
        # Only the lower triangle is kept up, a strip of rows at a time.
        strips = strips_of(len(rest), _STRIP)

        def multiply(rows: slice) -> None:
            corner = np.tril(rest[rows, rows])
            image[rows] = (corner + np.tril(corner, -1).T) @ weighted[rows]
            image[rows] += rest[rows, : rows.start] @ weighted[: rows.start]
            image[rows] += rest[rows.stop :, rows].T @ weighted[rows.stop :]

        def update(rows: slice) -> None:
            rest[rows, : rows.stop] -= left[rows] @ right[: rows.stop].T

        _on_every_thread(multiply, strips)
        image -= reflectors @ (0.5 * (weighted.T @ image))
        left, right = np.hstack([reflectors, image]), np.hstack([image, reflectors])
        _on_every_thread(update, strips)
        return factor


def _on_every_thread(function: Callable[[slice], None], parts: list[slice]) -> None:
    threads = min(local_threads(), len(parts))
    shares = [map(function, parts[i::threads]) for i in range(threads)]
    compute([Task(partial(list, share)) for share in shares], local=True)
