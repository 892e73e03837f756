"""What every reader returns: the numbers, and what the source says about its rows and columns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.sparse import sparse_behind
from rmtdist.errors import InputError


@dataclass
class Table:
    values: Any  # a NumPy or Dask array with one sample along its first axis
    ids: pd.Index | None = None
    names: pd.Index | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)  # not features: ids, labels
    coordinates: dict[str, Any] = field(default_factory=dict)  # carried along the samples
    attrs: dict[str, Any] = field(default_factory=dict)
    unit: str = "sample"  # what messages call a row

    def feature_names(self) -> pd.Index:
        return pd.RangeIndex(self.values.shape[1]) if self.names is None else self.names

    def keep_features(self, positions: np.ndarray) -> None:
        self.names = self.feature_names()[positions]
        self.values = _columns_at(self.values, positions)

    def take_column(self, name: str, reason: str) -> Any:
        """The column of this name, if any. If it is a feature, it is set aside for this reason."""
        others, names = list(self.columns), self.feature_names().astype(str)
        if (position := position_of(name, [*others, *names])) is None:
            return None
        if position < len(others):
            return self.columns[others[position]]
        name = names[position - len(others)]
        is_it = names == name
        column = self.values[:, int(is_it.argmax())]
        self.keep_features(np.flatnonzero(~is_it))
        self.set_aside[name] = reason
        return column


def matrix_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int]:
    """Samples and features of an array of this shape, if it can be computed on."""
    if dtype.kind == "c":
        raise InputError(
            "The data are complex. Give the real and imaginary parts as separate columns."
        )
    if dtype.kind not in "biuf":
        raise InputError(f"The data must be an array of numbers, but their type is {dtype}.")
    if not shape:
        raise InputError("The data are a single number. Give a table with one sample a row.")
    if 0 in shape:
        raise InputError(f"The data are empty: their shape is {shape}.")
    return shape[0], math.prod(shape[1:])


def position_of(name: str | None, names: Iterable[Any]) -> int | None:
    """Where this name is or, failing that, the only one that differs from it in letter case."""
    if name is None:
        return None
    texts = [str(each) for each in names]
    if (name := str(name)) in texts:
        return texts.index(name)
    alike = {text for text in texts if text.strip().casefold() == name.casefold()}
    return texts.index(alike.pop()) if len(alike) == 1 else None


def listing(names: Any, most: int = 8) -> str:
    """The first few names, for a message."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def as_data_array(table: Table) -> xr.DataArray:
    n, p = matrix_shape(table.values.shape, table.values.dtype)
    along = {name: ("sample", values) for name, values in table.coordinates.items()}
    samples = xr.DataArray(
        table.values,
        dims=("sample", "feature"),
        coords={"sample": _index(table.ids, n), "feature": _index(table.names, p), **along},
        attrs=table.attrs | {"set_aside": table.set_aside},
    )
    samples.name = None  # xarray would borrow the name of Dask's tasks
    return samples


def _index(names: pd.Index | None, length: int) -> pd.Index:
    """An index of a type that NumPy and Zarr can hold."""
    if names is None:
        return pd.RangeIndex(length)
    if isinstance(names, pd.MultiIndex):
        names = names.map(lambda levels: " ".join(map(str, levels)))
    if isinstance(names.dtype, np.dtype) and names.dtype.kind != "O":
        return names.rename(None)
    if names.dtype.kind in "iuf" and not names.hasnans:
        return pd.Index(names.to_numpy())
    return (names.astype(str).fillna("") if names.hasnans else names.astype(str)).rename(None)


def take_rows(samples: xr.DataArray, rows: np.ndarray) -> xr.DataArray:
    if sparse := sparse_behind(samples.data):
        return _holding(samples, sparse.take_rows(rows).lazy(), sample=rows)
    chosen = samples.isel(sample=rows)
    if samples.chunks is None:
        return chosen
    import dask.array as da

    # Each chunk is thinned alone: Dask's own indexing would shuffle rows between chunks.
    edges = np.cumsum([0, *samples.chunks[0]])
    within = np.split(rows, np.searchsorted(rows, edges[1:-1]))
    parts = [samples.data.blocks[i][own - edges[i]] for i, own in enumerate(within) if len(own)]
    return chosen.copy(deep=False, data=da.concatenate(parts))


def take_columns(samples: xr.DataArray, positions: np.ndarray) -> xr.DataArray:
    return _holding(samples, _columns_at(samples.data, positions), feature=positions)


def _holding(samples: xr.DataArray, values: Any, **positions: np.ndarray) -> xr.DataArray:
    coordinates = samples.coords.to_dataset().isel(positions).coords
    return xr.DataArray(values, coordinates, samples.dims, attrs=samples.attrs).rename(None)


def _columns_at(values: Any, positions: np.ndarray) -> Any:
    if sparse := sparse_behind(values):
        return sparse.take_columns(positions).lazy()
    if isinstance(values, np.ndarray) or values.numblocks[1] > 1:
        return values[:, positions]
    chunks = values.chunks[0], (len(positions),)
    take = partial(np.take, indices=positions, axis=1)
    return values.map_blocks(take, chunks=chunks, meta=np.empty((0, 0), values.dtype))
