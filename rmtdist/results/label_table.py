"""A result's labels or scores as a CSV file that is safe to open in a spreadsheet."""

import csv
import re
from typing import Any

import pandas as pd
import xarray as xr

from rmtdist.errors import InputError
from rmtdist.storage import Location, StorageError

# The byte-order mark makes spreadsheets read UTF-8. With the quotes it also tells our files
# from a user's own table of true labels, which overwrite must never replace.
_HEADER = re.compile(b'\xef\xbb\xbf("[^\n]*",)+("label"(,"confidence")?|"side"|"score [0-9]+")\n')
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def label_table(result: xr.Dataset) -> bytes:
    """One row an id, with its side or its label and confidence, or else its scores."""
    label = "side" if "side" in result.data_vars else "label"
    if label in result.data_vars and result[label].ndim == 1:
        table = result[label].to_series().reset_index()
        if "confidence" in result.data_vars:
            table["confidence"] = result["confidence"].values.round(4)
    elif "score" in result.data_vars and result.sizes.get("leading"):
        names = [f"score {rank + 1}" for rank in range(result.sizes["leading"])]
        ids = result.get_index("sample")
        table = pd.DataFrame(result["score"].values, ids, names).reset_index()
    else:
        raise InputError(
            f"A {result.attrs['kind']} result has no labels for a .csv file. Save it as .zarr."
        )
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            table[name] = column.astype(str).map(_as_text, na_action="ignore")
    text = table.rename(columns=_as_text).to_csv(
        index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )
    return text.encode("utf-8-sig")


def is_label_table(path: Location) -> bool:
    try:
        with path.open("rb") as file:
            return _HEADER.fullmatch(file.readline(1_000_000)) is not None
    except StorageError:
        raise
    except OSError:
        return False


def _as_text(cell: Any) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
