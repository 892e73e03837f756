"""Delimited text, parsed by Arrow a block at a time. Samples and labels both come through here."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rmtdist.data.binary import open_bytes
from rmtdist.data.columns import LOOKS_NUMERIC, MISSING, StrayTextError
from rmtdist.data.layout import Layout, ends_inside_quotes, find_layout, split_line
from rmtdist.errors import InputError
from rmtdist.storage import Location

BLOCK_CHARACTERS = 4_000_000
_PARSERS = 2  # about as fast as one thread can read the text and store the numbers
_WIDE = 1000
_NULLS = [*MISSING, *(f" {word}" for word in MISSING)]
_TRUE, _FALSE = ["True", "TRUE", "true"], ["False", "FALSE", "false"]


class DelimitedFile:
    """A CSV, TSV or blank-separated file, gzipped or not. Columns go by position."""

    def __init__(
        self, path: Location, judge: Callable[[Iterable[str], Location], Layout] = find_layout
    ) -> None:
        self.path = path
        with self._open() as file:
            try:
                self.layout = judge(file, path)
            except csv.Error as error:
                raise InputError(f"{path} is not a table ({error}). Check its quotes.") from None

    def head(self) -> pa.Table:
        """The first block, each column in the type that its cells suggest."""
        for block in self._blocks():
            if len(table := self._parse(block, None)):
                return table
        raise InputError(f"{self.path} has no rows of data, only {self.layout.names[:8]}.")

    def tables(self, types: Mapping[int, pa.DataType]) -> Iterator[pa.Table]:
        """The given columns, block by block."""
        parsing: deque[Future[pa.Table]] = deque()
        # Each parser needs a few kilobytes a column.
        parsers = _PARSERS if len(self.layout.names) < 10 * _WIDE else 1
        with ThreadPoolExecutor(parsers) as pool:
            for block in self._blocks():
                parsing.append(pool.submit(self._parse, block, types))
                if len(parsing) > parsers:
                    yield parsing.popleft().result()
            while parsing:
                yield parsing.popleft().result()

    def frame(self) -> pd.DataFrame:
        """The whole file in memory, without its empty columns."""
        self.head()
        names = self.layout.names
        table = pa.concat_tables(self.tables(dict.fromkeys(range(len(names)), pa.string())))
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

    def stray_text(self, position: int, value: str) -> StrayTextError:
        place = self.place_of([position], value)
        return StrayTextError(place, self.layout.names[position], position, value)

    def place_of(self, positions: Sequence[int], value: str) -> str:
        """The file and the first line that has ``value`` in one of these columns."""

        def holds_it(line: str) -> bool:
            cells = split_line(line, self.layout.separator) if value in line else []
            return any(cells) and any(cells[j : j + 1] == [value] for j in positions)

        return self._place(holds_it)

    def _open_bytes(self) -> Any:
        return open_bytes(self.path)

    def _open(self) -> TextIO:
        return io.TextIOWrapper(self._open_bytes(), encoding="utf-8-sig")

    def _blocks(self) -> Iterator[bytes]:
        """Whole rows, without the empty ones. Arrow's own streaming reads far ahead."""
        done = yield from self._clean_blocks()
        if done is not None:
            yield from self._tidied_blocks(done)

    @property
    def _block_size(self) -> int:
        return BLOCK_CHARACTERS * (1 + (len(self.layout.names) >= _WIDE))

    def _clean_blocks(self) -> Generator[bytes, None, int | None]:
        """Blocks as they lie in the file, until one needs tidying: then the lines before it."""
        done, size = self.layout.skipped, self._block_size
        if self.layout.comment or self.layout.separator == " ":
            return done
        with self._open_bytes() as file:
            above = b"".join(file.readline(size) for _ in range(done))
            if above.count(b"\n") != done or above.count(b"\r") != above.count(b"\r\n"):
                return done
            while block := file.read(size):
                block += (rest := file.readline(size))
                if len(rest) == size or not (lines := _clean_lines(block, self.layout.separator)):
                    return done
                done += lines
                yield block
        return None

    def _tidied_blocks(self, skipped: int) -> Iterator[bytes]:
        empty_row = re.compile(f"\n[ \t{self.layout.separator}]*(?=\n)")
        with self._open() as file:
            for _ in range(skipped):
                file.readline()
            while text := file.read(self._block_size):
                text += file.readline()
                if self.layout.comment and ("#" in text or "%" in text):
                    text = re.sub(f"\n{self.layout.comment}.*", "\n", f"\n{text}")
                if '"' in text:
                    text = _with_quotes_closed(text, file)
                if self.layout.separator == " ":
                    text = _with_single_blanks(text)
                text = text.replace("\N{MINUS SIGN}", "-")
                yield empty_row.sub("", f"\n{text}\n").encode()

    def _parse(self, block: bytes, types: Mapping[int, pa.DataType] | None) -> pa.Table:
        ragged = []

        def on_ragged(row: arrow_csv.InvalidRow) -> str:
            if row.text.lstrip().startswith("#"):
                return "skip"
            ragged.append(row)
            return "error"

        named = {str(j): kind for j, kind in (types or {}).items()}
        try:
            return arrow_csv.read_csv(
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
                    null_values=self._missing_words(block),
                    true_values=_TRUE,
                    false_values=_FALSE,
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

    def _missing_words(self, block: bytes) -> list[str]:
        """Arrow builds a table of these for each column, which dwarfs a wide table's numbers."""
        if len(self.layout.names) < _WIDE:
            return _NULLS
        letters = block.translate(None, b"0123456789.,;\t-")
        return [word for word in _NULLS if word.encode() in letters]

    def _ragged(self, row: arrow_csv.InvalidRow) -> InputError:
        words = row.text.split("\n")[0].split()
        return InputError(
            f"{self._place(lambda line: line.split() == words)} has {row.actual_columns} cells "
            f"where the table has {row.expected_columns}: {row.text[:60]!r}. Correct or remove it."
        )

    def _place(self, is_it: Callable[[str], bool]) -> str:
        with self._open() as file:
            for number, line in enumerate(file, 1):
                if number > self.layout.skipped and is_it(line):
                    if self.layout.comment and re.match(self.layout.comment, line):
                        continue
                    return f"{self.path}, line {number:,}"
        return str(self.path)


def _clean_lines(block: bytes, separator: str) -> int:
    """The number of lines, or 0 if any is empty, not ASCII, oddly ended or inside quotes."""
    if not block.isascii() or (b'"' in block and block.count(b'"') % 2):
        return 0
    codes = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    if b"\r" in block and np.count_nonzero(codes == 13) != np.count_nonzero(codes[ends - 1] == 13):
        return 0
    firsts = codes[np.append(0, ends[ends < len(codes) - 1] + 1)]
    return 0 if ((firsts <= ord(" ")) | (firsts == ord(separator))).any() else len(ends)


def _with_single_blanks(text: str) -> str:
    if text.isascii():
        # Most files are like that already, and splitting their lines costs more than parsing.
        codes = np.frombuffer(b"\n%b\n" % text.encode().removesuffix(b"\n"), np.uint8)
        gaps = codes <= ord(" ")
        if not (gaps[1:] & gaps[:-1]).any():
            return text.replace("\t", " ")
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def _with_quotes_closed(text: str, file: TextIO) -> str:
    """``text`` and the further lines of a quoted cell that it ends inside."""
    if text.count('"') % 2 == 0:
        return text
    opened = text.rfind("\n", 0, text.replace('""', "  ").rfind('"')) + 1
    record = text[opened:]
    while len(record) < csv.field_size_limit() + len(text) - opened and ends_inside_quotes(record):
        if not (line := file.readline()):
            break
        record += line
    return text[:opened] + record
