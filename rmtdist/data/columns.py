"""Which columns of a table are features, which name its rows, and which are set aside."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rmtdist.data.choice import AS_FOUND, DROPPED, ColumnChoice
from rmtdist.data.table import Table, listing, position_of
from rmtdist.errors import InputError

MISSING = (
    *("", "NA", "N/A", "n/a", "na", "n.a.", "N.A.", "<NA>", "NaN", "nan", "NAN", "NULL", "null"),
    *("None", "?", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
)
TRUE, FALSE = ("True", "TRUE", "true"), ("False", "FALSE", "false")
# Also what a spreadsheet shows for a number (1,234.50, 12%, $3, (4)), so that such a column is
# refused by name rather than set aside as text.
LOOKS_NUMERIC = (
    r"[-+−–(']?[$€£¥]? ?[-+−]?(?:(?:\d{1,3}(?:[,.'’ \xa0 ]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[eEdD][-+]?\d+)?[ \xa0]?[%$€£¥)-]?|[-+]?(?:inf|Inf|INF|[iI]nfinity)"
)
_WITH_UNIT = r"^[-+]?\d+(?:[.,]\d+ ?| )([^\d\s.,_-]{1,5})$"  # 5.1cm or 5 cm, but not 12B
_LOOKS_DATED = r"\d{1,4}[-/.](?:\d{1,2}|[A-Za-z]{3})[-/.]\d{1,4}(?:[ T].*)?"
_ID_NAME = re.compile(
    r"(?i:|#|unnamed: 0|(?:.*[ _.-])?id|id[ _.-].*|(?:row|sample|subject|patient)id"
    r"|(?:sample|subject|patient|participant)(?:[ _.-]?(?:no\.?|num|number|name))?)|.*[a-z]I[dD]"
)
# These also name counts: of a customer's orders, or of the word "zip" in a text.
_CODE_NAME = re.compile(
    r"(?i)(?:sample|subject|patient|participant|customer|client|member|employee|student|user"
    r"|account|order|invoice|ticket|product|item|serial|phone)[ _.-]?(?:no\.?|nr\.?|num|number"
    r"|code|#)|zip|(?:zip|post|postal)[ _.-]?code|sku"
)
# These could also be measurements, so they must not repeat.
_LIKELY_ID_NAME = re.compile(
    r"(?i)idx|index|no\.?|nr\.?|name"
    r"|(?:row|case|record|node|obs|observation)(?:[ _.-]?(?:no\.?|num|number|names?))?"
)
_DATE_NAME = re.compile(r"(?i)(?:.*[ _.-])?(?:date|datetime|timestamp)")
_FEWEST_TO_COUNT = 8  # fewer consecutive integers may be chance
_SMALLEST_REPEATED_CODE = 100
_MOST_ID_CANDIDATES = 4
_LONGEST_ID = 200
_SLICE = 100_000
_ID_PREFERENCE = ("id", "text", "date", "row number")


class StrayTextError(InputError):
    """Text in a column of numbers. A reader that knows the line raises it again with that."""

    def __init__(self, place: str, name: Hashable, position: int, value: str) -> None:
        super().__init__(
            f"{place}, column {name!r}: {value!r} is not a plain number, though the column is "
            "numeric. Correct the cell (no units, currency signs or thousands separators; empty "
            "if the value is missing), or leave the column out with --drop."
        )
        self.name, self.position, self.value = name, position, value


def names_an_id(name: Hashable) -> bool:
    return bool(_ID_NAME.fullmatch(str(name)) or _LIKELY_ID_NAME.fullmatch(str(name)))


class ColumnPlan:
    """Sorts the columns by a table's first rows, so that the rest can be read in one pass.

    The reader fetches the ``numeric`` columns as a matrix and the few ``kept`` ones in full.
    ``finish`` judges those again, now whole. Columns go by position, since names may repeat.
    A reader that ``parses_text`` converts numbers stored as text itself, in the file's notation.
    """

    def __init__(
        self,
        head: pd.DataFrame,
        *,
        label: str | None = None,
        choice: ColumnChoice = AS_FOUND,
        parses_text: bool = False,
    ) -> None:
        self.names = head.columns
        self.numeric: list[int] = []
        self.kept: list[int] = []
        self._reasons: dict[int, str] = {}
        self._label = position_of(label, self.names)
        self._index = position_of(choice.index, self.names)
        self._choice, self._wanted = choice, choice.wanted(self.names)
        self._forced, self._named = choice.forced(self.names), choice.named()
        candidates = 0
        for j, (_, column) in enumerate(head.items()):
            reason = self._why_not(j, column)
            if reason is None and (parses_text or column.dtype.kind in "biufc"):
                self.numeric.append(j)
            elif reason == DROPPED:
                self._reasons[j] = reason
            elif j == self._index or reason not in ("text", "date"):
                self.kept.append(j)
            elif candidates < _MOST_ID_CANDIDATES and _can_name_rows(column):
                self.kept.append(j)
                candidates += 1
            else:
                self._reasons[j] = reason

    def finish(self, values: Any, kept: Sequence[pd.Series], ids: pd.Index | None = None) -> Table:
        reasons = dict(self._reasons)
        whole = dict(zip(self.kept, kept, strict=True))
        late = {}
        for j, column in whole.items():
            reason = self._why_not(j, column)
            if reason:
                reasons[j] = reason
            else:
                late[j] = as_numbers(column, self.names[j], j)
        features = [*self.numeric, *late]
        if not features:
            self._choice.refuse_unknown(self.names)
            found = listing(f"{self.names[j]} ({reasons[j]})" for j in sorted(reasons))
            raise InputError(f"The table has no column of numbers to compute on: only {found}.")
        if late:
            extra = np.column_stack(list(late.values()))
            values = np.concatenate([values, extra], axis=1) if self.numeric else extra
            values = values[:, np.argsort(features)]
            if hasattr(values, "rechunk"):
                values = values.rechunk({1: -1})
        aside = {j: column for j, column in whole.items() if j not in late}
        if ids is None:
            ids = self._ids(aside, reasons)
        return Table(
            values,
            ids,
            self.names[sorted(features)],
            {self._shown(j): reasons[j] for j in sorted(reasons)},
            {str(self.names[j]): column.array for j, column in aside.items()},
        )

    def _why_not(self, j: int, column: pd.Series) -> str | None:
        if j == self._label:
            return "labels"
        if self._forced[j]:
            return None
        name = str(self.names[j])
        reason = _reason(name, column)
        if reason is None and name not in self._named:
            reason = _guessed_reason(name, column)
        if j == self._index:
            return "date" if reason == "date" else "id"
        return reason or (None if self._wanted[j] else DROPPED)

    def _ids(self, columns: dict[int, pd.Series], reasons: dict[int, str]) -> pd.Index | None:
        for wanted in _ID_PREFERENCE:
            for j, column in columns.items():
                if reasons[j] == wanted and _can_name_rows(column):
                    return pd.Index(column, name=str(self.names[j]))
        return None

    def _shown(self, j: int) -> str:
        name = self.names[j]
        return name if isinstance(name, str) and name else f"column {j + 1}"


def as_numbers(column: pd.Series, name: Hashable, position: int) -> np.ndarray:
    """A column of numbers that was stored as text or as objects."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    text = _filled_text(column.reset_index(drop=True))
    text = text.mask(text.isin(TRUE), "1").mask(text.isin(FALSE), "0")
    stray = pd.to_numeric(text, errors="coerce").isna()
    if stray.any():
        row = stray.idxmax()
        raise StrayTextError(f"Row {column.index[row]}", name, position, text[row])
    numbers = np.full(len(column), np.nan)
    numbers[text.index] = text.to_numpy(object).astype(np.float64)
    return numbers


