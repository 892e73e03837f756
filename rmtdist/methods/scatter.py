"""Robust scatter: the fixed point of reweighting each row by its distance, one pass a step.

Call `Rows.settle_ties` first.
"""

from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs

from rmtdist.errors import ConvergenceError, InputError
from rmtdist.methods.covariance_rows import Rows, padded
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.theory.robust import Maronna, tyler_slack
from rmtdist.theory.roots import positive_root

TOL = 1e-5
_NEAR = 0.5
_DEPTH = 4
HISTORY = 2 * _DEPTH + 6
"""The square matrices that an iteration holds."""

_MOST_PASSES = 500
_TYLER = 1e-12  # a softening that only keeps a row at the centre from dividing by zero
_SOFTENING = 0.05
_ROUGH_TOL, _ROUGH_PASSES = 1e-2, 12
_FLOAT32_ERROR = 3e-7  # of a pass, for each unit of the whitening's amplification
_SINGULAR = 1e6  # an amplification at which float64 is as coarse
_COLLAPSED = 1e-14  # a column that is mostly one value loses some variance at every pass
_WORTH_THREADS = 600
_USUAL_ALPHA = 0.2


class Fit(NamedTuple):
    """In the coordinates of `Rows`."""

    scatter: np.ndarray
    """The mean of ``weight·yᴴy``, before any shrinkage."""
    center: np.ndarray
    distances: np.ndarray
    weights: np.ndarray
    identity_share: float
    residual: float


def tyler(rows: Rows, *, tol: float = TOL) -> Fit:
    _refuse_too_few_rows(rows, "Tyler's")
    return _solved(rows, tol, _TYLER, _scale_free_level(rows))


def maronna(rows: Rows, *, alpha: float | None = None, tol: float = TOL) -> tuple[Fit, Maronna]:
    """``alpha`` is 0.2, or half of the most that p/n allows."""
    _refuse_too_few_rows(rows, "Maronna's")
    ratio = rows.p / rows.freedom
    model = Maronna(ratio, min(_USUAL_ALPHA, (1 / ratio - 1) / 2) if alpha is None else alpha)

    def level(q: np.ndarray) -> float:
        # At the solution q·u(q) averages 1. Holding to that removes the slowest part of the error.
        return positive_root(lambda unit: 1 - model.weight(q / unit) @ q / unit / len(q))

    fit = _solved(rows, tol, model.alpha, level)
    gain = 1 + model.alpha
    return fit._replace(scatter=gain * fit.scatter, weights=gain * fit.weights), model


def regularized_tyler(
    rows: Rows, *, shrinkage: float | None = None, share: float = 1.0, tol: float = TOL
) -> Fit:
    """Give ρ as ``shrinkage``, or else the identity's ``share`` of the trace.

    Each fixes the other at the solution, so the best ρ needs no search. Any share has a solution.
    """
    level = _scale_free_level(rows)
    if shrinkage is None:
        return _solved(rows, tol, _TYLER, level, lambda _: share)
    tyler_slack(ratio=rows.p / rows.freedom, shrinkage=shrinkage)
    return _solved(rows, tol, _TYLER, level, partial(_share_for, shrinkage, rows.p))


def reweighted(rows: Rows) -> Fit:
    """Tyler's weights, bounded and to two digits. This gives an answer for any data."""
    share = rows.p / (rows.p + rows.freedom)
    return _iterate(rows, _ROUGH_TOL, _SOFTENING, _median, lambda _: share, _ROUGH_PASSES)


def best_identity_share(rows: Rows) -> float:
    """The share of least Frobenius loss, from the covariance of the rows' directions."""
    passes = 1 if rows.pinned else 3  # the first two find the centre
    signs = _iterate(rows, TOL, _TYLER, _median, lambda _: 1.0, passes).scatter
    ratio = rows.p / rows.freedom
    spread = rows.p * np.vdot(signs, signs).real / signs.trace().real ** 2 - 1
    return float(ratio / max(spread, ratio))


