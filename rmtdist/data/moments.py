"""Column statistics in one pass, and the refusal of values that cannot be computed on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rmtdist.errors import InputError
from rmtdist.tiles.rows import column_sums

_LARGEST_VALUE = 1e140  # sums of squares must stay within float64
_SMALLEST_SPREAD = 1e-140
_REMEDY = "Choose what to do with --missing drop-rows, drop-columns or mean."


@dataclass(frozen=True)
class Moments:
    """One float64 value a column. ``variance`` has divisor n, and is exactly 0 when constant."""

    mean: np.ndarray
    variance: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray

    @property
    def reach(self) -> np.ndarray:
        """The largest distance of any value from its column's mean."""
        return np.maximum(self.maximum - self.mean, self.mean - self.minimum)


class BlockMoments(NamedTuple):
    rows: int
    mean: np.ndarray
    squares: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    unusable: int
    first_unusable: tuple[int, int, float] | None


def block_moments(block: Any) -> BlockMoments:
    """Of an array, or of compressed sparse rows."""
    if not isinstance(block, np.ndarray):
        return _sparse_moments(block)
    first, total, squares, minimum, maximum = column_sums(block)
    unusable, place = 0, None
    if not np.isfinite(total).all():
        bad = ~np.isfinite(block)
        if unusable := int(bad.sum()):
            row, column = divmod(int(bad.argmax()), block.shape[1])
            place = row, column, float(block[row, column])
    with np.errstate(all="ignore"):
        shift = total / len(block)
        squares = np.maximum(squares - total * shift, 0)
        return BlockMoments(len(block), first + shift, squares, minimum, maximum, unusable, place)


def _sparse_moments(block: Any) -> BlockMoments:
    (rows, p), columns, values = block.shape, block.indices, block.data.astype(np.float64)
    zeros = rows - np.bincount(columns, minlength=p)
    minimum, maximum = np.where(zeros > 0, 0, np.inf), np.where(zeros > 0, 0, -np.inf)
    with np.errstate(all="ignore"):
        np.minimum.at(minimum, columns, values)
        np.maximum.at(maximum, columns, values)
        mean = np.clip(np.bincount(columns, values, p) / rows, minimum, maximum)
        squares = np.bincount(columns, (values - mean[columns]) ** 2, p) + zeros * mean**2
    bad, place = np.flatnonzero(~np.isfinite(values)), None
    if bad.size:
        row = int(np.searchsorted(block.indptr, bad[0], "right")) - 1
        place = row, int(columns[bad[0]]), float(values[bad[0]])
    return BlockMoments(rows, mean, squares, minimum, maximum, bad.size, place)


def merge_moments(blocks: Iterable[BlockMoments], table: xr.DataArray) -> Moments:
    count = unusable = 0
    place = None
    mean, squares = np.zeros((2, table.shape[1]))
    minimum, maximum = np.full_like(mean, np.inf), np.full_like(mean, -np.inf)
    for block in blocks:
        if place is None and block.first_unusable:
            row, column, value = block.first_unusable
            place = count + row, column, value
        unusable += block.unusable
        share = block.rows / (count + block.rows)
        with np.errstate(all="ignore"):
            step = block.mean - mean
            squares += block.squares + step * (step * count * share)
            mean += step * share
        count += block.rows
        minimum, maximum = np.minimum(minimum, block.minimum), np.maximum(maximum, block.maximum)
    if place:
        raise _unusable_values(table, unusable, *place)
    _check_range(table, minimum, maximum)
    return Moments(mean, squares / count, minimum, maximum)


def name_at(table: xr.DataArray, dimension: str, position: int) -> str:
    names = table.indexes[dimension][position : position + 1]
    return repr((names.astype(str) if names.dtype.kind in "mM" else names).tolist()[0])


def place_of(table: xr.DataArray, row: int, column: int) -> str:
    return f"row {name_at(table, 'sample', row)}, column {name_at(table, 'feature', column)}"


def missing_values(count: int, first: str, remedy: str = _REMEDY) -> InputError:
    return InputError(
        f"The data hold {count:,} missing or infinite value{'s' * (count > 1)}. The first is "
        f"{first}. {remedy}"
    )


def _unusable_values(
    table: xr.DataArray, count: int, row: int, column: int, value: float
) -> InputError:
    remedy = _REMEDY if np.isnan(value) else f"Empty the infinite cells. {_REMEDY}"
    if table.attrs.get("shaping", {}).get("transpose"):
        remedy += " Rows and columns are those of the transposed table."
    return missing_values(count, f"{value} in {place_of(table, row, column)}", remedy)


def _check_range(table: xr.DataArray, minimum: np.ndarray, maximum: np.ndarray) -> None:
    size = np.maximum(-minimum, maximum)
    if size.max() > _LARGEST_VALUE:
        raise InputError(
            f"Column {name_at(table, 'feature', int(size.argmax()))} holds a value of size "
            f"{size.max():.3g}, whose square cannot be summed. Change the units."
        )
    if 0 < (spread := (maximum - minimum).max()) < _SMALLEST_SPREAD:
        raise InputError(
            f"No column varies by more than {spread:.3g}, too little to square. Change the units."
        )
