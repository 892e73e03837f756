"""One tile of a kernel matrix from two runs of prepared rows, dense or under a mask.

A tile stands for itself plus its mirror image, so whatever lies across the matrix's diagonal is
stored halved. The diagonal itself is left at zero: the operator holds it exactly.
"""

from typing import NamedTuple

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.kernels import Kernel
from rmtdist.tiles.lanes import (
    Four,
    Width,
    add_to_four,
    lane_sum,
    load,
    load_four,
    multiply_add,
    prefetch,
    widest,
    zeros,
)
from rmtdist.tiles.masks import Mask
from rmtdist.tiles.sparse_rows import inner_products

_SHARE_WORTH_A_DENSE_TILE = 0.2


class Rows(NamedTuple):
    """Prepared rows, their squared norms, and their positions in the matrix."""

    values: np.ndarray
    norms: np.ndarray
    positions: range

    def at(self, positions: range) -> Rows:
        part = slice(positions.start - self.positions.start, positions.stop - self.positions.start)
        return Rows(self.values[part], self.norms[part], positions)


def dense_tile(kernel: Kernel, rows: Rows, columns: Rows, out: np.ndarray) -> None:
    """Fill ``out`` with the kernel's values."""
    inner_products(rows.values, columns.values, out)
    values = kernel(out[None], rows.norms[None], columns.norms[None])[0]
    if not np.may_share_memory(values, out):
        out[:] = values
    if rows.positions == columns.positions:
        out *= 0.5
        np.fill_diagonal(out, 0)


def masked_tile(
    kernel: Kernel, mask: Mask, weight: float, rows: Rows, columns: Rows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kept squares, times ``weight`` off the diagonal, with their offsets and columns.

    The rows' length must be a multiple of 16.
    """
    side = mask.side
    offsets, kept = mask.pattern(rows.positions, columns.positions)
    strips = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    squares = np.empty((len(kept), side, side), rows.values.dtype)
    width = widest(squares.dtype)
    if side > 1:
        _square_products(rows.values, columns.values, strips, kept, squares, width)
    elif len(kept) > _SHARE_WORTH_A_DENSE_TILE * len(rows.norms) * len(columns.norms):
        squares[:, 0, 0] = (rows.values @ columns.values.T)[strips, kept]
    else:
        _single_products(rows.values, columns.values, strips, kept, squares, width)
    left = rows.norms.reshape(-1, side).take(strips, axis=0)
    squares = kernel(squares, left, columns.norms.reshape(-1, side).take(kept, axis=0))
    if weight != 1:
        squares *= weight
    if rows.positions == columns.positions:
        squares[strips == kept] *= (1 - np.eye(side)) / (2 * weight)
    return squares, offsets, kept


@compiled
def _square_products(
    left: np.ndarray,
    right: np.ndarray,
    strips: np.ndarray,
    kept: np.ndarray,
    out: np.ndarray,
    width: Width,
) -> None:
    """Four rows against four, in registers. BLAS would spend half its time packing them."""
    side, p = out.shape[1], left.shape[1]
    for t in range(len(kept)):
        ahead = kept[min(t + 1, len(kept) - 1)] * side * p
        for i in range(0, side, 4):
            for j in range(0, side, 4):
                x, y = (strips[t] * side + i) * p, (kept[t] * side + j) * p
                nothing = zeros(left, width)
                a = b = c = d = (nothing, nothing, nothing, nothing)
                for f in range(0, p, len(width)):
                    prefetch(right, ahead)
                    ahead += min(16 * len(width) // side, len(width))
                    four = load_four(right, y + f, p, width)
                    a = add_to_four(load(left, x + f, width), four, a)
                    b = add_to_four(load(left, x + p + f, width), four, b)
                    c = add_to_four(load(left, x + 2 * p + f, width), four, c)
                    d = add_to_four(load(left, x + 3 * p + f, width), four, d)
                _put_four(out, t, i, j, a)
                _put_four(out, t, i + 1, j, b)
                _put_four(out, t, i + 2, j, c)
                _put_four(out, t, i + 3, j, d)


@compiled
def _put_four(out: np.ndarray, t: int, i: int, j: int, sums: Four) -> None:
    out[t, i, j], out[t, i, j + 1] = lane_sum(sums[0]), lane_sum(sums[1])
    out[t, i, j + 2], out[t, i, j + 3] = lane_sum(sums[2]), lane_sum(sums[3])


@compiled
def _single_products(
    left: np.ndarray,
    right: np.ndarray,
    strips: np.ndarray,
    kept: np.ndarray,
    out: np.ndarray,
    width: Width,
) -> None:
    """Two entries at a time, since one sum alone would wait on itself."""
    p = left.shape[1]
    for t in range(0, len(kept), 2):
        s = min(t + 1, len(kept) - 1)
        a = b = zeros(left, width)
        x, y, u, v = strips[t] * p, kept[t] * p, strips[s] * p, kept[s] * p
        for f in range(0, p, len(width)):
            a = multiply_add(load(left, x + f, width), load(right, y + f, width), a)
            b = multiply_add(load(left, u + f, width), load(right, v + f, width), b)
        out[t, 0, 0], out[s, 0, 0] = lane_sum(a), lane_sum(b)


def filled_out(arrays: tuple[np.ndarray, ...], shape: tuple[int, int]) -> np.ndarray:
    """A stored tile as a plain array."""
    if len(arrays) == 1:
        return arrays[0]
    from scipy.sparse import bsr_array

    squares, offsets, columns = arrays
    return bsr_array((squares, columns, offsets), shape=shape).toarray()
