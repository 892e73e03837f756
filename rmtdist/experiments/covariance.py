"""Estimators of covariance, and what they are used for, on samples with light or heavy tails."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import toeplitz

from rmtdist.checks import one_of
from rmtdist.methods.covariance import covariance
from rmtdist.methods.detection import detect
from rmtdist.methods.directions import find_directions, line_array
from rmtdist.theory import spike_alignment
from rmtdist.theory.robust import Maronna, RegularizedTyler, best_tyler_shrinkage, false_alarm_rate
from rmtdist.theory.shrinkage import least_shrinkage_loss

TAILS = ("gaussian", "two-point", "student")


def autoregressive(correlation: float, p: int) -> np.ndarray:
    return toeplitz(correlation ** np.arange(p))


def three_levels(p: int) -> np.ndarray:
    """Ledoit and Wolf's test spectrum: 20% ones, 40% threes and 40% tens."""
    return np.array([1.0, 3, 3, 10, 10])[5 * np.arange(p) // p]


def textures(rng: np.random.Generator, tails: str, n: int) -> np.ndarray:
    """Each row's variance, of mean 1. Those of ``"student"`` give 3 degrees of freedom."""
    match one_of("tails", tails, TAILS):
        case "student":
            return 1 / rng.chisquare(3, n)
        case "two-point":
            return np.resize([0.2, 1.8], n)
    return np.ones(n)


def elliptical(
    rng: np.random.Generator,
    truth: np.ndarray,
    sizes: np.ndarray,
    *,
    is_complex: bool = False,
    on_sphere: bool = False,
) -> np.ndarray:
    """A row of covariance ``size·truth`` for each of ``sizes``."""
    p = len(truth)
    white = rng.standard_normal((len(sizes), p * (1 + is_complex)))
    if is_complex:
        white = white.view(complex) / np.sqrt(2)
    if on_sphere:
        white *= np.sqrt(p) / np.linalg.norm(white, axis=1, keepdims=True)
    return np.sqrt(sizes)[:, None] * (white @ np.linalg.cholesky(truth).T)


def covariance_loss(rng: np.random.Generator, ratio: float, tails: str, p: int) -> dict[str, float]:
    """``‖Ĉ - C‖²/p`` for three estimators, none of which is told the mean."""
    from sklearn.covariance import ledoit_wolf

    n, levels = round(p / ratio), three_levels(p)
    # Unrotated, the columns' own variances would give the answer away.
    rotation = np.linalg.qr(rng.standard_normal((p, p)))[0]
    truth = (rotation * levels) @ rotation.T
    rows = elliptical(rng, truth, textures(rng, tails, n))
    estimates = {
        "sample": np.cov(rows.T),
        "linear": ledoit_wolf(rows)[0],
        "auto": covariance(rows).covariance.values,
    }
    c, unit = p / (n - 1), levels.mean() ** 2
    light = 1 if tails == "gaussian" else np.nan
    return {name: np.sum((each - truth) ** 2) / p for name, each in estimates.items()} | {
        "predicted_sample": light * (c * unit + np.mean(levels**2) / (n - 1)),
        "predicted_linear": light * unit * best_tyler_shrinkage(levels, ratio=c).loss,
        "predicted_auto": least_shrinkage_loss(levels, ratio=c),
    }


def robust_equivalents(
    rng: np.random.Generator, estimator: str, p: int, ratio: float, shrinkage: float
) -> dict[str, Any]:
    """An estimate beside the random matrix that theory builds from the unseen textures."""
    n, truth = round(p / ratio), autoregressive(0.5, p)
    light, sizes = elliptical(rng, truth, np.ones(n), on_sphere=True), textures(rng, "student", n)
    options: dict[str, Any] = {}
    weights, ridge = np.ones(n), 0.0
    if estimator == "maronna":
        model = Maronna(p / n)
        options["alpha"] = model.alpha
        weights = sizes * model.equivalent_weight(sizes * model.gamma(sizes))
    elif estimator == "regularized-tyler":
        options["shrinkage"] = ridge = shrinkage
        weights *= RegularizedTyler(truth, ratio=p / n, shrinkage=shrinkage).gain
    rows = np.sqrt(sizes)[:, None] * light
    estimate = _shape(covariance(rows, estimator, center=False, **options).covariance.values)
    equivalent = _shape((light.T * weights) @ light / n + ridge * np.eye(p))
    levels = np.linspace(0, 1, 21)
    found, predicted = (
        xr.DataArray(np.quantile(np.linalg.eigvalsh(each), levels), {"rank": levels})
        for each in (estimate, equivalent)
    )
    return {
        "to_equivalent": _distance(estimate, equivalent),
        "to_truth": _distance(estimate, truth),
        "eigenvalue": found,
        "predicted_eigenvalue": predicted,
    }


def outlier_weights(
    rng: np.random.Generator, size: float, share: float, p: int, ratio: float
) -> dict[str, float]:
    """White outliers among correlated rows, where ``size`` is ``tr(DC⁻¹)/p``."""
    n, clean = round(p / ratio), autoregressive(0.9, p)
    outlying, count = np.eye(p) * size / np.linalg.inv(clean).diagonal().mean(), round(share * n)
    parts = elliptical(rng, outlying, np.ones(count)), elliptical(rng, clean, np.ones(n - count))
    model = Maronna(p / n)
    weights = covariance(np.vstack(parts), "maronna", center=False, alpha=model.alpha).weight.values
    usual, odd = model.outlier_weights(clean, outlying, share=count / n)
    return {
        "weight": weights[:count].mean() / weights[count:].mean(),
        "predicted_weight": odd / usual,
    }


def false_alarms(
    rng: np.random.Generator, numbers: str, shrinkage: float, p: int, ratio: float, tested: int
) -> dict[str, Any]:
    """How often the detector fires on Student noise, and how often it would if Ĉ were trusted."""
    n, truth, direction = round(p / ratio), autoregressive(0.7, p), np.ones(p)
    is_complex = one_of("numbers", numbers, ("real", "complex")) == "complex"
    rows = elliptical(rng, truth, textures(rng, "student", n + tested), is_complex=is_complex)
    result = detect(rows[n:], direction, noise=rows[:n], shrinkage=shrinkage)
    trusting = false_alarm_rate(result.statistic, n_features=p, variance=1, is_complex=is_complex)
    asked = xr.DataArray(levels := np.geomspace(1e-3, 0.1, 7), {"asked": levels})
    model = RegularizedTyler(truth, ratio=p / n, shrinkage=shrinkage)
    return {
        "rate": (result.pvalue <= asked).mean("sample"),
        "predicted_rate": asked,
        "uncorrected_rate": asked.copy(data=np.mean(trusting[:, None] <= levels, axis=0)),
        "variance": p * result.statistic.mean().item(),
        "estimated_variance": p * result.predicted_statistic.item(),
        "predicted_variance": model.detector_variance(direction),
    }


def direction_finding(
    rng: np.random.Generator, estimator: str, tails: str, power: float, p: int, ratio: float
) -> dict[str, Any]:
    """Two sources of equal power, 0.7 of a beam's width apart, seen by a line of sensors."""
    n, offsets = round(p / ratio), np.linspace(-1.4, 1.4, 41)
    angles, at_sources = np.arcsin(0.3 + 2 * offsets / p), [15, 25]
    responses = line_array(angles, p)
    sources = responses[at_sources]
    signals = elliptical(rng, np.eye(2), np.full(n, power), is_complex=True) @ sources
    noise = elliptical(rng, np.eye(p), textures(rng, tails, n), is_complex=True)
    found = find_directions(signals + noise, 2, method=estimator, angles=angles).projection.values
    _, sizes, space = np.linalg.svd(sources, full_matrices=False)
    strengths = power * sizes**2
    # Plain MUSIC sees each direction of the signal's space only as far as it is aligned.
    seen = spike_alignment(strengths, ratio=p / n) if estimator == "music" else np.ones(2)
    predicted = abs(responses.conj() @ space.T) ** 2 @ seen
    if tails != "gaussian" and estimator != "robust-g-music":
        predicted[:] = np.nan
    return {
        "projection": xr.DataArray(found, {"offset": offsets}),
        "predicted_projection": xr.DataArray(predicted, {"offset": offsets}),
        "at_source": found[at_sources].mean(),
        "predicted_at_source": predicted[at_sources].mean(),
    }


def _shape(matrix: np.ndarray) -> np.ndarray:
    return matrix * len(matrix) / matrix.trace()


def _distance(matrix: np.ndarray, reference: np.ndarray) -> float:
    """Relative, in the operator norm."""
    return abs(np.linalg.eigvalsh(matrix - reference)).max() / np.linalg.eigvalsh(reference)[-1]
