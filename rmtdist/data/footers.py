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
_LONGEST_FOOTER = 8
_FEWEST_TERMS = 4  # fewer may add up by chance
_ROUNDING = 1e-3


class Footer:
    """Sees the blocks of numbers go by, and then judges the last row."""

    def __init__(self) -> None:
        self._totals = np.zeros((3, 1))  # of the values, their sizes, and how many are not zero
        self._last = self._before = np.empty(0)

    def see(self, block: np.ndarray) -> None:
        some = block[:, :_SUMMED_COLUMNS].T.copy()
        some[~np.isfinite(some)] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.count_nonzero(some[:, :_COUNTED_ROWS], axis=1)
            self._totals = self._totals + np.array([some.sum(1), abs(some).sum(1), terms])
        self._before = block[-2].copy() if len(block) > 1 else self._last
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
        if len(self._last) and np.isnan(self._last).all() and (text := _note(table)):
            raise InputError(
                f"The last row of {path} has no numbers, and looks like a note: "
                f"{text[:60]!r}. Remove it."
            )

    def _is_total(self) -> bool:
        """Most columns must add up, and one of them be of one sign: centred ones sum to nothing."""
        if not len(self._before):
            return False
        last, before = self._last[:_SUMMED_COLUMNS], self._before[:_SUMMED_COLUMNS]
        sums, sizes, terms = self._totals
        judged = np.isfinite(last) & (terms > _FEWEST_TERMS)
        with np.errstate(over="ignore", invalid="ignore"):
            agree = judged & (abs(last - sums / 2) <= _ROUNDING * sizes / 2)
        # Each of 1, 2, 4, 8, ... is about the sum of those before it.
        telling = np.isclose(abs(sums), sizes, atol=0) & ~np.isclose(before, last / 2, 0.01, 0)
        return bool(agree.sum() > judged.sum() / 2 and (agree & telling).any())


def _note(table: Table) -> str | None:
    """The last row's text, if it reads as a remark and the cells above it, like titles, do not."""
    for column in table.columns.values():
        cells = [*column[-_COUNTED_ROWS:]]
        remarks = [isinstance(cell, str) and bool(_NOTE.search(cell)) for cell in cells]
        if remarks[-1] and not any(remarks[:-_LONGEST_FOOTER]):
            return str(cells[-1])
    return None


def _summary_name(table: Table) -> str | None:
    def word(name: str) -> str:
        return name.lower().rstrip(":")

    last = [] if table.ids is None else map(str, table.ids[::-1][:_LONGEST_FOOTER])
    run = [*itertools.takewhile(lambda name: word(name) in _SUMMARIES + _BELOW_SUMMARIES, last)]
    if len(run) == len(table.values):  # a table of statistics, with nothing above to sum up
        return None
    return next((name for name in reversed(run) if word(name) in _SUMMARIES), None)
