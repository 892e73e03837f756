"""Delimited text, parsed by Arrow a block at a time. Samples and labels both come through here."""

import csv
import gzip
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rmtdist.data.binary import open_bytes
from rmtdist.data.columns import FALSE, LOOKS_NUMERIC, MISSING, TRUE, StrayTextError
from rmtdist.data.layout import Layout, find_layout, split_line
from rmtdist.data.limits import while_room
from rmtdist.data.lines import as_text, row_blocks, runaway_quote, with_short_lines
from rmtdist.errors import InputError
from rmtdist.storage import Location

BLOCK_CHARACTERS = 4_000_000
_PARSERS = 2  # about as fast as one thread can read the text and store the numbers
_WIDE = 1000
_IN_NUMBERS = b"0123456789.,;\t-"


class DelimitedFile:
    """A CSV, TSV or blank-separated file, gzipped or not. Columns go by position."""

    def __init__(
        self, path: Location, judge: Callable[[Iterable[str], Location], Layout] = find_layout
    ) -> None:
        self.path = path
        with as_text(self._open_lines()) as file:
            try:
                self.layout = judge(file, path)
            except csv.Error as error:
                raise InputError(f"{path} is not a table ({error}). Check its quotes.") from None

    @property
    def size(self) -> int | None:
        """The bytes of text, unless they would have to be unpacked to tell."""
        with self._open_bytes() as file:
            return None if isinstance(file, gzip.GzipFile) else file.seek(0, os.SEEK_END)

    def head(self) -> pa.Table:
        """The first block, each column in the type that its cells suggest."""
        for block in self._blocks():
            if len(table := self._parse(block, None)):
                return table
        raise InputError(f"{self.path} has no rows of data, only {self.layout.names[:8]}.")

    def tables(
        self, types: Mapping[int, pa.DataType], advance: Callable[[int], None] | None = None
    ) -> Iterator[pa.Table]:
        """The given columns, block by block. ``advance`` is told the bytes of each block."""
        parsing: deque[Future[pa.Table]] = deque()
        # Each parser needs a few kilobytes a column.
        parsers = _PARSERS if len(self.layout.names) < 10 * _WIDE else 1
        with ThreadPoolExecutor(parsers) as pool:
            for block in self._blocks():
                if advance:
                    advance(len(block))
                parsing.append(pool.submit(self._parse, block, types))
                if len(parsing) > parsers:
                    yield parsing.popleft().result()
            while parsing:
                yield parsing.popleft().result()

    def frame(self) -> pd.DataFrame:
        """The whole file in memory, without its empty columns."""
        self.head()
        names = self.layout.names
        blocks = self.tables(dict.fromkeys(range(len(names)), pa.string()))
        table = pa.concat_tables(while_room(blocks, f"holding {self.path}"))
        columns = [self.typed(column) for column in table.columns]
        frame = pd.concat(columns, axis=1, keys=names)
        return frame.loc[:, frame.notna().any().to_numpy() & ~frame.columns.duplicated()]

    def typed(self, text: pa.ChunkedArray) -> pd.Series:
        """Text as numbers if nothing is lost that way: ids such as 007 stay text."""
        text = pc.utf8_trim_whitespace(text)
        if pc.any(pc.equal(text, "")).as_py():
            text = pc.if_else(pc.equal(text, ""), None, text)
        first = (cell for cell in text[:100].drop_null().to_pylist() if cell not in MISSING)
        if not all(re.fullmatch(LOOKS_NUMERIC, cell) for cell in first):
            return text.to_pandas()
        plain = pc.replace_substring(text, ",", ".") if self.layout.decimal == "," else text
        numbers = pc.if_else(pc.is_in(plain, pa.array(MISSING)), None, plain)
        if not pc.any(pc.match_substring_regex(text, r"^(0\d|\d{19})")).as_py():
            for kind in (pa.int64(), pa.float64()):
                try:
                    return numbers.cast(kind).to_pandas()
                except pa.ArrowInvalid:
                    continue
        return text.to_pandas()

    def stray_text(self, position: int, value: str) -> InputError:
        place, line = self._find(self._holding([position], value))
        cells = [cell for cell in split_line(line, self.layout.separator) if cell not in MISSING]
        if len(cells) > 2 and not any(re.fullmatch(LOOKS_NUMERIC, cell) for cell in cells):
            return InputError(
                f"{place} has words where the table has numbers: {line.strip()[:60]!r}. If it "
                "gives units or repeats the header, remove it. If it is the header, remove the "
                "rows above it."
            )
        return StrayTextError(place, self.layout.names[position], position, value)

    def place_of(self, positions: Sequence[int], value: str) -> str:
        """The file and the first line that has ``value`` in one of these columns."""
        return self._find(self._holding(positions, value))[0]

    def _holding(self, positions: Sequence[int], value: str) -> Callable[[str], bool]:
        def holds_it(line: str) -> bool:
            cells = split_line(line, self.layout.separator) if value in line else []
            return any(cells) and any(cells[j : j + 1] == [value] for j in positions)

        return holds_it

    def _open_bytes(self) -> IO[bytes]:
        return open_bytes(self.path)

    def _open_lines(self) -> IO[bytes]:
        return with_short_lines(self._open_bytes(), self.path)

    def _blocks(self) -> Iterator[bytes]:
        size = BLOCK_CHARACTERS * (1 + (len(self.layout.names) >= _WIDE))
        return row_blocks(self._open_lines, self.layout, size)

    def _parse(self, block: bytes, types: Mapping[int, pa.DataType] | None) -> pa.Table:
        ragged = []

        def on_ragged(row: arrow_csv.InvalidRow) -> str:
            if row.text.lstrip().startswith("#"):
                return "skip"
            ragged.append(row)
            return "error"

        named = {str(j): kind for j, kind in (types or {}).items()}
        nulls, trues, falses = _special_words(block, wide=len(self.layout.names) >= _WIDE)
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(
                    column_names=[str(j) for j in range(len(self.layout.names))],
                    block_size=len(block) + 1,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.layout.separator, invalid_row_handler=on_ragged
                ),
                arrow_csv.ConvertOptions(
                    column_types=named,
                    include_columns=list(named),
                    null_values=nulls,
                    true_values=trues,
                    false_values=falses,
                    decimal_point=self.layout.decimal,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if ragged:
                raise self._ragged(ragged[0]) from None
            if cell := re.search(r"column #(\d+).*invalid value '(.*)'", str(error), re.DOTALL):
                raise self.stray_text(int(cell[1]), cell[2].strip()) from None
            raise
        if b'"' in block and len(table) < block.strip().count(b"\n") + 1:
            self._refuse_runaway_quote(block)
        return table

    def _refuse_runaway_quote(self, block: bytes) -> None:
        if start := runaway_quote(block, self.layout.separator):
            raise InputError(
                f"{self._find(lambda line: start in line)[0]} opens a quote that runs on into "
                f"later rows: {start[:60]!r}. Close or remove the quote."
            )

    def _ragged(self, row: arrow_csv.InvalidRow) -> InputError:
        words = row.text.split("\n")[0].split()
        place, _ = self._find(lambda line: line.split() == words)
        return InputError(
            f"{place} has {row.actual_columns} cells where the table has {row.expected_columns}: "
            f"{row.text[:60]!r}. Correct or remove it."
        )

    def _find(self, is_it: Callable[[str], bool]) -> tuple[str, str]:
        """The place of the first such row, for a message, and its text."""
        with as_text(self._open_lines()) as file:
            for number, line in enumerate(file, 1):
                if number > self.layout.skipped and is_it(line):
                    if self.layout.comment and re.match(self.layout.comment, line):
                        continue
                    return f"{self.path}, line {number:,}", line
        return str(self.path), ""


def _special_words(block: bytes, *, wide: bool) -> list[list[str]]:
    """For missing, true and false. Arrow indexes them for each column, so few is fast."""
    # Arrow trims the blanks around numbers, but not around words.
    forms = ("{}", " {}", "{} ", " {} ") if b" " in block else ("{}",)
    kinds = [list(MISSING), list(TRUE), list(FALSE)]
    if wide:
        letters = block.translate(None, _IN_NUMBERS)
        kinds = [
            [word for word in words if word.encode().translate(None, _IN_NUMBERS) in letters]
            for words in kinds
        ]
    return [[form.format(word) for word in words for form in forms] for words in kinds]
