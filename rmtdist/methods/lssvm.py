"""The least-squares support vector machine, with a threshold that survives high dimension.

With unequal classes every score lies near the mean of the labels, so its sign gives all rows to
the larger class (Liao and Couillet). The rule is therefore fitted to leave-one-out scores.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.checks import positive_number
from rmtdist.data import open_samples, recorded_options, split_options
from rmtdist.errors import InputError
from rmtdist.methods.kernel_model import KernelModel
from rmtdist.methods.kernel_path import kernel_path
from rmtdist.methods.regression_result import choice_sentence
from rmtdist.methods.ridge_path import checked_alphas
from rmtdist.operators.options import KernelChoice
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory

_ROWS_TO_INSPECT, _ROUNDING_UNITS = 32, 100


class _Rule(NamedTuple):
    """The class with the largest ``(score - its mean) @ weights + offsets``."""

    weights: np.ndarray
    offsets: np.ndarray

    def error(self, scores: np.ndarray, codes: np.ndarray) -> float:
        return float(((scores @ self.weights + self.offsets).argmax(axis=1) != codes).mean())


def lssvm(
    data: Any,
    labels: Any = None,
    *,
    kernel: KernelChoice = "rbf",
    alpha: Any = None,
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Classify by kernel ridge regression on the classes' indicators.

    `predict` gives each new row the class with the largest ``K(new, training) @ coefficient +
    intercept``. ``predicted_error`` is the share that it should get wrong, by leave-one-out, and
    ``predicted_plain_error`` the same for the textbook rule.

    Parameters
    ----------
    data, labels
        The samples, and their classes: a column of them, a file or an array.
    alpha
        The penalty, or several to choose among. It is n/γ where the literature writes γ.
    kernel, tol, memory, **options
        As for `kernel_ridge`.
    """
    selection, kernel_options = split_options(options)
    alphas, tol = checked_alphas(alpha), None if tol is None else positive_number("tol", tol)
    table = open_samples(data, labels=labels, memory=memory, **selection)
    if "truth" not in table.coords:
        raise InputError("Give the labels: a column of the data, a file or an array.")
    codes, classes = pd.factorize(table["truth"].values, sort=True)
    n, k = len(codes), len(classes)
    if k < 2:
        raise InputError("These samples are all of one class, and at least two are needed.")
    if k > max(n / 2, 20):
        raise InputError(f"{n:,} samples have {k:,} classes. For a number, use kernel_ridge.")
    model = KernelModel.of(table, kernel, kernel_options, memory, centered=True)
    # The indicators sum to 1, so k - 1 contrasts of them carry everything.
    contrasts = np.linalg.qr(np.ones((k, 1)), mode="complete").Q[:, 1:]
    targets = contrasts[codes]
    fit = kernel_path(model, targets, alphas, tol, partial(_unexplained, targets))
    # Were there no signal at all, the errors of estimated leverages would pass for one.
    blind = fit.passes > 0 and _is_blind(fit.model)
    scores = _telling(_scores(targets, fit.left_out), targets) * (not blind)
    plain = _Rule(contrasts.T, np.bincount(codes) / n)
    rule = min(_gaussian_rule(scores, codes), plain, key=lambda rule: rule.error(scores, codes))
    error, best = rule.error(scores, codes), fit.path.best
    intercept = (fit.intercepts[best] - targets.mean(axis=0)) @ rule.weights + rule.offsets
    variables = {
        "class": ("class", classes),
        "best_alpha": fit.path.alphas[best],
        "coefficient": (("sample", "class"), fit.path.coefficients[best] @ rule.weights),
        "intercept": ("class", intercept),
        "predicted_error": error,
        "predicted_plain_error": plain.error(scores, codes),
    }
    asked = {"alpha": alpha, "tol": tol, "memory": memory} | recorded_options(selection)
    attrs = describe("lssvm", vars(model.options) | asked) | {
        "passes": fit.passes,
        "summary": f"{choice_sentence(fit.path)} About {error:.1%} of new rows should get the "
        f"wrong one of the {k} classes."
        + " The kernel finds all rows equally alike: check the data and gamma."
        * blind,
    }
    return fit.model.record(variables, attrs)


def _is_blind(model: KernelModel) -> bool:
    """Whether a typical row has one kernel value with all the others, to rounding."""
    n = model.samples.n
    rows = np.arange(0, n, -(-n // _ROWS_TO_INSPECT))
    columns = model.columns(rows).T
    others = columns[np.arange(n) != rows[:, None]].reshape(len(rows), -1)
    rounding = _ROUNDING_UNITS * np.finfo(model.dtype).eps * abs(columns).max(axis=1)
    return bool(np.median(np.ptp(others, axis=1) - rounding) <= 0)


def _scores(targets: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Each row's score without it, less the mean of the other targets.

    Leaving a row out moves that mean away from its class by as much as the signal moves it back.
    """
    return targets - left_out - (targets.sum(axis=0) - targets) / (len(targets) - 1)


def _telling(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The scores, without the directions in which they oppose the targets.

    Where classes have equal means, leaving a row out pushes its score away from its class. New
    rows get no such push, so a rule must not learn it.
    """
    agreement = scores.T @ (targets - targets.mean(axis=0))
    values, axes = np.linalg.eigh(agreement + agreement.T)
    return scores @ axes[:, values > 0] @ axes[:, values > 0].T


def _unexplained(targets: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """The squared error once the scores are rescaled, since shrinking them changes no class."""
    scores, wanted = (each - each.mean(axis=0) for each in (_scores(targets, left_out), targets))
    if not np.isfinite(scores).all():
        return np.full(targets.shape[1], np.nan)
    scores = _telling(scores, targets)
    return ((wanted - scores @ np.linalg.lstsq(scores, wanted)[0]) ** 2).mean(axis=0)


def _gaussian_rule(scores: np.ndarray, codes: np.ndarray) -> _Rule:
    """The rule of least error, were each class's scores Gaussian with one covariance."""
    (n, width), sizes = scores.shape, np.bincount(codes)
    means = np.column_stack([np.bincount(codes, column) for column in scores.T]) / sizes[:, None]
    spread = scores - means[codes]
    covariance = spread.T @ spread / n
    # As if each dimension had one more row, of the average size.
    covariance += np.eye(width) * (covariance.trace() / n + 1e-12 * scores.var() + 1e-200)
    weights = np.linalg.solve(covariance, means.T)
    return _Rule(weights, np.log(sizes / n) - np.vecdot(means, weights.T) / 2)
