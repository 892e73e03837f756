"""Kernel classifiers on two Gaussian classes, with all of the labels or with a few."""

from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.experiments.kernel_spectra import gauss, gaussian_bars, two_gaussians
from rmtdist.methods.label_spreading import centered_level
from rmtdist.methods.lssvm import lssvm
from rmtdist.methods.predicting import predict
from rmtdist.methods.semi_supervised import semi_supervised
from rmtdist.operators.kernel import kernel_matrix
from rmtdist.theory.kernel_classifiers import (
    Contrast,
    centered_kernel_scores,
    lssvm_scores,
    propagation_scores,
)
from rmtdist.theory.kernel_clustering import kernel_spikes
from rmtdist.theory.kernel_expansion import QuadraticKernel
from rmtdist.theory.kernel_mixture import Mixture

_contrast = lru_cache(maxsize=4)(Contrast.of)


def kernel_slope(
    rng: np.random.Generator, slope: float, n: int, p: int, correlation: float
) -> dict[str, float]:
    """`lssvm` with f(τ) = 4 and f″(τ) = 2, on classes that differ only in their correlations."""
    mixture = two_gaussians(p, (n // 2, n // 2), correlation=correlation)
    kernel = QuadraticKernel(4, slope, 2)
    model = lssvm(mixture.draw(rng), mixture.labels, kernel=kernel, alpha=n)
    return {
        "error": float((predict(model, mixture.draw(rng)) != mixture.labels).mean()),
        "predicted_error": float(lssvm_scores(_contrast(mixture), kernel).error()),
    }


def svm_scores(
    rng: np.random.Generator, share: float, n: int, p: int, gap: float
) -> dict[str, Any]:
    """New rows' textbook scores, as n·(score - mean label), with ``share`` in the first class."""
    mixture = two_gaussians(p, (round(share * n), n - round(share * n)), gap)
    rows, truth = np.vstack([mixture.draw(rng), mixture.draw(rng)]), mixture.labels
    kernel = np.asarray(kernel_matrix(rows, gamma=0.5 / p, dtype="float64").to_dask()[:, :n])
    signs = 2.0 * truth - 1
    right = np.column_stack([signs, np.ones(n)])
    weights, of_ones = np.linalg.solve(kernel[:n] + n * np.eye(n), right).T
    intercept = weights.sum() / of_ones.sum()
    scores = kernel[n:] @ (weights - intercept * of_ones) + intercept
    limit, middle = lssvm_scores(mixture, gauss(p)), signs.mean()
    means, deviations = n * (limit.means - middle), n * limit.deviations
    span = (means - 4 * deviations).min(), (means + 4 * deviations).max()
    bars = [
        gaussian_bars(n * (scores[truth == a] - middle), means[a], deviations[a], span)
        for a in (0, 1)
    ]
    model = lssvm(rows[:n], truth, gamma=0.5 / p, alpha=n)
    return {
        **xr.concat(bars, xr.DataArray([1, 2], dims="class"), data_vars="all"),  # type: ignore[dict-item]
        "predicted_threshold": n * (limit.threshold - middle),
        "sign_error": np.mean((scores > 0) != truth),
        "predicted_sign_error": float(limit.error(0)),
        "error": float((predict(model, rows[n:]) != truth).mean()),
        "predicted_error": float(limit.error()),
    }


def label_exponent(
    rng: np.random.Generator,
    alpha: float,
    labeled: int,
    total: int,
    unlabeled: int,
    p: int,
    gap: float,
    trace: float,
) -> dict[str, float]:
    """The α family, with ``labeled`` of the ``total`` labels in the first class."""
    counts = labeled, total - labeled
    mixture = two_gaussians(p, tuple(count + unlabeled // 2 for count in counts), gap, trace)
    scores, best = propagation_scores(mixture, gauss(p), labeled=counts, alpha=alpha)
    return {
        "error": _error(mixture, mixture.draw(rng), counts, alpha=alpha),
        "predicted_error": float(scores.error(0)),
        "predicted_best_alpha": best,
    }


def unlabeled_rows(
    rng: np.random.Generator, unlabeled: int, labeled: int, p: int, gap: float
) -> dict[str, float]:
    """PageRank and the centred kernel on the same equal classes."""
    counts = labeled // 2, labeled // 2
    mixture = two_gaussians(p, (counts[0] + unlabeled // 2,) * 2, gap)
    rows, kernel = mixture.draw(rng), gauss(p)
    plain = propagation_scores(mixture, kernel, labeled=counts).scores
    return {
        "pagerank": _error(mixture, rows, counts, method="pagerank"),
        "predicted_pagerank": float(plain.error(0)),
        "centered": _error(mixture, rows, counts, method="centered"),
        "predicted_centered": _centered_error(mixture, counts),
    }


@lru_cache(maxsize=4)
def _centered_error(mixture: Mixture, counts: tuple[int, int]) -> float:
    kernel = gauss(mixture.p)
    top = kernel_spikes(mixture, kernel, most=1).eigenvalues
    if not top.size:
        return np.nan
    level = centered_level(top[0], 1 - mixture.expand(kernel).value)
    return float(centered_kernel_scores(mixture, kernel, labeled=counts, level=level).error(0))


def _error(mixture: Mixture, rows: np.ndarray, counts: tuple[int, int], **options: Any) -> float:
    """When the first ``counts`` rows of each class are labelled."""
    truth = mixture.labels
    ranks = np.arange(len(truth)) - np.searchsorted(truth, truth)
    known = np.where(ranks < np.take(counts, truth), truth, -1)
    result = semi_supervised(rows, known, labels=truth, gamma=0.5 / mixture.p, **options)
    return result["error"].item()
