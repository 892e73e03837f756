"""Roots of rising functions, by SciPy, for each way in which their bracket is known."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import ComputationError
from rmtdist.theory.parameters import Floats


def increasing_root(
    function: Callable[..., Floats], low: ArrayLike, high: ArrayLike, *args: ArrayLike
) -> Floats:
    """Where ``function(x, *args)`` rises through 0 in [low, high]; else the nearer end."""
    from scipy.optimize.elementwise import find_root  # slow to import

    found = find_root(function, (low, high), args=args)
    # Rounding can put a root that lies at an end just outside the bracket.
    nearer_end = np.where(found.f_bracket[0] > 0, low, high)
    return np.where(found.status == -1, nearer_end, found.x)


def positive_root(function: Callable[[float], float]) -> float:
    """Where a function of a positive number rises through zero, searching outwards from 1."""
    from scipy.optimize import brentq  # slow to import

    def on_logs(exponent: float) -> float:
        return function(np.exp(exponent))

    near, step = 0.0, -1.0 if on_logs(0.0) > 0 else 1.0
    while step * on_logs(near + step) < 0:
        near, step = near + step, 2 * step
        if abs(step) > 256:
            raise ComputationError("An equation of the estimator has no solution for these data.")
    return float(np.exp(brentq(on_logs, near, near + step, xtol=1e-13)))


def root_below(function: Callable[[float], float], limit: float) -> float:
    """Where a function that is negative at 0 rises through 0, or else ``limit``."""
    from scipy.optimize import brentq

    most = 1 - 1e-12  # the limit may be a pole
    if function(most * limit) <= 0:
        return limit
    return limit * brentq(lambda share: function(share * limit), 0, most, xtol=1e-15)
