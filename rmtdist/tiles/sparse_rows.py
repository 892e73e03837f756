"""Inner products of centred sparse rows, at a cost that follows the entries that they share.

Columns that many rows fill are centred and go through BLAS. The others are multiplied as they are
stored, and their centring adds one number a row: (x - m)·(y - m) = x·y - o(x) - o(y), with
o(x) = x·m - m·m/2. Their mean is small beside their spread, so little cancels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.rows import Preparation

FILLED_WORTH_BLAS = 0.06
"""The share of the rows that must fill a column for its zeros to be worth multiplying."""


@dataclass(frozen=True, eq=False)
class Run:
    """The rows of one side of a tile."""

    frequent: Any
    """Compressed rows of the frequent columns, and two empty ones for the offsets."""
    centre: np.ndarray
    offsets: np.ndarray
    """One for each row that is not padding."""
    rare: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    """The other columns that have entries here, where each one's begin, their rows and values."""

    @classmethod
    def of(cls, block: Any, preparation: Preparation, frequent: np.ndarray, height: int) -> Run:
        """``frequent`` marks columns. Rows after the block's, up to ``height``, are padding."""
        dtype, centre = preparation.dtype, preparation.shift * preparation.scale
        block = block.astype(np.float64)
        # A column that every row fills may lie far from zero, so it is centred before the cast.
        full = np.bincount(block.indices, minlength=len(centre)) == block.shape[0]
        block.data -= (preparation.shift * (full & frequent))[block.indices]
        block.data *= preparation.scale[block.indices]
        common = block[:, np.flatnonzero(frequent)].astype(dtype)
        common.resize(height, common.shape[1] + 2)
        rare_centre = np.where(frequent, 0, centre)
        offsets = block @ rare_centre - rare_centre @ rare_centre / 2
        block.data[frequent[block.indices]] = 0
        block.eliminate_zeros()
        by_column = block.tocsc()
        used = np.flatnonzero(np.diff(by_column.indptr))
        starts = np.append(by_column.indptr[used], by_column.nnz).astype(np.int32)
        rare = used.astype(np.int32), starts, by_column.indices.astype(np.uint16)
        left_over = np.append(np.where(full, 0, centre)[frequent], [0, 0]).astype(dtype)
        return cls(common, left_over, offsets, (*rare, by_column.data.astype(dtype)))

    @property
    def dtype(self) -> np.dtype:
        return self.centre.dtype

    @property
    def nbytes(self) -> int:
        arrays = self.frequent.data, self.frequent.indices, self.centre, self.offsets, *self.rare
        return sum(array.nbytes for array in arrays)

    def filled_out(self, last: Any, before_last: Any) -> np.ndarray:
        values = self.frequent.toarray()
        rows = values[: len(self.offsets)]
        rows -= self.centre
        rows[:, -1], rows[:, -2] = last, before_last
        return values


@dataclass(frozen=True, eq=False)
class Runs:
    """A group of rows, which is sliced as an array would be, but only where tiles begin."""

    by_first_row: dict[int, Run]

    def __getitem__(self, rows: slice) -> Run:
        return self.by_first_row[rows.start]

    @property
    def dtype(self) -> np.dtype:
        return self.by_first_row[0].dtype

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in self.by_first_row.values())


def centred_products(shift: np.ndarray, scale: np.ndarray, *blocks: Any) -> np.ndarray:
    """Inner products of ``(row - shift) * scale`` in float64, within one block or between two."""
    filled = np.bincount(blocks[0].indices, minlength=len(shift)) / blocks[0].shape[0]
    preparation = Preparation(shift, scale, np.dtype(np.float64))
    runs = [Run.of(b, preparation, filled >= FILLED_WORTH_BLAS, b.shape[0]) for b in blocks]
    products = np.empty((blocks[0].shape[0], blocks[-1].shape[0]))
    inner_products(runs[0], runs[-1], products)
    return products


def inner_products(left: np.ndarray | Run, right: np.ndarray | Run, out: np.ndarray) -> None:
    """``out = left @ right.T`` for prepared rows, dense or sparse."""
    if isinstance(left, Run) and isinstance(right, Run):
        np.matmul(left.filled_out(left.offsets, 1), right.filled_out(-1, -right.offsets).T, out=out)
        _add_shared_columns(*left.rare, *right.rare, out)
    else:
        # NumPy sees when both operands are the same rows, and does half the work.
        np.matmul(np.asarray(left), np.asarray(right).T, out=out)


@compiled
def _add_shared_columns(
    columns: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    other_columns: np.ndarray,
    other_starts: np.ndarray,
    other_rows: np.ndarray,
    other_values: np.ndarray,
    out: np.ndarray,
) -> None:
    a = b = 0
    while a < len(columns) and b < len(other_columns):
        here, there = columns[a], other_columns[b]
        if here == there:
            first, last = np.uint64(other_starts[b]), np.uint64(other_starts[b + 1])
            for s in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
                row, value = rows[s], values[s]
                for t in range(first, last):
                    out[row, other_rows[t]] += value * other_values[t]
        a += here <= there
        b += there <= here