def toward_identity(values: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * values + share * values.mean()


def shrinkage_of(values: np.ndarray, share: float) -> float:
    """The ρ of a regularised Tyler estimate, from all the eigenvalues of its scatter."""
    return float(np.mean(share * values.mean() / toward_identity(values, share)))


def solve(values: np.ndarray, vectors: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``M⁻¹·right``, from `Rows.eigenpairs` of M. Other directions take the last value."""
    parts = right @ vectors.conj()
    return vectors @ (parts * (1 / values[: len(parts)] - 1 / values[-1])) + right / values[-1]


def _share_for(shrinkage: float, p: int, scatter: np.ndarray) -> float:
    if shrinkage == 1:
        return 1.0
    values = padded(np.linalg.eigvalsh(scatter), p)
    odds = positive_root(lambda odds: shrinkage_of(values, odds / (1 + odds)) - shrinkage)
    return odds / (1 + odds)


def _scale_free_level(rows: Rows) -> Callable[[np.ndarray], float]:
    """Tyler's equation holds at any scale, and only a centre that moves needs one."""
    return (lambda _: 1.0) if rows.pinned else _median


def _median(distances: np.ndarray) -> float:
    return float(np.median(distances[distances > 0]))


def _refuse_too_few_rows(rows: Rows, whose: str) -> None:
    if rows.freedom <= rows.p:
        raise InputError(
            f"{whose} estimator needs over {rows.p + rows.centered:,} rows for {rows.p:,} "
            f"features, and there are {rows.kept.sum():,}. Use the method robust or "
            "regularized-tyler."
        )


def _solved(
    rows: Rows,
    tol: float,
    softening: float,
    level: Callable[[np.ndarray], float],
    share: Callable[[np.ndarray], float] = lambda _: 0.0,
) -> Fit:
    fit = _iterate(rows, tol, softening, level, share, _MOST_PASSES)
    if not fit.residual <= tol:
        raise ConvergenceError(
            f"The weights had not settled after {_MOST_PASSES} passes: the residual is "
            f"{fit.residual:.2g} and tol is {tol:g}. That happens when p is nearly n, many rows "
            "are equal, or a column is mostly one value. The method robust always has an answer."
        )
    return fit


class _Point(NamedTuple):
    center: np.ndarray
    shape: np.ndarray


class _Frame(NamedTuple):
    """``shape = factorᴴ·factor``, and ``whitener`` is the factor's inverse."""

    factor: np.ndarray
    whitener: np.ndarray
    amplification: float
    """Of the rounding in a row's entries, by whitening. It is 1 for uncorrelated columns."""


def _iterate(
    rows: Rows,
    tol: float,
    softening: float,
    level: Callable[[np.ndarray], float],
    share: Callable[[np.ndarray], float],
    most_passes: int,
) -> Fit:
    """Iterate ``shape ← mean(yᴴy/(q + softening))``, moved by its ``share`` towards the identity
    and scaled so that the ``level`` of the distances q becomes 1.

    Each pass sums whitened rows, whose Gram matrix is near the identity, so float32 does no harm.
    The residual is the root mean square eigenvalue of the whitened step.
    """
    identity = np.eye(rows.size, dtype=rows.table.dtype)
    center, frame = np.zeros_like(identity[0]), _Frame(identity, identity, 1.0)
    single, mixer = rows.fits_float32 and tol >= TOL, _Anderson()
    # NumPy and SciPy each have BLAS threads, which get in each other's way on small matrices.
    threads = single_threaded_blas if rows.size < _WORTH_THREADS else nullcontext
    with stage("Reweighting") as advance, threads():
        for done in range(most_passes):
            whitener = None if frame.whitener is identity else frame.whitener
            gram, pull, mass, q = rows.sums(center, whitener, softening, single=single)
            gram /= rows.kept.sum()
            shape = scatter = frame.factor.conj().T @ gram @ frame.factor
            if part := share(scatter):
                ridge = part * scatter.trace().real / rows.p
                shape = (1 - part) * scatter + ridge * identity
                gram = (1 - part) * gram + ridge * (frame.whitener.conj().T @ frame.whitener)
            unit = level(q[rows.kept]) * rows.size / gram.trace().real
            shift = pull / mass * (not rows.pinned)
            step = np.append(unit * gram - identity, shift) / np.sqrt(rows.size)
            residual = float(np.linalg.norm(step))
            plain = _Point(center + shift @ frame.factor, unit * shape)
            fit = Fit(scatter, plain.center, q, rows.kept / (q + softening), part, residual)
            if residual <= tol or done + 1 == most_passes:
                break
            advance(note=f"residual {residual:.1e}")
            point = mixer.extrapolated(plain, step)
            if (new := _frame(point.shape)) is None:
                point, new, mixer = plain, _frame(plain.shape), _Anderson()
            if single and (new is None or new.amplification * _FLOAT32_ERROR > min(tol, 1e-4)):
                single, mixer = False, _Anderson()
            elif new is None:
                raise InputError(
                    "The estimate is singular: in too many rows, some columns are constant or are "
                    "combinations of others. Drop those, or use the method robust."
                )
            if new is not None:
                center, frame = point.center, new
    return fit


def _frame(shape: np.ndarray) -> _Frame | None:
    """None if the shape is not positive definite, or is within rounding of that."""
    cholesky, invert = get_lapack_funcs(("potrf", "trtri"), (shape,))
    factor, failed = cholesky(shape)
    if failed:
        return None
    whitener = invert(factor)[0]
    variances, precisions = shape.diagonal().real, np.vecdot(whitener, whitener).real
    amplification = np.sqrt(np.mean(variances * precisions))
    usable = amplification < _SINGULAR and variances.min() > _COLLAPSED * variances.max()
    return _Frame(factor, whitener, amplification) if usable else None


class _Anderson:
    """Mixes the last few points so that their steps cancel as far as they can."""

    def __init__(self) -> None:
        self._points: deque[_Point] = deque(maxlen=_DEPTH)
        self._steps: deque[np.ndarray] = deque(maxlen=_DEPTH)

    def extrapolated(self, point: _Point, step: np.ndarray) -> _Point:
        # Far from the solution steps do not add up: the map is not linear, and frames differ.
        if self._steps and not np.linalg.norm(step) < np.linalg.norm(self._steps[-1]) < _NEAR:
            self._points.clear()
            self._steps.clear()
        self._points.append(point)
        self._steps.append(step)
        products = np.array([[np.vdot(a, b).real for a in self._steps] for b in self._steps])
        sizes = np.sqrt(products.diagonal())
        cosines = products / sizes / sizes[:, None] + 1e-10 * np.eye(len(sizes))
        mix = np.linalg.solve(cosines, 1 / sizes) / sizes
        mix /= mix.sum()
        center, shape = (
            reduce(np.add, map(np.multiply, mix, each, strict=True))
            for each in zip(*self._points, strict=True)
        )
        return _Point(center, shape)
