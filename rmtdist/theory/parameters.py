"""The range of each parameter, checked in one way for every prediction."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rmtdist.errors import InputError

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]


def numbers(name: str, value: ArrayLike | None) -> Floats:
    """``value`` as an array of real numbers, which may be NaN or infinite."""
    try:
        if value is not None and not np.iscomplexobj(value):
            return np.asarray(value, dtype=np.float64)
    except TypeError, ValueError:
        pass
    raise InputError(f"{name} must be a real number or an array of them, not {value!r}.")


def require(name: str, values: Floats, valid: Any, expected: str) -> Floats:
    """Return ``values``, or name the first that is not finite and ``valid``."""
    wrong = ~(np.isfinite(values) & valid)
    if wrong.any():
        raise InputError(f"{name} must be {expected}, but got {values[wrong].flat[0]:g}.")
    return values


def finite(name: str, value: ArrayLike) -> Floats:
    return require(name, numbers(name, value), True, "finite")


def positive(name: str, value: ArrayLike | None) -> Floats:
    values = numbers(name, value)
    return require(name, values, values > 0, "positive and finite")


def non_negative(name: str, value: ArrayLike) -> Floats:
    values = numbers(name, value)
    return require(name, values, values >= 0, "finite and at least 0")


def rate(name: str, value: ArrayLike) -> Floats:
    values = numbers(name, value)
    return require(name, values, (values > 0) & (values <= 1), "above 0 and at most 1")


def fraction(name: str, value: ArrayLike) -> Floats:
    values = numbers(name, value)
    return require(name, values, (values >= 0) & (values <= 1), "between 0 and 1")


def single(name: str, values: Floats) -> float:
    if values.ndim:
        raise InputError(f"{name} must be one number here. Loop over its {values.size} values.")
    return float(values)
