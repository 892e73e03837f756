"""Totals and notes below a table, which would otherwise pass for samples."""

import itertools
import re

import numpy as np

from rmtdist.data.table import Table
from rmtdist.errors import InputError
from rmtdist.storage import Location

_SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean")
_BELOW_SUMMARIES = ("sd", "std", "stdev", "min", "max", "median", "count")
_NOTE = re.compile(r"\w: |^\*|(?:\S+ ){4}")
_SUMMED_COLUMNS = 20
_COUNTED_ROWS = 1000
_FEWEST_TERMS = 4  # fewer may add up by chance
_ROUNDING = 1e-3


class Footer:
    """Sees the blocks of numbers go by, and then judges the last row."""

    def __init__(self) -> None:
        self._totals = np.zeros((3, 1))  # of the values, their sizes, and how many are not zero
        self._last = np.empty(0)

    def see(self, block: np.ndarray) -> None:
        some = block[:, :_SUMMED_COLUMNS].T.copy()
        some[~np.isfinite(some)] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.count_nonzero(some[:, :_COUNTED_ROWS], axis=1)
            self._totals = self._totals + np.array([some.sum(1), abs(some).sum(1), terms])
        self._last = block[-1].copy()

    def refuse(self, table: Table, path: Location) -> None:
        if name := _summary_name(table):
            raise InputError(
                f"{path} ends with the row {name!r}, which looks like a summary and not a sample. "
                "Remove it and any below it, or rename it."
            )
        if self._is_total():
            raise InputError(
                f"The last row of {path} is the sum of the others, so it looks like a summary and "
                "not a sample. Remove it or, if it is a sample, move it up."
            )
        if len(self._last) and np.isnan(self._last).all():
            for column in table.columns.values():
                if isinstance(text := column[-1], str) and _NOTE.search(text):
                    raise InputError(
                        f"The last row of {path} has no numbers, and looks like a note: "
                        f"{text[:60]!r}. Remove it."
                    )

    def _is_total(self) -> bool:
        """Judged on the columns of one sign, in which no sample is as large as all the others."""
        last = self._last[:_SUMMED_COLUMNS]
        sums, sizes, terms = self._totals
        telling = np.isfinite(last) & (terms > _FEWEST_TERMS) & np.isclose(abs(sums), sizes, atol=0)
        agree = np.isclose(last, sums / 2, rtol=_ROUNDING, atol=0)
        return bool((agree & telling).sum() > telling.sum() / 2)


def _summary_name(table: Table) -> str | None:
    def word(name: str) -> str:
        return name.lower().rstrip(":")

    last = [] if table.ids is None else map(str, table.ids[:-9:-1])
    run = itertools.takewhile(lambda name: word(name) in _SUMMARIES + _BELOW_SUMMARIES, last)
    return next((name for name in reversed(list(run)) if word(name) in _SUMMARIES), None)
