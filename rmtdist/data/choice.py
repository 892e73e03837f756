"""The columns that the user asked for, by name or by pattern."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rmtdist.data.table import Table, listing, position_of
from rmtdist.errors import InputError

DROPPED = "dropped"


@dataclass(frozen=True)
class ColumnChoice:
    index: str | None = None
    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    features: frozenset[str] = frozenset()
    """An earlier table's. They are numbers whatever they look like in a few new rows."""
    inherited: bool = False
    """Made for an earlier table, so this one need not have every name."""

    def wanted(self, columns: Iterable[Any]) -> np.ndarray:
        """Which of these columns may be features."""
        names = _as_text(columns)
        if (known := self.forced(names)).any():  # else they go by position
            return known
        if self.inherited:
            return ~names.isin(self.drop)
        chosen = _matching(names, self.columns)[0] if self.columns else True
        return chosen & ~_matching(names, self.drop)[0]

    def forced(self, names: Iterable[Any]) -> np.ndarray:
        return _as_text(names).isin(self.features)

    def named(self) -> set[str]:
        """What ``columns`` gives word for word."""
        return {name.strip() for text in self.columns for name in (text, *text.split(","))}

    def mentions(self, names: Iterable[Any]) -> bool:
        return bool(self.columns or self.drop or self.forced(names).any())

    def refuse_unknown(self, columns: Iterable[Any]) -> None:
        if self.inherited:
            return
        names = _as_text(columns)
        lacks_index = self.index is not None and position_of(self.index, names) is None
        unknown = {
            "index": [self.index] if lacks_index else [],
            "columns": _matching(names, self.columns)[1],
            "drop": _matching(names, self.drop)[1],
        }
        for option, patterns in unknown.items():
            if patterns:
                raise InputError(
                    f"No column matches {listing(patterns)} of --{option}. The columns are "
                    f"{listing(names.unique())}."
                )


AS_FOUND = ColumnChoice()


def as_patterns(option: str, value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    several = isinstance(value, Iterable) and not isinstance(value, str)
    if not (patterns := tuple(map(str, value if several else [value]))) and option == "columns":
        raise InputError("columns is empty. Name at least one column, or leave it out.")
    return patterns


def apply_choice(table: Table, choice: ColumnChoice) -> None:
    """Check the names, and do what the reader left undone: those of arrays choose nothing."""
    if choice.index is None and not (choice.columns or choice.drop):
        return
    names = table.feature_names()
    others = [*table.set_aside, *table.columns]
    choice.refuse_unknown([*names, *others])
    if choice.index is not None and (ids := table.take_column(choice.index, "id")) is not None:
        table.ids = pd.Index(np.asarray(ids), name=choice.index)
    if choice.features:
        return
    names = table.feature_names()
    wanted = choice.wanted([*names, *others])[: len(names)]
    if not wanted.any():
        raise InputError(f"--columns and --drop leave none of the features {listing(names)}.")
    if not wanted.all():
        table.set_aside |= dict.fromkeys(map(str, names[~wanted]), DROPPED)
        table.keep_features(np.flatnonzero(wanted))


def _as_text(names: Iterable[Any]) -> pd.Index:
    return pd.Index([str(name) for name in names], dtype=object)


def _matching(names: pd.Index, patterns: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """Which names match, and the patterns that match none. A name is never read as a pattern."""
    known, found, unknown = set(names), set(), []
    for text in patterns:
        for pattern in [text] if text in known else filter(None, map(str.strip, text.split(","))):
            matches = [pattern]
            if pattern not in known:
                fits = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
                matches = list(filter(fits, known))
            found.update(matches)
            unknown += [] if matches else [pattern]
    return names.isin(found), unknown
