"""The numbers that a regression should predict, joined to the samples as labels are."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.labels import Joined, as_label_array, find_labels, join_labels
from rmtdist.data.opening import open_samples
from rmtdist.data.table import Table, take_rows
from rmtdist.errors import InputError


def open_with_targets(
    data: Any, target: Any, *, several: bool = False, **table_options: Any
) -> tuple[xr.DataArray, np.ndarray]:
    """The samples as `open_samples` gives them, and their targets in float64.

    ``target`` is a column, which then leaves the features, another array of the source, a file
    or an array. With ``several``, an (n, k) array or DataFrame stays (n, k). ``classes`` picks
    among the target's values, and ``missing="drop-rows"`` also drops rows without a target.
    """
    labels = table_options.pop("labels", None)
    if (target is None) == (labels is None):
        raise InputError(
            "Give the target: a column of the data, a file or an array."
            if target is None
            else "Give a target or labels, not both: classes picks among the target's values."
        )
    source = labels if target is None else target
    wanted = _NamedTarget(source) if isinstance(source, str) else _Target()
    wanted.source, wanted.several = source, several
    samples = open_samples(data, labels=wanted, **table_options)
    values = samples["truth"].to_numpy()
    if wanted.matrix is not None:
        values = wanted.matrix[values]
    samples = samples.drop_vars("truth")
    if isinstance(source, str) and source in samples.attrs["set_aside"]:
        samples.attrs["set_aside"] = samples.attrs["set_aside"] | {source: "target"}
    usable = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if usable.all():
        return samples, values
    if table_options.get("missing") == "drop-rows" and usable.any():
        return take_rows(samples, np.flatnonzero(usable)), values[usable]
    raise InputError(
        f"The target is missing or infinite for {(~usable).sum():,} of the samples, first for "
        f"sample {samples.indexes['sample'][usable.argmin()]}. Use --missing drop-rows."
    )


class _Target(Joined):
    source: Any
    several: bool
    matrix: np.ndarray | None = None
    """Several targets a row. The rows' positions in it then travel with the samples."""

    def values_for(self, table: Table) -> np.ndarray:
        source = self.source
        if isinstance(source, list | tuple):
            source = as_label_array(source, "target")
        if isinstance(source, xr.DataArray) and source.ndim == 2:
            source = source.to_pandas()
        is_table = not isinstance(source, str | os.PathLike) and np.ndim(source) == 2
        if not (self.several and is_table):
            source = find_labels(table, source, noun="target")
        if self.several and np.ndim(source) == 2:
            self.matrix = _as_numbers(np.asarray(source))
            source = pd.Series(np.arange(len(self.matrix)), getattr(source, "index", None))
            return join_labels(table, source, noun="target")
        return _as_numbers(join_labels(table, source, noun="target", complete=False))


class _NamedTarget(str, _Target):
    """Readers are told of a name, so that they keep that column or array."""


def _as_numbers(values: np.ndarray) -> np.ndarray:
    try:
        if values.dtype.kind in "biufO":
            return np.where(pd.isna(values), np.nan, values).astype(np.float64)
        problem = f"its type is {values.dtype}"
    except (TypeError, ValueError) as error:
        problem = str(error)
    raise InputError(f"The target must be real numbers ({problem}). Code each class as a number.")
