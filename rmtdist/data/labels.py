"""The known class of each sample: finding it, joining it to the rows, and selecting by it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.files import read_label_file
from rmtdist.data.label_columns import checked_spelling, label_column
from rmtdist.data.objects import own_ids
from rmtdist.data.table import Table, listing, position_of
from rmtdist.errors import InputError
from rmtdist.storage import locate


class Joined(ABC):
    """Stands for labels, but finds and checks its own value for each row."""

    @abstractmethod
    def values_for(self, table: Table) -> np.ndarray: ...


def take_labels(table: Table, labels: Any) -> np.ndarray:
    """One label a row. A feature that holds the labels leaves the table."""
    if isinstance(labels, Joined):
        return labels.values_for(table)
    return join_labels(table, find_labels(table, labels))


def find_labels(
    table: Table, labels: Any, column_name: str | None = None, *, noun: str = "label"
) -> Any:
    """The labels that a name or a path stands for. ``column_name`` picks one of several columns."""
    is_typed = isinstance(labels, str | os.PathLike)
    named = isinstance(labels, str) and (labels in table.columns or table.names is not None)
    if named and (column := table.take_column(labels, "labels")) is not None:
        labels = column
    elif isinstance(labels, str | os.PathLike):
        path = locate(labels)
        if not path.is_file():
            names = [
                *table.set_aside,
                *table.columns,
                *([] if table.names is None else table.names),
            ]
            known = f" The data have {listing(dict.fromkeys(names))}." if names else ""
            raise InputError(
                f"The {noun}s {str(labels)!r} are neither a file nor a column or array of the "
                f"data.{known}"
            )
        labels = read_label_file(path)
    if isinstance(labels, xr.DataArray) and labels.ndim == 1:
        labels = labels.to_series()
    if isinstance(labels, pd.DataFrame):
        labels = label_column(labels, table, column_name, noun)
    elif column_name is not None:
        raise InputError("label_column picks a column from a file or table of labels. Give one.")
    return checked_spelling(labels, noun) if is_typed and hasattr(labels, "dtype") else labels


def join_labels(
    table: Table, labels: Any, *, noun: str = "label", complete: bool = True
) -> np.ndarray:
    """The labels in the order of the rows: by id, if both sides have ids."""
    ids = own_ids(labels.index) if isinstance(labels, pd.Series) else None
    values = _as_vector(labels, noun)
    values = values[_rows_by_id(table, ids, len(values), noun)]
    return _complete(values, table) if complete else values


def rows_of_classes(truth: np.ndarray, classes: Any) -> np.ndarray:
    if isinstance(classes, str):
        classes = classes.split(",")
    elif not isinstance(classes, Iterable):
        classes = [classes]
    codes, present = pd.factorize(truth, sort=True)
    wanted = []
    for name in classes:
        matches = [code for code, label in enumerate(present) if _same_class(name, label)]
        if not matches and (position := position_of(str(name).strip(), present)) is not None:
            matches = [position]
        if not matches:
            raise InputError(
                f"No sample has the class {str(name)!r}. The classes are {listing(present, 20)}."
            )
        wanted += matches
    if not wanted:
        raise InputError("classes is empty. Name at least one class, or leave it out.")
    return np.flatnonzero(np.isin(codes, wanted))


def _same_class(name: Any, label: Any) -> bool:
    if str(name).strip() == str(label):
        return True
    try:
        return not isinstance(label, str) and float(name) == float(label)
    except TypeError, ValueError:
        return False


def as_label_array(labels: Any, noun: str) -> np.ndarray:
    try:
        return np.asarray(labels)
    except ValueError:
        raise InputError(
            f"The {noun}s are lists of different lengths. Give one {noun} for each sample."
        ) from None


def _as_vector(labels: Any, noun: str) -> np.ndarray:
    values = as_label_array(labels, noun)
    if values.ndim == 2 and 1 in values.shape:
        values = values.reshape(-1)
    if values.ndim != 1:
        raise InputError(
            f"The {noun}s have the shape {values.shape}. Give one {noun} for each sample."
        )
    if values.dtype.kind == "S" or (len(values) and isinstance(values[0], bytes)):
        values = np.char.decode(values.astype(bytes), "utf-8", "replace")
    if values.dtype.kind in "UT":
        return values.astype(object)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _rows_by_id(table: Table, ids: pd.Index | None, count: int, noun: str) -> np.ndarray | slice:
    """Where each sample's label is."""
    n, unit = len(table.values), table.unit
    ours = table.ids
    if ids is not None and ids.name and str(ids.name) in table.columns:
        ours = pd.Index(table.columns[str(ids.name)])
    if ids is None or ours is None:
        if count != n:
            raise InputError(
                f"There are {count:,} {noun}s for {n:,} {unit}s. Give one {noun} for each {unit}, "
                "in the same order."
            )
        if ids is not None and _shuffled_row_numbers(ids):
            raise InputError(
                f"The {noun}s carry row numbers that are out of order, and the data have no ids "
                f"to join them to. Sort the {noun}s by those numbers, or drop the numbers if the "
                f"{noun}s already follow the rows."
            )
        return slice(None)
    if ids.equals(ours):
        return slice(None)
    if ids.dtype.kind not in "iuf" or ours.dtype.kind not in "iuf":
        ids, ours = ids.to_flat_index().astype(str), ours.to_flat_index().astype(str)
    if not ids.is_unique:
        raise InputError(
            f"The {noun}s repeat the ids {listing(ids[ids.duplicated()].unique())}. Keep one "
            f"{noun} for each id."
        )
    rows = ids.get_indexer(ours)
    if (rows < 0).any():
        raise InputError(
            f"{(rows < 0).sum():,} of {n:,} {unit}s have no {noun}: ids "
            f"{listing(ours[rows < 0], 3)}. The {noun}s' ids are {listing(ids, 3)}. Use the same "
            f"ids on both sides, or give {noun}s without ids, in the order of the rows."
        )
    return rows


def _shuffled_row_numbers(ids: pd.Index) -> bool:
    if ids.dtype.kind not in "iu" or ids.is_monotonic_increasing or not ids.is_unique:
        return False
    return ids.min() in (0, 1) and ids.max() - ids.min() == len(ids) - 1


def _complete(values: np.ndarray, table: Table) -> np.ndarray:
    missing = np.flatnonzero(pd.isna(values))
    if len(missing):
        first = missing[0] if table.ids is None else table.ids[missing[0]]
        raise InputError(
            f"The label is missing for {len(missing):,} of the {table.unit}s, first for "
            f"{table.unit} {first}. Give them a class such as 'unknown', or remove them."
        )
    if values.dtype == object and pd.api.types.infer_dtype(values) != "string":
        values = pd.Series(values).infer_objects().to_numpy()
        return values.astype(str).astype(object) if values.dtype == object else values
    return values
