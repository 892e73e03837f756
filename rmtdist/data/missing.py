"""Missing values: dropping their rows or columns, or filling them."""

from functools import partial

import numpy as np
import xarray as xr

from rmtdist.data.samples import Samples
from rmtdist.data.survey import find, mapped
from rmtdist.data.table import listing, take_columns, take_rows
from rmtdist.errors import InputError


def drop_rows(table: xr.DataArray) -> xr.DataArray:
    found = find(table, np.isnan)
    if not found.count:
        return table
    if found.in_row.all():
        raise InputError(
            f"Every row has a missing value; the first is {found.first}. Use --missing "
            "drop-columns or --missing mean."
        )
    ids = table.indexes["sample"][found.in_row]
    note = f"Dropped {_counted(len(ids), 'row')} with missing values: {listing(ids, 5)}."
    return _noted(take_rows(table, np.flatnonzero(~found.in_row)), note)


def drop_columns(table: xr.DataArray) -> xr.DataArray:
    found = find(table, np.isnan)
    if found.in_column.all():
        raise InputError(
            f"Every column has a missing value; the first is {found.first}. Use --missing "
            "drop-rows or --missing mean."
        )
    return _without(table, found.in_column > 0, "missing values")


def fill_with_means(table: xr.DataArray) -> tuple[xr.DataArray, np.ndarray]:
    """The filled table, and the mean of each of its columns."""
    totals = np.zeros((3, table.shape[1]))
    for part in Samples(table).map_rows(_totals, title="Finding the means"):
        totals += part
    empty = totals[2] == len(table)
    if empty.all():
        raise InputError("Every value is missing, so there is no mean to fill them with.")
    sums, finite, gaps = totals[:, ~empty]
    means = sums / np.maximum(finite, 1)
    table = _without(table, empty, "empty")
    return _filled(table, means, int(gaps.sum())), means


def fill_with(table: xr.DataArray, means: np.ndarray) -> xr.DataArray:
    found = find(table, np.isnan)
    return _filled(table, means, found.count)


def _filled(table: xr.DataArray, means: np.ndarray, count: int) -> xr.DataArray:
    if not count:
        return table
    note = f"Filled {_counted(count, 'missing value')} with the column's mean."
    return _noted(mapped(table, partial(_fill, means)), note)


def _totals(block: np.ndarray) -> np.ndarray:
    finite = np.isfinite(block)
    sums = block.sum(axis=0, dtype=np.float64, where=finite)
    return np.stack([sums, finite.sum(axis=0), np.isnan(block).sum(axis=0)])


def _fill(means: np.ndarray, block: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(block), means, block)


def _without(table: xr.DataArray, unwanted: np.ndarray, reason: str) -> xr.DataArray:
    if not unwanted.any():
        return table
    aside = dict.fromkeys(map(str, table.indexes["feature"][unwanted]), reason)
    rest = take_columns(table, np.flatnonzero(~unwanted))
    return rest.assign_attrs(set_aside=table.attrs["set_aside"] | aside)


def _noted(table: xr.DataArray, note: str) -> xr.DataArray:
    return table.assign_attrs(notes=[*table.attrs.get("notes", []), note])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
