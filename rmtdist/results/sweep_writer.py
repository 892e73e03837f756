"""The one writer of a sweep. A cell's data reach the store before its status does."""

import errno
import math
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import xarray as xr
from zarr.storage import MemoryStore

from rmtdist.errors import ComputationError, InputError
from rmtdist.results.sweep_arrays import BYTES_AT_ONCE, Arrays, blank
from rmtdist.results.sweep_folder import LOCKED, Hold, Refuge, sole_writer
from rmtdist.results.sweep_layout import FAILED, Axes, Piece
from rmtdist.results.sweep_reading import read_sweep, reading, status_of
from rmtdist.runtime.memory import format_size
from rmtdist.storage import Location
from rmtdist.storage.zarr_store import zarr_store

Places = dict[str, list[np.ndarray]]


@contextmanager
def writing_sweep(
    path: Location | None, axes: Axes, attributes: Callable[[Mapping[str, Any]], Mapping[str, Any]]
) -> Iterator[SweepWriter]:
    """Lock the store at ``path`` (or make one in memory) and extend it to cover ``axes``.

    ``attributes`` turns the stored attributes into the new ones, or raises to refuse the store.
    """
    with ExitStack() as stack:
        hold = LOCKED if path is None else stack.enter_context(sole_writer(path))
        yield SweepWriter(path, hold, axes, attributes)


class SweepWriter:
    def __init__(
        self,
        path: Location | None,
        hold: Hold,
        axes: Axes,
        attributes: Callable[[Mapping[str, Any]], Mapping[str, Any]],
    ) -> None:
        self.path, self.axes, self._hold = path, axes, hold
        self.room = math.inf
        """The bytes that the results may take."""
        self.failures: Counter[str] = Counter()
        self.fault: OSError | None = None
        """Why writing has stopped, if it has."""
        self._unsaved: list[Piece] = []
        with reading(path):
            store = MemoryStore() if path is None else zarr_store(path, guard=hold.check)
            self._arrays = Arrays(store)
            attrs = dict(attributes(self._arrays.attrs))
            self._layout = self._arrays.layout(list(axes))
        self._places = self._layout.cover(axes)
        if path is not None:
            attrs.setdefault("store_id", uuid.uuid4().hex)
            self._refuge = Refuge(attrs["store_id"])
        self._arrays.attrs = attrs
        try:
            self._arrays.roll_back()
            self._arrays.commit()  # first of all, this marks a new folder as ours
            self._arrays.conform(self._layout)
            if path is not None:
                if unsaved := self._refuge.load():
                    self._write(unsaved[1], self._layout.cover(unsaved[0]))
                    self.failures.clear()
                self._refuge.clear()
        except OSError as error:
            raise self._explain(error) from None

    def status(self) -> np.ndarray:
        """The status of each cell of the run, flattened."""
        with reading(self.path):
            return status_of(self._arrays, self._layout, self._places)

    def write(self, pieces: list[Piece], *, seconds: float = 0.0) -> None:
        """Store cells that took ``seconds`` in all. One that does not fit the others fails."""
        cost = self._arrays.attrs.setdefault("cost", {"cells": 0, "seconds": 0.0})
        cost["cells"] += sum(len(piece.cells) for piece in pieces)
        cost["seconds"] += seconds
        if self.fault is None:
            try:
                self._write(pieces, self._places)
            except OSError as error:
                self.fault = error
        if self.fault is not None:
            self._unsaved += pieces

    def finish(self) -> None:
        """After a fault, put the unwritten cells where the next run finds them, and raise."""
        if self.fault is not None:
            raise self._explain(self.fault)

    def dataset(self) -> xr.Dataset:
        """The cells of the run, in its order and under its labels."""
        with reading(self.path):
            return read_sweep(self._arrays.store, self.axes, self._places)

    def _write(self, pieces: list[Piece], grid: Mapping[str, np.ndarray]) -> None:
        self._hold.renew()
        admitted = [self._admit(piece) for piece in pieces]
        self._check_room()
        self._arrays.conform(self._layout)
        most = max(BYTES_AT_ONCE // self._layout.bytes_per_cell(), 1)
        parts: list[tuple[Piece, Places, slice]] = []
        count = 0
        for piece, places in admitted:
            for start in range(0, len(piece.cells), most):
                parts.append((piece, places, slice(start, start + most)))
                count += min(most, len(piece.cells) - start)
                if count >= most:
                    self._write_parts(parts, grid)
                    parts, count = [], 0
        if parts:
            self._write_parts(parts, grid)

    def _admit(self, piece: Piece) -> tuple[Piece, Places]:
        try:
            places = {name: self._layout.admit(name, item) for name, item in piece.columns.items()}
        except InputError as error:
            return self._admit(Piece.failed(piece.cells, f"InputError: {error}"))
        if piece.status == FAILED:
            self.failures.update(piece.columns["failure"].values.tolist())
        return piece, places

    def _write_parts(
        self, parts: list[tuple[Piece, Places, slice]], grid: Mapping[str, np.ndarray]
    ) -> None:
        flat = [piece.cells[rows] for piece, _, rows in parts]
        ends = np.cumsum([len(cells) for cells in flat])
        index = np.unravel_index(np.concatenate(flat), [len(places) for places in grid.values()])
        stored = {name: grid[name][along] for name, along in zip(grid, index, strict=True)}
        cells = np.stack([stored[name] for name in self._layout.grid])
        for name, variable in self._layout.variables.items():
            if name == "status":
                continue
            # Outputs that a cell lacks are blanked, since an earlier try may have left some.
            values = None
            for (piece, places, rows), end in zip(parts, ends, strict=True):
                if name in piece.columns:
                    if values is None:
                        shape = (ends[-1], *self._layout.shape(variable.dims))
                        values = np.full(shape, blank(variable.dtype), variable.dtype)
                    given = piece.columns[name].values[rows]
                    values[np.ix_(np.arange(end - len(given), end), *places[name])] = given
            self._arrays.scatter(name, cells, values)
        status = np.repeat([piece.status for piece, _, _ in parts], np.diff(ends, prepend=0))
        self._arrays.scatter("status", cells, status)

    def _check_room(self) -> None:
        size = self._layout.bytes_per_cell() * math.prod(self._layout.shape(self._layout.grid))
        if size > self.room:
            raise InputError(
                f"The results would take {format_size(size)}, and there is room for "
                f"{format_size(max(self.room, 0))} in memory. Give store= to keep them on disk."
            )

    def _explain(self, error: OSError) -> ComputationError:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = "the disk is full" if full else error.strerror or error
        unsaved = ""
        if count := sum(len(piece.cells) for piece in self._unsaved):
            kept = self._refuge.keep((self.axes, self._unsaved))
            fate = f"kept in {self._refuge.path}" if kept else "to be computed again"
            unsaved = f" ({count:,} more {fate})"
        return ComputationError(
            f"Could not write to {self.path}: {cause}. The cells stored so far are safe"
            f"{unsaved}. {'Free some space' if full else 'Mend that'} and run again."
        )
