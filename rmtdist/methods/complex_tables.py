"""Complex samples as a real table, whose columns alternate real and imaginary parts."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data import open_samples
from rmtdist.errors import InputError

_FOR_COMPLEX = ("labels", "classes", "limit", "missing", "memory")


class Pairs(NamedTuple):
    table: xr.DataArray
    features: pd.Index
    is_complex: bool


def open_pairs(source: Any, **options: Any) -> Pairs:
    """`open_samples`, which here takes complex arrays, data frames and local .npy files too."""
    array = _complex_array(source)
    if array is None:
        table = open_samples(source, **options)
        return Pairs(table, table.indexes["feature"], False)
    unfit = [name for name, value in options.items() if value and name not in _FOR_COMPLEX]
    if options.get("missing") == "drop-columns":
        unfit.append("missing='drop-columns'")
    if unfit or array.ndim != 2:
        raise InputError(
            f"Complex data take no {unfit[0]}. Shape them first, and leave it out."
            if unfit
            else f"Complex data must have samples in rows and two axes, not {array.ndim}."
        )
    array = array.transpose("sample", ...) if "sample" in array.dims else array
    ids, features = (array.get_index(dimension).rename(None) for dimension in array.dims)
    values = array.data
    if isinstance(values, np.ndarray):
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    names = [f"{name} ({part})" for name in features for part in ("real", "imaginary")]
    pairs = xr.DataArray(values.view(values.real.dtype), {"sample": ids, "feature": names})
    table = open_samples(pairs, **options)
    if isinstance(source, str | os.PathLike):
        table.attrs["source"] = os.fspath(source)
    return Pairs(table, features, True)


def _complex_array(source: Any) -> xr.DataArray | None:
    if isinstance(source, str | os.PathLike):
        try:
            source = np.lib.format.open_memmap(source, mode="r")
        except OSError, ValueError:  # another format, which `open_samples` reads or explains
            return None
    if isinstance(source, pd.DataFrame):
        kinds = {dtype.kind for dtype in source.dtypes}
        return xr.DataArray(source) if "c" in kinds and kinds <= set("iufc") else None
    is_complex = getattr(getattr(source, "dtype", None), "kind", "") == "c"
    return xr.DataArray(source) if is_complex else None
