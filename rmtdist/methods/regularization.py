"""Penalised linear models along a path of penalties, each with its duality gap."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from rmtdist.checks import one_of, positive_number, refuse_unknown_options, whole_number
from rmtdist.data import open_samples, recorded_options
from rmtdist.data.samples import Samples
from rmtdist.data.table import listing
from rmtdist.data.targets import open_with_targets
from rmtdist.errors import InputError
from rmtdist.methods.penalties import penalty_of
from rmtdist.methods.regularization_result import path_result, path_row
from rmtdist.operators.design import DesignMatrix
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.averaged_sgd import stochastic_path
from rmtdist.solvers.duality import Objective, Point
from rmtdist.solvers.proximal_gradient import ProximalGradient
from rmtdist.solvers.risk import Risk
from rmtdist.solvers.screening import screened_path
from rmtdist.tiles.losses import LOSSES, Loss
from rmtdist.tiles.proximal import L1, L2, Penalty
from rmtdist.tiles.rows import Preparation

_SOLVERS = ("newton", "proximal", "sgd", "lars")
_MOST_PASSES = 200_000
_LEAST_GAP = 1e-10  # of the loss without features; it ends a fit that has no noise
_WIDEST_PASS = 20
_SHARE_FOR_POINTS = 0.3


def regularization_path(
    data: Any,
    target: Any,
    *,
    loss: str = "squared",
    penalty: str = "l1",
    groups: Any = None,
    parents: Any = None,
    alphas: int | ArrayLike = 100,
    alpha_ratio: float | None = None,
    intercept: bool = True,
    scale: bool = False,
    solver: str = "newton",
    tol: float | None = None,
    max_passes: int | None = None,
    memory: Memory = None,
    seed: int = 0,
    **options: Any,
) -> xr.Dataset:
    """Minimise ``mean loss(y, Xw + b) + alpha·Ω(w)`` for each alpha, from the largest down.

    The result has ``coefficient(alpha, feature)`` and ``intercept``, in the data's own units, and
    ``gap``, an upper bound on how far each ``objective`` is above its minimum.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    target
        A column of the data, a file or an array: numbers, or for a classifier two classes.
    loss
        ``"squared"``, ``"logistic"`` or ``"squared-hinge"``.
    penalty
        ``"l1"``, ``"l2"``, ``"group"`` (with ``groups``) or ``"tree"`` (with either of the next).
    groups
        A label for each feature, or lists of features, any two of them nested or disjoint.
    parents
        A mapping from a feature to its parent, without which it stays 0.
    alphas, alpha_ratio
        The values; or how many, spaced geometrically down to this share of the largest.
    scale
        Penalise the coefficients of features of unit variance.
    solver
        ``"newton"`` on working sets of features, accelerated ``"proximal"`` gradient, averaged
        ``"sgd"``, or ``"lars"`` for every knot of a small lasso's piecewise-linear path.
    tol
        The gap to reach, as a share of the loss without features. By default the gap is a tenth
        of the estimation error.
    max_passes
        Give up after about this many passes over the data, with a `ConvergenceError` whose
        ``partial`` is the result so far.
    **options
        Those of `open_samples`.
    """
    loss, solver = one_of("loss", loss, LOSSES), one_of("solver", solver, _SOLVERS)
    refuse_unknown_options(options, regularization_path, open_samples)
    least_gap = _LEAST_GAP if tol is None else positive_number("tol", tol, most=1)
    most_passes = _MOST_PASSES if max_passes is None else whole_number("max_passes", max_passes)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    table, targets, classes = _opened(data, target, LOSSES[loss], options | {"memory": memory})
    norm = penalty_of(penalty, groups, parents, table.indexes["feature"])
    levels = _levels(alphas, alpha_ratio, norm, table.shape)
    if solver == "lars" and not (loss == "squared" and isinstance(norm, L1)):
        raise InputError("solver='lars' is for the squared loss and the l1 penalty. Leave it out.")
    design = _design(Samples(table), Budget.of(memory))
    width, room = _room(design, len(levels))
    constant = LOSSES[loss].best_constant(targets) if intercept else 0.0
    with single_threaded_blas(), stage("Following the path", len(levels)) as advance:
        # Centred data leave a regression's intercept at the targets' mean.
        offset = 0.0 if classes else constant
        risk = _risk(design, targets - offset, LOSSES[loss], intercept, scale, most_passes)
        start = risk.evaluate([(np.zeros(design.p), constant - offset)])[0]
        largest = _largest_alpha(risk, norm, start)
        if isinstance(alphas, Integral):
            levels *= largest
        first = Objective(norm, largest, design.n, least_gap * start.loss, tol is None)
        if solver == "lars":
            solutions = _knots(risk, first, start, levels[-1], width, room)
        else:
            objectives = [replace(first, alpha=alpha) for alpha in levels.tolist()]
            points = _path(solver, risk, objectives, start, largest, width, room, rng)
            solutions = zip(objectives, points, strict=True)
        rows = []
        for objective, point in solutions:
            rows.append(path_row(risk, objective, point, offset))
            advance()
    asked = {
        **{"loss": loss, "penalty": penalty.lower(), "groups": groups, "parents": parents},
        **{"alphas": alphas, "alpha_ratio": alpha_ratio, "intercept": intercept, "scale": scale},
        **{"solver": solver, "tol": tol, "max_passes": max_passes, "memory": memory, "seed": seed},
        **recorded_options(options),
    }
    return path_result(risk, rows, asked, classes)


def _opened(
    data: Any, target: Any, loss: Loss, selection: dict[str, Any]
) -> tuple[xr.DataArray, np.ndarray, list[Any]]:
    """The samples, their targets, and the classes for which -1 and 1 stand."""
    if not loss.classifies:
        return *open_with_targets(data, target, **selection), []
    if target is None or selection.get("labels") is not None:
        raise InputError("Give the classes as the target, and leave labels out.")
    table = open_samples(data, **selection | {"labels": target})
    classes, codes = np.unique(table["truth"].to_numpy(), return_inverse=True)
    if len(classes) != 2:
        raise InputError(
            f"This loss tells two classes apart, and the target has {len(classes):,}: "
            f"{listing(classes)}. Pick two with classes=, or use loss='squared' for numbers."
        )
    return table, 2.0 * codes - 1, classes.tolist()


def _levels(alphas: Any, ratio: float | None, penalty: Penalty, shape: Sequence[int]) -> np.ndarray:
    """The alphas, or their shares of the largest if only a count was given."""
    if isinstance(alphas, Integral):
        if ratio is None:
            ratio = 1e-6 if isinstance(penalty, L2) else 1e-3 if shape[0] > shape[1] else 1e-2
        ratio = positive_number("alpha_ratio", ratio, most=1)
        return np.geomspace(1, ratio, whole_number("alphas", alphas) if ratio < 1 else 1)
    if ratio is not None or not np.size(alphas):
        raise InputError("Give alphas as one or more values, or as a count with alpha_ratio.")
    values = [positive_number("Each of alphas", alpha) for alpha in np.ravel(alphas).tolist()]
    return np.unique(values)[::-1]


def _design(samples: Samples, budget: Budget) -> DesignMatrix:
    """The values as they are stored, or in the smallest floats that hold them exactly."""
    exact = np.float32 if np.can_cast(samples.values.dtype, np.float32) else np.float64
    return DesignMatrix(samples, budget, dtype=exact)


def _room(design: DesignMatrix, count: int) -> tuple[int, int]:
    """How many points a pass may evaluate, and the bytes that this leaves for matrices."""
    (n, p), budget = design.shape, design.budget
    threads = budget.crew.threads
    point = 8 * p * (12 + 4 * threads)
    strips = 2 * 8 * threads * min(n * p, 1_000_000)
    fixed = 2 * 8 * count * p + 8 * (8 * p + 4 * n) + strips
    budget.require(budget.spare - design.plan.workspace + fixed + point, "the path")
    room = design.plan.workspace - fixed
    width = int(np.clip(_SHARE_FOR_POINTS * room / point, 1, _WIDEST_PASS))
    return width, room - width * point


def _risk(
    design: DesignMatrix, y: np.ndarray, loss: Loss, intercept: bool, scale: bool, most_passes: int
) -> Risk:
    moments = design.samples.moments
    design.passes += 1
    shift = moments.mean * bool(intercept)
    squares = moments.variance + (moments.mean - shift) ** 2
    unit = (squares > 0).astype(float)
    if scale:
        np.divide(1, np.sqrt(moments.variance), out=unit, where=moments.variance > 0)
    preparation = Preparation(shift, unit, np.dtype(np.float64))
    fits = intercept and loss.classifies
    return Risk(design, y, loss, preparation, squares * unit**2, fits, most_passes)


def _largest_alpha(risk: Risk, penalty: Penalty, start: Point) -> float:
    """Where the weights leave 0. Under l2 they never are, but have under one degree of freedom."""
    if not start.gradient.any() or (np.ptp(risk.targets) == 0 and risk.preparation.shift.any()):
        raise InputError(
            "No feature varies with the target, so every coefficient is 0 at every alpha. Check "
            "that neither the target nor all the features are constant."
        )
    if isinstance(penalty, L2):
        return risk.loss.most_curvature * float(risk.squares.sum())
    return float(penalty.thresholds(start.gradient).max())


def _path(
    solver: str,
    risk: Risk,
    objectives: list[Objective],
    start: Point,
    largest: float,
    width: int,
    room: int,
    rng: np.random.Generator,
) -> Iterator[Point]:
    penalty = objectives[0].penalty
    empty = 0 if isinstance(penalty, L2) else sum(each.alpha >= largest for each in objectives)
    yield from [start] * empty
    if not (rest := objectives[empty:]):
        return
    if solver == "newton":
        yield from screened_path(risk, rest, start, width, room)
    elif solver == "proximal":
        yield from ProximalGradient(risk, penalty).path(rest, start, width)
    else:
        yield from stochastic_path(risk, rest, start, width, rng)


def _knots(
    risk: Risk, first: Objective, start: Point, least: float, width: int, room: int
) -> Iterator[tuple[Objective, Point]]:
    from sklearn.linear_model import lars_path

    (n, p), budget = risk.design.shape, risk.design.budget
    # A copy of the data, their Gram matrix or its factor, and two knots for each weight.
    needed = 8 * (2 * n * p + 8 * min(n, p) * p)
    budget.require(budget.spare - room + needed, "the exact path, which holds all the data,")
    # Its tolerances are absolute, so bring the columns and the first knot to 1.
    unit = risk.squares.max() ** 0.5
    values = risk.values()
    values /= unit
    knots, _, weights = lars_path(
        values,
        risk.targets * (unit / first.alpha),
        Gram="auto",
        method="lasso",
        alpha_min=min(least / first.alpha, 1),
        max_iter=100 * min(n, p),
        copy_X=False,
    )
    for at in range(0, len(knots), width):
        some = weights.T[at : at + width] * (first.alpha / unit**2)
        points = risk.evaluate([(each, start.intercept) for each in some])
        for knot, point in zip(knots[at:], points, strict=False):
            yield replace(first, alpha=knot * first.alpha), point
