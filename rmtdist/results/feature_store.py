"""A store of image features, filled in the order of the images so that a run can resume."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from rmtdist.errors import ComputationError, InputError
from rmtdist.results.provenance import FORMAT_VERSION, describe
from rmtdist.results.replacing import check_folder
from rmtdist.results.store import stored_attributes
from rmtdist.results.sweep_folder import is_unused, sole_writer

_KIND = "features"
_CHUNK_VALUES = 2**18


def feature_folder(store: str | os.PathLike[str]) -> Path:
    """The path of a store of features that exists or may be started. Anything else is refused."""
    path = Path(os.path.expanduser(store))
    if "://" in str(store) or path.suffix.lower() != ".zarr":
        raise InputError(f"Features go to a local folder whose name ends in .zarr, not {store}.")
    attributes = stored_attributes(path)
    if attributes is None and (not os.path.lexists(path) or is_unused(path)):
        check_folder(path)
    elif attributes is None or attributes["kind"] != _KIND:
        raise InputError(
            f"{path} exists and is not a store of features, so it is never written to. "
            "Choose another name."
        )
    elif attributes["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer rmtdist. Upgrade, or choose another name.")
    return path


@contextmanager
def open_feature_store(
    path: Path,
    *,
    coordinates: Mapping[str, np.ndarray],
    width: int,
    parameters: Mapping[str, Any],
    fingerprints: Mapping[str, str],
) -> Iterator[FeatureStore]:
    """Start or resume the store, as its only writer. ``coordinates`` describe every image."""
    with sole_writer(path):
        attributes = stored_attributes(path)
        if attributes and attributes.get("fingerprints") != fingerprints:
            earlier = attributes.get("fingerprints", {})
            changed = [name for name in fingerprints if earlier.get(name) != fingerprints[name]]
            raise InputError(
                f"{path} was begun with different {' and '.join(changed)}, and the two would be "
                "mixed. Choose another name, or delete it to start again."
            )
        start = {"fingerprints": dict(fingerprints), "unfinished": True, "unreadable": {}}
        try:
            if attributes:
                group = zarr.open_group(path, mode="r+")
            else:
                group = zarr.create_group(path, attributes=describe(_KIND, parameters) | start)
            yield FeatureStore(group, coordinates, width)
        except OSError as error:
            raise ComputationError(
                f"Could not write {path}: {error.strerror or error}. Mend that, and run the same "
                "command to resume."
            ) from error


class FeatureStore:
    """``status`` counts the images dealt with. It is written after their rows, which it commits."""

    def __init__(self, group: Any, coordinates: Mapping[str, np.ndarray], width: int) -> None:
        self._group, self._coordinates = group, coordinates
        self._ids = [str(name) for name in coordinates["sample"]]
        self.finished = "unfinished" not in group.attrs
        self._status = self._array("status", (), shape=(), dtype="int64", fill_value=0)
        self._rows = self._array(
            "features",
            ("sample", "feature"),
            shape=(len(self._ids), width),
            chunks=(max(1, _CHUNK_VALUES // width), width),
            dtype="float32",
            fill_value=np.nan,
            compressors=None,
        )
        self.done = int(self._status[...])
        noted = group.attrs["unreadable"]
        self.unreadable = {name: noted[name] for name in self._ids[: self.done] if name in noted}

    def append(self, rows: np.ndarray, unreadable: Mapping[int, str]) -> None:
        """Add the next images: the rows of some, and by position the reasons of the others."""
        first = self.done - len(self.unreadable)
        if len(rows):
            self._rows[first : first + len(rows)] = rows
        if unreadable:
            self.unreadable |= {self._ids[self.done + at]: why for at, why in unreadable.items()}
            self._group.attrs["unreadable"] = self.unreadable
        self.done += len(rows) + len(unreadable)
        self._status[...] = self.done

    def finish(self) -> None:
        if self.finished:
            return
        kept = np.array([name not in self.unreadable for name in self._ids])
        count = int(kept.sum())
        self._rows.resize((count, self._rows.shape[1]))
        for name, values in self._coordinates.items():
            dtype = str if values.dtype.kind in "OUT" else values.dtype
            self._array(name, ("sample",), shape=(count,), dtype=dtype)[...] = values[kept]
        if "truth" in self._coordinates:
            self._rows.attrs["coordinates"] = "truth"  # xarray then keeps it beside the rows
        del self._group.attrs["unfinished"]
        self.finished = True

    def _array(self, name: str, dimensions: tuple[str, ...], **layout: Any) -> Any:
        if name in self._group:
            return self._group[name]
        return self._group.create_array(name, dimension_names=dimensions, **layout)
