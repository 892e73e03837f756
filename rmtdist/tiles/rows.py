"""Loops over a block of samples as they were stored, without a float64 copy of the block."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.hashing import mix, stream_key, uniform
from rmtdist.tiles.lanes import aligned_empty

_COMPILED_FOR = (np.uint8, np.float32, np.float64)


def readable(block: np.ndarray) -> np.ndarray:
    """The block as one of the few array types that the loops are compiled for."""
    dtype = block.dtype if block.dtype in _COMPILED_FOR else np.dtype(np.float64)
    view = np.ascontiguousarray(block, dtype).view()
    view.flags.writeable = False
    return view


def column_sums(block: np.ndarray) -> np.ndarray:
    """By column: the first value, the sum and squares of the rest less it, minimum, maximum."""
    return _column_sums(readable(block))


@compiled
def _column_sums(block: np.ndarray) -> np.ndarray:
    sums = np.zeros((5, block.shape[1]))
    first, total, squares, minimum, maximum = sums[0], sums[1], sums[2], sums[3], sums[4]
    for j in range(block.shape[1]):
        first[j] = minimum[j] = maximum[j] = block[0, j]
    n = len(block)
    for i in range(1, n, 4):  # the first row, which changes nothing, fills up the last four
        a, b = block[i], block[(i + 1) * (i + 1 < n)]
        c, d = block[(i + 2) * (i + 2 < n)], block[(i + 3) * (i + 3 < n)]
        for j in range(len(a)):
            w, x, y, z = a[j] - first[j], b[j] - first[j], c[j] - first[j], d[j] - first[j]
            total[j] += (w + x) + (y + z)
            squares[j] += (w * w + x * x) + (y * y + z * z)
        for j in range(len(a)):
            minimum[j] = _less(minimum[j], _less(_less(a[j], b[j]), _less(c[j], d[j])))
            maximum[j] = _more(maximum[j], _more(_more(a[j], b[j]), _more(c[j], d[j])))
    return sums


@compiled
def _less(a: Any, b: Any) -> Any:
    return b if b < a else a


@compiled
def _more(a: Any, b: Any) -> Any:
    return b if b > a else a


def off_the_grid(steps: int, block: np.ndarray) -> bool:
    """Whether any value is not a multiple of 1 / ``steps``, beyond float32's rounding."""
    return _off_the_grid(steps, readable(block).reshape(-1))


@compiled
def _off_the_grid(steps: int, values: np.ndarray) -> bool:
    off = False
    for i in range(len(values)):
        count = np.float64(values[i]) * steps
        off |= abs(count - np.rint(count)) > 2.0**-23 * min(abs(count), steps)
    return off


def squared_distances(centre: np.ndarray, weights: np.ndarray, block: Any) -> np.ndarray:
    """Each row's ``Σ weights·(x - centre)²``, for an array or compressed sparse rows."""
    if isinstance(block, np.ndarray):
        height = max(1, 2**16 // block.shape[1])  # no float64 copy of the whole block
        strips = (block[start : start + height] for start in range(0, len(block), height))
        return np.concatenate([(strip - centre) ** 2 @ weights for strip in strips])
    # Columns that are stored in every row may lie far from zero, and are kept out of the sum
    # from which the stored entries' parts are taken away again.
    at_zero = np.where(
        np.bincount(block.indices, minlength=len(centre)) < block.shape[0], centre, 0
    )
    terms = block.astype(np.float64)
    terms.data = (terms.data - centre[terms.indices]) ** 2 - at_zero[terms.indices] ** 2
    return (terms @ weights + at_zero**2 @ weights).clip(0)


@dataclass(frozen=True)
class Preparation:
    """Turns stored rows into ``(x - shift) * scale``, in float64 before the cast to ``dtype``.

    With ``keep_data`` under 1, that share of the entries is kept and multiplied by ``boost``.
    """

    shift: np.ndarray
    scale: np.ndarray
    dtype: np.dtype
    keep_data: float = 1.0
    boost: float = 1.0
    seed: int = 0
    multiple: int = 1
    """Rows are padded with zeros to a multiple of this length."""
    step: float = 0
    """Unless 0, every prepared value is a multiple of this, and is stored as an int16 count."""

    @property
    def stored(self) -> np.dtype:
        return np.dtype(np.int16) if self.step else self.dtype

    @property
    def length(self) -> int:
        return len(self.shift) + -len(self.shift) % self.multiple

    @staticmethod
    def widening(values: np.ndarray) -> int:
        """Bytes an entry for the copy that `apply` first makes of rows of this array, if any."""
        if values.dtype not in _COMPILED_FOR:
            return 8
        return values.itemsize * (isinstance(values, np.ndarray) and not values.flags.c_contiguous)

    def apply(
        self, block: np.ndarray, positions: np.ndarray, targets: np.ndarray, height: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Prepared rows, and their squared norms before masking, padded with zeros to ``height``.

        Row i of the block is row ``positions[i]`` of the data, and goes to row ``targets[i]``.
        """
        values, norms = aligned_empty((height, self.length), self.stored), np.zeros(height)
        values[len(block) :], values[:, block.shape[1] :] = 0, 0
        step = self.step or 1
        _prepare(
            readable(block), self.shift, self.scale / step, bool(self.step), targets, values, norms
        )
        if self.keep_data < 1:
            key = stream_key(self.seed, "data")
            _puncture(values, positions, targets, key, self.keep_data, self.boost)
        return values, norms * step**2

    def in_order(self, block: np.ndarray) -> np.ndarray:
        """The block's rows, prepared, each in its own place."""
        rows = np.arange(len(block))
        return self.apply(block, rows, rows, len(block))[0]

    def squared_norms(self, block: Any) -> np.ndarray:
        if not isinstance(block, np.ndarray):
            return squared_distances(self.shift, self.scale**2, block)
        rows = np.arange(len(block))
        return self.apply(block, rows, rows, len(block))[1]


@compiled
def _prepare(
    block: np.ndarray,
    shift: np.ndarray,
    scale: np.ndarray,
    rounded: bool,
    targets: np.ndarray,
    values: np.ndarray,
    norms: np.ndarray,
) -> None:
    for i in range(block.shape[0]):
        row, prepared, norm = block[i], values[targets[i]], 0.0
        for j in range(len(row)):
            value = (np.float64(row[j]) - shift[j]) * scale[j]
            prepared[j] = value = np.rint(value) if rounded else value
            norm += value * value
        norms[targets[i]] = norm


@compiled
def _puncture(
    values: np.ndarray,
    positions: np.ndarray,
    targets: np.ndarray,
    key: np.uint64,
    keep: float,
    boost: float,
) -> None:
    for i in range(len(positions)):
        row, row_key = values[targets[i]], mix(key, positions[i])
        for j in range(len(row)):
            row[j] = row[j] * boost if uniform(row_key, j) <= keep else 0.0
