"""k-means for an embedding: many starts on a weighted sample, and the best few on every point.

Ten starts often miss the best partition of real data, and then a rounding error can change the
answer. This affords a hundred in less time than scikit-learn takes for ten.
"""

from functools import partial

import numpy as np

from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, compute
from rmtdist.tiles.lloyd import lloyd, seed_centres

_SAMPLE_PER_CLUSTER = 200
_FINALISTS = 6
_MOST_ROUNDS = 300
_WORK_FOR_STARTS = 2e7  # coordinates compared in one round, over all starts
_WORK_WORTH_THREADS = 3e6

Fit = tuple[float, np.ndarray, np.ndarray]
"""The cost, the centres and the labels."""


def kmeans(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """A label for each row, numbered by first appearance."""
    rng = np.random.default_rng(seed)
    centred = embedding - embedding.mean(axis=0)
    points = np.ascontiguousarray(centred.T / (abs(centred).max() or 1), np.float32)
    weights = np.ones(len(embedding), np.float32)
    sample, sample_weights = _weighted_sample(
        points, weights, _SAMPLE_PER_CLUSTER * max(k, 10), rng
    )
    count = int(
        np.clip(_WORK_FOR_STARTS / (k * sample.size), 6, min(100, k**2 + 4, len(weights) / 25 + 4))
    )
    draws = rng.random((count, k, 2 + int(np.log(k))))
    fits = _fit_each(sample, sample_weights, [*draws], seeded=False)
    if sample is not points:
        # Starts that reached one optimum need only one of them to go on.
        distinct = {f"{cost:.3e}": centres for cost, centres, _ in reversed(fits)}
        finalists = [*distinct.values()][::-1]
        affordable = int(np.clip(_WORK_FOR_STARTS / (k * points.size), 2, _FINALISTS))
        fits = _fit_each(points, weights, finalists[:affordable], seeded=True)
    return by_first_appearance(fits[0][2])


def by_first_appearance(labels: np.ndarray) -> np.ndarray:
    first = np.full(labels.max() + 1, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return np.argsort(np.argsort(first))[labels]


def _weighted_sample(
    points: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Far points are likelier to be drawn, so that a small distant cluster is not missed."""
    if len(weights) <= 1.5 * size:
        return points, weights
    squares = np.einsum("ij,ij->j", points, points)
    chances = np.minimum(size / 2 * (1 / len(weights) + squares / (squares.sum() or 1)), 1)
    drawn = np.flatnonzero(rng.random(len(weights)) < chances)
    return points.take(drawn, axis=1), 1 / chances[drawn]


def _fit_each(
    points: np.ndarray, weights: np.ndarray, starts: list[np.ndarray], *, seeded: bool
) -> list[Fit]:
    """A fit for each start, cheapest first. A start is centres, or the draws that pick them."""
    work = points.size * len(starts) * len(starts[0])
    threads = min(local_threads(), len(starts)) if work > _WORK_WORTH_THREADS else 1
    tasks = [
        Task(partial(_fit, points, weights, starts[i::threads], seeded)) for i in range(threads)
    ]
    shares = compute(tasks, title="Grouping the samples", local=True)
    fits = [shares[i % threads][i // threads] for i in range(len(starts))]
    return sorted(fits, key=lambda fit: fit[0])


def _fit(
    points: np.ndarray, weights: np.ndarray, starts: list[np.ndarray], seeded: bool
) -> list[Fit]:
    fits = []
    for start in starts:
        centres = start if seeded else seed_centres(points, weights, start)
        labels, cost = lloyd(points, weights, centres, _MOST_ROUNDS, len(weights) // 20_000)
        fits.append((cost, centres, labels))
    return fits
