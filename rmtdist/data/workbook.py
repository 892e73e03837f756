"""Samples from a spreadsheet, whose cells are judged just as those of a text table."""

import csv
import io
import zipfile
from functools import partial
from typing import IO, Any

from rmtdist.data.binary import open_bytes
from rmtdist.data.delimited import DelimitedFile
from rmtdist.data.limits import require_room
from rmtdist.data.table import listing
from rmtdist.errors import InputError
from rmtdist.storage import Location

_BYTES_A_CELL = 70  # as a Python number, and twice as text


class Sheet(DelimitedFile):
    """The sheet of this name, or else the only one with anything in it."""

    def __init__(self, path: Location, name: str | None = None) -> None:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ImportError:
            raise InputError(
                f"Reading {path} needs an optional library: pip install 'rmtdist[excel]'. Or save "
                "the sheet as CSV."
            ) from None
        try:
            with open_bytes(path) as file:
                require_room(_unpacked_size(file), f"unpacking {path}")
                sheet = _chosen(CalamineWorkbook.from_filelike(file), name, path)
            require_room(_BYTES_A_CELL * sheet.height * sheet.width, f"reading {path}")
            self._text = _as_text(sheet)
        except CalamineError as error:
            raise InputError(
                f"{path} cannot be read as a workbook ({error}). Save it again, or as CSV."
            ) from None
        super().__init__(path)

    def _open_bytes(self) -> io.BytesIO:
        return io.BytesIO(self._text)


def _unpacked_size(file: IO[bytes]) -> int:
    try:
        with zipfile.ZipFile(file) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:  # .xls is not packed
        return 0
    finally:
        file.seek(0)


def _chosen(workbook: Any, name: str | None, path: Location) -> Any:
    names = workbook.sheet_names
    sheet_named = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if name is not None:
        if name not in names:
            raise InputError(f"{path} has no sheet {name!r}. Its sheets are {listing(names)}.")
        return sheet_named(name)
    sheets = [sheet for sheet in map(sheet_named, names) if sheet.height]
    if not sheets:
        raise InputError(f"{path} is empty.")
    if len(sheets) > 1:
        raise InputError(
            f"{path} has the sheets {listing(sheet.name for sheet in sheets)}. Pick one with "
            "--variable, or save it alone."
        )
    return sheets[0]


def _as_text(sheet: Any) -> bytes:
    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])  # so that messages give the sheet's row numbers
    rows = ([_cell(value) for value in row] for row in sheet.to_python())
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    """A spreadsheet has no integers, but ids and years should not end in .0."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if whole else value
