"""One way in for every table of samples."""

import os
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import one_of, whole_number
from rmtdist.data.choice import DROPPED, ColumnChoice, apply_choice, as_patterns
from rmtdist.data.files import read_file
from rmtdist.data.labels import rows_of_classes, take_labels
from rmtdist.data.limits import reading_within
from rmtdist.data.objects import own_ids, read_object
from rmtdist.data.shaping import (
    REMEDIES,
    TRANSFORMS,
    Shaping,
    feature_names,
    shape_values,
    with_features_of,
)
from rmtdist.data.sparse import sparse_behind
from rmtdist.data.table import Table, as_data_array, take_rows
from rmtdist.errors import InputError
from rmtdist.redaction import without_secrets
from rmtdist.runtime.memory import Memory
from rmtdist.storage import locate


def open_samples(
    source: Any,
    *,
    variable: str | None = None,
    labels: Any = None,
    classes: Any = None,
    limit: int | None = None,
    transpose: bool = False,
    index: str | None = None,
    columns: Any = None,
    drop: Any = None,
    scale: bool = False,
    transform: str | None = None,
    missing: str | None = None,
    memory: Memory = None,
) -> xr.DataArray:
    """Open a data set as a ``(sample, feature)`` array that keeps its ids and column names.

    Files give a Dask array chunked by rows; objects in memory are not copied. Text, date and id
    columns are never features: ``attrs["set_aside"]`` lists them, each with its reason.
    ``attrs["shaping"]`` records what was done, for `open_like`.

    Parameters
    ----------
    source
        A path (.npy, .npz, Zarr, HDF5, Parquet, CSV, TSV, Excel, AnnData, Matrix Market, IDX), or
        a NumPy, SciPy sparse, Dask, pandas or xarray object. Samples are rows; further axes are
        flattened.
    variable
        The array or sheet to use, where the source holds several.
    labels
        The known classes, which become the coordinate ``truth``: the name of a column or of
        another array in the source, a file, or an array. Joined by id if both sides have ids.
    classes
        Keep only the samples with these labels.
    limit
        Then keep only this many, from the start.
    transpose
        The samples are the source's columns.
    index, columns, drop
        The column that names the rows, the only columns to use, and columns to leave out, all as
        in the source, before transposing. The last two take names or patterns such as ``"V*"``.
    transform
        ``"log"``, ``"log-returns"`` of prices, or ``"unit-rows"`` for cosine distance.
    missing
        ``"drop-rows"`` (samples), ``"drop-columns"`` (features) or ``"mean"``. Otherwise missing
        values stay NaN, which every method refuses.
    scale
        Last, centre each feature and give it unit variance.
    memory
        A cap on the peak size of the process. What must be read whole is refused if it is larger.
    """
    _check_limit(limit)
    shaping = Shaping(
        variable,
        None if index is None else str(index),
        bool(transpose),
        None if transform is None else one_of("transform", transform, TRANSFORMS),
        _remedy(missing),
    )
    choice = ColumnChoice(shaping.index, as_patterns("columns", columns), as_patterns("drop", drop))
    earlier = _shaping_of(source)
    if earlier and shaping == Shaping() and not (choice.columns or choice.drop or scale):
        samples = source if labels is None else _arranged(source, shaping, choice, labels)[0]
        if samples.shape == source.shape:  # unless a feature held the labels
            return _some_rows(samples, classes, limit)
    with reading_within(memory):
        samples, shaping = _arranged(source, shaping, choice, labels)
    width = samples.shape[1]
    samples = _some_rows(samples.assign_attrs(shaping=shaping.record()), classes, limit)
    samples, shaping = shape_values(samples, shaping, scale=scale)
    if samples.shape[1] < width:
        shaping = replace(shaping, n_features=samples.shape[1], features=feature_names(samples))
    return samples.assign_attrs(
        shaping=replace(shaping, after=earlier.record() if earlier else None).record()
    )


