"""Which column holds the weights of the edges, and which values may be weights."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rmtdist.data.table import listing, position_of
from rmtdist.errors import InputError

Weight = str | int | None

SMALLEST_WEIGHT = float(np.finfo(np.float32).tiny)
LARGEST_WEIGHT = float(np.finfo(np.float32).max)
IGNORE_WEIGHTS = "give weight=None (--weight none) to ignore the weights"
NOT_ASKED_FOR = "not chosen as the weight"
_DWARFING_WEIGHT = 1e-20  # beside it, one too small for float32 is 0: a Gaussian's far tail, say
_USUAL_NAMES = (r"weights?", r"(?:.*[ _.-])?weights?|w|wt", r"value|count|strength")


def find_column(wanted: str | int, names: Sequence[str], option: str) -> int:
    """The position of a column given by its name, or by its number from 1."""
    numbers = [str(j + 1) for j in range(len(names))]
    for spellings in [numbers] if isinstance(wanted, int) else [names, numbers]:
        if (position := position_of(str(wanted), spellings)) is not None:
            return position
    raise InputError(
        f"{option}={wanted!r} is not a column or attribute of the edges, which have "
        f"{listing(names) or 'none'}. Name one of them, or leave {option} out."
    )


def choose_weight(weight: Weight, names: Sequence[str]) -> int | None:
    """The column that was asked for or, under "auto", the one that is named like a weight."""
    if weight != "auto":
        return None if weight is None else find_column(weight, names, "weight")
    for usual in _USUAL_NAMES:
        found = [j for j, name in enumerate(names) if re.fullmatch(usual, name, re.IGNORECASE)]
        if len(found) > 1:
            raise InputError(
                f"Any of {listing(names[j] for j in found)} could be the weight. Name one with "
                f"weight=, or {IGNORE_WEIGHTS}."
            )
        if found:
            return found[0]
    return None


def refuse_weight_name(weight: Weight) -> None:
    if weight not in ("auto", None):
        raise InputError(
            f"weight={weight!r} names a column or an attribute, but this graph has only its own "
            f"values. Leave it out, or {IGNORE_WEIGHTS}."
        )


def checked_weights(values: np.ndarray, place: Callable[[int], str], *, signed: bool) -> np.ndarray:
    """The weights in float32. ``place`` says where the value at a position came from."""
    values = values if values.dtype.kind == "f" else values.astype(np.float32)
    sizes = abs(values) if signed else values
    if len(sizes) and not SMALLEST_WEIGHT <= float(sizes.min()) <= sizes.max() <= LARGEST_WEIGHT:
        if float(sizes.max()) > _DWARFING_WEIGHT:
            lost = (sizes > 0) & (sizes < SMALLEST_WEIGHT)
            values, sizes = np.where(lost, 0, values), np.where(lost, 0, sizes)
        bad = ~((sizes >= SMALLEST_WEIGHT) & (sizes <= LARGEST_WEIGHT)) & (sizes != 0)
        if bad.any():
            first = int(bad.argmax())
            raise InputError(f"{place(first)}: {_fault(float(sizes[first]))}, or {IGNORE_WEIGHTS}.")
    return values.astype(np.float32, copy=False)


def _fault(value: float) -> str:
    if np.isnan(value):
        return "the weight is missing. Give every edge a weight"
    if value < 0:
        return f"the weight {value:g} is negative. Remove the negative edges"
    return f"the weight {value:g} is outside the range 1e-38 to 1e38. Rescale the weights"


@dataclass
class UnnamedColumn:
    """Tells times from weights in a third column without a name, by all of its values."""

    least: float = np.inf
    most: float = -np.inf
    whole: bool = True

    def see(self, values: np.ndarray) -> None:
        self.least = values.min(initial=self.least)
        self.most = values.max(initial=self.most)
        self.whole &= bool((values == np.floor(values)).all())

    def holds_times(self, source: str) -> bool:
        unix = self.least >= 1e8 and self.most <= 20 * self.least
        spans = ((1800, 2200), (1800_01_01, 2200_01_01))
        if unix or (self.whole and any(a <= self.least <= self.most <= b for a, b in spans)):
            return True
        if self.whole and self.most >= 1e6:
            raise InputError(
                f"The third column of {source} has no name and runs from {self.least:,.0f} to "
                f"{self.most:,.0f}, so it could hold weights or times. Give weight=3 to use it, "
                f"or {IGNORE_WEIGHTS}."
            )
        return False
