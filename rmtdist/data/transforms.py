"""Logarithms, log returns, rows of unit length and columns of unit variance."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.moments import missing_values
from rmtdist.data.samples import Samples
from rmtdist.data.survey import find, in_float_blocks, mapped
from rmtdist.data.table import Table, as_data_array
from rmtdist.errors import InputError

_DATE_FORMATS = (
    "ISO8601",
    *(
        f"{first}{mark}{second}{mark}{year}{time}"
        for time in ("", " %H:%M", " %H:%M:%S")
        for mark in "/.- "
        for first, second in (("%d", "%m"), ("%m", "%d"), ("%d", "%b"), ("%d", "%B"))
        for year in ("%Y", "%y")
    ),
    *(form.format(month) for form in ("{} %d, %Y", "{} %Y") for month in ("%b", "%B")),
)


def logarithm(table: xr.DataArray) -> xr.DataArray:
    _refuse_not_positive(table, "log")
    return mapped(table, np.log)


def log_returns(table: Table, *, allow_missing: bool) -> Table:
    """log(today / the day before), down the rows unless only the columns are named by dates."""
    prices = as_data_array(table)
    _refuse_not_positive(prices, "log-returns")
    # Counted now, since one missing price leaves two returns missing.
    if not allow_missing and (found := find(prices, np.isnan)).count:
        raise missing_values(found.count, found.first)
    down = _newest_first(ids := table.ids)
    if ids is not None and ids.dtype.kind in "iuf" and table.set_aside.get(str(ids.name)) == "date":
        down = ids.is_monotonic_decreasing  # 20240131, or a spreadsheet's serial numbers
    across = _newest_first(table.names) if down is None else None
    if prices.shape[across is not None] < 2:
        raise InputError("log-returns needs at least two prices in each series.")
    now, before = slice(1, None), slice(None, -1)
    if down or across:
        now, before = before, now
    logs = np.log(in_float_blocks(table.values))
    if across is not None:
        names = table.feature_names()[now]
        return replace(table, values=logs[:, now] - logs[:, before], names=names)
    later, earlier = logs[now], logs[before]
    if not isinstance(logs, np.ndarray):
        earlier = earlier.rechunk(later.chunks)  # or every block would split in two
    return replace(
        table,
        values=later - earlier,
        ids=(pd.RangeIndex(len(logs)) if table.ids is None else table.ids)[now],
        columns={name: v[now] for name, v in table.columns.items() if len(v) == len(logs)},
        coordinates={name: values[now] for name, values in table.coordinates.items()},
    )


def unit_rows(table: xr.DataArray) -> xr.DataArray:
    samples = Samples(table)
    empty = np.concatenate([*samples.map_stored(_is_zero_row, title="Checking the values")])
    if empty.any():
        first = table.indexes["sample"][empty.argmax()]
        raise InputError(
            f"unit-rows needs a direction, but {empty.sum():,} of the rows are all zeros, "
            f"first row {str(first)!r}. Remove them, or leave the transform out."
        )
    if samples.sparse:
        return table.copy(deep=False, data=samples.sparse.mapped(_sparse_unit_length).lazy())
    return mapped(table, _unit_length)


def centre_and_deviation(table: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    moments = Samples(table).moments
    return moments.mean, np.sqrt(np.where(moments.variance > 0, moments.variance, 1))


def standardised(table: xr.DataArray, mean: np.ndarray, deviation: np.ndarray) -> xr.DataArray:
    return mapped(table, partial(_standardise, mean, deviation))


def _standardise(mean: np.ndarray, deviation: np.ndarray, block: np.ndarray) -> np.ndarray:
    return (block - mean) / deviation


def _unit_length(block: np.ndarray) -> np.ndarray:
    # A value that is not finite stays where it is, to be refused with its true place.
    finite = np.where(np.isfinite(block), block, 0)
    largest = np.abs(finite).max(axis=1, keepdims=True)
    finite /= np.where(largest > 0, largest, 1)  # so that the squares cannot overflow
    lengths = largest * np.sqrt(np.einsum("ij,ij->i", finite, finite))[:, None]
    return np.divide(block, np.where(lengths > 0, lengths, 1), out=finite)


def _sparse_unit_length(block: Any) -> Any:
    block, counts = block.astype(np.float64), np.diff(block.indptr)
    starts, counts = block.indptr[:-1][counts > 0], counts[counts > 0]
    sizes = np.where(np.isfinite(block.data), abs(block.data), 0)
    lengths = np.hypot.reduceat(sizes, starts)
    block.data /= np.repeat(np.where(lengths > 0, lengths, 1), counts)
    return block


def _is_zero_row(block: Any) -> np.ndarray:
    return (block != 0).sum(axis=1) == 0


def _is_not_positive(block: np.ndarray) -> np.ndarray:
    return block <= 0


def _refuse_not_positive(table: xr.DataArray, transform: str) -> None:
    if (found := find(table, _is_not_positive)).count:
        raise InputError(
            f"{transform} needs positive values, but {found.count:,} "
            f"{'is' if found.count == 1 else 'are'} not. The first is {found.first}. Correct or "
            "empty those cells, leave their columns out with --drop, or use no transform."
        )


def _newest_first(names: pd.Index | None) -> bool | None:
    """Whether these dates fall, or None if they are not dates."""
    if names is None or names.dtype.kind in "biufc":
        return None
    readings = [names] if names.dtype.kind == "M" else []
    text = names.astype(str)
    for form in () if readings else _DATE_FORMATS:
        read = partial(pd.to_datetime, format=form, errors="coerce", utc=True)
        if not read(text[:1]).hasnans and not (dates := read(text)).hasnans:
            readings.append(dates)
    for dates in readings:
        if dates.is_monotonic_increasing or dates.is_monotonic_decreasing:
            return not dates.is_monotonic_increasing
    if not readings:
        return None
    steps = np.sign(np.diff(readings[0].asi8))
    turn = int(np.argmax(steps == -steps[np.flatnonzero(steps)[0]]))
    raise InputError(
        f"log-returns needs the dates in order, but {text[turn + 1]!r} follows {text[turn]!r}. "
        "Sort the table by date."
    )
