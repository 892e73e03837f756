"""Finding the values that a step cannot take, and mapping a step over blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.chunks import CHUNK_BYTES, chunk_rows, held_rows
from rmtdist.data.moments import place_of
from rmtdist.data.samples import Samples

Test = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Found:
    count: int
    first: str  # the value and its place, for a message
    in_row: np.ndarray
    in_column: np.ndarray


def find(table: xr.DataArray, test: Test) -> Found:
    """Where ``test`` of a block is true, from one pass."""
    in_column, in_row, first, start = np.zeros(table.shape[1], np.int64), [], "", 0
    task = partial(_find_in_block, test)
    for rows, columns, place in Samples(table).map_rows(task, title="Checking the values"):
        if place and not first:
            first = f"{place[2]:g} in {place_of(table, start + place[0], place[1])}"
        in_row.append(rows)
        in_column += columns
        start += len(rows)
    return Found(int(in_column.sum()), first, np.concatenate(in_row), in_column)


def _find_in_block(test: Test, block: np.ndarray) -> tuple[Any, Any, Any]:
    hits = test(block)
    if not hits.any():
        return np.zeros(len(block), bool), 0, None
    row, column = divmod(int(hits.argmax()), block.shape[1])
    return hits.any(axis=1), hits.sum(axis=0), (row, column, float(block[row, column]))


def in_float_blocks(values: Any) -> Any:
    """A float64 matrix that is small, or lazy in whole rows: widening must not copy it all."""
    rows = chunk_rows(8 * values.shape[1])
    if isinstance(values, np.ndarray):
        if 8 * values.size <= CHUNK_BYTES:
            return values.astype(np.float64, copy=False)
        values = held_rows(values)
    if values.numblocks[1] > 1 or values.chunksize[0] > 2 * rows:
        values = values.rechunk((rows, -1))
    return values.astype(np.float64)


def mapped(table: xr.DataArray, function: Callable[[np.ndarray], np.ndarray]) -> xr.DataArray:
    """The table with ``function`` of each float64 block of rows in that block's place."""
    values = in_float_blocks(table.data)
    if isinstance(values, np.ndarray):
        return table.copy(deep=False, data=function(values))
    return table.copy(deep=False, data=values.map_blocks(function, meta=np.empty((0, 0))))
