"""What cells return, copied into columns without loss."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.errors import InputError
from rmtdist.results.sweep_labels import TEXT, Labels, plain_labels
from rmtdist.results.sweep_layout import RESERVED, Column, Piece

_REALS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_KEPT_ATTRIBUTES = ("long_name", "units")
_ALWAYS_EXACT = 2.0**53


class Outputs:
    """Gathers the outputs of a batch, grouping the cells that returned the same form."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._reals: dict[tuple[Any, ...], tuple[list[int], list[Any]]]
        self._reals = defaultdict(lambda: ([], []))
        self._others: dict[Any, list[tuple[int, dict[str, Column]]]] = defaultdict(list)
        self._failures: dict[int, str] = {}

    def add(self, cell: int, output: Any) -> None:
        if type(output) is dict and _REALS.issuperset(map(type, output.values())):
            cells, values = self._reals[tuple(output)]
            cells.append(cell)
            values.extend(output.values())
        else:
            self._add_other(cell, output)

    def fail(self, cell: int, text: str) -> None:
        self._failures[cell] = text

    def pieces(self) -> list[Piece]:
        pieces = []
        for names, (cells, values) in self._reals.items():
            if (table := _exact_table(names, values)) is not None:
                by_name = zip(names, table.reshape(len(cells), len(names)).T, strict=True)
                pieces.append(Piece(np.array(cells), {k: Column(v) for k, v in by_name}))
                continue
            for row, cell in enumerate(cells):
                own = values[row * len(names) : (row + 1) * len(names)]
                self._add_other(cell, dict(zip(names, own, strict=True)))
        for group in self._others.values():
            columns = {}
            for name, first in group[0][1].items():
                stacked = np.concatenate([output[name].values for _, output in group])
                columns[name] = Column(stacked, first.dims, first.labels, first.attrs)
            pieces.append(Piece(np.array([cell for cell, _ in group]), columns))
        if self._failures:
            pieces.append(Piece.failed(list(self._failures), list(self._failures.values())))
        return pieces

    def _add_other(self, cell: int, output: Any) -> None:
        try:
            columns = _columns(output)
        except InputError as error:
            self.fail(cell, f"InputError: {error}")
            return
        form = tuple(
            (name, c.values.shape, c.values.dtype.kind, c.dims, _frozen(c.labels))
            for name, c in columns.items()
        )
        self._others[form].append((cell, columns))
        self.nbytes += sum(column.values.nbytes for column in columns.values())


def _frozen(labels: Mapping[str, list[Any]]) -> tuple[Any, ...]:
    return tuple((dim, *values) for dim, values in labels.items())


def _exact_table(names: tuple[Any, ...], values: list[Any]) -> np.ndarray | None:
    """All the values as floats, or None if some cell needs a closer look."""
    try:
        table = np.array(values, dtype=np.float64)
    except OverflowError:
        return None
    large = np.flatnonzero(np.abs(table) >= _ALWAYS_EXACT).tolist()
    doubtful = any(isinstance(values[at], int | np.integer) for at in large)
    return None if doubtful or any(name in RESERVED for name in names) else table


def _columns(output: Any) -> dict[str, Column]:
    if not isinstance(output, Mapping):
        raise InputError(
            f"The cell returned a {type(output).__name__}. Return a dict, like {{'error': 0.1}}."
        )
    columns: dict[str, Column] = {}
    for name, value in output.items():
        if name in RESERVED:
            raise InputError(f"A sweep uses the name {name!r} itself. Rename that output.")
        if isinstance(value, pd.Series | pd.DataFrame):
            dims = [axis.name or f"{name}_dim_{at}" for at, axis in enumerate(value.axes)]
            value = xr.DataArray(value, dims=dims)
        if isinstance(value, xr.DataArray):
            columns[name] = _labelled(name, value)
            # Coordinates that index nothing may differ between cells, so they are outputs.
            for extra in sorted(value.coords.keys() - set(value.dims), key=str):
                if f"{name}_{extra}" in output:
                    raise InputError(f"The coordinate {extra!r} would hide '{name}_{extra}'.")
                columns[f"{name}_{extra}"] = _labelled(f"{name}_{extra}", value.coords[extra])
        elif value is not None:
            values = _storable(name, value)
            columns[name] = Column(
                values[None], tuple(f"{name}_dim_{i}" for i in range(values.ndim))
            )
    return columns


def _labelled(name: str, array: xr.DataArray) -> Column:
    dims = tuple(map(str, array.dims))
    if len(set(dims)) < len(dims):
        raise InputError(f"{name!r} has the same dimension twice. Give each its own name.")
    labels = {}
    for dim, index in array.indexes.items():
        if dim in dims:
            labels[dim] = plain_labels(dim, index.to_numpy())
            if len(Labels(dim, labels[dim])) < len(index):
                raise InputError(f"{name!r} has a label twice along {dim!r}. Make them distinct.")
    attrs = {key: str(array.attrs[key]) for key in _KEPT_ATTRIBUTES if key in array.attrs}
    return Column(_storable(name, array.to_numpy())[None], dims, labels, attrs)


def _storable(name: str, value: Any) -> np.ndarray:
    """A copy in float64, complex128 or text, whose blanks can mark the cells that are missing."""
    try:
        values = np.asarray(value)
    except ValueError:
        raise InputError(f"{name!r} has rows of unequal length. Return them apart.") from None
    kind = values.dtype.kind
    if kind in "UTO":
        # NumPy would quietly turn the numbers of a mixed list into text.
        items = np.asarray(value, dtype=object)
        if all(isinstance(item, str) for item in items.flat):
            return items.astype(TEXT)
    elif kind in "biufc":
        stored = values.astype(np.complex128 if kind == "c" else np.float64)
        large = np.abs(stored) >= _ALWAYS_EXACT if kind in "iu" else None
        if large is None or values[large].tolist() == stored[large].tolist():
            return np.where(value.mask, np.nan, stored) if np.ma.is_masked(value) else stored
    if kind in "iu" or isinstance(value, int):
        raise InputError(
            f"{name!r} is an integer beyond 2**53, which the store would round. "
            "Return it as a float or as a string."
        )
    raise InputError(
        f"{name!r} is a {type(value).__name__} that holds neither numbers alone nor strings "
        "alone. Return numbers, strings, or arrays of either."
    )
