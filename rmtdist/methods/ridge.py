"""Linear ridge regression over a path of penalties."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import refuse_unknown_options, whole_number
from rmtdist.data import open_samples, recorded_options
from rmtdist.data.targets import open_with_targets
from rmtdist.methods.kernel_model import KernelModel
from rmtdist.methods.kernel_path import kernel_path
from rmtdist.methods.left_out_path import path_bytes, primal_path, rows_to_leave_out
from rmtdist.methods.regression_result import error_sentences, path_variables, shaped_as
from rmtdist.methods.ridge_path import RidgePath, checked_alphas, usual_alphas
from rmtdist.methods.sparse_linear import SparseLinearModel
from rmtdist.operators.design import DesignMatrix
from rmtdist.results import describe
from rmtdist.runtime.memory import Budget, Memory

_MOST_COLUMNS_FOR_A_GRAM_MATRIX = 12_000
_WIDEST_SPREAD = 8  # decades of the columns' variances that one rotation can resolve
_MOST_GRADED_COLUMNS = 2000


def ridge(
    data: Any,
    target: Any = None,
    *,
    alpha: Any = None,
    intercept: bool = True,
    scale: bool = False,
    memory: Memory = None,
    seed: int = 0,
    **table_options: Any,
) -> xr.Dataset:
    """Fit ``Xw + b`` by minimising ``‖y - Xw - b‖² + alpha·‖w‖²``.

    For each ``alpha`` the result has ``coefficient`` (w, in the data's own units), ``intercept``
    (b), ``training_error`` and ``predicted_error``, the mean squared error on new rows by
    leave-one-out. That is least at ``best_alpha``, which `predict` uses.

    Parameters
    ----------
    data, target
        The samples, and a column of them, a file or an array, which may have several columns.
    alpha
        The penalty, or several. By default, 12 decades of them or more.
    intercept
        Whether to fit b, which is not penalised.
    scale
        Penalise the weights of columns with unit variance.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    """
    refuse_unknown_options(table_options, ridge, open_samples)
    alphas, centered = checked_alphas(alpha), bool(intercept)
    table, targets = open_with_targets(data, target, several=True, memory=memory, **table_options)
    options = {"scale": scale, "seed": whole_number("seed", seed, least=0)}
    model = KernelModel.of(table, "linear", options, memory, centered=centered)
    samples, columns = model.samples, targets.reshape(len(targets), -1)
    design = DesignMatrix(samples, Budget.of(memory), center=centered, scale=scale, reused=False)
    offsets = columns.mean(axis=0) * centered
    if _has_few_columns(design, columns.shape[1], alphas):
        path = _by_columns(model, design, columns - offsets, alphas)
    else:
        path = _by_rows(model, design, columns, alphas)
    path = path._replace(coefficients=path.coefficients * design.preparation.scale[:, None])
    intercepts = offsets - design.preparation.shift @ path.coefficients
    asked = {"alpha": alpha, "intercept": intercept, "memory": memory} | options
    attrs = describe("ridge", asked | recorded_options(table_options)) | samples.description
    attrs["summary"] = (
        f"{samples.n:,} samples of {samples.p:,} features. {error_sentences(path, targets)}"
    )
    variables = path_variables(path, intercepts, "feature")
    result = xr.Dataset(variables, {"feature": table["feature"].variable}, attrs)
    return shaped_as(target, targets, result)


def _has_few_columns(design: DesignMatrix, targets: int, alphas: np.ndarray | None) -> bool:
    (n, p), count = design.shape, len(usual_alphas(1) if alphas is None else alphas)
    needed = max(design.gram_bytes, path_bytes(n, p, count * targets))
    return p < min(n - 1, _MOST_COLUMNS_FOR_A_GRAM_MATRIX) and needed <= design.plan.workspace


def _by_columns(
    model: KernelModel, design: DesignMatrix, targets: np.ndarray, alphas: np.ndarray | None
) -> RidgePath:
    (n, p), preparation = design.shape, design.preparation
    gram, cross = design.gram(targets)
    sizes = gram.diagonal()
    spread = np.log10(sizes.mean() / sizes[sizes > 0].min()) if sizes.any() else 0
    rng = np.random.default_rng(model.options.seed)
    rows = np.sort(rng.choice(n, rows_to_leave_out(n, p), replace=False))
    path = primal_path(
        gram,
        cross,
        targets,
        usual_alphas(sizes.mean(), spread) if alphas is None else alphas,
        rows,
        (model.samples.read(rows) - preparation.shift) * preparation.scale,
        centered=model.centered,
        graded=spread > _WIDEST_SPREAD and p <= _MOST_GRADED_COLUMNS,
    )
    sound = np.isfinite(path.predicted_error).all(axis=1)
    return RidgePath(*(each[sound] for each in path)) if alphas is None else path


def _by_rows(
    model: KernelModel, design: DesignMatrix, targets: np.ndarray, alphas: np.ndarray | None
) -> RidgePath:
    """The dual problem, whose kernel is ``XXᵀ / p``."""
    p = design.p
    if design.sparse:
        model = SparseLinearModel(
            model.samples, model.options, model.memory, model.centered, design
        )
    path = kernel_path(model, targets, None if alphas is None else alphas / p, None).path
    count, n, k = path.coefficients.shape
    design.budget.require(24 * p * count * k, f"the weights at {count} penalties")
    weights = design.transposed_times(path.coefficients.swapaxes(0, 1).reshape(n, -1) / p)
    return path._replace(
        alphas=path.alphas * p if alphas is None else alphas,
        coefficients=weights.reshape(p, count, k).swapaxes(0, 1),
    )
