"""The labels along one dimension of a sweep, and when two of them are the same."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rmtdist.errors import InputError

Label = bool | int | float | str

TEXT = np.dtypes.StringDType()
_LARGEST_EXACT_FLOAT = 2**53
_ROUNDING = 5e-14
_KINDS = {bool: "booleans", int: "numbers", float: "numbers", str: "strings"}


def label_key(label: Label) -> Label:
    """Equal for labels that differ by rounding alone: 1 and 1.0, or 0.1 + 0.2 and 0.3."""
    if not isinstance(label, float):
        return label
    if not label.is_integer():
        label = float(f"{label:.12g}")
    return int(label) if label.is_integer() else label


def plain_labels(name: str, values: Iterable[Any]) -> list[Label]:
    """``values`` as Python's own numbers, strings or booleans, all of one of those kinds."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biu":
        values = values.tolist()
    labels = [value if type(value) in _KINDS else _plain(name, value) for value in values]
    kinds = sorted({_KINDS[kind] for kind in set(map(type, labels))})
    if len(kinds) > 1:
        raise InputError(f"The values of {name!r} mix {' and '.join(kinds)}. Use one kind.")
    if any(label != label for label in labels):
        raise InputError(f"The values of {name!r} include NaN, which labels nothing. Remove it.")
    return labels


def _plain(name: str, value: Any) -> Label:
    if isinstance(value, np.floating):
        return float(str(value))  # a float32 0.1 means 0.1, not 0.10000000149
    if isinstance(value, np.bool_ | np.integer | np.str_):
        return value.item()
    raise InputError(
        f"The values of {name!r} must be numbers, strings or booleans, but one is a "
        f"{type(value).__name__}. Give names instead, and look them up inside the cell."
    )


class Labels:
    """Distinct labels in the order they were first seen. A label never moves."""

    def __init__(self, name: str, labels: Iterable[Label] = ()) -> None:
        self.name = name
        self.values: list[Label] = []
        self._places: dict[Label, int] = {}
        self.add(list(labels))

    def __len__(self) -> int:
        return len(self.values)

    def find(self, labels: list[Label]) -> np.ndarray:
        """Where each label is, or -1."""
        self._check_kind(labels)
        return np.array([self._place(label) for label in labels], dtype=np.int64)

    def add(self, labels: list[Label]) -> np.ndarray:
        """Where each label is, once the new ones have been appended."""
        self._check_kind(labels)
        if labels == self.values:
            return np.arange(len(labels))
        self._check_exact(self.values + labels)
        places = []
        for label in labels:
            place = self._place(label)
            if place < 0:
                place = self._places[label_key(label)] = len(self.values)
                self.values.append(label)
            places.append(place)
        return np.array(places, dtype=np.int64)

    def array(self) -> np.ndarray:
        is_text = bool(self.values) and isinstance(self.values[0], str)
        return np.array(self.values, dtype=TEXT if is_text else None if self.values else np.int64)

    def _place(self, label: Label) -> int:
        place = self._places.get(label_key(label), -1)
        if place < 0 and isinstance(label, float) and not label.is_integer():
            # Two neighbours can fall on either side of a rounding boundary.
            below, above = label_key(label * (1 - _ROUNDING)), label_key(label * (1 + _ROUNDING))
            return self._places.get(below, self._places.get(above, -1))
        return place

    def _check_kind(self, labels: list[Label]) -> None:
        if self.values and labels:
            held, given = _KINDS[type(self.values[0])], _KINDS[type(labels[0])]
            if held != given:
                raise InputError(
                    f"{self.name!r} holds {held} so far, but these values are {given}. "
                    f"Give {held}, or use another store."
                )

    def _check_exact(self, labels: list[Label]) -> None:
        largest = max((abs(label) for label in labels if isinstance(label, int)), default=0)
        if largest > _LARGEST_EXACT_FLOAT and (largest >= 2**63 or float in map(type, labels)):
            raise InputError(
                f"{self.name!r} cannot hold {largest} exactly. Give such values as strings."
            )
