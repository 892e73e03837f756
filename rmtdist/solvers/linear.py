"""Positive definite linear systems, for many right-hand sides and shifts in the same passes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import ConvergenceError, InputError
from rmtdist.operators import Operator, as_operator
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.eigen import TOLERANCES

Preconditioner = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From residuals, and the shift of each column, to about ``(A + shift)⁻¹`` times them."""

_MOST_PASSES = {False: 2_000, True: 200_000}  # by whether the operator is sparse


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
    preconditioner: Preconditioner | None = None,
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
            each_shift,
            each_tol.ravel(),
            preconditioner or (lambda residuals, _: residuals),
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
    residual: np.ndarray,
    shifts: np.ndarray,
    tol: np.ndarray,
    preconditioner: Preconditioner,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each column runs its own recurrence, and leaves the block once it has converged."""
    values, direction = np.zeros((2, *residual.shape))
    sizes = np.sqrt(_dots(residual, residual)).clip(1e-300)
    errors, active, energy = np.ones(len(sizes)), np.arange(len(sizes)), np.ones(len(sizes))
    with stage("Solving") as advance:
        for passes in range(limit + 1):
            errors[active] = np.sqrt(_dots(residual, residual)) / sizes[active]
            if not (going := errors[active] > tol[active]).all():
                active, energy = active[going], energy[going]
                residual, direction = residual[:, going], direction[:, going]
            if not len(active) or passes == limit:
                break
            advance(note=f"pass {passes}, residual {errors.max():.0e}")
            smoothed = preconditioner(residual, shifts[active])
            earlier, energy = energy, _dots(residual, smoothed)
            direction *= energy / earlier
            direction += smoothed
            lengths = np.sqrt(_dots(direction, direction))  # float32 must hold what is multiplied
            image = operator.multiply(direction / lengths) * lengths + shifts[active] * direction
            if not ((curvature := _dots(direction, image)) > 0).all():
                raise InputError(
                    "The system is not positive definite, or its entries are not finite. Check "
                    "the kernel, or raise the penalty."
                )
            values[:, active] += energy / curvature * direction
            residual -= energy / curvature * image
    return values, errors, passes


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)
