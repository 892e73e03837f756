"""Files that hold several named arrays: ``.npz``, HDF5 and Zarr."""

import math
import struct
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.binary import Header
from rmtdist.data.chunks import lazy_rows
from rmtdist.data.limits import require_room, require_room_to_open
from rmtdist.data.objects import choose_array, read_dataset, refuse_variable, samples_first
from rmtdist.data.sparse_files import read_sparse_npz
from rmtdist.data.table import Table
from rmtdist.errors import ComputationError, InputError
from rmtdist.results.store import refuse_unfinished
from rmtdist.storage import Location, opened


def read_npz(path: Location, *, variable: str | None, label: str | None) -> Table:
    with opened(path) as source, zipfile.ZipFile(source) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        if not members:
            raise InputError(f"{path} is a zip archive without NumPy arrays. Unpack it first.")
        headers = {}
        for name, member in members.items():
            with archive.open(member) as file:
                headers[name] = Header.read(file)
        if {"data", "format", "shape"} <= members.keys():
            refuse_variable(variable)
            return read_sparse_npz(path, sum(header.nbytes for header in headers.values()))
        member = members[choose_array(headers, variable=variable, label=label)]
        with archive.open(member) as file:
            header = Header.read(file)
            if member.compress_type == zipfile.ZIP_STORED:
                offset = _contents_offset(path, member) + file.tell()
                table = Table(header.mapped(path, offset, member.file_size - file.tell()))
            else:
                table = Table(header.streamed(path, file))
        if label in members:
            with archive.open(members[label]) as file:
                table.columns[label] = Header.read(file).whole(path, file)
    return table


def read_hdf5(path: Location, *, variable: str | None, label: str | None) -> Table:
    import h5py

    with opened(path) as source, h5py.File(source, "r") as file:
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        if any("pandas_type" in item.attrs for item in items.values()):
            raise InputError(
                f"{path} is in pandas' own HDF5 layout. Pass pandas.read_hdf(path), or save the "
                "table as Parquet."
            )
        arrays = {
            name: item
            for name, item in items.items()
            if isinstance(item, h5py.Dataset) and item.shape is not None
        }
        name = choose_array(arrays, variable=variable, label=label)
        return _table(_Hdf5Rows(path.resolve(), name), arrays[name], arrays, label)


def read_zarr(path: Location, *, variable: str | None, label: str | None) -> Table:
    import zarr

    from rmtdist.storage.zarr_store import zarr_store

    root = zarr.open(zarr_store(path.resolve()), mode="r")
    refuse_unfinished(path, root.attrs)
    if isinstance(root, zarr.Array):
        refuse_variable(variable)
        return _table(_SlicedRows(root), root, {}, label)
    members = sorted(root.members(max_depth=None))
    arrays = {name: item for name, item in members if isinstance(item, zarr.Array)}
    if arrays and all("/" not in name and _has_dimensions(item) for name, item in arrays.items()):
        return _read_xarray_store(path, variable, label)
    array = arrays[choose_array(arrays, variable=variable, label=label)]
    return _table(_SlicedRows(array), array, arrays, label)


READERS = {"npz": read_npz, "hdf5": read_hdf5, "zarr": read_zarr}


def _contents_offset(path: Location, member: zipfile.ZipInfo) -> int:
    """A member's contents follow a 30-byte header that ends with the lengths of two fields."""
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def _table(read: Any, array: Any, arrays: dict[str, Any], label: str | None) -> Table:
    require_room_to_open(array.shape, array.dtype)
    multiple = array.chunks[0] if array.chunks else 1
    table = Table(lazy_rows(read, array.shape, array.dtype, multiple=multiple))
    if label is not None and label.strip("/") in arrays:
        labels = arrays[label.strip("/")]
        require_room(math.prod(labels.shape) * labels.dtype.itemsize, f"holding {label!r}")
        table.columns[label] = labels[...]
    return table


def _has_dimensions(array: Any) -> bool:
    named = getattr(array.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in array.attrs
    return bool(named) or array.ndim == 0


def _read_xarray_store(path: Location, variable: str | None, label: str | None) -> Table:
    """Through xarray, which decodes packed values, fill values and coordinates."""
    from rmtdist.storage.zarr_store import zarr_store

    source: Any = zarr_store(path.resolve())
    store = xr.open_dataset(source, engine="zarr", consolidated=False, cache=False)
    arrays = {str(name): array for name, array in store.data_vars.items()}
    name = choose_array(arrays, variable=variable, label=label)
    array = samples_first(arrays[name])
    require_room_to_open(array.shape, array.dtype)
    multiple = array.encoding["preferred_chunks"][array.dims[0]] if array.ndim else 1
    values = lazy_rows(_SlicedRows(array.variable), array.shape, array.dtype, multiple=multiple)
    store[name] = array.copy(deep=False, data=values.reshape(array.shape))
    table = read_dataset(store, variable=name, label=label)
    table.values = values
    return table


@dataclass(frozen=True, eq=False)
class _SlicedRows:
    array: Any

    def __call__(self, start: int, stop: int) -> np.ndarray:
        try:
            return np.asarray(self.array[start:stop])
        except (OSError, RuntimeError, ValueError) as error:
            raise _unreadable("the Zarr store", start, stop, error) from error


@dataclass(frozen=True)
class _Hdf5Rows:
    path: Location
    name: str

    def __call__(self, start: int, stop: int) -> np.ndarray:
        import h5py

        try:
            with opened(self.path) as source, h5py.File(source, "r") as file:
                return file[self.name][start:stop]
        except OSError as error:
            raise _unreadable(self.path, start, stop, error) from error


def _unreadable(what: object, start: int, stop: int, error: Exception) -> ComputationError:
    return ComputationError(
        f"Rows {start:,} to {stop:,} of {what} cannot be read ({error}). If it is damaged, copy "
        "or save it again."
    )
