"""Ridge regression's fits at many penalties, and the penalties themselves.

Each fit minimises ``‖y - Xw‖² + alpha ‖w‖²``, as in scikit-learn.
"""

from typing import Any, NamedTuple

import numpy as np

from rmtdist.errors import InputError

_DECADES = -8, 4  # about the mean eigenvalue
_LOWEST_DECADE = -40
_PENALTIES_IN_A_DECADE = 4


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


def usual_alphas(mean_eigenvalue: float, spread: float = 0) -> np.ndarray:
    """They reach well under a column that lies ``spread`` decades below the mean."""
    decades = int(np.clip(-3 - spread, _LOWEST_DECADE, _DECADES[0])), _DECADES[1]
    count = _PENALTIES_IN_A_DECADE * (decades[1] - decades[0]) + 1
    return (mean_eigenvalue or 1.0) * np.logspace(*decades, count)
