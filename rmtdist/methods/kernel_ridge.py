"""Kernel ridge regression over a path of penalties."""

from typing import Any

import xarray as xr

from rmtdist.checks import positive_number
from rmtdist.data import recorded_options, split_options
from rmtdist.data.targets import open_with_targets
from rmtdist.methods.kernel_model import KernelModel
from rmtdist.methods.kernel_path import kernel_path
from rmtdist.methods.regression_result import error_sentences, path_variables, shaped_as
from rmtdist.methods.ridge_path import checked_alphas
from rmtdist.operators.options import KernelChoice
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory


def kernel_ridge(
    data: Any,
    target: Any = None,
    *,
    kernel: KernelChoice = "rbf",
    alpha: Any = None,
    intercept: bool = True,
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Fit ``f(x) = Σ aᵢ k(xᵢ, x) + b`` by minimising ``‖y - f‖² + alpha·aᵀKa``, with K exact.

    For each ``alpha`` the result has ``coefficient`` (a), ``intercept`` (b), ``training_error``
    and ``predicted_error``, the mean squared error on new rows by leave-one-out. That is least at
    ``best_alpha``, which `predict` uses.

    Parameters
    ----------
    data, target
        The samples, and a column of them, a file or an array, which may have several columns.
    kernel
        ``"rbf"``, ``"linear"``, ``"polynomial"`` or a function, as for `kernel_matrix`.
    alpha
        The penalty, or several. By default they fall until the fit no longer gains.
    intercept
        Whether to fit b, which is not penalised.
    tol
        For a kernel too large to factorise, the bound on ``‖(K + alpha)a - y‖ / ‖y‖``. By default
        the solver stops once its error is small beside the fit's own.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    **options
        Those of `open_samples`, and ``gamma``, ``scale``, ``seed`` and others of `kernel_matrix`.
    """
    selection, kernel_options = split_options(options)
    alphas, tol = checked_alphas(alpha), None if tol is None else positive_number("tol", tol)
    table, targets = open_with_targets(data, target, several=True, memory=memory, **selection)
    model = KernelModel.of(table, kernel, kernel_options, memory, centered=bool(intercept))
    fit = kernel_path(model, targets.reshape(len(targets), -1), alphas, tol)
    asked = {"alpha": alpha, "intercept": intercept, "tol": tol, "memory": memory}
    attrs = describe("kernel_ridge", vars(model.options) | asked | recorded_options(selection))
    attrs |= {"passes": fit.passes, "summary": error_sentences(fit.path, targets)}
    result = fit.model.record(path_variables(fit.path, fit.intercepts, "sample"), attrs)
    return shaped_as(target, targets, result)
