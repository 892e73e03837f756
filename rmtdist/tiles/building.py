"""One tile of a kernel matrix from two runs of prepared rows, dense or under a mask.

A tile stands for itself plus its mirror image, so whatever lies across the matrix's diagonal is
stored halved. The diagonal itself is left at zero: the operator holds it exactly.
"""

from typing import NamedTuple

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.kernels import Kernel
from rmtdist.tiles.lanes import (
    Width,
    lane_sum,
    load,
    multiply_add,
    store,
    two_by_four,
    widest,
    zeros,
)
from rmtdist.tiles.masks import Mask
from rmtdist.tiles.sparse_rows import inner_products

_SHARE_WORTH_A_DENSE_TILE = 0.2
_PANEL_BYTES = 128_000  # rows that stay in cache while all the others pass


class Rows(NamedTuple):
    """Prepared rows, their squared norms, and their positions in the matrix."""

    values: np.ndarray
    norms: np.ndarray
    positions: range
    step: float = 0
    """Unless 0, the values are int16, and count steps of this size."""

    def at(self, positions: range) -> Rows:
        part = slice(positions.start - self.positions.start, positions.stop - self.positions.start)
        return Rows(self.values[part], self.norms[part], positions, self.step)


def row_products(rows: Rows, columns: Rows, out: np.ndarray) -> None:
    """Fill ``out`` with the inner products of the rows, whichever way they are stored."""
    if not rows.step:
        inner_products(rows.values, columns.values, out)
        return
    if len(columns.norms) < 4:
        np.matmul(rows.values, columns.values.T, out=out, dtype=np.float64)
    else:
        symmetric = rows.positions == columns.positions
        _whole_products(rows.values, columns.values, out, symmetric, widest(rows.values.dtype))
    out *= rows.step**2


def dense_tile(kernel: Kernel, rows: Rows, columns: Rows, out: np.ndarray) -> None:
    """Fill ``out`` with the kernel's values."""
    row_products(rows, columns, out)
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

    The rows must fill whole cache lines.
    """
    side = mask.side
    offsets, kept = mask.pattern(rows.positions, columns.positions)
    strips = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    squares = np.empty((len(kept), side, side), rows.norms.dtype)
    shape = len(rows.norms), len(columns.norms)
    if side == 1 and len(kept) > _SHARE_WORTH_A_DENSE_TILE * shape[0] * shape[1]:
        row_products(rows, columns, dense := np.empty(shape, squares.dtype))
        squares[:, 0, 0] = dense[strips, kept]
    else:
        products = _square_products if side > 1 else _single_products
        products(rows.values, columns.values, strips, kept, squares, widest(rows.values.dtype))
        if rows.step:
            squares *= rows.step**2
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
    """The rows stay where they are. BLAS would spend half its time packing them."""
    side, p = out.shape[1], left.shape[1]
    pace = -(-8 * len(width) // side)
    for t in range(len(kept)):
        ahead = kept[min(t + 1, len(kept) - 1)] * side * p
        for j in range(0, side, 4):
            for i in range(0, side, 2):
                row, column = strips[t] * side + i, kept[t] * side + j
                coming = right, ahead, pace
                upper, lower = two_by_four(left, row, row + 1, right, column, coming, width)
                store(out, (t * side + i) * side + j, upper)
                store(out, (t * side + i + 1) * side + j, lower)
                ahead += pace * (p // len(width))


@compiled
def _whole_products(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, symmetric: bool, width: Width
) -> None:
    """``out = left @ right.T`` for int16 rows, at least four a side. BLAS has no such product."""
    height, length = out.shape
    panel = 2 * max(_PANEL_BYTES // (2 * left[0].nbytes), 4)
    for top in range(0, height, panel):
        for start in range(top * symmetric, length, 4):
            j = min(start, length - 4)
            for i in range(top, min(top + panel, height), 2):
                other = min(i + 1, height - 1)
                upper, lower = two_by_four(left, i, other, right, j, (left, 0, 0), width)
                store(out, i * length + j, upper)
                store(out, other * length + j, lower)
        for j in range(top * symmetric):
            for i in range(top, min(top + panel, height)):
                out[i, j] = out[j, i]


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
