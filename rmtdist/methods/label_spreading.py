"""The rules that spread a few labels through a kernel.

Each solves one linear system on the unlabelled rows. Copies of it that hide a fifth of the labels
ride along in the same passes, and show how often the rule is wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from rmtdist.methods.score_mixture import Anchors, Discriminant, best_discriminant
from rmtdist.operators import Operator
from rmtdist.solvers import eigenpairs
from rmtdist.solvers.linear import Solution, solve

_FOLDS = 5
_ARRAYS_IN_A_SOLVE = 12
_MARGIN = 0.1  # of the level over the top eigenvalue, as a share of its height over the mean one
_DIRECTIONS = 3
_ROUGH = 1e-2
_CENTERED_TOLERANCE = 1e-3
_PROPAGATION_TOLERANCE = 1e-6  # in high dimension, scores differ by O(1/p) of their size
_ROUNDING_OF_A_DEGREE = 5e-7


class Spread(NamedTuple):
    scores: np.ndarray
    """Row × class, summing to 1. A labelled row's are from when it was hidden, else NaN."""
    weights: np.ndarray
    intercepts: np.ndarray
    """A new row's scores are ``as_scores(kernel row @ weights + intercepts)``."""
    passes: int


def vectors_needed(k: int) -> int:
    return _ARRAYS_IN_A_SOLVE * (_FOLDS + 2) * k


def as_scores(values: np.ndarray, method: str) -> np.ndarray:
    """NaN where no label has reached a row."""
    if method == "centered":
        return softmax(values, axis=1)
    values = values.clip(0)
    totals = values.sum(axis=1, keepdims=True)
    return values / np.where(totals > 0, totals, np.nan)


def propagate(
    kernel: Operator,
    degrees: np.ndarray,
    codes: np.ndarray,
    *,
    alpha: float,
    rebalance: bool,
    seed: int,
) -> Spread:
    """Solve (Dᵤ - Kᵤᵤ)Φ = Kᵤₗ Dₗ^α Fₗ, with each column of Fₗ divided by its number of labels.

    In high dimension unequal numbers of labels still leave each class a constant offset.
    ``rebalance`` measures it, by solving again with as many labels of each class, and removes it.
    """
    ranks, counts = _ranks(codes, seed), np.bincount(codes[codes >= 0])
    shown, roots = _shown(codes, ranks), np.sqrt(degrees)[:, None, None]
    if rebalance := bool(rebalance and np.ptp(counts) and (codes < 0).any()):
        shown = np.column_stack([shown, (codes >= 0) & (ranks < counts.min())])
    given = _indicators(codes, shown) * (degrees / degrees.mean())[:, None, None] ** alpha
    normalized, level = kernel.scaled(1 / roots.ravel()), 1 + _ROUNDING_OF_A_DEGREE
    right = _times(normalized, given * roots)
    found = _solve_clamped(normalized, level, right, shown, _PROPAGATION_TOLERANCE)
    values = found.values / roots + given
    if rebalance:
        full, even = values[codes < 0][:, [0, -1]].mean(axis=0)
        offset = even / even.sum() * full.sum() - full
        values += offset
    scores = as_scores(_out_of_sample(values, codes, shown), "pagerank")
    return Spread(scores, values[:, 0], np.zeros(len(counts)), found.passes)


def spread_centered(kernel: Operator, codes: np.ndarray, seed: int) -> Spread:
    """Solve (λI - K̂ᵤᵤ)F = K̂ᵤₗ Fₗ for K̂ = PKP and centred labels, with λ just above ‖K̂‖."""
    centered, k, unknown = kernel.centered(), codes.max() + 1, codes < 0
    top = eigenpairs(centered, min(_DIRECTIONS, kernel.n), tol=_ROUGH, seed=seed)
    probe = np.random.default_rng(seed).choice([-1.0, 1.0], kernel.n)
    level = centered_level(top.values[0], probe @ (centered @ probe) / kernel.n)
    shown, contrasts = _shown(codes, _ranks(codes, seed)), helmert(k)
    given = _indicators(codes, shown) @ contrasts.T
    right = _times(centered, given)
    # One more column finds the mean diagonal entry of the inverse, which new rows need.
    probes = probe[:, None] * ~shown
    found = _solve_clamped(centered, level, np.dstack([right, probes]), shown, _CENTERED_TOLERANCE)
    values = found.values[..., :-1] + given
    gain = np.vdot(probes, found.values[..., -1]) / max(np.vdot(probes, probes), 1) or 1 / level

    weights = np.column_stack([gain * values[:, 0], top.vectors])
    weights -= weights.mean(axis=0)
    product = kernel @ weights
    offsets = product.mean(axis=0)
    raw = np.column_stack([_out_of_sample(values, codes, shown), (product - offsets)[:, k - 1 :]])
    hidden = ~unknown & ~np.isnan(raw[:, 0])
    rule = Discriminant(contrasts, np.zeros(k))
    if unknown.sum() + hidden.sum() > 2 * k:
        # The first guess is the nearest class mean, which no eigenvector has magnified.
        guesses = rule(right[unknown, 0]).argmax(axis=1)
        anchors = Anchors(raw[hidden], codes[hidden], shown[hidden].argmin(axis=1))
        rule = best_discriminant(raw[unknown], guesses, anchors, k)
    scores, passes = as_scores(rule(raw), "centered"), top.passes + found.passes + 3
    return Spread(scores, rule(weights) - rule.intercepts, rule(-offsets[None])[0], passes)


def centered_level(top: float, mean: float) -> float:
    """λ, from K̂'s top and mean eigenvalues. The nearer the top, the more unlabelled rows count."""
    return top + max(_MARGIN * (top - mean), _ROUGH * top)


def _ranks(codes: np.ndarray, seed: int) -> np.ndarray:
    """Each row's place in a random order of its class."""
    order = np.lexsort([np.random.default_rng(seed).random(len(codes)), codes])
    ranks = np.empty(len(codes), int)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def _shown(codes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Row × system: whether it is given the row's label. A class's only label is never hidden."""
    folds = np.where(np.bincount(codes + 1)[codes + 1] > 1, 1 + (ranks + codes) % _FOLDS, -1)
    return (codes >= 0)[:, None] & (folds[:, None] != np.arange(_FOLDS + 1))


def _indicators(codes: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Row × system × class, summing to 1 over the rows."""
    given = shown[:, :, None] & (codes[:, None, None] == np.arange(codes.max() + 1))
    return given / given.sum(axis=0)


def _out_of_sample(values: np.ndarray, codes: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Each row's values in the first system that was not given its label, or NaN."""
    folds = shown[:, : _FOLDS + 1]
    chosen = values[np.arange(len(codes)), folds.argmin(axis=1)]
    return np.where(folds.all(axis=1, keepdims=True), np.nan, chosen)


def _times(kernel: Operator, values: np.ndarray) -> np.ndarray:
    return kernel.multiply(values.reshape(kernel.n, -1)).reshape(values.shape)


def _solve_clamped(
    kernel: Operator, level: float, right: np.ndarray, shown: np.ndarray, tol: float
) -> Solution:
    """``(level·I - K)⁻¹ right`` on the rows whose label each system is not shown, else 0."""
    free = np.broadcast_to(~shown[:, :, None], right.shape)
    return solve(-kernel, right, level, tol=tol, free=free)
