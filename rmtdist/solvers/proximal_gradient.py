"""Accelerated proximal gradient: FISTA, restarted whenever its momentum points uphill."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from rmtdist.solvers.duality import Objective, Point, Search, together
from rmtdist.solvers.quadrature import Recurrences
from rmtdist.solvers.risk import Risk
from rmtdist.tiles.proximal import GroupNorm, Penalty

_LANCZOS_STEPS = 8
_LANCZOS_MARGIN = 1.15  # it approaches the largest eigenvalue from below
_MOST_STEPS = 50_000


def step_sizes(
    product: Callable[[np.ndarray], np.ndarray], diagonal: np.ndarray, penalty: Penalty
) -> np.ndarray:
    """Safe steps for a Hessian, each suited to its own variable's units if the penalty allows."""
    if isinstance(penalty, GroupNorm):
        groups, largest = penalty.outermost[penalty.owner], np.zeros(len(penalty.parent))
        np.maximum.at(largest, groups, diagonal)
        diagonal = largest[groups]
    units = np.where(diagonal > 0, diagonal, 1) ** -0.5
    start = np.random.default_rng(0).standard_normal((len(units), 1))
    lanczos = Recurrences(lambda v: (units * product(units * v[:, 0]))[:, None], start, dtype=float)
    lanczos.extend(_LANCZOS_STEPS)
    main, beside = lanczos.coefficients()
    return units**2 / (_LANCZOS_MARGIN * max(eigvalsh_tridiagonal(main, beside[:-1])[-1], 1))


def accelerated(
    objective: Objective, point: Point, steps: np.ndarray, intercept_step: float = 1.0
) -> Search:
    """The gap is taken at the extrapolated point, whose gradient the next step needs anyway."""
    thresholds, steps = objective.alpha * steps, np.append(steps, intercept_step)
    here = last = np.append(point.weights, point.intercept)
    momentum = 1.0
    for _ in range(_MOST_STEPS):
        new = here - steps * np.append(point.gradient, point.slope)
        new[:-1] = objective.penalty.prox(new[:-1], thresholds)
        move = new - last
        if (here - new) @ (move / steps) > 0:
            momentum = 1.0
        before, momentum = momentum, (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        here, last = new + (before - 1) / momentum * move * (new != 0), new
        point = yield (here[:-1], here[-1]), point
        if objective.met(point):
            break
    return point


class ProximalGradient:
    """Minimises over all the columns, with a pass a step and no matrix of its own."""

    def __init__(self, risk: Risk, penalty: Penalty) -> None:
        self._risk, bound = risk, risk.loss.most_curvature
        self._steps = step_sizes(risk.gram_times, risk.squares, penalty) / bound, 1 / bound

    def minima(self, objectives: Sequence[Objective], starts: Sequence[Point]) -> list[Point]:
        pairs = zip(objectives, starts, strict=True)
        return together(self._risk, [accelerated(*pair, *self._steps) for pair in pairs])

    def path(self, objectives: Sequence[Objective], point: Point, width: int) -> Iterator[Point]:
        """``width`` at a time, each starting from the last answer before them."""
        for first in range(0, len(objectives), width):
            some = objectives[first : first + width]
            *others, point = self.minima(some, [point] * len(some))
            yield from (*others, point)
