"""Proximal Newton steps, for as many columns as have a Hessian that fits in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched

import numpy as np

from rmtdist.solvers.active_set import RIDGE, ActiveSet
from rmtdist.solvers.duality import Evaluable, Objective, Point, Search, together
from rmtdist.solvers.proximal_gradient import accelerated, step_sizes
from rmtdist.solvers.risk import Quadratic, Risk
from rmtdist.tiles.proximal import L1, L2, Penalty

_MOST_STEPS = 500
_LENGTHS = tuple(0.5**halvings for halvings in range(40))
_COLUMNS_PER_STEP = 50  # a Hessian of m columns costs about as much as m/50 gradients
_COLUMNS_PER_POINT_IN_A_PASS = 8  # so many points take the memory of a Hessian
_SUFFICIENT_DECREASE = 1e-4
_ROUNDING = 1e-14
_INNER_REDUCTION = 0.1
_COLUMNS_FOR_SINGLE, _ROWS_PER_COLUMN_FOR_SINGLE, _LEAST_GAP_FOR_SINGLE = 200, 10, 1e-4


def newton_path(
    risk: Risk, objectives: Sequence[Objective], start: Point, width: int
) -> Iterator[Point]:
    """``width`` at a time, each starting from the last answer before them."""
    point = start
    if _single_precision_may_do(risk, objectives[0], start):
        for point in _rough_lasso(risk, objectives, start):
            yield point
            objectives = objectives[1:]
        if not objectives:
            return
    model = _Model(risk, objectives[0].penalty, point)
    judge: Evaluable = risk
    if not risk.loss.classifies:
        judge, width = Quadratic(model.hessian, start.weights, start.gradient, start.loss), 1
        point = judge.evaluate([(point.weights, point.intercept)])[0]
    newton = _Newton(risk, model, width)
    del model
    for first in range(0, len(objectives), width):
        searches = [newton.search(each, point) for each in objectives[first : first + width]]
        *others, point = together(judge, searches)
        yield from (*others, point)


def _single_precision_may_do(risk: Risk, objective: Objective, start: Point) -> bool:
    """Whether a lasso's Gram matrix is most of its cost, and the gap asked for is wide enough."""
    n, size = risk.design.n, len(start.weights)
    if risk.loss.classifies or risk.design.sparse or not isinstance(objective.penalty, L1):
        return False
    widest = objective.tolerance(replace(start, weights=np.ones(size)))
    worthwhile = size >= _COLUMNS_FOR_SINGLE and n >= _ROWS_PER_COLUMN_FOR_SINGLE * size
    return worthwhile and widest >= _LEAST_GAP_FOR_SINGLE * start.loss


def _rough_lasso(risk: Risk, objectives: Sequence[Objective], start: Point) -> Iterator[Point]:
    """The path from a single-precision Gram matrix, for as long as it meets the objectives.

    A pass settles the points whose gaps could not bear the rounding at its worst.
    """
    pairs = zip(objectives, _rounded_minima(risk, objectives, start), strict=False)
    for some in batched(pairs, len(start.weights) // _COLUMNS_PER_POINT_IN_A_PASS, strict=False):
        doubtful = {point: (point.weights, 0.0) for each, point in some if not each.met(point)}
        exact = iter(risk.evaluate(list(doubtful.values())) if doubtful else ())
        for objective, point in some:
            if point in doubtful and not objective.met(point := next(exact)):
                return
            yield point


def _rounded_minima(risk: Risk, objectives: Sequence[Objective], start: Point) -> Iterator[Point]:
    """Sums of squares round worst and are known exactly. Every entry is taken to be twice as wrong
    as the worst of them, and all in the direction that does most harm.
    """
    gram, sizes = risk.rough_gram(), np.sqrt(risk.squares)
    error = 2 * max(np.abs(gram.diagonal() / risk.squares - 1).max(), np.finfo(np.float32).eps)
    quadratic, solver = Quadratic(gram, start.weights, start.gradient, start.loss), ActiveSet(gram)
    point = start
    for objective in objectives:
        try:
            weights = solver.minimum(point.weights, point.gradient, objective.alpha)
        except np.linalg.LinAlgError:  # rounding has made dependent columns indefinite
            return
        rounding = error * (sizes @ np.abs(weights - start.weights)) * sizes
        point = replace(quadratic.evaluate([(weights, start.intercept)])[0], rounding=rounding)
        yield point


class _Newton:
    """Searches that share a Hessian, until the steps it has wasted would have paid for another."""

    def __init__(self, risk: Risk, model: _Model, width: int) -> None:
        self._risk, self._model, self._wasted = risk, model, 0
        self._patience = max(len(risk.squares) // _COLUMNS_PER_STEP, 3 * (width - 1))

    def search(self, objective: Objective, point: Point) -> Search:
        penalty = objective.penalty
        for _ in range(_MOST_STEPS):
            if self._wasted > self._patience and self._risk.loss.classifies:
                del self._model
                self._model, self._wasted = _Model(self._risk, penalty, point), 0
            weights, shift = self._model.minimum(objective, point)
            step = weights - point.weights
            for length in _LENGTHS:
                location = point.weights + length * step, point.intercept + length * shift
                trial = yield location, point
                if objective.met(trial):
                    return trial
                self._wasted += 1
                value, growth = (
                    objective.value(point),
                    penalty.value(weights) - penalty.value(point.weights),
                )
                promised = point.gradient @ step + point.slope * shift + objective.alpha * growth
                enough = _SUFFICIENT_DECREASE * length * promised + _ROUNDING * value
                if objective.value(trial) - value <= enough:
                    break
            else:
                break
            point = trial
        return point


class _Model:
    """The Hessian at one point, with the intercept eliminated, and its penalised minima."""

    def __init__(self, risk: Risk, penalty: Penalty, point: Point) -> None:
        hessian, size = risk.hessian(point), len(point.weights)
        self._penalty, self._coupling, self._curvature = penalty, np.zeros(size), 1.0
        if risk.fits_intercept:
            hessian.flat[:: size + 2] *= 1 + RIDGE
            self._curvature = hessian[size, size]
            self._coupling = hessian[size, :size] / self._curvature
            hessian[:size] -= np.outer(self._coupling, hessian[size])
        self.hessian = np.ascontiguousarray(hessian[:size, :size])

    def minimum(self, objective: Objective, point: Point) -> tuple[np.ndarray, float]:
        """The weights, and the change in the intercept."""
        start, alpha = point.weights, objective.alpha
        gradient = point.gradient - self._coupling * point.slope
        if isinstance(self._penalty, L1):
            weights = self._active_set.minimum(start, gradient, alpha)
        elif isinstance(self._penalty, L2):
            values, vectors = self._eigenpairs
            along = (gradient + alpha * start) @ vectors
            weights = start - vectors @ (along / (values.clip(0) + alpha))
        else:
            quadratic = Quadratic(self.hessian, start, gradient, point.loss)
            here = quadratic.evaluate([(start, 0.0)])[0]
            enough = max(_INNER_REDUCTION * objective.gap(here), objective.tolerance(point) / 2)
            rough = replace(objective, least_gap=enough, statistical=False, strictness=1)
            weights = together(quadratic, [accelerated(rough, here, self._steps)])[0].weights
        return weights, -point.slope / self._curvature - self._coupling @ (weights - start)

    @cached_property
    def _active_set(self) -> ActiveSet:
        return ActiveSet(self.hessian)

    @cached_property
    def _eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self.hessian)

    @cached_property
    def _steps(self) -> np.ndarray:
        return step_sizes(self.hessian.dot, self.hessian.diagonal(), self._penalty)
