"""Ridge regression at many penalties from one Gram matrix, and the choice among them.

Each fit minimises ``‖y - Xw‖² + alpha ‖w‖²``, as in scikit-learn. Its squared error on new rows is
predicted by generalised cross-validation, ``n·RSS / (n - df)²``, which stays consistent when the
features are as many as the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from rmtdist.errors import InputError
from rmtdist.solvers.banded import Banded

_DECADES = -8, 4  # about the mean eigenvalue
_LOWEST_DECADE = -30
_ROUNDING = 1e-14
_PENALTIES_IN_A_DECADE = 4
_WIDEST_SPREAD = 8  # decades of the columns' variances
_MOST_COLUMNS_UNROTATED = 2000


class RidgePath(NamedTuple):
    """One row for each penalty. All is NaN at a penalty that the matrix's rounding swamps."""

    alphas: np.ndarray
    coefficients: np.ndarray
    """``(penalty, row of the Gram matrix, target)``."""
    training_error: np.ndarray
    """Mean squared, ``(penalty, target)``."""
    predicted_error: np.ndarray
    """The same on new rows."""
    degrees_of_freedom: np.ndarray

    @property
    def best(self) -> int:
        """The penalty with the least predicted error over all targets."""
        errors = self.predicted_error.sum(axis=1)
        if np.isnan(errors).all():
            raise InputError(
                f"With alpha={self.alphas.max():g} the system is singular to rounding, or not "
                "positive definite. Raise alpha, or leave it out."
            )
        return int(np.nanargmin(errors))


def checked_alphas(alpha: Any) -> np.ndarray | None:
    """The penalties that a user gave, if any, from the smallest up."""
    if alpha is None:
        return None
    try:
        alphas = np.array(alpha, np.float64, ndmin=1)
    except TypeError, ValueError:
        alphas = np.empty(0)
    if alphas.ndim != 1 or not alphas.size or not (np.isfinite(alphas) & (alphas > 0)).all():
        raise InputError(f"alpha must be a number above 0, or a list of them; got {alpha!r}.")
    return np.unique(alphas)


def usual_alphas(mean_eigenvalue: float, decades: tuple[int, int] = _DECADES) -> np.ndarray:
    count = _PENALTIES_IN_A_DECADE * (decades[1] - decades[0]) + 1
    return (mean_eigenvalue or 1.0) * np.logspace(*decades, count)


def ridge_path(
    gram: np.ndarray,
    cross: np.ndarray,
    squares: np.ndarray,
    n: int,
    alphas: np.ndarray | None = None,
    *,
    centered: bool = True,
) -> RidgePath:
    """The path from ``XᵀX`` (float64, destroyed), ``XᵀY`` and each target's ``yᵀy``, over n rows.

    ``centered`` says that X and Y were, which spent a degree of freedom.
    """
    sizes = gram.diagonal()
    mean = sizes.mean()
    spread = np.log10(mean / sizes[sizes > 0].min()) if mean else 0
    if alphas is None:  # down to well under the quietest column
        lowest = np.clip(-3 - int(spread), _LOWEST_DECADE, _DECADES[0])
        alphas = usual_alphas(mean, (lowest, _DECADES[1]))
    # Rotations would spread the rounding of loud columns over quiet ones; Cholesky does not.
    graded = spread > _WIDEST_SPREAD and len(gram) <= _MOST_COLUMNS_UNROTATED
    coefficients, unspent = _solutions(gram, cross, alphas, rotate=not graded)
    explained = np.vecdot(coefficients, cross + alphas[:, None, None] * coefficients, axis=1)
    residuals = np.maximum(squares - explained, _ROUNDING * squares)
    return _path(alphas, coefficients, residuals, n - centered - len(gram) + unspent, n)


def dual_ridge_path(
    kernel: np.ndarray, targets: np.ndarray, alphas: np.ndarray | None = None, *, centered: bool
) -> RidgePath:
    """The same from ``XXᵀ`` or any kernel (float64, destroyed). The weights are ``Xᵀ`` times its
    ``coefficients``."""
    n, size = len(kernel), kernel.trace() / len(kernel) or 1.0
    if alphas is None:
        alphas = usual_alphas(size)
    kernel += centered * size / n  # lifts the null vector that centring leaves
    coefficients, unspent = _solutions(kernel, targets, alphas)
    residuals = alphas[:, None] ** 2 * np.vecdot(coefficients, coefficients, axis=1)
    return _path(alphas, coefficients, residuals, unspent - centered * alphas / (size + alphas), n)


def _solutions(
    matrix: np.ndarray, right: np.ndarray, alphas: np.ndarray, *, rotate: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    banded = Banded(matrix, None if rotate else len(matrix))
    rotated = banded.rotated(right)
    solutions, traces = zip(*(banded.solve(alpha, rotated) for alpha in alphas), strict=True)
    together = banded.rotated(np.hstack(solutions), back=True)
    return together.reshape(len(right), len(alphas), -1).swapaxes(0, 1), np.array(traces)


def _path(
    alphas: np.ndarray, coefficients: np.ndarray, residuals: np.ndarray, left: np.ndarray, n: int
) -> RidgePath:
    """``left`` is the degrees of freedom that each fit leaves."""
    predicted = n * residuals / np.where(left > 0, left, np.nan)[:, None] ** 2
    return RidgePath(alphas, coefficients, residuals / n, predicted, n - left)
