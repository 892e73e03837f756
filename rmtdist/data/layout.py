"""How a text table is laid out, judged from its first lines."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rmtdist.data.columns import LOOKS_NUMERIC, MISSING, names_an_id
from rmtdist.data.limits import require_room
from rmtdist.errors import InputError
from rmtdist.storage import Location

Row = list[str]

_SEPARATORS = "\t;|, "  # in order of preference
_JUDGED_LINES = 200
_JUDGED_CHARACTERS = 100_000
_FEWEST_JUDGED_LINES = 20
_BYTES_A_COLUMN = 4000  # in the parser, and in the frame whose columns are judged
_BYTES_A_CHARACTER = 20  # once a line is split into cells
_TOO_MANY_FOR_CHANCE = 8
_is_number = re.compile(LOOKS_NUMERIC).fullmatch
_is_whole = re.compile(r"-?\d+").fullmatch
_has_decimal_comma = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?").fullmatch
_has_decimal_point = re.compile(r"[-+]?\d*\.\d+").fullmatch
_may_be_thousands = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}").fullmatch


@dataclass(frozen=True)
class Layout:
    separator: str  # " " stands for any run of blanks
    decimal: str
    names: list[str]  # "column 1", "column 2", ... where the file gives none
    has_header: bool
    skipped: int  # lines above the first row of data
    comment: str = ""  # a pattern that starts the lines to leave out, wherever they are


def split_line(line: str, separator: str) -> Row:
    if separator == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def find_layout(lines: Iterable[str], path: Location) -> Layout:
    numbered = first_records(lines)
    if not numbered:
        raise InputError(f"{path} is empty.")
    separator = _separator([text for _, text in numbered], path)
    split = [(number, split_line(text, separator)) for number, text in numbered]
    numbers, rows = zip(*[(n, row) for n, row in split if any(row)] or split, strict=True)
    width = usual_width(rows)
    start = _table_start(rows, width)
    first = _uncommented(rows[start], separator)
    body = [row for row in rows[start + 1 :] if len(row) == width]
    if len(first) == width - 1 and body:
        # R leaves the row names unnamed; otherwise the rows end with a separator.
        first = ["", *first] if any(row[-1] for row in body) else [*first, ""]
    first = first[:width]
    commented = rows[start][0].startswith("#") and not _is_data(first)
    has_header = len(first) == width and (commented or _is_header(first, body, separator, path))
    names = [f"column {j + 1}" for j in range(width)]
    if has_header:
        names = [first[0], *(first[j] or names[j] for j in range(1, width))]
    record = dict(numbered)[numbers[start]]
    skipped = numbers[start] + (record.count("\n") if has_header else 0)
    decimal = decimal_mark(body if has_header else [first, *body], separator, path)
    return Layout(separator, decimal, names, has_header, skipped)


def first_records(lines: Iterable[str]) -> list[tuple[int, str]]:
    """Lines that are not blank, each with its number from 0. A quoted cell may span several."""
    records: list[tuple[int, str]] = []
    size = 0
    longest = ""
    for number, line in enumerate(lines):
        if records and ends_inside_quotes(records[-1][1]):
            records[-1] = records[-1][0], records[-1][1] + line
        elif line.strip():
            records.append((number, line))
        size += len(line)
        if len(line) > _JUDGED_CHARACTERS:
            longest = max(longest, line, key=len)
            require_room(size, f"reading lines of {len(line):,} characters")
        enough = size > _JUDGED_CHARACTERS and number >= _FEWEST_JUDGED_LINES
        if enough or len(records) >= _JUDGED_LINES:
            break
    if longest:
        columns = max(map(longest.count, "\t;|,")) or longest.count(" ")
        needed = _BYTES_A_COLUMN * columns + _BYTES_A_CHARACTER * size
        require_room(needed, f"reading lines of {len(longest):,} characters")
    return records


def ends_inside_quotes(record: str) -> bool:
    """Whether a quote that opens a cell is still open. An inch mark inside a cell opens none."""
    return record.count('"') % 2 == 1 and bool(re.search(r'(?:^|[\t;|,])"(?:[^"]|"")*+\Z', record))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells in the later rows; the earlier ones may be a title."""
    later = [row for row in rows if row and not row[0].startswith("#")] or rows
    later = later[len(later) // 3 :]
    widths = Counter(map(len, later))
    return max(widths, key=lambda width: (widths[width], width))


def _separator(lines: list[str], path: Location) -> str:
    """The one that gives rows of equal length and, among those, the most numbers."""
    lines = [line for line in lines if not line.startswith("#")] or lines
    lines = lines[len(lines) // 3 :][-30:]
    scores = {}
    for separator in _SEPARATORS:
        if not any(separator in line.strip(" \n") for line in lines):
            continue
        try:
            rows = [split_line(line, separator) for line in lines]
        except csv.Error:  # a cell of several lines is in quotes only under the true separator
            continue
        width = usual_width(rows)
        even = [row for row in rows if len(row) == width]
        cells = [cell for row in even for cell in row[:200] if cell not in MISSING]
        numeric = sum(bool(_is_number(cell)) for cell in cells) / max(1, len(cells))
        if separator == " " and numeric <= 0.5 and ".csv" in path.name.lower():
            continue
        if width > 1 and (len(even) > len(rows) / 2 or numeric > 0.5):
            # Blanks also occur inside cells, so they must do clearly better.
            scores[separator] = numeric - (0.25 if separator == " " else 0.0)
    return max(scores, key=scores.__getitem__, default="\t")


def _is_data(row: Row) -> bool:
    filled = [cell for cell in row if cell not in MISSING]
    return sum(bool(_is_number(cell)) for cell in filled) > len(filled) / 2


def _table_start(rows: Sequence[Row], width: int) -> int:
    """The first row that is not a title or a comment. A row of numbers is never skipped."""
    if padded := _padded_title_rows(rows, width):
        return padded
    for i, (row, below) in enumerate(itertools.pairwise(rows)):
        filled = sum(map(bool, row))
        above_names = not _is_data(below) and len(below) >= width - 1 and all(below[1:-1])
        if row[0].startswith("#") and not (width > 1 and row[0] == "#" and len(row) == width):
            names = _uncommented(row, " ")
            if len(names) == width > 1 and _is_data(below) and not below[0].startswith("#"):
                return i
            continue
        if _is_data(row) and not below[0].startswith("#"):
            return i
        title = bool(row[0]) and filled <= width / 2 and (above_names or filled == 1 < width - 1)
        fits = len(row) == width or (len(row) == width + 1 and not row[-1])
        lacks_one = len(row) == width - 1 > 1 and len(below) == width and _has_numbers(below)
        if (fits or lacks_one) and not title:
            return i
    return len(rows) - 1


def _padded_title_rows(rows: Sequence[Row], width: int) -> int:
    """How many half-empty rows, such as ``Year,2024,,``, stand above a full row of words."""
    count = next((i for i, row in enumerate(rows) if sum(map(bool, row)) > width / 2), 0)
    if count == 0 or count + 1 == len(rows) or len(names := rows[count]) != width:
        return 0
    are_words = not any(name in MISSING or _is_number(name) for name in names)
    return count if are_words and _is_data(rows[count + 1]) and names[0][0] != "#" else 0


def _has_numbers(row: Row) -> bool:
    return any(map(_is_number, row))


def _uncommented(row: Row, separator: str) -> Row:
    """``numpy.savetxt`` puts ``# `` before its header."""
    if row[0] == "#" and separator == " " and len(row) > 1:
        return row[1:]
    return [row[0].removeprefix("# "), *row[1:]]


def _is_header(first: Row, body: list[Row], separator: str, path: Location) -> bool:
    if not body:
        return not _is_data(first)
    columns = list(zip(*body, strict=True))
    numeric = [j for j, column in enumerate(columns) if _is_data(list(column))]
    words = [j for j in numeric if first[j] not in MISSING and not _is_number(first[j])]
    whole = [j for j in numeric if _is_whole(first[j])]
    named = len(words) > len(numeric) / 2 or len(words) == len(whole) == len(numeric) / 2
    if words and (named or names_an_id(first[0])):
        return True
    texts = [j for j in set(range(len(columns))) - set(numeric) if any(columns[j])]
    if any(names_an_id(first[j]) and (first[j] or j == 0) for j in texts):
        return True
    if first[0] == "" and all(columns[0]) and len(set(columns[0])) == len(body) and all(first[1:]):
        return _is_whole(columns[0][0]) is not None
    # A word that a column of repeating categories never uses again is its name.
    categories = [j for j in texts if len(set(columns[j])) <= len(body) / 2]
    distinct = len({first[j] for j in whole}) == len(numeric)
    if categories and distinct and not any(first[j] in columns[j] for j in categories):
        return True
    numbers = sorted(set(numeric) - set(words))
    return _numbers_are_names(
        [first[j] for j in numbers], [[row[j] for j in numbers] for row in body], separator, path
    )


def _numbers_are_names(first: Row, body: list[Row], separator: str, path: Location) -> bool:
    """Positions, years or wavelengths: they rise along the row as no row of data does."""
    if len(first) < 2 or not _rises(first):
        return False
    if len(first) >= _TOO_MANY_FOR_CHANCE and len(body) > 1 and not any(map(_rises, body)):
        return True
    if not all(map(_is_whole, first)) or int(first[-1]) - int(first[0]) != len(first) - 1:
        return False
    whole = sum(bool(_is_whole(cell)) for row in body for cell in row) / (len(body) * len(first))
    if whole < 0.5 and first[0] in ("0", "1"):
        # Unless it is a series that starts on round values, such as t, cos(t).
        return len(first) > 2 or not _rises([first[0], *(row[0] for row in body)])
    if 1800 < int(first[0]) < 2200 and (whole < 0.5 or len(first) > 2):
        return True
    if first[0] == "0" and len(first) > 2 and separator == ",":
        raise InputError(
            f"The first row of {path} is {','.join(first)}, which could be data or the header "
            "that pandas writes. Replace it with column names, or put names above it."
        )
    return False


def _rises(row: Row) -> bool:
    try:
        values = [float(cell.replace(",", ".")) for cell in row]
    except ValueError:
        return False
    return all(a < b for a, b in itertools.pairwise(values))


def decimal_mark(rows: list[Row], separator: str, path: Location) -> str:
    cells = [cell for row in rows for cell in row[:200]]
    commas = [cell for cell in cells if "," in cell and _has_decimal_comma(cell)]
    points = [cell for cell in cells if "." in cell and _has_decimal_point(cell)]
    mark, marked = (",", commas) if len(commas) > len(points) else (".", points)
    # Semicolons go with decimal commas, and the other separators with decimal points.
    if marked and (mark == ",") != (separator == ";") and all(map(_may_be_thousands, marked)):
        raise InputError(
            f"In {path}, the {mark!r} in {marked[0]!r} could mark decimals or thousands. Save it "
            "with commas between cells, decimal points and no thousands separators."
        )
    return mark
