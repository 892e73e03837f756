"""From scores to classes. A cut at zero suits only classes of one size, so the cuts are fitted."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

_MOST_ROUNDS = 25  # enough for Gaussian classes. On others, later rounds drift from the labels.
_SETTLED = 1e-4
_ROWS_IN_EACH_CLASS_AT_FIRST = 10  # so that a few rows cannot make a class rare
_LEAST_VARIANCE = 1e-6  # of the scores' own, in any direction
_CLEAR_LEAD = 1.5  # standard errors
_ANCHORS_FOR_A_COLUMN = 2


class Discriminant(NamedTuple):
    """The log odds of Gaussian classes with one covariance. It reads a table's first columns."""

    slopes: np.ndarray
    intercepts: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, : len(self.slopes)] @ self.slopes + self.intercepts


class Anchors(NamedTuple):
    """Labelled rows, as they were scored by the system (``folds``) that hid their labels."""

    scores: np.ndarray
    classes: np.ndarray
    folds: np.ndarray


def clearly_fewer(mistakes: np.ndarray, others: np.ndarray) -> bool:
    """Whether one rule beats another on the same rows by more than luck. NaN is no answer."""
    lead = np.subtract(others, mistakes, dtype=float)
    return bool(np.nansum(lead) > _CLEAR_LEAD * np.sqrt(np.nansum(lead**2)))


def best_discriminant(
    scores: np.ndarray, guesses: np.ndarray, anchors: Anchors, k: int
) -> Discriminant:
    """For unlabelled rows, with a first guess for each.

    The first k - 1 columns are the classes' scores. The rest are the data's main directions, which
    the scores magnify even if they have nothing to do with the classes. If the anchors show that,
    these columns join in, and cancel it.
    """
    known, classes, folds = anchors
    plain = _fitted(scores[:, : k - 1], guesses, known[:, : k - 1], classes, k)
    if len(known) < _ANCHORS_FOR_A_COLUMN * known.shape[1] or len(set(classes)) < k:
        return plain

    def supervised(used: np.ndarray | slice) -> Discriminant:
        return _fitted(scores[:0], guesses[:0], known[used], classes[used], k)

    mistakes = np.empty(len(classes), bool)
    for fold in np.unique(folds):
        own = folds == fold
        mistakes[own] = supervised(~own)(known[own]).argmax(axis=1) != classes[own]
    if not clearly_fewer(mistakes, plain(known).argmax(axis=1) != classes):
        return plain
    first = supervised(slice(None))
    joint = _fitted(scores, first(scores).argmax(axis=1), known, classes, k)
    return first if clearly_fewer(mistakes, joint(known).argmax(axis=1) != classes) else joint


def _fitted(
    scores: np.ndarray, guesses: np.ndarray, anchors: np.ndarray, classes: np.ndarray, k: int
) -> Discriminant:
    """By expectation-maximisation, in which the anchors stay in their classes."""
    points = np.concatenate([scores, anchors])
    centre, units = points.mean(axis=0), points.std(axis=0).clip(1e-300)
    points = (points - centre) / units
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    whiten = axes / np.sqrt(variances.clip(_LEAST_VARIANCE))
    points = points @ whiten
    shares, free = np.eye(k)[np.append(guesses, classes)], slice(len(scores))
    for _ in range(_MOST_ROUNDS):
        sizes = shares.sum(axis=0).clip(1e-9)
        means = points.T @ shares / sizes
        within = (1 + _LEAST_VARIANCE) * np.eye(len(means)) - means * sizes @ means.T / len(points)
        slopes = np.linalg.solve(within, means)
        priors = shares[free].sum(axis=0) + _ROWS_IN_EACH_CLASS_AT_FIRST
        intercepts = np.log(priors) - (slopes * means).sum(axis=0) / 2
        earlier, shares[free] = shares[free].copy(), softmax(points[free] @ slopes + intercepts, 1)
        if abs(shares[free] - earlier).sum() <= _SETTLED * len(scores):
            break
    slopes = whiten @ slopes / units[:, None]
    return Discriminant(slopes, intercepts - centre @ slopes)
