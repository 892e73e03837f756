"""A text file as blocks of whole rows, tidied for the parser only where they need it."""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterator
from typing import IO, Any, TextIO

import numpy as np

from rmtdist.data.layout import Layout, ends_inside_quotes
from rmtdist.errors import InputError
from rmtdist.storage import Location

LONGEST_LINE = 50_000_000
_LINE_END = re.compile(b"[\n\r]")

type OpenBytes = Callable[[], IO[bytes]]


def with_short_lines(file: IO[bytes], path: Location) -> IO[bytes]:
    """The same bytes, until a line passes the limit. Whatever reads by lines is then bounded."""
    return io.BufferedReader(_ShortLines(file, path), 1 << 16)


def as_text(file: IO[bytes]) -> TextIO:
    return io.TextIOWrapper(file, encoding="utf-8-sig")


def row_blocks(open_bytes: OpenBytes, layout: Layout, size: int) -> Iterator[bytes]:
    """Whole rows, without the empty ones. Arrow's own streaming reads far ahead."""
    done = yield from _clean_blocks(open_bytes, layout, size)
    if done is not None:
        with as_text(open_bytes()) as file:
            for _ in range(done):
                file.readline()
            yield from _tidied_blocks(file, layout, size)


def runaway_quote(block: bytes, separator: str) -> str | None:
    """The start of a cell whose stray quote is closed by another, rows further down."""
    mark = re.escape(separator).encode()
    for cell in re.finditer(rb'(?m)(?:^|%b)("(?:[^"]|"")*+")' % mark, block):
        following = block[cell.end() : cell.end() + 1]
        if b"\n" in cell[1] and following not in f"{separator} \r\n".encode():
            return cell[1].splitlines()[0].decode()
    return None


class _ShortLines(io.RawIOBase):
    def __init__(self, file: Any, path: Location) -> None:
        self._file, self._path, self._length = file, path, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: 1 << 18]
        count = self._file.readinto(view)
        self._length = 0 if _LINE_END.search(view[:count]) else self._length + count
        if self._length > LONGEST_LINE:
            raise InputError(
                f"{self._path} has a line of more than {LONGEST_LINE // 10**6} MB, the most that "
                "is read. If it really is a table, save it as .npy or Parquet."
            )
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def _clean_blocks(
    open_bytes: OpenBytes, layout: Layout, size: int
) -> Generator[bytes, None, int | None]:
    """Blocks as they lie in the file, until one needs tidying: then the lines before it."""
    done = layout.skipped
    if layout.comment or layout.separator == " ":
        return done
    with open_bytes() as file:
        above = b"".join(file.readline(size) for _ in range(done))
        if above.count(b"\n") != done or above.count(b"\r") != above.count(b"\r\n"):
            return done
        while block := file.read(size):
            block += (rest := file.readline(size))
            if len(rest) == size or not (lines := _clean_lines(block, layout.separator)):
                return done
            done += lines
            yield block
    return None


def _tidied_blocks(file: TextIO, layout: Layout, size: int) -> Iterator[bytes]:
    empty_row = re.compile(f"\n[ \t{layout.separator}]*(?=\n)")
    while text := file.read(size):
        text += file.readline()
        if layout.comment and ("#" in text or "%" in text):
            text = re.sub(f"\n{layout.comment}.*", "\n", f"\n{text}")
        if '"' in text:
            text = _with_quotes_closed(text, file)
        if layout.separator == " ":
            text = _with_single_blanks(text)
        text = text.replace("\N{MINUS SIGN}", "-")
        yield empty_row.sub("", f"\n{text}\n").encode()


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