def _reason(name: str, column: pd.Series) -> str | None:
    """Why a column is not a feature, if it is not."""
    kind = column.dtype.kind
    if kind in "bc":
        return None
    if kind == "M":
        return "date"
    if kind in "iuf":
        return _numeric_reason(name, column.to_numpy(np.float64, na_value=np.nan))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if kind == "m":
        return "duration"
    filled = column.dropna() if column.hasnans else column
    if len(filled) and not pd.api.types.is_scalar(filled.iloc[0]):
        return "nested values"
    text = _filled_text(filled.iloc[:: max(1, len(filled) // 1000)])
    if text.empty:
        return None if len(_filled_text(filled)) else "empty"
    if _DATE_NAME.fullmatch(name) or text.str.fullmatch(_LOOKS_DATED).mean() > 0.5:
        return "date"
    if text.isin(TRUE + FALSE).all():
        return None
    numeric = text.str.fullmatch(LOOKS_NUMERIC)
    if names_an_id(name) and not text[numeric].str.contains("[.,]").any():
        return "id"
    if text.str.fullmatch(r"\d+").all():
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        return _numeric_reason(name, numbers)
    units = text.str.extract(_WITH_UNIT, expand=False)
    measured = units.nunique() == 1 and units.notna().mean() >= 0.5
    return None if numeric.mean() >= 0.5 or measured else "text"


def _numeric_reason(name: str, values: np.ndarray) -> str | None:
    if np.isnan(values[0]) and np.isnan(values).all():
        return "empty"
    if _DATE_NAME.fullmatch(name):
        return "date"
    named = names_an_id(name)
    counts = len(values) > 1 and values[1] == values[0] + 1 and (np.diff(values) == 1).all()
    if not (named or counts) or (np.floor(values) < values).any():
        return None
    if counts and (name == "" or name.startswith("Unnamed")):
        return "row number"
    if _ID_NAME.fullmatch(name) or (named and len(np.unique(values)) == len(values)):
        return "id"
    return "row number" if counts and len(values) >= _FEWEST_TO_COUNT else None


def _guessed_reason(name: str, column: pd.Series) -> str | None:
    """Why numbers probably measure nothing. Naming the column in ``columns`` overrules it."""
    is_code = bool(_CODE_NAME.fullmatch(name))
    if column.dtype.kind in "bc" or not (is_code or _starts_as_a_day(column)):
        return None
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not len(values := values[~np.isnan(values)]) or (np.floor(values) < values).any():
        return None
    distinct = np.unique(values)
    if not is_code:
        return "date" if len(values) >= _FEWEST_TO_COUNT and _are_days(distinct) else None
    unique = len(distinct) == len(values) >= _FEWEST_TO_COUNT
    return "id" if unique or distinct[0] >= _SMALLEST_REPEATED_CODE else None


def _starts_as_a_day(column: pd.Series) -> bool:
    return bool(re.fullmatch(r"(?:19|20)\d{6}(?:\.0)?", str(column.array[0])))


def _are_days(values: np.ndarray) -> bool:
    """Whether these are all written as 20240131."""
    if not 1900_00_00 < values[0] <= values[-1] < 2100_00_00:
        return False
    days = [f"{day:.0f}" for day in values]
    return not pd.to_datetime(days, format="%Y%m%d", errors="coerce").hasnans


def _filled_text(column: pd.Series) -> pd.Series:
    text = column.dropna().astype("string").str.strip()
    return text[~text.isin(MISSING)]


def _can_name_rows(column: pd.Series) -> bool:
    if column.hasnans or column.iloc[:100].astype("string").str.len().mean() > _LONGEST_ID:
        return False
    if len(column) <= _SLICE:
        return column.is_unique
    # A hash table of millions of ids would take several times their size.
    hashes = np.concatenate(
        [
            pd.util.hash_array(column.iloc[start : start + _SLICE].to_numpy(), categorize=False)
            for start in range(0, len(column), _SLICE)
        ]
    )
    hashes.sort()
    return bool((hashes[1:] != hashes[:-1]).all())
