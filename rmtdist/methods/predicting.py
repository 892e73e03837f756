"""A finished regression, classifier or decomposition applied to new rows."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import refuse_unknown_options
from rmtdist.data import open_like
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.arguments import earlier_result
from rmtdist.methods.cluster_result import sample_coordinates
from rmtdist.methods.kernel_model import KernelModel
from rmtdist.methods.random_features import predict_random_features
from rmtdist.methods.ridge_path import checked_alphas
from rmtdist.operators.design import DesignMatrix
from rmtdist.operators.kernel import samples_within
from rmtdist.operators.options import KernelChoice
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.storage import Place


def predict(
    result: xr.Dataset | Place,
    new: Any,
    *,
    alpha: Any = None,
    kernel: KernelChoice | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.DataArray:
    """The targets of new rows under any of the ridge methods, or their classes under `lssvm`.

    Parameters
    ----------
    result
        What the method returned, or the path where that is stored.
    new
        Rows, which are shaped as the training rows were.
    alpha
        One penalty of the path, or several, such as ``result.alpha``. Defaults to the best.
    kernel
        The function that the method was given, if any, since a result cannot hold one.
    **options
        Those of `open_like`, for ``new``.
    """
    refuse_unknown_options(options, predict, open_like)
    result = earlier_result(result, "ridge", "kernel_ridge", "lssvm", "random_feature_ridge")
    if result.attrs["kind"] == "random_feature_ridge":
        if alpha is not None:
            raise InputError("This result keeps only its best penalty's readout. Leave alpha out.")
        return predict_random_features(result, new, memory=memory, **options)
    if alpha is not None or "alpha" in result.dims:
        result = _at_penalty(result, result["best_alpha"].item() if alpha is None else alpha)
    values = outputs(result, new, kernel=kernel, memory=memory, **options)
    if result.attrs["kind"] != "lssvm":
        return values.rename("prediction")
    labels = result["class"].values[values.values.argmax(axis=1)]
    return values.isel({"class": 0}, drop=True).copy(data=labels).rename("label")


def transform(
    result: xr.Dataset | Place,
    new: Any,
    *,
    kernel: KernelChoice | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.DataArray:
    """The scores of new rows under any of the PCA methods. The arguments are as for `predict`."""
    refuse_unknown_options(options, transform, open_like)
    result = earlier_result(result, "pca", "kernel_pca", "sparse_pca")
    if result.attrs["kind"] != "kernel_pca":
        loadings = result["loading"]
        weights = loadings.values / result["deviation"].values[:, None]
        offsets = "component", -result["mean"].values @ weights
        result = result.assign(coefficient=(loadings.dims, weights), intercept=offsets)
    return outputs(result, new, kernel=kernel, memory=memory, **options).rename("score")


def outputs(
    result: xr.Dataset, new: Any, *, kernel: KernelChoice | None, memory: Memory, **options: Any
) -> xr.DataArray:
    """The new rows, or their kernel with the training rows, times ``coefficient``, and more."""
    table, linear = open_like(new, result.attrs["shaping"], **options), "training" not in result
    intercept = result["intercept"]
    weights = result["coefficient"].variable.transpose(..., *intercept.dims).values
    weights = weights.reshape(len(weights), -1)
    if linear:
        rows = Samples(table)
        product = DesignMatrix(rows, Budget.of(memory), reused=False) @ weights
    else:
        rows = samples_within(table, memory)
        rows.refuse_missing()
        product = KernelModel.recorded(result, kernel, memory).extended(rows, weights)
    values = product.reshape(rows.n, *intercept.shape) + intercept.values
    coordinates = sample_coordinates(rows).assign(intercept.coords)
    return xr.DataArray(values, coordinates, ("sample", *intercept.dims))


def _at_penalty(result: xr.Dataset, alpha: Any) -> xr.Dataset:
    fitted = result["alpha"].values if "alpha" in result.dims else np.empty(0)
    checked_alphas(alpha)
    same = np.isclose(np.asarray(alpha, np.float64)[..., None], fitted, rtol=1e-3, atol=0)
    if not same.any(axis=-1).all():
        raise InputError(
            f"This result has no fit at alpha={alpha}. Leave alpha out, pick from result.alpha, "
            "or fit again with that penalty."
        )
    return result.isel(alpha=abs(np.asarray(alpha)[..., None] - fitted).argmin(axis=-1))
