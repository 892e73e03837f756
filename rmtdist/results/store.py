"""A result as a Zarr store: writing one, recognising one, and reading it back."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.errors import InputError
from rmtdist.results.provenance import FORMAT_VERSION, json_safe
from rmtdist.results.uploading import whole_copy
from rmtdist.storage import Location, Place, StorageError, locate, within

_METADATA = "zarr.json"
# A killed writer can leave a .partial file beside the one that it was replacing.
_ARRAY_FILE = re.compile(r"zarr\.json|c(/\d+)*|.*\.partial")


def open_results(path: Place) -> xr.Dataset:
    """Read a stored result into memory. A sweep comes sorted along its numeric axes."""
    path = whole_copy(locate(path))
    if not path.exists():
        raise InputError(f"There is no result at {path}. Check the path.")
    attributes = stored_attributes(path)
    if attributes is None:
        raise InputError(
            f"{path} is not an rmtdist result. Give the .zarr folder that --out or a sweep wrote."
        )
    refuse_newer_format(path, attributes)
    refuse_unfinished(path, attributes)
    from rmtdist.storage.zarr_store import zarr_store  # it imports Zarr, which is slow

    if is_sweep_store(path):
        from rmtdist.results.sweep_reading import open_sweep

        return open_sweep(path)
    try:
        with xr.open_zarr(zarr_store(path), consolidated=False, chunks=None) as stored:
            result = stored.load().drop_encoding()
    except StorageError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"The result at {path} is damaged ({error}). Restore a copy, or compute it again."
        ) from error
    if stored_attributes(path) != attributes:
        raise InputError(f"The result at {path} was replaced while it was read. Try again.")
    result = with_plain_strings(result)
    return sorted_along_numbers(result) if result.attrs["kind"] == "sweep" else result


def with_plain_strings(result: xr.Dataset) -> xr.Dataset:
    """Text as Python strings, which pandas and scikit-learn handle everywhere."""
    texts = {name: item for name, item in result.variables.items() if item.dtype.kind == "T"}
    return result.assign({name: item.astype(object) for name, item in texts.items()})


def sorted_along_numbers(result: xr.Dataset) -> xr.Dataset:
    for name, index in result.indexes.items():
        if index.dtype.kind in "iuf" and not index.is_monotonic_increasing:
            result = result.sortby(name)
    return result


def refuse_newer_format(path: Location, attributes: Any) -> None:
    if attributes["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} is in result format {attributes['format_version']}, and this rmtdist reads "
            f"formats up to {FORMAT_VERSION}. Upgrade rmtdist to open it."
        )


def refuse_unfinished(path: object, attributes: Any) -> None:
    if attributes.get("kind") == "features" and attributes.get("unfinished"):
        raise InputError(
            f"{path} is unfinished: `rmtdist features` is still writing it, or was stopped. "
            "Wait for it, or run that command again to resume."
        )


def stored_attributes(path: Location) -> dict[str, Any] | None:
    """The attributes of the result at ``path``, or None if it is not one of ours."""
    try:
        attributes = json.loads((path / _METADATA).read_bytes())["attributes"]
        marked = "kind" in attributes and "rmtdist" in attributes["versions"]
        return attributes if marked and isinstance(attributes["format_version"], int) else None
    except StorageError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except OSError, ValueError, KeyError, TypeError:
        return None


def is_sweep_store(path: Location) -> bool:
    """Whether a result is one that a sweep writes in place, which may be large or in progress."""
    root = json.loads((path / _METADATA).read_bytes())
    return root["attributes"]["kind"] == "sweep" and bool(root.get("consolidated_metadata"))


def foreign_entry(path: Location) -> str | None:
    """Something inside the store at ``path`` that is no part of it, if there is any."""
    entries = {within(path, entry).as_posix() for entry in path.rglob("*")}
    for entry in sorted(entries):
        top, _, inner = entry.partition("/")
        if f"{top}/{_METADATA}" in entries:
            if inner and not _ARRAY_FILE.fullmatch(inner):
                return entry
        elif top != _METADATA and not top.endswith(".partial"):
            return top
    return None


def store_files(result: xr.Dataset) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file of the result's store.

    They are encoded in memory because Zarr writes from threads of its own, which would go on
    creating files after Ctrl-C or a full disk had stopped the caller.
    """
    from zarr.storage import MemoryStore

    nested = [name for name in result.dims if result.get_index(name).nlevels > 1]
    result = result.reset_index(nested) if nested else result
    storable = xr.Dataset(
        {name: _storable(result.variables[name]) for name in result.data_vars},
        {name: _storable(result.variables[name]) for name in result.coords},
        json_safe(result.attrs),
    )
    files: dict[str, Any] = {}
    storable.to_zarr(MemoryStore(files), mode="w-", zarr_format=3, consolidated=False)
    while files:
        name, content = files.popitem()
        yield name, content.to_bytes()


def _storable(variable: xr.Variable) -> xr.Variable:
    values = variable.to_numpy()
    if values.dtype.kind in "OSUT":
        # Zarr's fixed-width strings have no stable specification; variable-length ones do.
        values = values.astype(np.dtypes.StringDType())
    return xr.Variable(variable.dims, values, json_safe(variable.attrs))
