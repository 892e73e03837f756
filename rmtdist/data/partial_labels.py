"""Classes that are known for only some of the samples."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.labels import Joined, find_labels, join_labels, take_labels
from rmtdist.data.objects import own_ids
from rmtdist.data.opening import open_samples
from rmtdist.data.table import Table, listing
from rmtdist.errors import InputError

UNKNOWN = -1

_MARKS = UNKNOWN, str(UNKNOWN), ""
_READING = "variable", "transpose", "index", "columns", "drop", "memory"


class Known(NamedTuple):
    codes: np.ndarray
    """Each sample's position in ``classes``, or `UNKNOWN`."""
    classes: np.ndarray


def open_with_known(data: Any, known: Any, **table_options: Any) -> tuple[xr.DataArray, Known]:
    """The samples as `open_samples` gives them, and the classes that ``known`` gives some."""
    wanted = _NamedLabels(known) if isinstance(known, str) else _Labels()
    wanted.known, wanted.truth = known, table_options.pop("labels", None)
    if wanted.truth is None and table_options.get("classes") is not None:
        raise InputError("Choosing classes needs every sample's class. Give them as labels.")
    reading = {name: table_options[name] for name in _READING if name in table_options}
    wanted.reopen = partial(open_samples, data, **reading)
    samples = open_samples(data, labels=wanted, **table_options)
    found = _coded(samples["known"].to_numpy())
    return samples.drop_vars(["known"] + ["truth"] * (wanted.truth is None)), found


def is_known(values: np.ndarray) -> np.ndarray:
    """Missing values and -1 are not. But if -1 and 1 are all there is, they are two classes."""
    labels = pd.Series(values)
    signs = set(labels.dropna().unique()) == {-1, 1}
    return (labels.notna() & (signs | ~labels.isin(_MARKS))).to_numpy()


def _coded(values: np.ndarray) -> Known:
    labels = pd.Series(values)[is_known(values)].infer_objects()
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels).all() and (labels % 1 == 0).all()):
            raise InputError("The known labels are continuous numbers. Give each row a class.")
        labels = labels.astype(np.int64)  # whole numbers become floats to hold a NaN
    present = labels.to_numpy() if labels.dtype.kind in "biu" else labels.to_numpy(str)
    codes = np.full(len(values), UNKNOWN)
    classes, codes[labels.index] = np.unique(present, return_inverse=True)
    if len(classes) < 2:
        found = f"only one class, {listing(classes)}" if len(classes) else "no class"
        raise InputError(f"The known labels hold {found}. Label rows of at least two.")
    return Known(codes, classes.astype(object) if classes.dtype.kind == "U" else classes)


class _Labels(Joined):
    known: Any
    truth: Any
    reopen: Callable[..., xr.DataArray]

    def values_for(self, table: Table) -> np.ndarray:
        given = pd.Series(self.known) if isinstance(self.known, Mapping) else self.known
        given = _for_every_row(find_labels(table, given, noun="known label"), table)
        values = join_labels(table, given, noun="known label", complete=False)
        table.coordinates["known"] = values
        if not isinstance(self.truth, str):
            return values if self.truth is None else take_labels(table, self.truth)
        if (column := table.take_column(self.truth, "labels")) is not None:
            return join_labels(table, column)
        return self.reopen(labels=self.truth)["truth"].to_numpy()  # a reader keeps one text column


class _NamedLabels(str, _Labels):
    """Readers are told of a name, so that they keep that column or array."""


def _for_every_row(labels: Any, table: Table) -> Any:
    """Labels that come with ids need not mention the rows that have none."""
    n = len(table.values)
    if not isinstance(labels, pd.Series) or len(labels) >= n or own_ids(labels.index) is None:
        return labels
    ids = pd.RangeIndex(n) if table.ids is None else table.ids
    ids = pd.Index(table.columns.get(str(labels.index.name), ids)).astype(str)
    named = labels.index.astype(str)
    if len(wrong := named[~named.isin(ids) | named.duplicated()]):
        raise InputError(
            f"The known labels' ids {listing(wrong, 3)} are repeated, or are not among the "
            f"samples', such as {listing(ids, 3)}. Give each id of the data once at most."
        )
    return labels.astype(object).set_axis(named).reindex(ids).to_numpy()
