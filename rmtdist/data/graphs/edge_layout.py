"""How a text file of edges is laid out. A table's rules would take some edges for titles."""

import re
from collections.abc import Iterable, Sequence

from rmtdist.data.columns import MISSING
from rmtdist.data.graphs.ids import SHEET_ERROR, are_exceptions
from rmtdist.data.layout import Layout, Row, decimal_mark, first_records, split_line, usual_width
from rmtdist.errors import InputError
from rmtdist.storage import Location

ANY_COMMENT = rf"[ \t]*(?!{SHEET_ERROR})[#%]"
_SPACED_COMMENT = r"[ \t]*[#%](?!\w)"  # among text ids, #word is a hashtag
_END_NAMES = ("source|src|from|head|origin|start", "target|tgt|dst|dest|destination|to|tail|end")
_END_NAME = r"(?i):?(?:node[ _.-]?)?(?:{})(?:[ _.-]?node)?(?:[ _.-]?(?:id|name))?"
_PAIRED_NAMES = r"(?i)(.+?)(?:[ _.-]?1\n\1[ _.-]?2|[ _.-]?a\n\1[ _.-]?b)|u\nv|i\nj"
_FEWEST_COLUMNS_OF_A_MATRIX = 5
_FEWEST_ROWS_OF_A_CUT_MATRIX = 10

is_number = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?").fullmatch


class MatrixLayout(Layout):
    """An adjacency matrix, with the nodes' names in its first row and column."""


class BipartiteLayout(Layout):
    """KONECT's bipartite graphs, whose two columns each number their own nodes from 1."""


def named_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """The columns whose names say that they hold the two ends, such as source and target."""
    sources, targets = (
        [j for j, name in enumerate(names) if re.fullmatch(_END_NAME.format(words), name)]
        for words in _END_NAMES
    )
    if sources and targets:
        return sources[0], targets[0]
    paired = (j for j in range(len(names) - 1) if _are_paired(names[j], names[j + 1]))
    return next(((j, j + 1) for j in paired), None)


def edge_layout(
    lines: Iterable[str], path: Location, *, columns: Sequence[str | int] | None
) -> Layout:
    remarks: dict[int, str] = {}
    kind = Layout

    def without_comments() -> Iterable[str]:
        nonlocal kind
        for number, line in enumerate(lines):
            if number == 0 and re.match(r"%\s*bip\s", line):
                kind = BipartiteLayout
            if re.match(_SPACED_COMMENT, line):
                remarks.pop(number - 1, None)  # only the last of a run can be a header
                remarks[number], line = line.lstrip("#% \t"), "\n"
            yield line

    records = first_records(without_comments())
    plain = [(number, text) for number, text in records if not re.match(ANY_COMMENT, text)]
    separator = _separator([text for _, text in plain or records])
    numeric = _mostly_numbers([split_line(text, separator)[0] for _, text in plain])
    if numeric:
        remarks |= {n: text.lstrip("#% \t") for n, text in records if re.match(ANY_COMMENT, text)}
    split = [(n, split_line(text, separator)) for n, text in (plain if numeric else records)]
    split = [(number, row) for number, row in split if any(row)]
    if not split:
        raise InputError(f"{path} has no edges. Give two nodes on each line.")
    numbers, rows = zip(*split, strict=True)
    if _is_counts_line(rows):
        return Layout(separator, ".", rows[0] + ["weight"], False, numbers[0] + 1, ANY_COMMENT)
    width = usual_width(rows)
    start, header = _find_start(rows, width, columns or (), quoted=records[-1][1][0] == '"')
    skipped = numbers[start] + (header is not None)
    if header is None:
        above = [text for number, text in sorted(remarks.items()) if number < skipped]
        header = _commented_header(above[-1], separator, width) if above else None
    body = [row for number, row in split if number >= skipped and len(row) == width]
    if columns is None and header and _names_its_rows(header, body):
        kind = MatrixLayout
    elif columns is None and not (header and named_ends(header)):
        _refuse_matrix(header, body, path)
    names = header or [f"column {j + 1}" for j in range(width)]
    comment = ANY_COMMENT if numeric else _SPACED_COMMENT
    decimal = decimal_mark([row[2:] for row in body], separator, path)
    return kind(separator, decimal, names, header is not None, skipped, comment)


def stated_counts(layout: Layout) -> tuple[int, int] | None:
    """The nodes and edges that the first line of a Gset file states."""
    if layout.has_header or not layout.names[0].isdecimal():
        return None
    return int(layout.names[0]), int(layout.names[1])


def _is_counts_line(rows: Sequence[Row]) -> bool:
    first, *rest = rows
    if len(first) != 2 or not all(map(str.isdecimal, first)) or not rest:
        return False
    return usual_width(rest) == 3 and _mostly_numbers([row[-1] for row in rest])


