"""Arguments that several methods take: an earlier result, and values given by feature."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.table import listing
from rmtdist.errors import InputError
from rmtdist.results import open_results
from rmtdist.storage import RemotePath


def earlier_result(result: Any, *kinds: str) -> xr.Dataset:
    """A result of one of these kinds, given as it is or by its path."""
    if isinstance(result, str | os.PathLike | RemotePath):
        result = open_results(result)
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") not in kinds:
        raise InputError(
            f"The first argument must be a {' or '.join(kinds)} result, or its .zarr folder."
        )
    return result


def by_feature(name: str, values: Any, features: pd.Index) -> np.ndarray:
    """``values`` with the features along the last axis: by name, unless one side has no names."""
    if not isinstance(values, pd.Series | pd.DataFrame | xr.DataArray) or not values.ndim:
        return np.asarray(values)
    array = xr.DataArray(values)
    array = array.transpose(..., "feature", missing_dims="ignore")
    given = array.get_index(array.dims[-1])
    if given.equals(features) or any(each.dtype.kind in "iuf" for each in (given, features)):
        return array.to_numpy()
    if not given.is_unique or set(given) != set(features):
        raise InputError(
            f"{name} names the features {listing(given)}, and the data have {listing(features)}. "
            "Give the same columns."
        )
    return array.to_numpy()[..., given.get_indexer(features)]
