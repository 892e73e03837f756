"""Checks of a user's arguments, each ending in the value to use or a message that names it."""

import difflib
import math
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real
from typing import Any

from rmtdist.errors import InputError


def suggestion(name: str, known: Iterable[Any]) -> str:
    """The likely spelling of ``name``, or else the choices, as a sentence."""
    choices = {str(item).lower(): str(item) for item in known}
    if close := difflib.get_close_matches(name.lower(), choices, n=1):
        return f"Did you mean {choices[close[0]]!r}?"
    return f"The choices are: {', '.join(choices.values()) or 'none'}."


def refuse_unknown_options(options: Iterable[str], *takers: Callable[..., Any]) -> None:
    """Each option must be a keyword of a taker: the method, or a function that it passes it to."""
    known = [name for taker in takers for name in taker.__kwdefaults__ or ()]
    for name in options:
        if name not in known:
            raise InputError(f"There is no option named {name!r}. {suggestion(name, known)}")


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
