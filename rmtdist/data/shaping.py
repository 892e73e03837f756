"""What is done to a table's values, and the record that lets new rows be treated the same."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data.table import listing, take_columns
from rmtdist.errors import InputError

TRANSFORMS = ("log", "log-returns", "unit-rows")
REMEDIES = ("drop-rows", "drop-columns", "mean")


@dataclass(frozen=True)
class Shaping:
    """``attrs["shaping"]`` holds these fields."""

    variable: str | None = None
    index: str | None = None
    transpose: bool = False
    transform: str | None = None
    missing: str | None = None
    n_features: int = 0
    features: list[str] | None = None  # None if they go by position
    first_date: str | None = None  # the column that log-returns across the columns used up
    dropped: list[str] = field(default_factory=list)  # a transposed file's unwanted columns
    fill: list[float] | None = None
    mean: list[float] | None = None
    deviation: list[float] | None = None
    after: dict[str, Any] | None = None  # the record of a source that was itself shaped

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Shaping:
        if not isinstance(record, Mapping) or set(record) != {f.name for f in fields(cls)}:
            raise InputError(
                "That is not a record of shaping. Give the attrs['shaping'] of a result or of "
                "opened samples."
            )
        return cls(**record)

    def record(self) -> dict[str, Any]:
        return dict(vars(self))

    def describes(self, table: xr.DataArray) -> bool:
        return self.n_features == table.shape[1] and self.features in (None, feature_names(table))


def feature_names(table: xr.DataArray) -> list[str]:
    return table.indexes["feature"].astype(str).tolist()


def shape_values(
    table: xr.DataArray, shaping: Shaping, *, scale: bool
) -> tuple[xr.DataArray, Shaping]:
    """Take logarithms, treat missing values, then scale. What is not yet recorded is measured."""
    if not (scale or shaping.transform or shaping.missing):
        return table, shaping
    from rmtdist.data import missing, transforms  # they bring numba, which opening does not need

    if shaping.transform == "log":
        table = transforms.logarithm(table)
    if shaping.missing == "drop-rows":
        table = missing.drop_rows(table)
    elif shaping.missing == "drop-columns":
        table = missing.drop_columns(table)
    elif shaping.missing and shaping.fill:
        table = missing.fill_with(table, np.array(shaping.fill))
    elif shaping.missing:
        table, means = missing.fill_with_means(table)
        shaping = replace(shaping, fill=means.tolist())
    if shaping.transform == "unit-rows":
        table = transforms.unit_rows(table)
    if scale:
        if shaping.mean is None:
            mean, deviation = transforms.centre_and_deviation(table)
            shaping = replace(shaping, mean=mean.tolist(), deviation=deviation.tolist())
        table = transforms.standardised(table, np.array(shaping.mean), np.array(shaping.deviation))
    return table, shaping


def with_features_of(table: xr.DataArray, shaping: Shaping, *, named: bool) -> xr.DataArray:
    """The recorded features in their order: by name, unless one side has no names."""
    names, wanted = feature_names(table), shaping.features
    if names == wanted:
        return table
    if wanted is not None:
        places = _numbered(names).get_indexer(_numbered(wanted))
        if (places >= 0).all():
            return take_columns(table, places)
        if named:
            lacking = [name for name, place in zip(wanted, places, strict=True) if place < 0]
            kind = "row" if shaping.transpose else "column"
            raise InputError(
                f"The new data lack the {kind}{'s' * (len(lacking) > 1)} {listing(lacking)}, "
                f"which the earlier data had. Theirs are {listing(names)}."
            )
    if len(names) != shaping.n_features:
        raise InputError(
            f"The new data have {len(names):,} features and the earlier data had "
            f"{shaping.n_features:,}. Without names on both sides, they must be the same "
            "columns in the same order."
        )
    return table if wanted is None else table.assign_coords(feature=wanted)


def _numbered(names: list[str]) -> pd.MultiIndex:
    """Repeated names are told apart by their order."""
    column = pd.Series(names)
    return pd.MultiIndex.from_arrays([column, column.groupby(column).cumcount()])
