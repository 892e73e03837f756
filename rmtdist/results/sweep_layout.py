"""What a sweep holds: its dimensions and variables, which grow to fit what the cells return."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rmtdist.errors import InputError
from rmtdist.results.sweep_labels import TEXT, Label, Labels

MISSING, DONE, FAILED = 0, 1, 2
MAX_CELLS = 50_000_000
RESERVED = ("repeat", "status", "failure")

_FLAGS = {"flag_values": [MISSING, DONE, FAILED], "flag_meanings": "missing done failed"}
_NAME = re.compile(r"(?!\.|__|zarr\.json$|.*\.partial$)[^/\\\x00-\x1f]{1,100}")
# Labels that differ from cell to cell would make the store grow as the square of the grid.
_LABELS_ALWAYS_ALLOWED = 2000
_LABELS_PER_LONGEST = 20

Axes = Mapping[str, list[Label]]


@dataclass(frozen=True)
class Column:
    """One output of several cells. The first axis of ``values`` runs over the cells."""

    values: np.ndarray
    dims: tuple[str, ...] = ()
    labels: Mapping[str, list[Label]] = field(default_factory=dict)
    attrs: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Piece:
    """Cells that ended alike. ``cells`` are positions in the flattened grid of the run."""

    cells: np.ndarray
    columns: Mapping[str, Column]
    status: int = DONE

    @classmethod
    def failed(cls, cells: Any, texts: list[str] | str) -> Piece:
        texts = [texts] * len(cells) if isinstance(texts, str) else texts
        return cls(np.asarray(cells), {"failure": Column(np.array(texts, dtype=TEXT))}, FAILED)

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + sum(column.values.nbytes for column in self.columns.values())


@dataclass
class Variable:
    dtype: np.dtype
    dims: tuple[str, ...] = ()
    """The dimensions after those of the grid."""
    attrs: Mapping[str, Any] = field(default_factory=dict)


def check_name(name: Any) -> None:
    """Refuse what cannot be the name of a folder in the store."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name an array. Use a plain word, without slashes.")


def check_size(sizes: Mapping[str, int]) -> None:
    if (cells := math.prod(sizes.values())) > MAX_CELLS:
        factors = " × ".join(f"{size:,} {name}" for name, size in sizes.items())
        raise InputError(
            f"The grid would have {cells:,} cells ({factors}), and a sweep holds at most "
            f"{MAX_CELLS:,}. Use fewer values, or do more in each cell."
        )


class Layout:
    def __init__(self, grid: list[str]) -> None:
        self.grid = grid
        self.labels = {name: Labels(name) for name in grid}
        self.lengths: dict[str, int] = {}  # of the dimensions that have no labels
        self.variables = {
            "status": Variable(np.dtype(np.int8), attrs=_FLAGS),
            "failure": Variable(np.dtype(TEXT)),
        }

    def shape(self, dims: tuple[str, ...] | list[str]) -> tuple[int, ...]:
        return tuple(len(self.labels[d]) if d in self.labels else self.lengths[d] for d in dims)

    def bytes_per_cell(self) -> int:
        return sum(
            math.prod(self.shape(v.dims)) * v.dtype.itemsize for v in self.variables.values()
        )

    def cover(self, axes: Axes) -> dict[str, np.ndarray]:
        """Extend the grid to hold ``axes``, and say where their labels are."""
        places = {name: self.labels[name].add(labels) for name, labels in axes.items()}
        check_size(dict(zip(self.grid, self.shape(self.grid), strict=True)))
        return places

    def admit(self, name: str, column: Column) -> list[np.ndarray]:
        """Make room for a column, and say where it goes along each of its own dimensions."""
        dtype = column.values.dtype
        variable = self.variables.get(name)
        if variable is None:
            self._check_unused(name, *column.dims)
            variable = Variable(dtype, column.dims, column.attrs)
        elif variable.dims != column.dims or (variable.dtype.kind == "T") != (dtype.kind == "T"):
            raise InputError(
                f"{name!r} is {_form(dtype, column.dims)} here, but "
                f"{_form(variable.dtype, variable.dims)} in other cells. Return one form."
            )
        places = [
            self._admit_dimension(dim, length, column.labels.get(dim))
            for dim, length in zip(column.dims, column.values.shape[1:], strict=True)
        ]
        variable.dtype = np.promote_types(variable.dtype, dtype)
        self.variables[name] = variable
        return places

    def _admit_dimension(self, dim: str, length: int, labels: list[Label] | None) -> np.ndarray:
        if dim in self.grid:
            raise InputError(f"{dim!r} is a dimension of the grid. Rename the array's dimension.")
        if dim in (self.lengths if labels is not None else self.labels):
            raise InputError(f"The dimension {dim!r} has labels in some arrays only. Label all.")
        if dim not in self.lengths and dim not in self.labels:
            self._check_unused(dim)
        if labels is None:
            self.lengths[dim] = max(self.lengths.get(dim, 0), length)
            return np.arange(length)
        known = self.labels.setdefault(dim, Labels(dim))
        if labels != known.values:
            new = int((known.find(labels) < 0).sum())
            if new and len(known) + new > max(_LABELS_ALWAYS_ALLOWED, _LABELS_PER_LONGEST * length):
                raise InputError(
                    f"The labels along {dim!r} keep changing from cell to cell. "
                    "Return them as an array of their own, and not as coordinates."
                )
        return known.add(labels)

    def _check_unused(self, name: str, *others: str) -> None:
        check_name(name)
        if name in (*self.variables, *self.labels, *self.lengths, *others):
            raise InputError(f"{name!r} names both an output and a dimension. Rename one.")


def _form(dtype: np.dtype, dims: tuple[str, ...]) -> str:
    kind = "string" if dtype.kind == "T" else "number"
    return f"an array of {kind}s over ({', '.join(dims)})" if dims else f"a {kind}"