def open_like(
    source: Any,
    shaping: Mapping[str, Any],
    *,
    variable: str | None = None,
    labels: Any = None,
    classes: Any = None,
    limit: int | None = None,
    index: str | None = None,
    missing: str | None = None,
) -> xr.DataArray:
    """Open new rows as earlier ones were opened. ``shaping`` is their ``attrs["shaping"]``.

    The same features are taken by name and transformed alike, with the earlier rows' fill values
    and scale. ``missing="drop-rows"`` overrules what was done then; the rest are as for
    `open_samples`.
    """
    _check_limit(limit)
    recorded = Shaping.of(shaping)
    if (missing := _remedy(missing)) not in (None, "drop-rows", recorded.missing):
        raise InputError(
            f"The earlier rows were not opened with missing={missing!r}, so new ones cannot be. "
            "Use --missing drop-rows, or start again from the earlier rows."
        )
    if _shaping_of(source) == recorded:
        samples = open_samples(source, labels=labels, classes=classes, limit=limit)
        return shape_values(samples, Shaping(missing=missing), scale=False)[0]
    if recorded.after:
        first = None if recorded.transpose else labels
        source = open_like(
            source, recorded.after, variable=variable, labels=first, index=index, missing=missing
        )
        variable, index, labels = None, None, labels if recorded.transpose else None
    # Columns that were dropped for their gaps are not among the features, and no more may go.
    kept = None if recorded.missing == "drop-columns" else recorded.missing
    steps = replace(recorded, missing="drop-rows" if missing == "drop-rows" else kept)
    if variable is not None or not isinstance(source, str | os.PathLike | xr.Dataset):
        steps = replace(steps, variable=variable)
    needed = [*(recorded.features or ()), *filter(None, [recorded.first_date])]
    choice = ColumnChoice(
        index or recorded.index,
        drop=tuple(recorded.dropped),
        features=frozenset(() if recorded.transpose else needed),
        inherited=True,
    )
    samples, found = _arranged(source, steps, choice, labels)
    if index is not None and index not in samples.attrs["set_aside"]:
        ColumnChoice(index).refuse_unknown([*samples.attrs["set_aside"], *feature_names(samples)])
    samples = with_features_of(samples, recorded, named=found.features is not None)
    samples = _some_rows(samples.assign_attrs(shaping=recorded.record()), classes, limit)
    return shape_values(samples, steps, scale=recorded.mean is not None)[0]


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A method's options: those to pass to `open_samples`, and the rest.

    ``scale`` is among the rest, since a method folds it into a pass that it makes anyway.
    """
    ours = open_samples.__kwdefaults__.keys() - {"scale", "memory"}  # type: ignore[union-attr]
    for name in options.keys() - ours:
        if meant := get_close_matches(name, ours, n=1, cutoff=0.85):
            raise InputError(f"There is no option {name!r}. Did you mean {meant[0]}?")
    table = {name: value for name, value in options.items() if name in ours}
    return table, {name: value for name, value in options.items() if name not in ours}


def recorded_options(table_options: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of `open_samples` for a result's parameters. The labels are in the result."""
    options = split_options(open_samples.__kwdefaults__ or {})[0] | dict(table_options)
    del options["labels"]
    return options


def _arranged(
    source: Any, shaping: Shaping, choice: ColumnChoice, labels: Any
) -> tuple[xr.DataArray, Shaping]:
    """The chosen columns with samples in rows and labels joined, and the record so far."""
    label = labels if isinstance(labels, str) else None
    table = _read(source, variable=shaping.variable, label=label, choice=choice)
    if labels is not None and not shaping.transpose:
        table.coordinates["truth"] = take_labels(table, labels)
    apply_choice(table, choice)
    if shaping.transform == "log-returns":
        from rmtdist.data.transforms import log_returns

        names = table.feature_names()
        table = log_returns(table, allow_missing=shaping.missing is not None)
        if len(used := names.difference(table.feature_names())):
            shaping = replace(shaping, first_date=str(used[0]))
    if shaping.transpose:
        from rmtdist.data.transposing import transposed

        if label in table.set_aside:
            raise InputError(
                f"With --transpose the samples are columns, so the column {label!r} cannot hold "
                "their labels. Give a file of ids and labels, or the name of a row of numbers."
            )
        dropped = [name for name, reason in table.set_aside.items() if reason == DROPPED]
        table, shaping = transposed(table), replace(shaping, dropped=dropped)
        if labels is not None:
            table.coordinates["truth"] = take_labels(table, labels)
    samples = as_data_array(table)
    features = (
        None if own_ids(table.names) is None and not _thinned(table) else feature_names(samples)
    )
    return samples, replace(shaping, n_features=samples.shape[1], features=features)


def _thinned(table: Table) -> bool:
    """Whether positions stand in for names, because some of an array's columns were left out."""
    return table.names is not None and bool(table.set_aside)


def _read(source: Any, **options: Any) -> Table:
    if not isinstance(source, str | os.PathLike):
        return read_object(source, **options)
    table = read_file(locate(source), **options)
    table.attrs["source"] = without_secrets(os.fspath(source))
    return table


def _check_limit(limit: int | None) -> None:
    if limit is not None:
        whole_number("limit", limit)


def _remedy(missing: str | None) -> str | None:
    return None if missing is None else one_of("missing", missing, REMEDIES)


def _some_rows(samples: xr.DataArray, classes: Any, limit: int | None) -> xr.DataArray:
    if classes is None:
        if limit is None or limit >= len(samples):
            return samples
        if sparse_behind(samples.data):
            return take_rows(samples, np.arange(limit))
        return samples.isel(sample=slice(limit))
    if "truth" not in samples.coords:
        raise InputError("Choosing classes needs the labels. Give them with --labels.")
    return take_rows(samples, rows_of_classes(samples["truth"].to_numpy(), classes)[:limit])


def _shaping_of(source: Any) -> Shaping | None:
    """The record of samples that are already open, unless their features have changed since."""
    is_open = (
        isinstance(source, xr.DataArray)
        and source.dims == ("sample", "feature")
        and {"set_aside", "shaping"} <= source.attrs.keys()
        and {"sample", "feature"} <= source.coords.keys()
        and source.dtype.kind in "biuf"
        and source.size > 0
    )
    if is_open and (shaping := Shaping.of(source.attrs["shaping"])).describes(source):
        return shaping
    return None
