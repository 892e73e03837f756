"""Kernel ridge regression on Fashion-MNIST, at 20 penalties."""

from typing import NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side
from benchmarks.kernels import fashion

_ROWS, _NEW_ROWS = 10_000, 2_000
_ALPHAS = np.logspace(-3, 1, 20)


class Problem(NamedTuple):
    images: np.ndarray
    targets: np.ndarray
    new: np.ndarray
    new_classes: np.ndarray
    gamma: float


def load(small):
    images, classes, gamma = fashion(_ROWS + _NEW_ROWS, small)
    images, n = images.astype(np.float32), 1600 if small else _ROWS
    targets = np.eye(10, dtype=np.float32)[classes[:n]]
    return Problem(images[:n], targets, images[n:], classes[n:], float(gamma))


def errors(problem, predictions):
    """``predictions`` is ``(row, penalty, class)``."""
    squared = ((predictions - np.eye(10)[problem.new_classes, None]) ** 2).mean(axis=(0, 2))
    wrong = (predictions[:, squared.argmin()].argmax(axis=1) != problem.new_classes).mean()
    return f"MSE {squared[0]:.5f}, {squared.min():.5f}, {squared[-1]:.5f}; {wrong:.2%} wrong"


def ours(problem):
    options = {"alpha": _ALPHAS, "gamma": problem.gamma, "intercept": False}
    result = rd.kernel_ridge(problem.images, problem.targets, **options)
    return rd.predict(result, problem.new, alpha=_ALPHAS).values


def kernels(problem):
    """Both kernels, built once, in float32."""
    mean = problem.images.mean(axis=0)
    old = (problem.images - mean) * np.float32(np.sqrt(2 * problem.gamma))
    new = (problem.new - mean) * np.float32(np.sqrt(2 * problem.gamma))
    for rows in (old, new):
        kernel = rows @ old.T
        kernel -= np.vecdot(rows, rows)[:, None] / 2
        kernel -= np.vecdot(old, old) / 2
        yield np.exp(kernel, out=kernel)


def scikit_learn(problem):
    from sklearn.kernel_ridge import KernelRidge

    kernel, across = kernels(problem)
    fits = (KernelRidge(a, kernel="precomputed").fit(kernel, problem.targets) for a in _ALPHAS)
    return np.stack([fit.predict(across) for fit in fits], axis=1)


def one_eigendecomposition(problem):
    from scipy.linalg import eigh

    kernel, across = kernels(problem)
    # NumPy's eigh would do the same in float64, which takes twice as long.
    values, vectors = eigh(kernel.T, overwrite_a=True, check_finite=False, driver="evd")
    weights = (vectors.T @ problem.targets)[:, None] / (values[:, None] + _ALPHAS)[..., None]
    coefficients = vectors @ weights.reshape(len(values), -1).astype(np.float32)
    return (across @ coefficients).reshape(len(across), len(_ALPHAS), -1)


BENCHMARKS = {
    "ridge": Benchmark(
        f"RBF kernel ridge on {_ROWS:,} Fashion-MNIST images, 10 targets, 20 penalties from 0.001 "
        f"to 10, and predictions for {_NEW_ROWS:,} more. The others get the kernel once, in "
        "float32. Errors are at the least, the best and the largest penalty.",
        load,
        errors,
        {
            "rmtdist": Side(ours),
            "scikit-learn `KernelRidge`": Side(scikit_learn, 10),
            "one `eigh`": Side(one_eigendecomposition, 2),
        },
    ),
}
