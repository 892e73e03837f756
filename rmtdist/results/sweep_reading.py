"""Reading a sweep's store. It needs no lock, so it works while a run is writing."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from zarr.abc.store import Store
from zarr.storage import MemoryStore

from rmtdist.errors import InputError, RmtdistError
from rmtdist.results.store import stored_attributes, with_plain_strings
from rmtdist.results.sweep_arrays import Arrays
from rmtdist.results.sweep_folder import has_writer, sweep_folder
from rmtdist.results.sweep_labels import Labels
from rmtdist.results.sweep_layout import DONE, FAILED, MISSING, Axes, Layout
from rmtdist.storage import Location, Place, locate
from rmtdist.storage.zarr_store import zarr_store

_LARGEST_LOADED = 200_000_000
_VALUES_IN_A_TASK = 4_000_000


@dataclass(frozen=True)
class SweepStatus:
    """How far a stored sweep has come."""

    done: int
    failed: int
    missing: int
    failures: dict[str, int]
    """Each distinct text with its number of cells, commonest first."""
    running: bool | None
    """Whether a writer holds the lock now. None if this user may not open the lock."""
    sizes: dict[str, int]
    seconds_per_cell: float | None
    attrs: dict[str, Any]

    @property
    def cells(self) -> int:
        return self.done + self.failed + self.missing


def sweep_status(store: Place) -> SweepStatus:
    """Count the cells of a stored sweep, whether it is running, killed or complete."""
    path = locate(store)
    if stored_attributes(path) is None:
        raise InputError(f"There is no sweep at {path}. Check the path.")
    running = has_writer(sweep_folder(path))
    with reading(path):
        stored = open_arrays(path)
        cost = recorded_cost(stored.attrs)
        if not stored.arrays:
            return SweepStatus(0, 0, 0, {}, running, {}, cost, stored.attrs)
        status = stored.arrays["status"][...]
        failed = np.nonzero(status == FAILED)
        texts = stored.arrays["failure"].vindex[failed].tolist() if len(failed[0]) else []
    done, missing = (int(np.count_nonzero(status == code)) for code in (DONE, MISSING))
    sizes = dict(zip(stored.arrays["status"].metadata.dimension_names, status.shape, strict=True))
    failures = dict(Counter(texts).most_common())
    return SweepStatus(done, len(texts), missing, failures, running, sizes, cost, stored.attrs)


def open_arrays(path: Location) -> Arrays:
    return Arrays(zarr_store(path))


def recorded_cost(attrs: Mapping[str, Any]) -> float | None:
    """The mean seconds that the stored cells took."""
    cost = attrs.get("cost")
    return cost["seconds"] / cost["cells"] if cost and cost["seconds"] else None


def status_of(stored: Arrays, layout: Layout, places: Mapping[str, np.ndarray]) -> np.ndarray:
    """The flattened status of the cells at ``places``. A place of -1 is not in the store."""
    status = stored.arrays["status"][...].transpose([layout.grid.index(name) for name in places])
    for axis, along in enumerate(places.values()):
        status = status.take(along, axis)
        np.moveaxis(status, axis, 0)[along < 0] = MISSING
    return status.ravel()


def open_sweep(path: Location) -> xr.Dataset:
    """Every cell of the store, sorted along numeric dimensions."""
    with reading(path):
        return read_sweep(zarr_store(path), {}, {})


def read_sweep(store: Store, axes: Axes, places: Mapping[str, np.ndarray]) -> xr.Dataset:
    """The cells at ``places``, labelled by ``axes``. Large results stay on disk, under Dask."""
    result = xr.open_zarr(store, consolidated=True, chunks=None, decode_times=False)
    if "status" not in result:
        return result
    result.variables["status"].load()  # first, so that a cell seen as done has its data
    order = dict(places)
    for name, index in result.indexes.items():
        if name not in order and index.dtype.kind in "iuf":
            order[str(name)] = index.argsort()
    moved = {d: at for d, at in order.items() if not np.array_equal(at, range(result.sizes[d]))}
    chosen = result.isel(moved)
    if chosen.nbytes <= _LARGEST_LOADED or isinstance(store, MemoryStore):
        chosen.load()
    else:
        lazy = {name: _lazy(result.variables[name]) for name in result if name != "status"}
        chosen = result.assign(lazy).isel(moved)
    chosen = chosen.assign_coords({name: Labels(name, axes[name]).array() for name in axes})
    chosen = with_plain_strings(chosen)
    return chosen[sorted(chosen, key=str)].transpose(*axes, ...).drop_encoding()


def _lazy(variable: xr.Variable) -> xr.Variable:
    sides = list(variable.encoding["chunks"])
    for axis in reversed(range(variable.ndim)):
        factor = max(_VALUES_IN_A_TASK // math.prod(sides), 1)
        sides[axis] = max(min(sides[axis] * factor, variable.shape[axis]), 1)
    return variable.chunk(dict(zip(variable.dims, sides, strict=True)))


@contextmanager
def reading(path: Location | None) -> Iterator[None]:
    try:
        yield
    except RmtdistError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"The sweep at {path} is damaged ({error}). Restore a copy, or use another store."
        ) from error
