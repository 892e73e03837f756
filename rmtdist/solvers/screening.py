"""A path solved on working sets of columns, each stretch checked by one pass over them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rmtdist.data.opening import open_samples
from rmtdist.data.samples import Samples
from rmtdist.operators.design import DesignMatrix
from rmtdist.solvers.duality import Objective, Point
from rmtdist.solvers.proximal_gradient import ProximalGradient
from rmtdist.solvers.proximal_newton import newton_path
from rmtdist.solvers.risk import Risk
from rmtdist.tiles.proximal import L2
from rmtdist.tiles.rows import Preparation

_CHEAP_HESSIAN = 1024  # columns; a Hessian of them all costs less than screening them
_FEWEST_CANDIDATES = 256
_CANDIDATES_PER_WEIGHT = 0.5
_SHARE_THAT_MAY_ENTER = 0.3  # of the candidates, before those left out are likely to matter
_LOOKAHEAD = 0.2  # a column is a candidate if it would move at this share of α
_SEARCHES_IN_A_PASS = 8
_COLUMNS_IN_A_STRETCH = 400  # its two passes take as long as this many columns of a Hessian


def screened_path(
    risk: Risk, objectives: Sequence[Objective], point: Point, width: int, room: int
) -> Iterator[Point]:
    """A point for each objective. A pass evaluates up to ``width``; ``room`` is in bytes."""
    n, p = risk.design.shape
    varying = np.flatnonzero(risk.squares)
    sparse = not isinstance(objectives[0].penalty, L2)
    most = _most_columns(risk, room)
    columns, setbacks, effort = varying[:0], 0, 0
    while objectives:
        # One Hessian of all the columns ends a regression, so screen only while that is cheaper.
        stretch = _COLUMNS_IN_A_STRETCH * p + len(columns) ** 2
        ahead = stretch * math.ceil(len(objectives) / width)
        worthwhile = 0 if risk.loss.classifies or risk.design.sparse else math.isqrt(effort + ahead)
        effort += stretch
        if len(varying) <= min(n, most, max(_CHEAP_HESSIAN, worthwhile)) or not sparse:
            columns = varying
        else:
            tried = columns if setbacks else columns[:0]
            columns = np.union1d(tried, _working_set(objectives[0], point, setbacks))
            if len(varying) <= min(most, 1.5 * len(columns)) or (
                setbacks and len(columns) == len(tried)
            ):
                columns = varying
        if len(columns) > (most if sparse else min(most, max(n, _CHEAP_HESSIAN))):
            solver = ProximalGradient(risk, objectives[0].penalty)
            yield from solver.path(objectives, point, min(width, _SEARCHES_IN_A_PASS))
            return
        if columns is varying:  # the others have no gradient, so there is nothing to check
            for found in _restricted_path(risk, columns, objectives, point, room):
                yield found if len(columns) == p else found.embedded(columns, p)
            return
        used = np.count_nonzero(point.weights)
        crowded = used + _SHARE_THAT_MAY_ENTER * (len(columns) - used)
        locations = []
        # The columns left out may add a little to each gap.
        stricter = [replace(objective, strictness=0.5) for objective in objectives[:width]]
        for found in _restricted_path(risk, columns, stricter, point, room):
            locations.append((found.embedded(columns, p).weights, found.intercept))
            if np.count_nonzero(found.weights) > crowded:
                break
        setbacks += 1
        for point in risk.evaluate(locations):
            if not (objectives[0].met(point) or risk.spent):
                break
            yield point
            objectives, setbacks = objectives[1:], 0
        if risk.spent:
            yield from [point] * len(objectives)
            return


def _working_set(objective: Objective, point: Point, setbacks: int) -> np.ndarray:
    """The columns in use, and those that a proximal step at a lower α would move most."""
    used = np.flatnonzero(point.weights)
    count = int(max(_FEWEST_CANDIDATES, _CANDIDATES_PER_WEIGHT * len(used)) * 1.5**setbacks)
    moves = np.abs(objective.penalty.prox(point.gradient, _LOOKAHEAD * objective.alpha))
    # Those that break the conditions of optimality come first.
    moves += moves.max() * (objective.penalty.prox(point.gradient, objective.alpha) != 0)
    moves[used] = 0
    candidates = np.flatnonzero(moves)
    if len(candidates) > count:
        candidates = candidates[np.argpartition(-moves[candidates], count)[:count]]
    return np.union1d(used, candidates)


def _restricted_path(
    risk: Risk, columns: np.ndarray, objectives: Sequence[Objective], point: Point, room: int
) -> Iterator[Point]:
    design, width = risk.design, 1
    whole = len(columns) == design.p
    first = objectives[0].restricted(columns)
    part = risk if whole else risk.restricted(columns)
    if risk.loss.classifies:  # many passes follow
        size = 8 * design.n * len(columns) + _hessian_bytes(risk, len(columns))
        if size > room or design.budget.crew.remote or design.sparse:
            width = _SEARCHES_IN_A_PASS
        else:
            part = _in_memory(part)
    own = [replace(first, alpha=objective.alpha) for objective in objectives]
    return newton_path(part, own, point.restricted(columns), width)


def _in_memory(risk: Risk) -> Risk:
    size = len(risk.squares)
    design = DesignMatrix(Samples(open_samples(risk.values())), risk.design.budget)
    plain = Preparation(np.zeros(size), np.ones(size), design.dtype)
    return replace(risk, design=design, preparation=plain, columns=None, most_passes=2**62)


def _hessian_bytes(risk: Risk, columns: int) -> int:
    """The sum and its factor, and for each thread a sum, a product and a strip of rows."""
    return 8 * (columns + 1) ** 2 * (3 + 2 * risk.design.budget.crew.threads)


def _most_columns(risk: Risk, room: int) -> int:
    return math.isqrt(max(room, 0) // _hessian_bytes(risk, 0)) - 1
