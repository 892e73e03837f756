"""Which column of a file holds the labels, and whether they are written as they were meant."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from rmtdist.data.columns import LOOKS_NUMERIC, names_an_id
from rmtdist.data.table import Table, listing, position_of
from rmtdist.errors import InputError

_USUAL_NAMES = ("label", "labels", "class", "target", "truth", "y", "group", "category")
_FEWEST_LETTERS = 3  # a and A, or CD4 and Cd4, may well be different classes
_is_genotype = re.compile(r"(?:(.)\1++)+").fullmatch  # AaBb, once its case is folded
_is_plain_number = re.compile(r"[-+]?\d*[.,]?\d*(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)").fullmatch
_looks_numeric = re.compile(LOOKS_NUMERIC).fullmatch


def label_column(frame: pd.DataFrame, table: Table, chosen: str | None, noun: str) -> pd.Series:
    """The labels in a table of them, indexed by its ids if it has any."""
    if chosen is not None:
        if (position := position_of(chosen, frame.columns)) is None:
            raise InputError(f"The labels have no column {chosen!r}. Theirs are {listing(frame)}.")
        chosen = frame.columns[position]
    named = [name for name in frame if name and name != chosen and names_an_id(name)]
    if frame.shape[1] == 1:
        only = frame.iloc[:, 0]
        if named and len(frame) > 2 and only.is_unique and not _has_fractions(only):
            raise InputError(
                f"The {noun}s hold only the ids {named[0]!r}. Add a column named {noun!r}."
            )
        return only
    unique = [name for name in frame if name != chosen and frame[name].is_unique]
    shared = [name for name in unique if name and str(name) in table.columns]
    key = next(iter([*shared, *named, *(n for n in unique if not _has_fractions(frame[n]))]), None)
    rest = [name for name in frame if name != key] if chosen is None else [chosen]
    if key == "" and table.ids is not None and frame[key].dtype.kind == "i" != table.ids.dtype.kind:
        key = None  # row numbers cannot be joined to names
    if noun == "target":
        usual = [name for name in rest if str(name).lower() in ("target", "y")]
        usual = usual or [n for n in rest if str(n).lower() in ("label", "labels", "truth")]
        likely = [[name for name in rest if frame[name].dtype.kind in "biuf"]]
    else:
        usual = [name for name in rest if str(name).lower() in _USUAL_NAMES]
        repeating = [name for name in rest if name not in unique]
        likely = [repeating, [n for n in repeating if frame[n].nunique() <= len(frame) / 2]]
        if len(frame) >= 10 and likely[1]:  # Gephi's Label holds names
            usual = [name for name in usual if name not in unique]
    for candidates in (rest, usual, *likely):
        if len(candidates) == 1:
            return (frame if key is None else frame.set_index(key))[candidates[0]]
    remedy = "Pick it with label_column" if table.unit == "node" else f"Name that one {noun!r}"
    raise InputError(
        f"The {noun}s have the columns {listing(frame)}, and it is not clear which holds the "
        f"{'class' if noun == 'label' else noun}. {remedy}, or keep only it and a column of "
        "distinct ids."
    )


def checked_spelling(labels: Any, noun: str) -> Any:
    """Text that people typed: each class in one spelling, and each target a plain number."""
    if labels.ndim != 1 or labels.dtype.kind != "O":
        return labels
    codes, found = pd.factorize(np.asarray(labels, dtype=object))
    if pd.api.types.infer_dtype(found) != "string":
        return labels
    if noun == "target":
        _refuse_formatted_numbers(found)
        return labels
    words = [unicodedata.normalize("NFC", word.strip()) for word in found]
    spellings: dict[str, str] = {}
    for word in words:
        folded = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
        if spellings.setdefault(folded, word) != word and _is_a_word(folded):
            raise InputError(
                f"The {noun}s have both {spellings[folded]!r} and {word!r}. Spell them alike if "
                "they are one class. If not, rename one, or give the labels as an array."
            )
    if words == list(found):
        return labels
    values = np.array([*words, None], dtype=object)[codes]
    return pd.Series(values, labels.index) if isinstance(labels, pd.Series) else values


def _is_a_word(folded: str) -> bool:
    letters = "".join(filter(str.isalpha, folded))
    return len(letters) >= _FEWEST_LETTERS and not _is_genotype(letters)


def _has_fractions(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column % 1 > 0).any())


def _refuse_formatted_numbers(cells: np.ndarray) -> None:
    if sum(bool(_looks_numeric(cell)) for cell in cells) > len(cells) / 2:
        for cell in cells:
            if _looks_numeric(cell) and not _is_plain_number(cell):
                raise InputError(
                    f"The target {cell!r} is not a plain number. Save the targets without "
                    "currency signs or thousands separators."
                )
