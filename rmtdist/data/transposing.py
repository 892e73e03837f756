"""Turning a table whose samples are its columns, without holding it in memory."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from rmtdist.data import stored
from rmtdist.data.chunks import held_rows, lazy_rows
from rmtdist.data.samples import Samples
from rmtdist.data.sparse import sparse_behind
from rmtdist.data.table import Table, as_data_array
from rmtdist.runtime.scratch import writing_scratch


def transposed(table: Table) -> Table:
    # What stays is a container's array of labels; the table's own columns describe features now.
    beside = {
        name: values
        for name, values in table.columns.items()
        if name not in table.set_aside and name not in table.coordinates
    }
    values = transposed_values(table.values)
    return replace(
        table, values=values, ids=table.names, names=table.ids, columns=beside, coordinates={}
    )


def transposed_values(values: Any) -> Any:
    """A row of the result needs every block of the source, so those are read once and copied."""
    if sparse := sparse_behind(values):
        return sparse.transposed().lazy()
    if isinstance(values, np.ndarray) or values.numblocks[0] == 1:
        return values.T
    source = Samples(as_data_array(Table(values)))
    blocks = source.map_rows(np.asarray, title="Transposing", wave=1)
    shape, dtype = values.shape[::-1], values.dtype
    if values.nbytes <= stored.HELD_BYTES:
        whole = np.empty(shape, dtype)
        for block, (start, stop) in zip(blocks, pairwise(source.row_edges), strict=True):
            whole[:, start:stop] = block.T
        return held_rows(whole)
    with writing_scratch():
        spool = stored.Spool()
    strips, offset = [], len(spool.mark)
    for block in blocks:
        with writing_scratch():
            spool.write(block.T)
        strips.append(stored.StoredRows(spool.path, offset, block.T.shape, dtype, spool=spool))
        offset += block.nbytes
    return lazy_rows(_SideBySide(tuple(strips)), shape, dtype)


@dataclass(frozen=True)
class _SideBySide:
    strips: tuple[stored.StoredRows, ...]

    def __call__(self, start: int, stop: int) -> np.ndarray:
        return np.concatenate([strip(start, stop) for strip in self.strips], axis=1)
