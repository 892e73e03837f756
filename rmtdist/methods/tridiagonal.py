"""Every eigenvalue of a dense symmetric matrix, and a few eigenvectors if they prove needed.

One reduction to tridiagonal form serves both, in the matrix's own memory. A full ``eigh`` takes
over twice as long and room for three matrices.
"""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from rmtdist.runtime.threads import single_threaded_blas

_SIDE_WORTH_THREADS = 1000


class Tridiagonal:
    """Reduces a symmetric float64 matrix, destroying it. ``values`` are largest first."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._side = len(matrix)
        columns = matrix if matrix.flags.f_contiguous else matrix.T
        work, _ = lapack.dsytrd_lwork(self._side, lower=True)
        with self._threads():
            self._reflectors, self._diagonal, self._beside, self._factors, _ = lapack.dsytrd(
                columns, lower=True, lwork=int(work), overwrite_a=True
            )
        self.values = eigvalsh_tridiagonal(self._diagonal, self._beside, lapack_driver="sterf")[
            ::-1
        ]

    def vectors(self, count: int) -> np.ndarray:
        """The eigenvectors of the ``count`` largest values, one a row."""
        side = self._side
        size = abs(self.values).max()
        if side == 1 or not count or not size:
            return np.eye(count, side)
        with self._threads():
            # Inverse iteration could overflow in the data's own units.
            reduced, failed = lapack.dstein(
                self._diagonal / size,
                self._beside / size,
                self.values[:count][::-1] / size,
                np.ones(side, np.int32),  # every value belongs to one block, the whole matrix
                np.full(side, side, np.int32),
            )
            if failed:
                raise np.linalg.LinAlgError(f"{failed} eigenvectors did not converge.")
            # The reflectors are those of a QR factorisation that starts one row down. Viewing the
            # memory from one element on avoids a copy, and brings in the unused top row as a last.
            self._reflectors[0] = 0
            flat = self._reflectors.ravel(order="F")[1 : 1 + side * (side - 1)]
            rotated, _, _ = lapack.dormqr(
                "L",
                "N",
                flat.reshape((side, side - 1), order="F"),
                self._factors,
                np.roll(reduced, -1, axis=0),
                lwork=64 * (count + 65),
            )
        return np.roll(rotated, 1, axis=0).T[::-1].copy()

    def _threads(self) -> AbstractContextManager[None]:
        return single_threaded_blas() if self._side < _SIDE_WORTH_THREADS else nullcontext()


def largest_signs(vectors: np.ndarray) -> np.ndarray:
    """The sign of each row's largest entry, by which an eigenvector is given a direction."""
    return np.sign(vectors[np.arange(len(vectors)), abs(vectors).argmax(axis=1)])
