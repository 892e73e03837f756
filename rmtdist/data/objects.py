"""Samples that are already Python objects: NumPy, SciPy sparse, Dask, pandas and xarray."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.choice import AS_FOUND, ColumnChoice
from rmtdist.data.columns import ColumnPlan
from rmtdist.data.sparse_files import sparse_table
from rmtdist.data.table import Table, listing, matrix_shape
from rmtdist.errors import InputError

_USUAL_NAMES = ("x", "data", "samples", "features")


def read_object(
    source: Any, *, variable: str | None, label: str | None, choice: ColumnChoice = AS_FOUND
) -> Table:
    if isinstance(source, xr.Dataset):
        return read_dataset(source, variable=variable, label=label)
    refuse_variable(variable)
    if isinstance(source, xr.DataArray):
        return _from_data_array(source)
    if isinstance(source, pd.Series):
        source = source.to_frame()
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, label, choice)
    if hasattr(source, "to_dask_array"):
        return _from_dask_frame(source, label, choice)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source):
        return sparse_table(source)
    return Table(_as_matrix(source))


def refuse_variable(variable: str | None) -> None:
    if variable is not None:
        raise InputError(
            f"variable={variable!r} picks an array in an .npz, Zarr or HDF5 file or an xarray "
            "Dataset, but these data are a single table. Leave it out."
        )


def choose_array(arrays: Mapping[str, Any], *, variable: str | None, label: str | None) -> str:
    """The name of the samples among a container's arrays, which have a shape and a dtype."""
    held = listing((f"{name} {array.shape}" for name, array in arrays.items()), most=20)
    if variable is not None:
        if variable.strip("/") not in arrays:
            raise InputError(f"There is no array named {variable!r}. The arrays are {held}.")
        return variable.strip("/")
    others = [name for name in arrays if name != label]
    numeric = [name for name in others if arrays[name].dtype.kind in "biufc" and arrays[name].shape]
    matrices = [name for name in numeric if np.prod(arrays[name].shape[1:]) > 1]
    usual = [name for name in matrices if name.lower() in _USUAL_NAMES]
    for candidates in (others, numeric, matrices, usual):
        if len(candidates) == 1:
            return candidates[0]
    if not numeric:
        raise InputError(f"There is no array of numbers here. It holds {held or 'nothing'}.")
    raise InputError(f"Several arrays could be the samples: {held}. Pick one with --variable.")


def read_dataset(dataset: xr.Dataset, *, variable: str | None, label: str | None) -> Table:
    arrays = {str(name): array for name, array in dataset.data_vars.items()}
    table = _from_data_array(arrays[choose_array(arrays, variable=variable, label=label)])
    if label in arrays:
        table.columns[label] = arrays[label].to_numpy()
    return table


def own_ids(index: pd.Index | None) -> pd.Index | None:
    """An index's ids, or None if it only counts the rows from zero."""
    if index is None or (isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)):
        return None
    return index


def samples_first(array: xr.DataArray) -> xr.DataArray:
    return array.transpose("sample", ...) if "sample" in array.dims[1:] else array


def _as_matrix(source: Any) -> Any:
    if hasattr(source, "compute_chunk_sizes"):
        array = source.copy().compute_chunk_sizes() if np.isnan(source.size) else source
    elif np.ma.is_masked(source):
        array = np.where(source.mask, np.nan, source.data)
    else:
        try:
            array = np.asarray(source)
            if array.dtype == object:
                array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"This {type(source).__name__} is not a table of numbers ({error}). Give a path, "
                "or a NumPy, Dask, pandas or xarray object."
            ) from None
    shape = matrix_shape(array.shape, array.dtype)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.ndim > 2 and hasattr(array, "rechunk"):
        array = array.rechunk({0: "auto"} | dict.fromkeys(range(1, array.ndim), -1))
    return array if array.ndim == 2 else array.reshape(shape)


def _from_data_array(array: xr.DataArray) -> Table:
    array = samples_first(array)
    values = _as_matrix(array.data)
    rows = array.dims[0]
    along = {
        str(name): coordinate.to_numpy()
        for name, coordinate in array.coords.items()
        if coordinate.dims == (rows,) and name not in (rows, "sample", "feature")
    }
    return Table(
        values,
        own_ids(array.indexes.get(rows)),
        array.indexes.get(array.dims[1]) if array.ndim == 2 else None,
        dict(array.attrs.get("set_aside", {})),
        columns=dict(along),
        coordinates=along,
        attrs=dict(array.attrs),
    )


def _from_frame(frame: pd.DataFrame, label: str | None, choice: ColumnChoice) -> Table:
    matrix_shape(frame.shape, np.dtype(float))
    plan = ColumnPlan(frame, label=label, choice=choice)
    numbers = frame if len(plan.numeric) == frame.shape[1] else frame.iloc[:, plan.numeric]
    values = numbers.to_numpy()
    if values.dtype == object:  # nullable columns, or booleans among numbers
        values = numbers.to_numpy(np.float64, na_value=np.nan)
    return plan.finish(values, [frame.iloc[:, j] for j in plan.kept], own_ids(frame.index))


def _from_dask_frame(frame: Any, label: str | None, choice: ColumnChoice) -> Table:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    head = frame.head(1000, npartitions=-1)
    matrix_shape(head.shape, np.dtype(float))
    plan = ColumnPlan(head, label=label, choice=choice)
    kept = frame.iloc[:, plan.kept].compute()
    values = frame.iloc[:, plan.numeric].astype(np.float64).to_dask_array(lengths=True)
    ids = own_ids(kept.index) if kept.index.is_unique else None  # partitions may each start at 0
    return plan.finish(values, [column for _, column in kept.items()], ids)
