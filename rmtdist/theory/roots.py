"""Root finding, element by element."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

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
