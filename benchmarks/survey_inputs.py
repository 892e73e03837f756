"""The survey's tables and graphs: simulated, so that it needs no download."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits

import rmtdist as rd

_NEW_ROWS = 1000
_ONE_LABEL_IN = 20


@dataclass(frozen=True)
class Input:
    """Rows with a class and a number each, and new rows to test on."""

    X: Any
    classes: np.ndarray
    y: Any = None
    new: Any = None
    new_classes: Any = None
    new_y: Any = None

    @property
    def k(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def known(self) -> np.ndarray:
        return np.where(np.arange(len(self.classes)) % _ONE_LABEL_IN, -1, self.classes)

    @property
    def gamma(self) -> float:
        return 1 / (2 * float(self.X[:1000].var(axis=0).sum()))

    @property
    def shape(self) -> str:
        if self.X is None:
            return f"{len(self.classes):,} cells"
        kind = f"{'sparse ' * sparse.issparse(self.X)}{self.X.dtype}"
        return f"{self.X.shape[0]:,} × {self.X.shape[1]:,} {kind}"


def _split(X, classes, y, count=_NEW_ROWS):
    old, new = slice(-count), slice(-count, None)
    return Input(X[old], classes[old], y[old], X[new], classes[new], y[new])


def _with_target(X, classes, rng):
    """A noisy sum of ten columns, with a step between odd and even classes."""
    signal = X[:, :10] @ rng.standard_normal(min(X.shape[1], 10))
    signal = (signal - signal.mean()) / signal.std()
    return _split(X, classes, signal + classes % 2 + rng.standard_normal(len(classes)) / 2)


def mixture(n, p, k=5, dtype="float64", apart=5.0):
    """Gaussian classes, in columns of unequal noise."""
    rng, n = np.random.default_rng(0), n + _NEW_ROWS
    classes = rng.integers(k, size=n)
    X = rng.standard_normal((n, p), np.float32) * rng.uniform(0.7, 1.3, p).astype(np.float32)
    X += (rng.standard_normal((k, p)) * apart / np.sqrt(p)).astype(np.float32)[classes]
    if np.dtype(dtype).kind in "iu":
        X = (16 * X + 128).clip(0, 255)
    return _with_target(X.astype(dtype), classes, rng)


def words(n, p, k=5, length=60):
    """Counts of words with Zipf's frequencies, a third of them particular to the class."""
    rng, n = np.random.default_rng(0), n + _NEW_ROWS
    classes, ranks = rng.integers(k, size=n), (p ** rng.random((n, length))).astype(int) - 1
    ranks[:, ::3] = (ranks[:, ::3] + (classes[:, None] + 1) * (p // (k + 1))) % p
    places = np.repeat(np.arange(n, dtype=np.int32), length), ranks.ravel().astype(np.int32)
    return _with_target(sparse.csr_matrix((np.ones(ranks.size), places), (n, p)), classes, rng)


def few_loud_columns(n, p):
    """One factor in the first 20 columns."""
    data = mixture(n, p, apart=0)
    data.X[:, :20] += np.random.default_rng(1).standard_normal((n, 1)) * 0.8
    return data


def powers(n, p, dtype):
    rng, data = np.random.default_rng(0), mixture(n, p)
    variances = rng.gamma(0.3, size=(n, 8)) @ rng.gamma(0.3, size=(8, p))
    return replace(data, X=(variances * rng.standard_exponential((n, p)) + 1e-6).astype(dtype))


def graph(n, k, degree, epsilon):
    drawn = rd.data.planted_partition(n, k, mean_degree=degree, epsilon=epsilon, weights="pareto")
    return Input(sparse.csr_matrix(drawn.to_scipy(dtype=np.float64)), np.asarray(drawn.truth))


def digits():
    X, classes = load_digits(return_X_y=True)
    return _split(X, classes, classes.astype(float), 297)


def diabetes():
    X, y = load_diabetes(return_X_y=True)
    return _split(X, (y > np.median(y)).astype(int), y, 42)


INPUTS: dict[str, Callable[[], Input]] = {
    "small": partial(mixture, 500, 20),
    "digits": digits,
    "diabetes": diabetes,
    "medium": partial(mixture, 2500, 50),
    "long": partial(mixture, 5000, 100, dtype="float32"),
    "p=3": partial(mixture, 10_000, 3, apart=12),
    "million": partial(mixture, 1_000_000, 3, apart=12),
    "tall": partial(mixture, 100_000, 50),
    "integers": partial(mixture, 50_000, 100, dtype="int64"),
    "float32": partial(mixture, 20_000, 784, k=10, dtype="float32"),
    "square": partial(mixture, 2000, 1500, apart=10),
    "wide": partial(mixture, 300, 10_000, apart=20),
    "p>n": partial(mixture, 300, 800, apart=10),
    "k=100": partial(mixture, 4000, 200, k=100, apart=10),
    "sparse": partial(words, 4000, 10_000),
    "sparse-tall": partial(words, 50_000, 1000),
    "loud-small": partial(few_loud_columns, 200, 100),
    "loud-wide": partial(few_loud_columns, 300, 1500),
    "powers-small": partial(powers, 200, 65, "float64"),
    "powers-tall": partial(powers, 10_000, 30, "float32"),
    "graph-small": partial(graph, 500, 2, 10, 0.8),
    "graph": partial(graph, 50_000, 4, 10, 0.6),
    "graph-k=30": partial(graph, 10_000, 30, 30, 0.6),
    "cells": partial(Input, None, np.zeros(1000)),
}
