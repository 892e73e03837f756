"""A lasso path on tall and on wide data, every side to the same duality gap."""

from functools import partial
from typing import NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side
from benchmarks.kernels import fashion

GAP = 1e-6
"""As a share of the loss without features."""
_SHIRT = 6


class Problem(NamedTuple):
    rows: np.ndarray
    targets: np.ndarray
    alphas: np.ndarray


def _problem(columns, targets, ratio):
    """Centred, and in the column order that coordinate descent wants."""
    columns -= columns.mean(axis=1, keepdims=True)
    targets = targets - targets.mean()
    alphas = np.abs(columns @ targets).max() / len(targets) * np.geomspace(1, ratio, 100)
    return Problem(columns.T, targets, alphas)


def tall(n, small):
    data = fashion(n, small)
    pixels = data.images[:, :: 40 if small else 1].T.astype(float, order="C")
    return _problem(pixels, data.classes == _SHIRT, 1e-3)


def wide(small):
    rng = np.random.default_rng(0)
    n, p, used = (40, 400, 5) if small else (500, 10_000, 50)
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = 0.6 * columns[j - 1] + 0.8 * columns[j]
    signal = rng.standard_normal(used) @ columns[rng.choice(p, used, replace=False)]
    return _problem(columns, signal + signal.std() / 3 * rng.standard_normal(n), 1e-2)


def largest_gap(data, weights):
    residuals = data.targets - weights @ data.rows.T
    n, squares = len(data.targets), np.vecdot(residuals, residuals)
    scaling = np.minimum(1, n * data.alphas / np.abs(residuals @ data.rows).max(axis=1))
    primal = squares / (2 * n) + data.alphas * np.abs(weights).sum(axis=1)
    dual = (scaling * (residuals @ data.targets) - scaling**2 * squares / 2) / n
    share = (primal - dual).max() / (data.targets @ data.targets / (2 * n))
    return f"largest gap {share:.1e}, {np.count_nonzero(weights[-1]):,} features"


def ours(data):
    path = rd.regularization_path(data.rows, data.targets, alphas=data.alphas, tol=GAP)
    return path.coefficient.values


def scikit_learn(data):
    """It forms the Gram matrix of tall data, and its tolerance is a share of twice the loss."""
    from sklearn.linear_model import lasso_path

    return lasso_path(
        data.rows, data.targets, alphas=data.alphas, tol=GAP / 2, max_iter=10**6, copy_X=False
    )[1].T


def celer(data):
    """It uses no Gram matrix, so tall data first give way to a square root of theirs.

    It stops on a better dual point than the one of `largest_gap`, which may therefore read higher.
    """
    from celer import celer_path

    (n, p), rows, targets = data.rows.shape, data.rows, data.targets
    if n > p:
        both = np.column_stack([rows, targets])
        values, vectors = np.linalg.eigh(both.T @ both * ((p + 1) / n))
        root = vectors * np.sqrt(values.clip(0))
        rows, targets = root[:p].T, root[p]
    return celer_path(rows, targets, "lasso", alphas=data.alphas, tol=GAP / 2, max_iter=1000)[1].T


SIDES = {
    "rmtdist": Side(ours),
    "scikit-learn `lasso_path`": Side(scikit_learn, 2),
    "celer `celer_path`": Side(celer),
}
BENCHMARKS = {
    **{
        name: Benchmark(
            f"100 lassos for the shirts in {n:,} Fashion-MNIST images, to a relative gap of 10⁻⁶.",
            partial(tall, n),
            largest_gap,
            SIDES,
        )
        for name, n in (("lasso-tall", 10_000), ("lasso-taller", 60_000))
    },
    "lasso-wide": Benchmark(
        "100 lassos on 500 × 10,000 simulated, correlated features, to a relative gap of 10⁻⁶.",
        wide,
        largest_gap,
        SIDES,
    ),
}
