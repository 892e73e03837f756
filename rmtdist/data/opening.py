"""One way in for every table of samples."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.files import read_file
from rmtdist.data.labels import rows_of_classes, take_labels
from rmtdist.data.objects import read_object
from rmtdist.data.table import Table, matrix_shape
from rmtdist.errors import InputError


def open_samples(
    source: Any,
    *,
    variable: str | None = None,
    labels: Any = None,
    classes: Any = None,
    limit: int | None = None,
    transpose: bool = False,
    index: str | None = None,
    columns: Any = None,
    drop: Any = None,
    scale: bool = False,
    transform: str | None = None,
    missing: str | None = None,
) -> xr.DataArray:
    """Open a data set as a ``(sample, feature)`` array that keeps its ids and column names.

    Files give a Dask array chunked by rows; objects in memory are not copied. Text, date and id
    columns are never features: ``attrs["set_aside"]`` lists them, each with its reason.

    Parameters
    ----------
    source
        A path (.npy, .npz, Zarr, HDF5, Parquet, CSV, TSV, IDX), or a NumPy, Dask, pandas or
        xarray object. Samples are rows; further axes are flattened.
    variable
        The array to use, where the source holds several.
    labels
        The known classes, which become the coordinate ``truth``: the name of a column or of
        another array in the source, a file, or an array. Joined by id if both sides have ids.
    classes
        Keep only the samples with these labels.
    limit
        Then keep only this many, from the start.
    """
    if limit is not None and (not isinstance(limit, Integral) or limit < 1):
        raise InputError(f"limit must be a whole number of at least 1, not {limit!r}.")
    if transpose or index or columns or drop or scale or transform or missing:
        raise NotImplementedError("Tables cannot be reshaped yet.")
    if variable is None and labels is None and _is_open(source):
        samples = source
    else:
        label = labels if isinstance(labels, str) else None
        if isinstance(source, str | os.PathLike):
            table = read_file(Path(source).expanduser(), variable=variable, label=label)
            table.attrs["source"] = os.fspath(source)
        else:
            table = read_object(source, variable=variable, label=label)
        if labels is not None:
            table.coordinates["truth"] = take_labels(table, labels)
        samples = as_data_array(table)
    if "shaping" not in samples.attrs:
        features = samples.indexes["feature"].astype(str).tolist()
        samples = samples.assign_attrs(shaping={"variable": variable, "features": features})
    if classes is not None:
        if "truth" not in samples.coords:
            raise InputError("Choosing classes needs the labels. Give them with --labels.")
        return _take_rows(samples, rows_of_classes(samples["truth"].to_numpy(), classes)[:limit])
    return samples if limit is None else samples.isel(sample=slice(limit))


def open_like(source: Any, shaping: Mapping[str, Any], **options: Any) -> xr.DataArray:
    """Open new rows as earlier ones were opened. ``shaping`` is their ``attrs["shaping"]``.

    ``options`` are ``variable``, ``labels``, ``classes``, ``limit``, ``index`` and ``missing``.
    """
    samples = open_samples(source, **options)
    found = samples.indexes["feature"].astype(str).get_indexer(shaping["features"])
    if (found < 0).any():
        raise InputError(f"The new rows lack the column {shaping['features'][found.argmin()]!r}.")
    return samples.isel(feature=found)


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A method's options: those to pass to `open_samples`, and the rest.

    ``scale`` is among the rest, since a method folds it into a pass that it makes anyway.
    """
    ours = open_samples.__kwdefaults__.keys() - {"scale"}  # type: ignore[union-attr]
    table = {name: value for name, value in options.items() if name in ours}
    return table, {name: value for name, value in options.items() if name not in ours}


def recorded_options(table_options: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of `open_samples` for a result's parameters. The labels are in the result."""
    options = split_options(open_samples.__kwdefaults__ or {})[0] | dict(table_options)
    del options["labels"]
    return options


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


def _is_open(source: Any) -> bool:
    return (
        isinstance(source, xr.DataArray)
        and source.dims == ("sample", "feature")
        and "set_aside" in source.attrs
        and {"sample", "feature"} <= source.coords.keys()
        and source.dtype.kind in "biuf"
        and source.size > 0
    )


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


def _take_rows(samples: xr.DataArray, rows: np.ndarray) -> xr.DataArray:
    chosen = samples.isel(sample=rows)
    if samples.chunks is None:
        return chosen
    import dask.array as da

    # Each chunk is thinned alone: Dask's own indexing would shuffle rows between chunks.
    edges = np.cumsum([0, *samples.chunks[0]])
    within = np.split(rows, np.searchsorted(rows, edges[1:-1]))
    parts = [samples.data.blocks[i][own - edges[i]] for i, own in enumerate(within) if len(own)]
    return chosen.copy(deep=False, data=da.concatenate(parts))
