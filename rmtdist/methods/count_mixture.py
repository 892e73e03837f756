"""Groups among points in few dimensions: Gaussian bumps, joined up where no valley parts them.

A mixture alone covers any shape that is not Gaussian with several bumps, and so overcounts.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import xlogy

from rmtdist.tiles.lloyd import lloyd, seed_centres

CLEAR_VALLEY = 3.0  # standard errors
_MOST_BUMPS = 20
_ROWS_PER_BUMP = 6
_PATIENCE = 3  # further bumps that are tried after the best so far
_STARTS = 4
_MOST_ROUNDS = 25
_SETTLED = 0.5  # a gain in log-likelihood too small to change the choice
_RIDGE = 1e-6
_SHARE_IN_THE_TUBE = 0.9
_WINDOWS = 0.15, 0.3, 0.45  # widths, as shares of the distance between two bumps


class Bumps(NamedTuple):
    groups: np.ndarray
    """Each point's, from 0, or -1 in a bump too small to judge."""
    bic: np.ndarray
    """For 1, 2, ... bumps. The lowest is the best."""
    valley: float
    """The shallowest valley between two groups, in standard errors. NaN with one group."""


def count_bumps(points: np.ndarray, rng: np.random.Generator) -> Bumps:
    """``points`` are centred."""
    points = points / np.sqrt(points.var(axis=0).sum())
    fits: list[tuple[float, np.ndarray, np.ndarray]] = []
    best = 0
    for index in range(min(_MOST_BUMPS, max(len(points) // _ROWS_PER_BUMP, 1))):
        fits.append(_fit_mixture(points, index + 1, rng))
        best = index if fits[index][0] < fits[best][0] else best
        if index - best >= _PATIENCE:
            break
    _, bump, whitened = fits[best]
    groups, valley = _join(whitened, bump)
    return Bumps(groups, np.array([fit[0] for fit in fits]), valley)


def _fit_mixture(
    points: np.ndarray, k: int, rng: np.random.Generator
) -> tuple[float, np.ndarray, np.ndarray]:
    """The BIC of k Gaussians of one covariance, each point's, and the points in its units."""
    n, d = points.shape
    columns, ones = np.ascontiguousarray(points.T, np.float32), np.ones(n, np.float32)
    starts = [
        lloyd(columns, ones, seed_centres(columns, ones, draws), _MOST_ROUNDS, n // 200)
        for draws in rng.random((_STARTS, k, 2 + int(np.log(k))))
    ]
    chances = np.eye(k)[:, min(starts, key=lambda start: start[1])[0]]
    second, likelihood = points.T @ points / n, -np.inf
    for _ in range(_MOST_ROUNDS):
        masses = chances.sum(axis=1) + 1e-10
        means = chances @ points / masses[:, None]
        variances, axes = np.linalg.eigh(second - (means.T * masses) @ means / n)
        variances = variances.clip(0) + _RIDGE
        whitening = axes / np.sqrt(variances)
        centres = means @ whitening
        chances = (centres @ whitening.T) @ points.T
        chances += (np.log(masses / n) - np.vecdot(centres, centres) / 2)[:, None]
        top = chances.max(axis=0)
        np.exp(np.maximum(chances - top, -50), out=chances)
        totals = chances.sum(axis=0)
        chances /= totals
        spread = np.log(variances).sum() + (whitening * (second @ whitening)).sum()
        before, likelihood = likelihood, (top + np.log(totals)).sum() - n * spread / 2
        if likelihood - before < _SETTLED:
            break
    return k * (d + 1) * np.log(n) - 2 * likelihood, chances.argmax(axis=0), points @ whitening


def _join(points: np.ndarray, bump: np.ndarray) -> tuple[np.ndarray, float]:
    # A few stray points have no clear valley on any side, and would join all the groups up.
    kept = np.flatnonzero(np.bincount(bump) >= _ROWS_PER_BUMP + 2)
    depths = np.full((len(kept),) * 2, np.inf)
    for i, j in combinations(range(len(kept)), 2):
        depths[i, j] = _valley_depth(points, bump == kept[i], bump == kept[j])
    count, joined = connected_components(depths < CLEAR_VALLEY, directed=False)
    if count < 2:
        return np.zeros(len(points), int), np.nan
    group = np.full(bump.max() + 1, -1)
    group[kept] = joined
    return group[bump], float(depths[joined[:, None] != joined].min())


def _valley_depth(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """By how many standard errors the count of points dips on the way between two bumps.

    All points in a tube around the way are counted, whatever their bump. A Gaussian, a uniform
    convex body or any other log-concave cloud then has no dip but by chance.
    """
    start = points[first].mean(axis=0)
    way, offsets = points[second].mean(axis=0) - start, points - start
    along = offsets @ way / (way @ way)
    if points.shape[1] > 1:
        across = np.vecdot(offsets, offsets) - along**2 * (way @ way)
        own = np.sort(across[first | second])
        along = along[across <= own[int(_SHARE_IN_THE_TUBE * len(own))] + _RIDGE]
    along.sort()
    places, half = np.linspace(0, 1, 21), np.array(_WINDOWS)[:, None] / 2
    counts = np.searchsorted(along, places + half) - np.searchsorted(along, places - half)
    before = np.maximum.accumulate(counts, axis=1)
    after = np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1]
    peaks = np.minimum(before, after)
    # The likelihood ratio of two Poisson counts, against their having one mean.
    even = (peaks + counts) / 2
    deviance = 2 * (xlogy(peaks, peaks) + xlogy(counts, counts) - 2 * xlogy(even, even))
    return float(np.sqrt(max(deviance.max(), 0)))
