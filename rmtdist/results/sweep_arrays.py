"""The Zarr arrays of a sweep, whose shapes and types change together or not at all.

The root's ``zarr.json`` repeats the metadata of every array, and xarray reads that copy. A change
is prepared array by array and takes effect when this one file is replaced.
"""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import MemoryStore

from rmtdist.errors import InputError
from rmtdist.results.sweep_labels import Labels
from rmtdist.results.sweep_layout import Layout, Variable

BYTES_AT_ONCE = 32_000_000
_VALUES_IN_A_CHUNK = 2**15
_MOST_VALUES_IN_A_CHUNK = 2**20
_LEAST_VALUES_A_CELL = 16  # room for later cells that return longer arrays
_BLANKS = {"f": np.nan, "c": complex(np.nan, np.nan), "T": "", "i": 0, "b": False}


def blank(dtype: np.dtype) -> Any:
    return _BLANKS[dtype.kind]


class Arrays:
    """The store as of its last commit, with any changes made through this object since."""

    def __init__(self, store: Store) -> None:
        self.store = store
        root = self._get("zarr.json") or {}
        self._committed = json.dumps(root)
        self.attrs: dict[str, Any] = root.get("attributes", {})
        self._metadata: dict[str, Any] = root.get("consolidated_metadata", {}).get("metadata", {})
        self.arrays: dict[str, Any] = {}
        if self._metadata:
            group = zarr.open_group(store, mode="r" if store.read_only else "r+")
            self.arrays = {name: group[name] for name in self._metadata}

    def layout(self, grid: list[str]) -> Layout:
        """What is stored, or an empty layout over ``grid`` if nothing is."""
        if not self.arrays:
            return Layout(grid)
        layout = Layout(self._metadata["status"]["dimension_names"])
        rank = len(layout.grid)
        for name, array in self.arrays.items():
            dims = tuple(self._metadata[name]["dimension_names"])
            if dims == (name,):
                layout.labels[name] = Labels(name, array[:].tolist())
            else:
                layout.variables[name] = Variable(array.dtype, dims[rank:], dict(array.attrs))
                layout.lengths.update(zip(dims[rank:], array.shape[rank:], strict=True))
        layout.lengths = {d: n for d, n in layout.lengths.items() if d not in layout.labels}
        return layout

    def roll_back(self) -> None:
        """Undo what a killed writer had prepared, for readers that ignore the root's copy."""
        for name, metadata in self._metadata.items():
            if self._get(f"{name}/zarr.json") != metadata:
                self._put(f"{name}/zarr.json", json.dumps(metadata))

    def commit(self) -> None:
        copy = {"kind": "inline", "must_understand": False, "metadata": self._metadata}
        root = {"zarr_format": 3, "node_type": "group", "attributes": self.attrs}
        text = json.dumps(root | {"consolidated_metadata": copy})
        if text != self._committed:
            self._put("zarr.json", text)
            self._committed = text

    def conform(self, layout: Layout) -> None:
        """Create, extend and promote arrays to match ``layout``, and commit."""
        before = {name: (array.shape, array.dtype) for name, array in self.arrays.items()}
        for name, labels in layout.labels.items():
            if name not in self.arrays or self.arrays[name].shape != (len(labels),):
                values = labels.array()
                chunks = (min(max(len(values), 1024), _MOST_VALUES_IN_A_CHUNK),)
                self._fit(name, [name], values.shape, chunks, Variable(values.dtype))
                self.arrays[name][:] = values
        for name, variable in layout.variables.items():
            grid, own = layout.shape(layout.grid), layout.shape(variable.dims)
            self._fit(
                name, [*layout.grid, *variable.dims], grid + own, _chunks(grid, own), variable
            )
        self.commit()
        for name, (_, dtype) in before.items():
            if self.arrays[name].dtype != dtype and self._separator(name) == ".":
                sync(self.store.delete_dir(f"{name}/c"))

    def scatter(self, name: str, cells: np.ndarray, values: np.ndarray | None) -> None:
        """Write a row of ``values``, or else blanks, at each column of ``cells``."""
        array, rank = self.arrays[name], len(cells)
        row_bytes = math.prod(array.shape[rank:]) * array.dtype.itemsize
        if row_bytes == 0:
            return
        tile = _tile(array.chunks[:rank], BYTES_AT_ONCE // row_bytes)
        tiles = np.ravel_multi_index(tuple(cells // np.array(tile)[:, None]), array.shape[:rank])
        order = np.argsort(tiles, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
            inside = cells[:, rows]
            low, high = inside.min(axis=1), inside.max(axis=1) + 1
            box = tuple(map(slice, low.tolist(), high.tolist(), strict=True))
            spots = tuple(inside - low[:, None])
            if values is not None and len(rows) == math.prod(high - low):
                block = np.empty((*(high - low), *array.shape[rank:]), array.dtype)
            else:
                block = array[box]
            if values is not None or not _is_blank(block[spots]):
                block[spots] = blank(array.dtype) if values is None else values[rows]
                array[box] = block

    def _fit(
        self,
        name: str,
        dims: list[str],
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        variable: Variable,
    ) -> None:
        old = self.arrays.get(name)
        if old is None:
            self._check_case(name)
            sync(self.store.delete_dir(f"{name}/c"))  # left by a killed writer, if anything
            self._create(name, dims, shape, chunks, variable, "/")
        elif old.dtype != variable.dtype:
            # Under another separator, the new chunks leave the committed ones alone.
            separator = "." if self._separator(name) == "/" else "/"
            self._create(name, dims, shape, old.chunks, variable, separator)
            starts = (range(0, n, step) for n, step in zip(old.shape, old.chunks, strict=True))
            for corner in itertools.product(*starts):
                ends = np.minimum(np.add(corner, old.chunks), old.shape).tolist()
                box = tuple(map(slice, corner, ends, strict=True))
                self.arrays[name][box] = old[box].astype(variable.dtype)
        elif old.shape != shape:
            old.resize(shape)
        else:
            return
        self._metadata[name] = self._get(f"{name}/zarr.json")

    def _create(
        self,
        name: str,
        dims: list[str],
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        variable: Variable,
        separator: Any,
    ) -> None:
        sync(self.store.delete(f"{name}/zarr.json"))
        self.arrays[name] = zarr.create_array(
            self.store,
            name=name,
            shape=shape,
            chunks=chunks,
            dtype=str if variable.dtype.kind == "T" else variable.dtype,
            fill_value=blank(variable.dtype),
            compressors=None if isinstance(self.store, MemoryStore) else "auto",
            chunk_key_encoding={"name": "default", "separator": separator},
            dimension_names=dims,
            attributes=dict(variable.attrs),
            zarr_format=3,
        )

    def _check_case(self, name: str) -> None:
        twins = [other for other in self.arrays if other.casefold() == name.casefold()]
        if twins and self._get(f"{name}/zarr.json") and name not in sync(self._listing()):
            raise InputError(
                f"This disk cannot tell the names {name!r} and {twins[0]!r} apart. Rename one."
            )

    async def _listing(self) -> list[str]:
        return [name async for name in self.store.list_dir("")]

    def _separator(self, name: str) -> str:
        return self._metadata[name]["chunk_key_encoding"]["configuration"]["separator"]

    def _get(self, key: str) -> Mapping[str, Any] | None:
        content = sync(self.store.get(key, default_buffer_prototype()))
        return None if content is None else json.loads(content.to_bytes())

    def _put(self, key: str, text: str) -> None:
        sync(self.store.set(key, default_buffer_prototype().buffer.from_bytes(text.encode())))


def _is_blank(values: np.ndarray) -> bool:
    return bool((values == "" if values.dtype.kind == "T" else np.isnan(values)).all())


def _chunks(grid: tuple[int, ...], own: tuple[int, ...]) -> tuple[int, ...]:
    """Chunks of neighbouring cells. On a small grid they are larger than it: it may yet grow."""
    inner = _widen(_tile(own, _MOST_VALUES_IN_A_CHUNK), _LEAST_VALUES_A_CELL)
    cells = _VALUES_IN_A_CHUNK // math.prod(inner)
    return _widen(_tile(grid, cells), cells) + inner


def _tile(shape: Sequence[int], most: int) -> tuple[int, ...]:
    """A block of at most ``most`` entries that spans the last dimensions first."""
    tile: list[int] = []
    for length in reversed(shape):
        tile.insert(0, max(min(length, most // math.prod(tile)), 1))
    return tuple(tile)


def _widen(tile: tuple[int, ...], most: int) -> tuple[int, ...]:
    sides = list(tile)
    while sides and 2 * math.prod(sides) <= most:
        sides[sides.index(min(sides))] *= 2
    return tuple(sides)
