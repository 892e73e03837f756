"""One tile of a kernel matrix from two runs of prepared rows, dense or under a mask.

A tile stands for itself plus its mirror image, so whatever lies across the matrix's diagonal is
stored halved. The diagonal itself is left at zero: the operator holds it exactly.
"""

from typing import NamedTuple

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.kernels import Kernel
from rmtdist.tiles.masks import Mask

_SMALLEST_SIDE_FOR_BLAS = 8


class Rows(NamedTuple):
    """Prepared rows, their squared norms, and their positions in the matrix."""

    values: np.ndarray
    norms: np.ndarray
    positions: range

    def at(self, positions: range) -> "Rows":
        part = slice(positions.start - self.positions.start, positions.stop - self.positions.start)
        return Rows(self.values[part], self.norms[part], positions)


def dense_tile(kernel: Kernel, offset: float, rows: Rows, columns: Rows, out: np.ndarray) -> None:
    """Fill ``out`` with the kernel's values less ``offset``."""
    # NumPy sees when both operands are the same rows, and does half the work.
    np.matmul(rows.values, columns.values.T, out=out)
    values = kernel(out[None], rows.norms[None], columns.norms[None])[0]
    if offset or not np.may_share_memory(values, out):
        np.subtract(values, offset, out=out)
    if rows.positions == columns.positions:
        out *= 0.5
        np.fill_diagonal(out, 0)


def masked_tile(
    kernel: Kernel, mask: Mask, weight: float, rows: Rows, columns: Rows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kept squares, times ``weight`` off the diagonal, with their offsets and columns."""
    side = mask.side
    offsets, kept = mask.pattern(rows.positions, columns.positions)
    strips = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    squares = np.empty((len(kept), side, side), rows.values.dtype)
    inner_products = _by_blas if side >= _SMALLEST_SIDE_FOR_BLAS else _by_loops
    inner_products(rows.values, columns.values, strips, kept, squares)
    left = rows.norms.reshape(-1, side).take(strips, axis=0)
    squares = kernel(squares, left, columns.norms.reshape(-1, side).take(kept, axis=0))
    if weight != 1:
        squares *= weight
    if rows.positions == columns.positions:
        squares[strips == kept] *= (1 - np.eye(side)) / (2 * weight)
    return squares, offsets, kept


@compiled
def _by_blas(
    left: np.ndarray, right: np.ndarray, strips: np.ndarray, kept: np.ndarray, out: np.ndarray
) -> None:
    side = out.shape[1]
    for t in range(len(kept)):
        i, j = strips[t] * side, kept[t] * side
        np.dot(left[i : i + side], right[j : j + side].T, out[t])


@compiled
def _by_loops(
    left: np.ndarray, right: np.ndarray, strips: np.ndarray, kept: np.ndarray, out: np.ndarray
) -> None:
    side = out.shape[1]
    for t in range(len(kept)):
        for i in range(side):
            for j in range(side):
                x, y = left[strips[t] * side + i], right[kept[t] * side + j]
                total = out.dtype.type(0)
                for f in range(len(x)):
                    total += x[f] * y[f]
                out[t, i, j] = total


def filled_out(arrays: tuple[np.ndarray, ...], shape: tuple[int, int]) -> np.ndarray:
    """A stored tile as a plain array."""
    if len(arrays) == 1:
        return arrays[0]
    from scipy.sparse import bsr_array

    squares, offsets, columns = arrays
    return bsr_array((squares, columns, offsets), shape=shape).toarray()
