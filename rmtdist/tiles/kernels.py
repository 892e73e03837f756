"""Kernels. Each is one function of a stack of tiles of inner products between prepared rows.

A kernel takes ``inner`` of shape ``(tiles, height, width)``, which it may overwrite, and the rows'
squared norms, ``left`` ``(tiles, height)`` and ``right`` ``(tiles, width)``. The rows come already
scaled by the square root of gamma.
"""

from collections.abc import Callable

import numpy as np

from rmtdist.errors import InputError
from rmtdist.tiles.compiled import compiled

Kernel = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def linear(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return inner


def polynomial(
    inner: np.ndarray, left: np.ndarray, right: np.ndarray, *, degree: int, coef0: float
) -> np.ndarray:
    inner += coef0
    power = inner.copy()
    with np.errstate(over="ignore"):  # the solver refuses an infinite product, and says why
        for _ in range(degree - 1):  # ten times faster than np.power at the usual degrees
            power *= inner
    return power


def rbf(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # Entries that would be subnormal become 0: arithmetic on subnormals is slow on many processors.
    smallest = np.log(np.finfo(inner.dtype).tiny / np.finfo(inner.dtype).eps)
    _negative_squared_distances(inner, left, right, smallest)
    return np.exp(inner, out=inner)


def rbf_remainder(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The RBF kernel less its linear part ``exp(-|x|² - |y|²) (1 + 2 x·y)``."""
    linear_part = 2 * inner + 1
    linear_part *= np.exp(-left)[:, :, None]
    linear_part *= np.exp(-right)[:, None, :]
    return np.subtract(rbf(inner, left, right), linear_part, out=inner)


def of_distance(
    inner: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    *,
    function: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """A user's function, applied to each squared distance."""
    _negative_squared_distances(inner, left, right, inner.dtype.type(-np.inf))
    values = np.asarray(function(np.abs(inner, out=inner)))
    if values.shape != inner.shape or values.dtype.kind not in "biuf":
        raise InputError(
            "A kernel function must map an array of squared distances to real numbers, entry by "
            f"entry. Given shape {inner.shape}, this one returned {values.dtype} {values.shape}."
        )
    return np.require(values, inner.dtype, ["C", "W"])


@compiled
def _negative_squared_distances(
    inner: np.ndarray, left: np.ndarray, right: np.ndarray, smallest: float
) -> None:
    zero, vanishing = inner.dtype.type(0), inner.dtype.type(-np.inf)
    for t in range(inner.shape[0]):
        for i in range(inner.shape[1]):
            own = left[t, i]
            for j in range(inner.shape[2]):
                value = (inner[t, i, j] - own) + (inner[t, i, j] - right[t, j])
                value = zero if value > zero else value
                inner[t, i, j] = vanishing if value < smallest else value
