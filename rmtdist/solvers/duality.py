"""Points of a penalised risk, their duality gaps, and searches that share passes over the data."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from rmtdist.tiles.proximal import L1, L2, GroupNorm, Penalty

_SHARE_OF_ESTIMATION_ERROR = 0.1

Location = tuple[np.ndarray, float]
"""Weights and an intercept."""


@dataclass(frozen=True, eq=False)
class Point:
    """What one pass tells of a location. None of it depends on the penalty."""

    weights: np.ndarray
    intercept: float
    gradient: np.ndarray
    slope: float
    """The derivative in the intercept."""
    dual: np.ndarray
    """The gradient, with each class's part multiplied by its entry of ``shares``."""
    shares: np.ndarray
    losses: np.ndarray
    """Each class's part of the mean loss, and below, of the mean stiffness."""
    stiffness: np.ndarray
    rounding: np.ndarray | float = 0.0
    """A bound on the error of each entry of ``dual``, if it came from single precision."""

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def restricted(self, columns: np.ndarray) -> Point:
        weights, gradient, dual = (v[columns] for v in (self.weights, self.gradient, self.dual))
        return replace(self, weights=weights, gradient=gradient, dual=dual)

    def embedded(self, columns: np.ndarray, size: int) -> Point:
        """The reverse of `restricted`, with zeros elsewhere."""
        weights, gradient, dual, rounding = vectors = np.zeros((4, size))
        vectors[:3, columns] = self.weights, self.gradient, self.dual
        rounding[columns] = self.rounding
        return replace(self, weights=weights, gradient=gradient, dual=dual, rounding=rounding)


@dataclass(frozen=True)
class Objective:
    """risk + α·Ω, and how close to its minimum is close enough."""

    penalty: Penalty
    alpha: float
    n: int
    least_gap: float
    statistical: bool = False
    """Whether a gap that is small beside the estimation error will also do."""
    strictness: float = 1.0

    def value(self, point: Point) -> float:
        return point.loss + self.alpha * float(self.penalty.value(point.weights))

    def gap(self, point: Point) -> float:
        """An upper bound on `value` less its minimum, from the slopes made dual feasible."""
        alpha, weights, scaling = self.alpha, point.weights, 1.0
        if isinstance(self.penalty, L2):
            of_penalty = np.square(alpha * weights + point.dual).sum() / (2 * alpha)
        else:
            reach = np.abs(point.dual) + point.rounding
            pairing = (point.dual + point.rounding * np.sign(weights)) @ weights
            scaling = alpha / max(self.penalty.thresholds(reach).max(), alpha)
            of_penalty = alpha * self.penalty.value(weights) + scaling * pairing
        cut = 1 - scaling * point.shares
        of_loss = cut @ np.minimum(cut * point.stiffness, point.losses)
        return max(float(of_penalty + of_loss), 0.0)

    def tolerance(self, point: Point) -> float:
        """The estimation error is about loss·d/n, and a lasso's d is its count of weights."""
        freedom = np.count_nonzero(point.weights) if isinstance(self.penalty, L1) else 1
        error = point.loss * min(max(freedom, 1) / self.n, 1) * self.statistical
        return self.strictness * max(_SHARE_OF_ESTIMATION_ERROR * error, self.least_gap)

    def met(self, point: Point) -> bool:
        return self.gap(point) <= self.tolerance(point)

    def restricted(self, columns: np.ndarray) -> Objective:
        if isinstance(self.penalty, GroupNorm):
            return replace(self, penalty=self.penalty.restricted(columns))
        return self


class Evaluable(Protocol):
    @property
    def spent(self) -> bool: ...

    def evaluate(self, locations: Sequence[Location]) -> list[Point]: ...


Search = Generator[tuple[Location, Point], Point, Point]
"""Yields a location to evaluate beside its best point so far, and returns its answer."""


def together(risk: Evaluable, searches: Sequence[Search]) -> list[Point]:
    """Run searches in step, so that each pass serves them all, until the passes are spent."""
    best: dict[int, Point] = {}
    replies: dict[int, Point | None] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for index, reply in replies.items():
            try:
                search = searches[index]
                asked[index], best[index] = next(search) if reply is None else search.send(reply)
            except StopIteration as end:
                best[index] = end.value
        if not asked or risk.spent:
            return list(best.values())
        replies = dict(zip(asked, risk.evaluate(list(asked.values())), strict=True))
