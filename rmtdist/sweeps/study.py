"""What a sweep is asked to do, checked before any work."""

import difflib
import inspect
import math
import sys
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from rmtdist.checks import whole_number
from rmtdist.errors import InputError
from rmtdist.redaction import without_secrets
from rmtdist.results.sweep_labels import Label, Labels, plain_labels
from rmtdist.results.sweep_layout import RESERVED, check_name, check_size

Cell = Callable[..., Mapping[str, Any]]
Grid = Mapping[str, Collection[Any]]

_LONGEST_AXIS = 5_000_000


@dataclass(frozen=True)
class Study:
    cell: Cell
    axes: dict[str, list[Label]]
    """The grid without its duplicates, and then ``repeat``."""
    fixed: dict[str, Any]
    seed: int

    @classmethod
    def of(
        cls, cell: Cell, grid: Grid, fixed: Mapping[str, Any] | None, repeats: int, seed: int
    ) -> Study:
        fixed = {} if fixed is None else fixed
        for option, value in (("grid", grid), ("fixed", fixed)):
            if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
                raise InputError(f"{option} must be a dict whose keys name the cell's parameters.")
        if not isinstance(seed, Integral) or isinstance(seed, bool):
            raise InputError(f"seed must be a whole number, not {seed!r}.")
        sizes = {name: _length(name, values) for name, values in grid.items()}
        check_grid(sizes | {"repeat": whole_number("repeats", repeats)})
        if both := sorted(grid.keys() & fixed.keys()):
            raise InputError(f"{both[0]!r} is in both grid and fixed. Take it out of one.")
        _check_signature(cell, [*grid, *fixed])
        axes = {name: _axis(name, values) for name, values in grid.items()}
        return cls(cell, axes | {"repeat": list(range(repeats))}, dict(fixed), int(seed))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


def check_grid(sizes: Mapping[str, int]) -> None:
    """Refuse a grid by the lengths of its axes, before any value is made."""
    check_size(sizes)
    for name, size in sizes.items():
        if size > _LONGEST_AXIS:
            raise InputError(
                f"{name!r} has {size:,} values, and a dimension holds at most "
                f"{_LONGEST_AXIS:,}. Use fewer values, or do more in each cell."
            )


def _length(name: str, values: Any) -> int:
    check_name(name)
    if name in RESERVED:
        raise InputError(f"A sweep uses the name {name!r} itself. Rename that parameter.")
    listed = isinstance(values, Collection) and not isinstance(values, str | bytes | Mapping)
    if not listed or getattr(values, "ndim", 1) != 1:
        raise InputError(
            f"The grid needs a list of values for {name!r}, not a {type(values).__name__}. "
            "A single value belongs in fixed, or in a list of one."
        )
    try:
        length = len(values)
    except OverflowError:
        return sys.maxsize
    if length == 0:
        raise InputError(f"The grid has no value for {name!r}. Give at least one.")
    return length


def _axis(name: str, values: Any) -> list[Label]:
    labels: list[Any] = plain_labels(
        name, np.asarray(values) if hasattr(values, "ndim") else values
    )
    if labels and isinstance(labels[0], str) and any(without_secrets(s) != s for s in labels):
        raise InputError(
            f"A value of {name!r} is a URL with a password or a query, and the grid is stored. "
            "Put names in the grid, and in fixed a dict that gives each its URL."
        )
    if isinstance(values, Set):
        labels.sort()
    if len(labels) > 2 and all(isinstance(label, float) for label in labels):
        # A range that steps over zero misses it by a rounding error, as arange(-1, 1, 0.1) does.
        step, noise = labels[1] - labels[0], len(labels) * abs(labels[0]) * 2**-52
        if math.isfinite(step) and all(map(math.isfinite, labels)):
            even = np.allclose(np.diff(labels), step, rtol=1e-9, atol=0)
            labels[1:-1] = [0.0 if even and abs(label) < noise else label for label in labels[1:-1]]
    return Labels(name, labels).values


def _check_signature(cell: Any, names: list[str]) -> None:
    if not callable(cell):
        raise InputError(f"The cell must be a function, not a {type(cell).__name__}.")
    try:
        signature = inspect.signature(cell, follow_wrapped=False)
        if any(item.kind is item.VAR_POSITIONAL for item in signature.parameters.values()):
            signature = inspect.signature(cell)  # a decorator that passes everything on
    except ValueError:  # compiled code may have none
        return
    parameters = signature.parameters
    title = getattr(cell, "__name__", "The cell")
    if not any(item.kind is item.VAR_KEYWORD for item in parameters.values()):
        for name in names:
            if name not in parameters:
                close = difflib.get_close_matches(name, parameters, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"It takes {signature}."
                raise InputError(f"{title} has no parameter {name!r}. {hint}")
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"{title} cannot be called as cell({', '.join(['rng', *names])}): {error}. It must "
            "take the random generator first, and get every other value from grid or fixed."
        ) from None
