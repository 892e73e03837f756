"""Positive definite linear systems, for many right-hand sides and shifts in the same passes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import ConvergenceError, InputError
from rmtdist.operators import Operator, as_operator
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.eigen import TOLERANCES
from rmtdist.tiles.conjugate_gradients import curvatures, descend, turn

_MOST_PASSES = {False: 2_000, True: 200_000}  # by whether the operator is sparse
_SHARE_STILL_GOING = 0.6  # at or under it, a narrower block repays the copy


class Solution(NamedTuple):
    values: np.ndarray
    """Shaped as the right-hand side, after an axis of shifts if these were a list."""
    residuals: np.ndarray
    """‖(A + shift) x - b‖ / ‖b‖ for each column."""
    passes: int


def solve(
    matrix: Any,
    right: ArrayLike,
    shifts: ArrayLike = 0.0,
    *,
    tol: ArrayLike | None = None,
    free: ArrayLike = True,
    max_passes: int | None = None,
) -> Solution:
    """``(A + shift)⁻¹ right`` by conjugate gradients, for a positive definite ``A + shift``.

    Parameters
    ----------
    matrix
        An operator, or anything that `as_operator` takes.
    right
        One vector, or the columns of an array.
    tol
        The bound on ``residuals``, for all columns or for each. Defaults to 1e-5 in float32 and
        1e-10 in float64.
    free
        Shaped as ``right``. Where it is False a value is held at 0, and its equation is dropped.
    """
    operator, given = as_operator(matrix), np.asarray(right, np.float64)
    shape = (*np.shape(shifts), *given.shape[1:])
    columns = given.reshape(operator.n, -1)
    each_shift = np.repeat(np.asarray(shifts, np.float64), columns.shape[1])
    each_tol = np.broadcast_to(TOLERANCES[operator.dtype.name] if tol is None else tol, shape)
    limit = max_passes or _MOST_PASSES[operator.sparse]
    operator.persist()
    with single_threaded_blas():
        values, residuals, passes = _conjugate_gradients(
            operator,
            np.tile(columns, np.size(shifts)),
            np.tile(np.broadcast_to(free, given.shape).reshape(columns.shape), np.size(shifts)),
            each_shift,
            each_tol.ravel(),
            limit,
        )
    values = np.moveaxis(values.reshape(operator.n, *shape), 0, np.ndim(shifts))
    solution = Solution(values, residuals.reshape(shape), passes)
    if (solution.residuals > each_tol).any():
        raise ConvergenceError(
            f"After {passes} passes the residual is still {residuals.max():.1e}: the system is "
            "nearly singular. Raise its penalty, or tol.",
            solution,
        )
    return solution


def _conjugate_gradients(
    operator: Operator,
    right: np.ndarray,
    free: np.ndarray,
    shifts: np.ndarray,
    tol: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each column runs its own recurrence. Those that have converged wait, then leave together."""
    residual, free = np.multiply(right, free, order="C"), np.ascontiguousarray(free, np.uint8)
    sizes = np.sqrt(np.einsum("ij,ij->j", residual, residual))
    residual /= sizes.clip(1e-300)
    solution, values = np.zeros((2, *residual.shape))
    errors, active, passes = 1.0 * (sizes > 0), np.arange(len(sizes)), 0
    # A direction is kept divided by its residual's length, so that float32 can hold it.
    direction = residual.astype(operator.dtype)
    with stage("Solving") as advance:
        while (going := errors[active] > tol[active]).any() and passes < limit:
            if going.mean() <= _SHARE_STILL_GOING:
                solution[:, active], active = values, active[going]
                values, residual, direction, free = (
                    each.compress(going, axis=1) for each in (values, residual, direction, free)
                )
                continue
            advance(note=f"pass {passes}, residual {errors.max():.0e}")
            product, passes = np.ascontiguousarray(operator.multiply(direction)), passes + 1
            curvature = np.where(going, curvatures(direction, product, shifts[active]), np.inf)
            if not (curvature > 0).all():
                raise InputError(
                    "The system is not positive definite, or its entries are not finite. Check "
                    "the kernel, or raise the penalty."
                )
            before = errors[active].clip(1e-300)
            steps = before / curvature
            squares = descend(values, residual, direction, product, free, shifts[active], steps)
            errors[active] = after = np.sqrt(squares)
            turn(direction, residual, going * after / before, going / after.clip(1e-300))
    solution[:, active] = values
    return solution * sizes, errors, passes