def _separator(lines: list[str]) -> str:
    lines = [line.partition("\n")[0] for line in lines[len(lines) // 3 :]]

    def rows_with(separator: str) -> list[Row]:
        return [row for line in lines if len(row := split_line(line, separator)) > 1]

    def numbered(separator: str) -> int:
        return sum(all(map(is_number, row[:2])) for row in rows_with(separator))

    # Files of numbers alone mix tabs and blanks.
    if (tabbed := rows_with("\t")) and all(is_number(cell) for row in tabbed for cell in row):
        return " "
    # Blanks also occur inside names, so they must give more pairs of numbers than a mark does.
    for separator in "\t;,|":
        if len(rows_with(separator)) > len(lines) / 2:
            return " " if numbered(" ") > max(numbered(separator), len(lines) / 2) else separator
    return " " if rows_with(" ") else ","


def _find_start(
    rows: Sequence[Row], width: int, wanted: Sequence[str | int], *, quoted: bool
) -> tuple[int, Row | None]:
    """The first row below any title, and the names in it if it is a header."""
    for i, row in enumerate(rows):
        body = [below for below in rows[i + 1 :] if len(below) == width]
        names = [row[0].lstrip("#"), *row[1:]]
        if len(row) == width - 1 and body:
            if not any(below[-1] for below in body):  # the rows end with a separator
                names = [*names, ""]
            elif quoted and len({below[0] for below in body if below[0].isdecimal()}) == len(body):
                names = ["", *names]  # R's row numbers
        if _names_ends(names, body, wanted):
            return (i, names) if len(names) == width else (i, None)
        if len(row) == width and sum(map(bool, row)) > 1:
            if not any(map(is_number, row)) and body and _names_ends(body[0], body[1:], wanted):
                continue
            if _names_numbers(names, body):
                return i, names
            return (i if is_number(row[0]) else 0), None
        if is_number(row[0]) or (row[0] == "" and any(map(is_number, row))):
            return i, None
    return 0, None


def _names_ends(row: Row, body: list[Row], wanted: Sequence[str | int]) -> bool:
    if wanted and all(name in row and not is_number(str(name)) for name in wanted):
        return True
    if (ends := named_ends(row)) is None:
        return False
    first, second = (row[j] for j in ends)
    if not _are_paired(first, second):
        return True
    # node1 and node2 are ids if node3 follows.
    alike = re.compile(rf"{re.escape(first[:-1])}(?:\d+|[A-Za-z])" if first[:-1] else "[a-z]")
    return not any(alike.fullmatch(below[j]) for below in body for j in ends)


def _are_paired(first: str, second: str) -> bool:
    return bool(re.fullmatch(_PAIRED_NAMES, f"{first}\n{second}")) and not is_number(first)


def _names_numbers(row: Row, body: list[Row]) -> bool:
    """Whether the row has words above columns of numbers, or is the header that pandas writes."""
    if len(row) > 2 and row == ["", *map(str, range(len(row) - 1))]:
        return True
    if any(map(is_number, row)):
        return False
    return any(
        (name not in MISSING or j == 0) and _mostly_numbers([below[j] for below in body])
        for j, name in enumerate(row)
    )


def _mostly_numbers(cells: list[str]) -> bool:
    return are_exceptions(sum(not is_number(cell) for cell in cells), len(cells))


def _commented_header(remark: str, separator: str, width: int) -> Row | None:
    rows = (split_line(remark, each) for each in (separator, " "))
    return next((row for row in rows if len(row) == width and named_ends(row)), None)


def _names_its_rows(header: Row, body: list[Row]) -> bool:
    """Whether the header repeats the first column, of which ``body`` may hold only the start."""
    nodes, firsts = header[1:], [row[0] for row in body]
    if len(header) < _FEWEST_COLUMNS_OF_A_MATRIX and all(map(is_number, nodes)):
        return False  # it may be a few edges, as pandas saves them
    enough = len(firsts) >= min(len(nodes), _FEWEST_ROWS_OF_A_CUT_MATRIX)
    return len(nodes) > 1 and enough and nodes[: len(firsts)] == firsts[: len(nodes)]


def _refuse_matrix(header: Row | None, body: list[Row], path: Location) -> None:
    if not body or len(body[0]) < 3:
        return
    wide = len(body[0]) >= _FEWEST_COLUMNS_OF_A_MATRIX and all(map(is_number, body[0][1:]))
    symmetric = body == [list(column) for column in zip(*body, strict=True)]
    loopless = symmetric and all(row[i] == "0" for i, row in enumerate(body))
    if wide or loopless or (header and header[1:] == [row[0] for row in body]):
        raise InputError(
            f"{path} looks like a matrix or a table of numbers, not a list of edges. Save an "
            "adjacency matrix with the nodes' names in its first row and column, or as .npy, .npz "
            "or Matrix Market; if these are edges, say which two columns hold the nodes, as in "
            "columns=(1, 2)."
        )
