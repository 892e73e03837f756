"""Ridge regression on the features of a random hidden layer: an extreme learning machine."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rmtdist.checks import positive_number, refuse_unknown_options, whole_number
from rmtdist.data.opening import open_like, open_samples, recorded_options
from rmtdist.data.samples import Samples
from rmtdist.data.targets import open_with_targets
from rmtdist.errors import InputError
from rmtdist.methods.hidden_layer import FeaturePasses, HiddenLayer, InputMap
from rmtdist.methods.left_out_path import dual_path, path_bytes, primal_path, rows_to_leave_out
from rmtdist.methods.regression_result import error_sentences, shaped_as
from rmtdist.methods.ridge_path import RidgePath, checked_alphas, usual_alphas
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
    their Gram matrix batch by batch, and the penalty is chosen by the leave-one-out error.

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
    refuse_unknown_options(table_options, random_feature_ridge, open_samples)
    samples, targets = open_training_rows(data, target, table_options | {"memory": memory})
    budget = Budget.of(memory)
    budget.require(12 * width * (samples.p + 1), f"the weights of {width:,} neurons")
    samples = samples.loaded_if_under(_SHARE_FOR_SAMPLES * budget.spare)
    inputs, budget = InputMap.of(samples, gain=gain, scale=scale), Budget.of(memory)
    columns, side = targets.reshape(samples.n, -1), min(samples.n, width)
    solutions = columns.shape[1] * len(usual_alphas(1) if alphas is None else alphas)
    budget.require(path_bytes(samples.n, side, solutions), f"the {side:,} × {side:,} Gram matrix")
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((width, samples.p + 1), np.float32)
    rows = np.sort(rng.choice(samples.n, rows_to_leave_out(samples.n, side), replace=False))

    offset = columns.mean(axis=0)
    unit = np.abs(columns - offset).max() or 1.0  # any units then fit in float32
    large = samples.n * width * side > _FLOPS_WORTH_FLOAT32
    for dtype in (np.float32, np.float64) if large else (np.float64,):
        layer = HiddenLayer(inputs, weights.astype(dtype, copy=False), activation)
        fit = _fit(samples, layer, (columns - offset) / unit, alphas, rows, budget)
        if fit is not None:
            break
    assert fit is not None

    parameters = {"width": width, "activation": activation, "alpha": alpha, "gain": gain}
    parameters |= {"scale": scale, "memory": memory, "seed": seed}
    path = fit.path._replace(
        training_error=unit**2 * fit.path.training_error,
        predicted_error=unit**2 * fit.path.predicted_error,
    )
    result = _dataset(fit._replace(path=path, readout=unit * fit.readout), samples, offset)
    return shaped_as(target, targets, result).assign_attrs(
        describe(_KIND, parameters | recorded_options(table_options)),
        **samples.description,
        dtype=layer.weights.dtype.name,
        summary=f"{samples.n:,} samples, {width:,} neurons. {error_sentences(path, targets)}",
    )


def predict_random_features(
    result: xr.Dataset, new: Any, *, memory: Memory = None, **table_options: Any
) -> xr.DataArray:
    """What a `random_feature_ridge` predicts for new rows, opened as its training rows were."""
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") != _KIND:
        raise InputError("Give the dataset that random_feature_ridge returned, then the new rows.")
    samples = Samples(open_like(new, result.attrs["shaping"], **table_options))
    parameters, readout = result.attrs["parameters"], result["coefficient"]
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
    rows: np.ndarray,
    budget: Budget,
) -> _Fit | None:
    """None if the layer's float32 is too coarse for a penalty that matters."""
    n, width, passes = samples.n, len(layer.weights), FeaturePasses(samples, layer, budget)
    if n > width:
        matrix, cross, means = passes.covariance(targets)
    else:
        matrix = passes.kernel()
    size = matrix.trace() / len(matrix)
    tried = usual_alphas(size) if alphas is None else alphas
    if n > width:
        path = primal_path(matrix, cross, targets, tried, rows, layer(samples.read(rows)) - means)
    else:
        path = dual_path(matrix, targets, tried, rows)
    del matrix
    sound = np.isfinite(path.predicted_error).all(axis=1)
    if layer.weights.dtype == np.float32:
        sound &= _clear_of_rounding(path, targets, width, _FLOAT32_ROUNDING * size)
        first = max(path.best - 1, 0) if alphas is None and sound.any() else 0
        if not sound[first:].all():
            return None
    readout = path.coefficients[path.best]
    if n <= width:
        readout, means = passes.readout(readout)
    return _Fit(layer, RidgePath(*(each[sound] for each in path)), readout, means)


def _clear_of_rounding(path: RidgePath, targets: np.ndarray, width: int, noise: float) -> Any:
    """The penalties at which an error of ``noise`` in each entry of the Gram matrix is harmless.

    The trace of the inverse magnifies it in the solution, and so does the subtraction that gives a
    narrow layer's residual.
    """
    n = len(targets)
    clear = noise * (min(width + 1, n) - path.degrees_of_freedom) < 0.3 * path.alphas
    if n > width:
        lost = noise * (path.coefficients**2).sum(axis=1)
        lost += _FLOAT32_ROUNDING * (targets**2).sum(axis=0)
        clear &= (lost <= 1e-3 * n * path.training_error).all(axis=1)
    return clear


def _dataset(fit: _Fit, samples: Samples, offset: np.ndarray) -> xr.Dataset:
    path, inputs = fit.path, fit.layer.inputs
    weights = fit.layer.weights.astype(np.float32, copy=False)  # as they were drawn
    return xr.Dataset(
        {
            "best_alpha": path.alphas[path.best],
            "training_error": (("alpha", "target"), path.training_error),
            "predicted_error": (("alpha", "target"), path.predicted_error),
            "degrees_of_freedom": ("alpha", path.degrees_of_freedom),
            "coefficient": (("neuron", "target"), fit.readout),
            "intercept": ("target", offset - fit.means @ fit.readout),
            "weight": (("neuron", "feature"), weights[:, :-1]),
            "bias": ("neuron", weights[:, -1]),
            "center": ("feature", inputs.mean),
            "unit": ("feature", inputs.unit),
        },
        {"alpha": path.alphas, "feature": samples.table["feature"]},
    )
