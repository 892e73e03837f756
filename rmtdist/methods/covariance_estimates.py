"""Each method of estimating a covariance, from the rows and their sample moments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from rmtdist.methods import scatter, stray_rows
from rmtdist.methods.covariance_rows import Moments, Rows, padded
from rmtdist.theory.shrinkage import nonlinear_shrinkage


class Estimate(NamedTuple):
    covariance: np.ndarray
    eigenvalues: np.ndarray
    center: np.ndarray
    weights: np.ndarray
    method: str
    words: str
    """What was done, for the summary."""
    figures: dict[str, float]
    """What the method estimated on the way."""


def sample(rows: Rows, moments: Moments) -> Estimate:
    matrix, values = rows.expanded(moments.scatter), rows.eigenvalues(moments.scatter)
    words = "This is the sample covariance."
    return Estimate(matrix, values, moments.center, 1.0 * rows.kept, "sample", words, {})


def shrunk(rows: Rows, moments: Moments, rule: Callable[..., np.ndarray], method: str) -> Estimate:
    matrix, values = _shrunk(rows, moments.scatter, rule)
    words = f"The sample covariance was cleaned by {method} shrinkage."
    return Estimate(matrix, values, moments.center, 1.0 * rows.kept, method, words, {})


def tyler(rows: Rows, tol: float) -> Estimate:
    fit = scatter.tyler(rows, tol=tol)
    return _unshrunk(rows, fit, fit.distances, "tyler", {})


def maronna(rows: Rows, alpha: float | None, tol: float) -> Estimate:
    fit, model = scatter.maronna(rows, alpha=alpha, tol=tol)
    return _unshrunk(rows, fit, model.left_out(fit.distances), "maronna", {"alpha": model.alpha})


def regularized_tyler(rows: Rows, shrinkage: float | None, tol: float) -> Estimate:
    share = scatter.best_identity_share(rows) if shrinkage is None else 1.0
    fit = scatter.regularized_tyler(rows, shrinkage=shrinkage, share=share, tol=tol)
    values, vectors = rows.eigenpairs(_of_typical_rows(rows, fit, fit.distances))
    share, rho = fit.identity_share, scatter.shrinkage_of(values, fit.identity_share)
    values = scatter.toward_identity(values, share)
    return Estimate(
        rows.covariance(values, vectors),
        padded(values, rows.table.p),
        fit.center,
        fit.weights,
        "regularized-tyler",
        f"This is the regularised Tyler estimate at shrinkage {rho:.3g}, {share:.0%} of which is "
        "the identity, scaled to the typical rows.",
        {"shrinkage": rho, "identity_share": share, "residual": fit.residual},
    )


def robust(rows: Rows, moments: Moments) -> Estimate:
    stray_rows.leave_out_gross_rows(rows, moments)
    fit = stray_rows.reweighted_without_groups(rows)
    words = "Rows were weighted by their distance, and the estimate scaled to the typical rows."
    return _cleaned(rows, _of_typical_rows(rows, fit, fit.distances), fit, "robust", words)


def automatic(rows: Rows, moments: Moments) -> Estimate:
    """Nonlinear shrinkage, after reweighting the rows if that is likely to lower the error."""
    if stray_rows.leave_out_gross_rows(rows, moments):
        moments = rows.moments()
    plain, words = moments.scatter, "The tails are light, so rows count equally."
    total, squares = plain.trace().real, np.vdot(plain, plain).real
    true_squares = max(squares - total**2 / rows.freedom, total**2 / rows.p)
    # Squared norms vary by this much in Gaussian data. Any excess adds to the sample's error.
    gaussian = (1 if rows.table.is_complex else 2) * true_squares
    excess = np.var(rows.size * moments.distances[rows.kept]) - gaussian
    clear = 0.5 + 3 * np.sqrt(2 / rows.n)  # half as much again, and three standard errors
    if rows.n >= stray_rows.LEAST_ROWS_TO_JUDGE and excess > clear * gaussian:
        fit = scatter.reweighted(rows)
        weighted = fit.scatter * (total / fit.scatter.trace().real)
        # The two differ by the error that reweighting saves, plus the bias that it brings.
        if np.linalg.norm(weighted - plain) ** 2 < 2 * excess / rows.freedom:
            fit = fit._replace(center=moments.center)  # of skewed rows, its own is not the mean
            words = "The tails are heavy, so rows were weighted by their distance."
            return _cleaned(rows, weighted, fit, "robust", words)
        farthest = rows.names(np.argsort(-fit.distances, kind="stable")[:3])
        words = (
            f"The tails are heavy (the farthest rows are {farthest}), but weights would bring "
            "more bias than they remove noise."
        )
    equal = scatter.Fit(plain, moments.center, moments.distances, 1.0 * rows.kept, 0, 0)
    return _cleaned(rows, plain, equal, "nonlinear", words)


def _of_typical_rows(rows: Rows, fit: scatter.Fit, sizes: np.ndarray) -> np.ndarray:
    """The scatter, scaled so that Gaussian rows would have the same median of ``sizes``."""
    sizes, weights = sizes[rows.kept], fit.weights[rows.kept]
    half_freedom = rows.p if rows.table.is_complex else rows.p / 2
    moved = sizes[sizes > 0]
    total = len(moved) * np.median(moved) * half_freedom / gammaincinv(half_freedom, 0.5)
    return fit.scatter * (total / (weights @ sizes) * len(sizes) / rows.freedom)


def _unshrunk(
    rows: Rows, fit: scatter.Fit, sizes: np.ndarray, method: str, figures: dict[str, float]
) -> Estimate:
    scaled = _of_typical_rows(rows, fit, sizes)
    words = f"This is {method.title()}'s estimate, scaled to the typical rows."
    figures = figures | {"residual": fit.residual}
    matrix, values = rows.expanded(scaled), rows.eigenvalues(scaled)
    return Estimate(matrix, values, fit.center, fit.weights, method, words, figures)


def _cleaned(rows: Rows, matrix: np.ndarray, fit: scatter.Fit, method: str, words: str) -> Estimate:
    """Nonlinear shrinkage, with columns in their own units as far as those are seen to differ."""
    variances = rows.variances(matrix)
    varying = variances > 0  # not so if only rows that were left out moved a column
    logs = np.log(variances[varying])
    noise = (1 if rows.table.is_complex else 2) / rows.freedom
    trust = 1 - noise / max(logs.var(), noise)
    units = np.ones(rows.p)
    units[varying] = np.exp((logs.mean() + trust * (logs - logs.mean())) / 2)
    covariance, values = _shrunk(rows, matrix, nonlinear_shrinkage, units if trust else None)
    words += " Nonlinear shrinkage then cleaned the spectrum."
    return Estimate(covariance, values, fit.center, fit.weights, method, words, {})


def _shrunk(
    rows: Rows, matrix: np.ndarray, rule: Callable[..., np.ndarray], units: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    stretch = 1.0 if units is None else units
    values, vectors = rows.eigenpairs(matrix, stretch)
    values[rows.freedom :] = 0
    values = rule(values, n_samples=rows.freedom)
    covariance = rows.covariance(values, vectors, stretch)
    del vectors
    own = values if units is None else np.linalg.eigvalsh(covariance)
    return covariance, padded(own, rows.table.p)
