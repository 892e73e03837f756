"""Samples as the methods read them: a block of rows or columns at a time, inside a task."""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import dask
import numpy as np
import xarray as xr

from rmtdist.data.moments import Moments, block_moments, merge_moments
from rmtdist.data.sparse import SparseRows, sparse_behind
from rmtdist.runtime.relay import Relay
from rmtdist.runtime.scheduler import current_client, local_threads, on_a_cluster
from rmtdist.runtime.tasks import Task, compute, stream

_BLOCK_VALUES = 4_000_000


class Samples:
    """The table that `open_samples` returned. Blocks are NumPy views, or ``Delayed`` reads."""

    def __init__(self, table: xr.DataArray) -> None:
        self.table = table
        self.values = table.data
        self.n, self.p = table.shape
        self.in_memory = isinstance(self.values, np.ndarray)
        self.sparse = sparse_behind(self.values)
        """The stored entries, if the data are sparse. Blocks are still arrays, made when read."""
        self._relays: WeakKeyDictionary[Any, Relay] = WeakKeyDictionary()

    @property
    def description(self) -> dict[str, Any]:
        """What a result records about its data."""
        attrs = self.table.attrs
        sizes = {"n_samples": self.n, "n_features": self.p}
        shaped = {name: attrs[name] for name in ("set_aside", "shaping")}
        return {"source": attrs.get("source", ""), **sizes, **shaped}

    @cached_property
    def moments(self) -> Moments:
        """Column statistics, from one pass. Missing and infinite values are refused here."""
        return merge_moments(self.map_stored(block_moments, title="Reading the data"), self.table)

    def refuse_missing(self) -> None:
        """Raise an error that names the first missing or infinite value, if there is one."""
        self.moments  # noqa: B018

    @cached_property
    def filled(self) -> np.ndarray:
        """How many rows have a stored entry in each column."""
        if not self.sparse:
            return np.full(self.p, self.n)
        return sum(self.map_stored(_entries_by_column, title="Reading the data"), np.zeros(self.p))

    @cached_property
    def row_edges(self) -> np.ndarray:
        """Where the blocks of rows that are cheap to read begin and end."""
        if not self.in_memory:
            return np.unique(np.cumsum((0, *self._by_rows.chunks[0])))
        return np.append(np.arange(0, self.n, max(1, _BLOCK_VALUES // self.p)), self.n)

    @property
    def read_bytes(self) -> int:
        """The memory that one thread needs to read one block."""
        if self.in_memory:
            return 0
        rows = max(np.diff(self.row_edges).max() * self.p, np.prod(self.values.chunksize))
        return 2 * int(rows) * self.values.dtype.itemsize

    @property
    def relayed(self) -> bool:
        """Whether workers get these through a `Relay`. A user's Dask array is left to Dask."""
        return current_client() is not None and self._ours

    @cached_property
    def reader(self) -> BlockReader:
        return BlockReader(self.values if self.in_memory else self.sparse or self._by_rows)

    def rows(self, selection: slice | np.ndarray) -> Any:
        """A task's input: a range of rows, or the rows at sorted positions."""
        if self.relayed:
            return self._through_relay(selection, slice(None))
        if self.in_memory:
            if isinstance(selection, slice):
                return self.values[selection]
            return dask.delayed(partial(operator.getitem, self.values, selection))()
        if self.sparse:
            return dask.delayed(partial(self.reader, selection), name="rows")()
        wanted = (
            np.arange(*selection.indices(self.n)) if isinstance(selection, slice) else selection
        )
        starts = np.cumsum((0, *self._by_rows.chunks[0]))
        cuts = np.searchsorted(wanted, starts)
        parts = [
            chunk if high - low == size else dask.delayed(_take)(chunk, wanted[low:high] - start)
            for chunk, start, size, (low, high) in zip(
                self._chunks, starts, np.diff(starts), pairwise(cuts), strict=False
            )
            if high > low
        ]
        return parts[0] if len(parts) == 1 else dask.delayed(np.concatenate)(parts)

    def read(self, positions: np.ndarray) -> np.ndarray:
        """The rows at a few sorted positions, now."""
        if self.in_memory or self.relayed or self.sparse:
            return self.reader(positions)
        return compute([Task(np.asarray, (self.rows(positions),))])[0]

    def columns(self, selection: slice) -> Any:
        """A task's input: every row of a range of columns."""
        if self.relayed:
            return self._through_relay(None, selection)
        if self.sparse:
            return dask.delayed(partial(self.reader.columns, selection), name="columns")()
        block = self.values[:, selection]
        return block if self.in_memory else block.rechunk(-1).to_delayed().item()

    def map_rows(
        self, function: Callable[[np.ndarray], Any], *, title: str, wave: int | None = None
    ) -> Iterator[Any]:
        """``function`` of each block of rows, in order. Data held in this process stay in it."""
        rows = self.values.__getitem__ if self.in_memory else self.rows
        tasks = [Task(function, (rows(slice(*ends)),)) for ends in pairwise(self.row_edges)]
        return stream(tasks, title=title, wave=wave, local=self.in_memory)

    def map_stored(self, function: Callable[[Any], Any], *, title: str) -> Iterator[Any]:
        """As `map_rows`, but sparse data stay sparse, in longer blocks and in this process."""
        if not self.sparse:
            return self.map_rows(function, title=title)
        tasks = [
            Task(function, (self.stored(slice(*ends)),)) for ends in pairwise(self.stored_edges)
        ]
        return stream(tasks, title=title, wave=local_threads(), local=True)

    def stored(self, rows: slice) -> Any:
        """As `rows`, but sparse data arrive as compressed rows. See `stored_here`."""
        if not self.sparse:
            return self.rows(rows)
        read = partial(self.sparse.read, rows.start, rows.stop)
        return read() if self.sparse.matrix is not None else dask.delayed(read, name="rows")()

    @property
    def stored_here(self) -> bool:
        """Whether tasks on `stored` blocks should stay in this process."""
        return self.in_memory or bool(self.sparse)

    @cached_property
    def stored_edges(self) -> np.ndarray:
        """Where the blocks of `map_stored` begin and end."""
        return self.sparse.edges() if self.sparse else self.row_edges

    def loaded_if_under(self, size: float) -> Samples:
        """The same samples, read once and kept if they are this small and no cluster is at hand.

        Sparse ones stay sparse.
        """
        if self.sparse:
            if self.sparse.matrix is not None or self.sparse.nbytes > size:
                return self
            return Samples(self.table.copy(deep=False, data=self.sparse.loaded().lazy()))
        if self.in_memory or self.values.nbytes > size or current_client() is not None:
            return self
        values = np.empty(self.values.shape, self.values.dtype)
        blocks = self.map_rows(np.asarray, title="Reading the data", wave=local_threads())
        for block, (start, stop) in zip(blocks, pairwise(self.row_edges), strict=True):
            values[start:stop] = block
        return Samples(self.table.copy(deep=False, data=values))

    def _through_relay(self, rows: slice | np.ndarray | None, columns: slice) -> Any:
        if (client := current_client()) not in self._relays:
            read = partial(_read_block, self.reader, self.values)
            self._relays[client] = Relay(read, held=self.stored_here)
        return dask.delayed(partial(self._relays[client], rows, columns), name="read")()

    @cached_property
    def _ours(self) -> bool:
        return self.stored_here or ("source" in self.table.attrs and not on_a_cluster(self.values))

    @cached_property
    def _by_rows(self) -> Any:
        if self.values.numblocks[1] == 1 and np.prod(self.values.chunksize) <= 4 * _BLOCK_VALUES:
            return self.values
        return self.values.rechunk((max(1, _BLOCK_VALUES // self.p), -1))

    @cached_property
    def _chunks(self) -> list[Any]:
        return list(self._by_rows.to_delayed().ravel())


class BlockReader:
    """Reads rows in the calling thread, holding one chunk at a time beside the result."""

    def __init__(self, values: Any) -> None:
        self._values, self._lazy = values, not isinstance(values, np.ndarray)
        if self._lazy and not isinstance(values, SparseRows):
            self._starts = np.cumsum((0, *values.chunks[0]))

    def __call__(self, selection: slice | np.ndarray) -> np.ndarray:
        if not self._lazy:
            return self._values[selection]
        n, p = self._values.shape
        wanted = np.arange(*selection.indices(n)) if isinstance(selection, slice) else selection
        if isinstance(self._values, SparseRows):
            return self._values.at(wanted).toarray()
        block = np.empty((len(wanted), p), self._values.dtype)
        cuts = np.searchsorted(wanted, self._starts)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            part = slice(cuts[index], cuts[index + 1])
            chunk = _computed_here(self._values.blocks[index])
            np.take(chunk, wanted[part] - self._starts[index], 0, block[part], "clip")
        return block

    def columns(self, selection: slice) -> np.ndarray:
        """Every row of a range of sparse data's columns."""
        positions = np.arange(*selection.indices(self._values.shape[1]))
        return self._values.take_columns(positions).whole().toarray()


def _entries_by_column(block: Any) -> np.ndarray:
    return np.bincount(block.indices, minlength=block.shape[1])


def _read_block(
    reader: BlockReader, values: Any, rows: slice | np.ndarray | None, columns: slice
) -> np.ndarray:
    if rows is not None:
        return reader(rows)
    return reader.columns(columns) if sparse_behind(values) else _computed_here(values[:, columns])


def _computed_here(block: Any) -> np.ndarray:
    if isinstance(block, np.ndarray):
        return block
    return np.asarray(block.compute(scheduler=dask.get, callbacks=()))


def _take(chunk: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return chunk[positions]
