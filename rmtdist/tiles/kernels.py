"""Kernels. Each is one function of a stack of tiles of inner products between prepared rows.

A kernel takes ``inner`` of shape ``(tiles, height, width)``, which it may overwrite, and the rows'
squared norms, ``left`` ``(tiles, height)`` and ``right`` ``(tiles, width)``. The rows come already
scaled by the square root of gamma.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rmtdist.errors import InputError
from rmtdist.tiles.compiled import compiled

Kernel = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_SMALLEST_EXPONENT = -70  # subnormal numbers are slow, so entries under e^-70 become 0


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


def rbf(inner: np.ndarray, left: np.ndarray, right: np.ndarray, *, offset: float = 0) -> np.ndarray:
    """The RBF kernel, less ``offset``."""
    if inner.dtype == np.float32:
        _rbf_in_one_sweep(inner, left, right, np.float32(offset))
        return inner
    _negative_squared_distances(inner, left, right)
    return np.subtract(np.exp(inner, out=inner), offset, out=inner)


def rbf_remainder(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The RBF kernel less its linear part ``exp(-|x|² - |y|²) (1 + 2 x·y)``."""
    heights = np.exp(-left), np.exp(-right)
    if inner.dtype == np.float32:
        _remainder_in_one_sweep(inner, left, right, *heights)
        return inner
    linear_part = (2 * inner + 1) * heights[0][:, :, None] * heights[1][:, None, :]
    return np.subtract(rbf(inner, left, right), linear_part, out=inner)


def shape(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """4 cos² of the angle: (t - 2)² for the squared distance t between rows of unit length."""
    tiny = np.finfo(inner.dtype).tiny  # a row at the mean has no direction, and gets zeros
    inner *= 2 / np.sqrt(np.maximum(left, tiny, dtype=inner.dtype))[:, :, None]
    inner *= 1 / np.sqrt(np.maximum(right, tiny, dtype=inner.dtype))[:, None, :]
    return np.square(inner, out=inner)


def of_distance(
    inner: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    *,
    function: Callable[[np.ndarray], np.ndarray],
    offset: float = 0,
) -> np.ndarray:
    """A user's function of each squared distance, less ``offset``."""
    _negative_squared_distances(inner, left, right)
    values = np.asarray(function(np.abs(inner, out=inner)))
    if values.shape != inner.shape or values.dtype.kind not in "biuf":
        raise InputError(
            "A kernel function must map an array of squared distances to real numbers, entry by "
            f"entry. Given shape {inner.shape}, this one returned {values.dtype} {values.shape}."
        )
    return np.subtract(values, offset, out=inner, casting="unsafe")


@compiled
def _negative_squared_distance(inner: Any, left: Any, right: Any) -> Any:
    value = (inner - left) + (inner - right)
    return value if value < 0 else value - value


@compiled
def _negative_squared_distances(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for t in range(inner.shape[0]):
        for i in range(inner.shape[1]):
            own = left[t, i]
            for j in range(inner.shape[2]):
                inner[t, i, j] = _negative_squared_distance(inner[t, i, j], own, right[t, j])


@compiled
def _rbf_in_one_sweep(inner: np.ndarray, left: np.ndarray, right: np.ndarray, offset: Any) -> None:
    for t in range(inner.shape[0]):
        for i in range(inner.shape[1]):
            own = left[t, i]
            for j in range(inner.shape[2]):
                exponent = _negative_squared_distance(inner[t, i, j], own, right[t, j])
                inner[t, i, j] = _exp(exponent) - offset


@compiled
def _remainder_in_one_sweep(
    inner: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    left_heights: np.ndarray,
    right_heights: np.ndarray,
) -> None:
    for t in range(inner.shape[0]):
        for i in range(inner.shape[1]):
            own, height = left[t, i], left_heights[t, i]
            for j in range(inner.shape[2]):
                product = inner[t, i, j]
                linear_part = (product + product + np.float32(1)) * height * right_heights[t, j]
                exponent = _negative_squared_distance(product, own, right[t, j])
                inner[t, i, j] = _exp(exponent) - linear_part


@compiled
def _exp(x: Any) -> Any:
    """e^x for float32 x ≤ 0, as 2^n e^r with a series for e^r. numba's is not vectorised."""
    f = np.float32
    n = np.rint(x * f(1 / np.log(2)))
    r = x - n * f(np.log(2))
    series = f(1 / 24) + r * (f(1 / 120) + r * (f(1 / 720) + r * f(1 / 5040)))
    series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * series)))
    power = np.int32((np.int32(n) + np.int32(127)) << np.int32(23)).view(np.float32)
    return series * power if x > f(_SMALLEST_EXPONENT) else f(0)
