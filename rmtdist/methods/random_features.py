"""Ridge regression on the features of a random hidden layer: an extreme learning machine."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.checks import positive_number, whole_number
from rmtdist.data.opening import open_like, recorded_options
from rmtdist.data.samples import Samples
from rmtdist.data.targets import open_with_targets
from rmtdist.errors import InputError
from rmtdist.methods.hidden_layer import FeaturePasses, HiddenLayer, InputMap
from rmtdist.methods.ridge_path import RidgePath, checked_alphas, dual_ridge_path, ridge_path
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.theory.activations import ActivationName, activation_named

_KIND = "random_feature_ridge"
_FLOPS_WORTH_FLOAT32 = 1e10
_FLOAT32_ROUNDING = 1e-7
_SHARE_FOR_SAMPLES = 0.1


class _Fit(NamedTuple):
    layer: HiddenLayer
    path: RidgePath
    trusted: np.ndarray
    """Whether rounding leaves the fit at each penalty intact."""
    readout: np.ndarray
    means: np.ndarray


def random_feature_ridge(
    data: Any,
    target: Any = None,
    *,
    width: int = 1000,
    activation: ActivationName = "relu",
    alpha: Any = None,
    gain: float = 1.0,
    scale: bool = False,
    memory: Memory = None,
    seed: int = 0,
    **table_options: Any,
) -> xr.Dataset:
    """Fit ``target ≈ σ(gain·(zWᵀ + b))·β + intercept`` with standard normal W and b.

    z is a row, centred and scaled to a mean squared length of 1. The features are summed into
    their Gram matrix batch by batch, and the penalty is chosen by generalised cross-validation.

    Parameters
    ----------
    data, target
        The samples, and a column of them, a file or an array, which may have several columns.
    width
        The number of neurons. Memory grows as the square of this or of n, whichever is less.
    activation
        linear, relu, abs, erf, sign, step, cos, sin, quadratic, or a quadratic's coefficients.
    alpha
        The penalty on ``‖β‖²``, or several to choose among. By default, 12 decades of them.
    gain
        Raise it for a target that varies quickly. It only rescales relu, abs, sign and step.
    scale
        Give every column the same variance first.
    """
    width, seed = whole_number("width", width), whole_number("seed", seed, least=0)
    gain, alphas = positive_number("gain", gain), checked_alphas(alpha)
    activation_named(activation)
    samples, targets = open_training_rows(data, target, table_options)
    budget = Budget.of(memory)
    budget.require(12 * width * (samples.p + 1), f"the weights of {width:,} neurons")
    samples = samples.loaded_if_under(_SHARE_FOR_SAMPLES * budget.spare)
    inputs, budget = InputMap.of(samples, gain=gain, scale=scale), Budget.of(memory)
    weights = np.random.default_rng(seed).standard_normal((width, samples.p + 1), np.float32)

    columns = targets.reshape(samples.n, -1)
    offset = columns.mean(axis=0)
    unit = np.abs(columns - offset).max() or 1.0  # any units then fit in float32
    large = samples.n * width * min(samples.n, width) > _FLOPS_WORTH_FLOAT32
    for dtype in (np.float32, np.float64) if large else (np.float64,):
        layer = HiddenLayer(inputs, weights.astype(dtype, copy=False), activation)
        fit = _fit(samples, layer, (columns - offset) / unit, alphas, budget)
        if fit is not None:
            break
    assert fit is not None

    parameters = {"width": width, "activation": activation, "alpha": alpha, "gain": gain}
    parameters |= {"scale": scale, "memory": memory, "seed": seed}
    result = _dataset(fit, samples, offset, unit)
    if targets.ndim == 1:
        result = result.isel(target=0)
    elif isinstance(target, pd.DataFrame):
        result = result.assign_coords(target=target.columns.to_numpy())
    return result.assign_attrs(
        describe(_KIND, parameters | recorded_options(table_options)),
        **samples.description,
        dtype=layer.weights.dtype.name,
        summary=_summary(result, columns.var(axis=0).sum(), samples.n),
    )


def predict_random_features(
    result: xr.Dataset, new: Any, *, memory: Memory = None, **table_options: Any
) -> xr.DataArray:
    """What a `random_feature_ridge` predicts for new rows, opened as its training rows were."""
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") != _KIND:
        raise InputError("Give the dataset that random_feature_ridge returned, then the new rows.")
    samples = Samples(open_like(new, result.attrs["shaping"], **table_options))
    parameters, readout = result.attrs["parameters"], result["readout"]
    inputs = InputMap(result["center"].values, result["unit"].values, parameters["gain"])
    weights = np.column_stack([result["weight"], result["bias"]]).astype(result.attrs["dtype"])
    layer = HiddenLayer(inputs, weights, parameters["activation"])
    unit = np.abs(readout.values).max() or 1.0
    passes = FeaturePasses(samples, layer, Budget.of(memory))
    outputs = unit * passes.times(readout.values.reshape(len(weights), -1) / unit)
    predicted = xr.DataArray(
        outputs.reshape(samples.n, *readout.shape[1:]),
        {"sample": samples.table["sample"]},
        ("sample", *readout.dims[1:]),
    )
    return (predicted + result["intercept"]).rename("prediction")


def open_training_rows(
    data: Any, target: Any, table_options: dict[str, Any]
) -> tuple[Samples, np.ndarray]:
    table, targets = open_with_targets(data, target, several=True, **table_options)
    if len(table) < 2:
        raise InputError("There is 1 sample, and choosing a penalty needs at least 2.")
    return Samples(table), targets


def _fit(
    samples: Samples,
    layer: HiddenLayer,
    targets: np.ndarray,
    alphas: np.ndarray | None,
    budget: Budget,
) -> _Fit | None:
    """None if the layer's float32 is too coarse for a penalty that matters."""
    n, width, passes = samples.n, len(layer.weights), FeaturePasses(samples, layer, budget)
    single, squares = layer.weights.dtype == np.float32, np.vecdot(targets.T, targets.T)
    if n > width:
        matrix, cross, means = passes.covariance(targets)
        size = matrix.trace() / width
        path = ridge_path(matrix, cross, squares, n, alphas)
    else:
        matrix = passes.kernel()
        size = matrix.trace() / n
        path = dual_ridge_path(matrix, targets, alphas, centered=True)
    del matrix
    trusted = np.isfinite(path.predicted_error).all(axis=1)
    if single:
        # Each entry is off by about `noise`. That must move neither the solution, in which the
        # trace of the inverse magnifies it, nor a residual that is found by subtraction.
        noise = _FLOAT32_ROUNDING * size
        trusted &= noise * (min(width + 1, n) - path.degrees_of_freedom) < 0.3 * path.alphas
        if n > width:
            lost = noise * (path.coefficients**2).sum(axis=1) + _FLOAT32_ROUNDING * squares
            trusted &= (lost <= 1e-3 * n * path.training_error).all(axis=1)
        first = max(path.best - 1, 0) if alphas is None and trusted.any() else 0
        if not trusted[first:].all():
            return None
    readout = path.coefficients[path.best]
    if n <= width:
        readout, means = passes.readout(readout)
    return _Fit(layer, path, trusted, readout, means)


