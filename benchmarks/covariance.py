"""Robust covariance of heavy-tailed samples, and of Gaussian ones with outliers."""

from typing import NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side

TOL = 1e-5


class Drawn(NamedTuple):
    rows: np.ndarray
    truth: np.ndarray


def _gaussian(rng, n, p):
    truth = 0.7 ** abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return rng.standard_normal((n, p)) @ np.linalg.cholesky(truth).T, truth


def heavy_tailed(small):
    rng = np.random.default_rng(0)
    rows, truth = _gaussian(rng, *((500, 20) if small else (50_000, 500)))
    rows /= np.sqrt(rng.chisquare(3, (len(rows), 1)))
    return Drawn(rows, truth)


def contaminated(small):
    rng = np.random.default_rng(0)
    rows, truth = _gaussian(rng, *((100, 5) if small else (5_000, 100)))
    rows[::20] = 5 * rng.standard_normal(rows[::20].shape)
    return Drawn(rows, truth)


def shape_error(data, estimate):
    shape = estimate * len(estimate) / estimate.trace()
    return f"relative error {np.linalg.norm(shape - data.truth) / np.linalg.norm(data.truth):.4f}"


def error_and_residual(data, estimate):
    """The residual is the root mean square eigenvalue of one more step, whitened."""
    p = len(estimate)
    directions = data.rows @ np.linalg.inv(np.linalg.cholesky(estimate)).T
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    step = directions.T @ directions * p / len(directions) - np.eye(p)
    return f"{shape_error(data, estimate)}, residual {np.linalg.norm(step) / np.sqrt(p):.0e}"


def our_tyler(data):
    return rd.covariance(data.rows, "tyler", center=False, tol=TOL).covariance.values


def statsmodels_tyler(data):
    """At our tolerance, not its own 10⁻¹³, and with no medians of all the rows for its start."""
    from statsmodels.robust.covariance import cov_tyler

    return cov_tyler(data.rows, start_cov=np.eye(len(data.truth)), eps=TOL).cov


def our_robust(data):
    return rd.estimators.RobustCovariance().fit(data.rows).covariance_


def min_cov_det(data):
    from sklearn.covariance import MinCovDet

    return MinCovDet(random_state=0).fit(data.rows).covariance_


BENCHMARKS = {
    "robust": Benchmark(
        "Tyler's estimator of 50,000 × 500 Student samples (3 degrees of freedom), mean known.",
        heavy_tailed,
        error_and_residual,
        {"rmtdist": Side(our_tyler), "statsmodels `cov_tyler`": Side(statsmodels_tyler, 2)},
    ),
    "robust-outliers": Benchmark(
        "Mean, covariance and precision of 5,000 × 100 Gaussian samples, 5% of them outliers.",
        contaminated,
        shape_error,
        {"rmtdist": Side(our_robust), "scikit-learn `MinCovDet`": Side(min_cov_det, 10)},
    ),
}
