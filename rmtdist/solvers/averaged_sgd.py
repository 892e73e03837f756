"""Averaged stochastic gradient descent, which reads the rows as a stream."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from rmtdist.solvers.duality import Objective, Point
from rmtdist.solvers.proximal_gradient import ProximalGradient
from rmtdist.solvers.risk import Risk
from rmtdist.tiles.losses import prepared, row_strips
from rmtdist.tiles.proximal import L2

_BATCH = 32
_ROWS_FOR_THE_SPECTRUM = 256
_EPOCHS_BETWEEN_GAPS = (1, 1, 2, 4, 8, 16)
_WORTHWHILE_REDUCTION = 0.8


def stochastic_path(
    risk: Risk, objectives: Sequence[Objective], start: Point, width: int, rng: np.random.Generator
) -> Iterator[Point]:
    """``width`` at a time, by SGD for as long as it lowers the gaps, then by proximal gradient.

    An average is not sparse, so other penalties than the squared norm always get that finish.
    """
    penalty, finisher = objectives[0].penalty, None
    for first in range(0, len(objectives), width):
        some = objectives[first : first + width]
        points = [start] * len(some) if risk.spent else _averages(risk, some, start, rng)
        rough = [
            index
            for index, objective in enumerate(some)
            if not (isinstance(penalty, L2) and objective.met(points[index]))
        ]
        if rough and not risk.spent:
            finisher = finisher or ProximalGradient(risk, penalty)
            found = finisher.minima([some[i] for i in rough], [points[i] for i in rough])
            for index, point in zip(rough, found, strict=True):
                points[index] = point
        yield from points
        start = points[-1]


def _averages(
    risk: Risk, objectives: Sequence[Objective], start: Point, rng: np.random.Generator
) -> list[Point]:
    descent, worst = _Descent(risk, objectives, start), np.inf
    for epochs in _EPOCHS_BETWEEN_GAPS:
        for _ in range(max(min(epochs, risk.most_passes - risk.design.passes - 1), 1)):
            for rows, targets in _shuffled(risk, rng):
                descent.take(rows, targets)
        points = risk.evaluate([(each[:-1].copy(), each[-1]) for each in descent.average])
        pairs = zip(objectives, points, strict=True)
        before, worst = worst, max(each.gap(point) / each.tolerance(point) for each, point in pairs)
        if worst <= 1 or worst > _WORTHWHILE_REDUCTION * before or risk.spent:
            break
    return points


class _Descent:
    """One model for each objective, all moved by the same small batches."""

    def __init__(self, risk: Risk, objectives: Sequence[Objective], start: Point) -> None:
        self._risk, self._penalty = risk, objectives[0].penalty
        self._alphas = np.array([[objective.alpha] for objective in objectives])
        self._now = np.tile(np.append(start.weights, start.intercept), (len(objectives), 1))
        self.average = self._now.copy()
        self._updates, self._eigenvalue, self._longest = 0, 0.0, risk.squares.sum()

    def take(self, rows: np.ndarray, targets: np.ndarray) -> None:
        loss, alphas, now = self._risk.loss, self._alphas, self._now
        if not self._eigenvalue:
            some = rows[:_ROWS_FOR_THE_SPECTRUM]
            self._eigenvalue = np.linalg.eigvalsh(some @ some.T)[-1] / len(some)
        self._longest = max(self._longest, np.vecdot(rows, rows).max())
        smoothness = loss.most_curvature * (self._eigenvalue + self._longest / _BATCH)
        of_intercept = self._risk.fits_intercept * smoothness / (2 * loss.most_curvature)
        weights, intercepts = now[:, :-1], now[:, -1:]
        for first in range(0, len(rows), _BATCH):
            x, y = rows[first : first + _BATCH], targets[first : first + _BATCH]
            if isinstance(self._penalty, L2):
                step = 1 / (smoothness + alphas * (self._updates / 2))
            else:
                step = 1 / (smoothness * (1 + self._updates * _BATCH / self._risk.design.n) ** 0.5)
            moves = loss.slope(y, weights @ x.T + intercepts) * (step / _BATCH)
            weights[:] = self._penalty.prox(weights - moves @ x, step * alphas)
            intercepts -= of_intercept * moves.sum(axis=1, keepdims=True)
            self.average += (now - self.average) * (2 / (self._updates + 2))
            self._updates += 1


def _shuffled(risk: Risk, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One epoch. A file's blocks come in random order, each with its own rows shuffled."""
    samples = risk.design.samples
    risk.design.passes += 1
    ranges = [(0, samples.n)] if samples.in_memory else list(pairwise(samples.row_edges))
    for index in rng.permutation(len(ranges)):
        first, last = ranges[index]
        block = samples.values if samples.in_memory else samples.read(np.arange(first, last))
        order = rng.permutation(last - first)
        for strip in row_strips(len(order), samples.p, _BATCH):
            rows = order[strip]
            yield prepared(risk.preparation, None, block[rows]), risk.targets[first + rows]