def _dataset(fit: _Fit, samples: Samples, offset: np.ndarray, unit: float) -> xr.Dataset:
    path, kept, inputs = fit.path, fit.trusted, fit.layer.inputs
    weights = fit.layer.weights.astype(np.float32, copy=False)  # as they were drawn
    return xr.Dataset(
        {
            "best_alpha": path.alphas[path.best],
            "training_error": (("alpha", "target"), unit**2 * path.training_error[kept]),
            "predicted_error": (("alpha", "target"), unit**2 * path.predicted_error[kept]),
            "degrees_of_freedom": ("alpha", path.degrees_of_freedom[kept]),
            "readout": (("neuron", "target"), unit * fit.readout),
            "intercept": ("target", offset - unit * fit.means @ fit.readout),
            "weight": (("neuron", "feature"), weights[:, :-1]),
            "bias": ("neuron", weights[:, -1]),
            "center": ("feature", inputs.mean),
            "unit": ("feature", inputs.unit),
        },
        {"alpha": path.alphas[kept], "feature": samples.table["feature"]},
    )


def _summary(result: xr.Dataset, variance: float, n: int) -> str:
    errors = result["predicted_error"].values.reshape(result.sizes["alpha"], -1).sum(axis=1)
    return (
        f"{result.sizes['neuron']:,} random features of {n:,} samples, with alpha "
        f"{result['best_alpha'].item():.3g}. The mean squared error on new rows should be about "
        f"{errors.min():.3g}, where the target's variance is {variance:.3g}."
    )
