"""Checks of a user's arguments, each ending in the value to use or a message that names it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from rmtdist.errors import InputError


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def positive_number(name: str, value: Any, *, most: float = math.inf) -> float:
    if isinstance(value, Real) and 0 < float(value) <= most and math.isfinite(value):
        return float(value)
    limit = f" and at most {most:g}" if math.isfinite(most) else ""
    raise InputError(f"{name} must be a number above 0{limit}; got {value!r}.")
