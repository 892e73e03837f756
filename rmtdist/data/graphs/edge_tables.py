"""Text files, Parquet and data frames, behind one way to read columns a block at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rmtdist.data.columns import MISSING
from rmtdist.data.delimited import DelimitedFile
from rmtdist.data.graphs.edge_layout import BipartiteLayout
from rmtdist.errors import InputError
from rmtdist.storage import Location

_BLOCK_ROWS = 250_000


class EdgeTable:
    """One edge a row. Columns go by position."""

    source: str
    names: list[str]
    has_header: bool
    all_text = False  # whether numbers, too, come as text
    decimal = "."
    bipartite = False  # whether one id means two nodes, one in each column

    def blocks(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        raise NotImplementedError

    def place(self, row: int, positions: Sequence[int], value: str) -> str:
        """Where a value is, for a message."""
        return f"{self.source}, row {row:,} (from 0)"


class Cells:
    """Part of one column, which starts at row ``first``."""

    def __init__(self, table: EdgeTable, first: int, position: int, values: pa.Array) -> None:
        self._table, self._first, self._position = table, first, position
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        self.is_text = values.type in (pa.string(), pa.large_string(), pa.string_view())
        if self.is_text:
            values = values.cast(pa.large_string())
        self.values = pc.utf8_trim_whitespace(values) if table.all_text else values

    def place(self, index: int) -> str:
        value = str(self.values[index].as_py()).partition("\n")[0]
        return self._table.place(self._first + index, [self._position], value)

    def ids(self) -> pa.LargeStringArray:
        try:
            ids = self.values.cast(pa.large_string())
        except pa.ArrowException:
            raise InputError(
                f"{self.place(0)}: a node is a number or a name, not {self.values.type}."
            ) from None
        missing = pc.or_kleene(self.values.is_null(nan_is_null=True), pc.equal(ids, ""))
        if pc.any(missing).as_py():
            place = self.place(pc.index(missing, True).as_py())
            raise InputError(f"{place}: the edge lacks one of its nodes. Correct or remove it.")
        return ids

    def numbers(self) -> np.ndarray:
        """In float64, with NaN for missing values."""
        values = self.values
        if self.is_text and self._table.decimal == ",":
            values = pc.replace_substring(values, ",", ".")
        try:
            return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowException:
            text = values.to_pandas().astype(str)
        # NetworkX writes an edge's attributes as {'weight': 2.5}.
        numbers = pd.to_numeric(text.str.rstrip(",}"), errors="coerce").to_numpy(np.float64)
        stray = np.isnan(numbers) & (text.notna() & ~text.isin(MISSING)).to_numpy()
        if stray.any():
            first = int(stray.argmax())
            raise InputError(
                f"{self.place(first)}: {text[first][:60]!r} is not a number. Correct or remove it."
            )
        return numbers


def read_cells(table: EdgeTable, positions: Sequence[int]) -> Iterator[list[Cells]]:
    first = 0
    for block in table.blocks(positions):
        if len(block[0]):
            yield [Cells(table, first, *each) for each in zip(positions, block, strict=True)]
        first += len(block[0])


class TextEdges(EdgeTable):
    all_text = True

    def __init__(self, file: DelimitedFile) -> None:
        self._file, self.source = file, str(file.path)
        self.names, self.has_header = file.layout.names, file.layout.has_header
        self.decimal = file.layout.decimal
        self.bipartite = isinstance(file.layout, BipartiteLayout)

    def blocks(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        for table in self._file.tables(dict.fromkeys(positions, pa.string())):
            yield [table[str(j)].combine_chunks() for j in positions]

    def place(self, row: int, positions: Sequence[int], value: str) -> str:
        return self._file.place_of(positions, value)


class ParquetEdges(EdgeTable):
    def __init__(self, path: Location) -> None:
        from rmtdist.data.parquet import parquet_files, schema_of

        self._files, self.source = parquet_files(path), str(path)
        schema = schema_of(self._files[0])
        self.names = [name for name in schema.names if not name.startswith("__index_level_")]
        self.has_header = not all(map(str.isdecimal, self.names))

    def blocks(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        from rmtdist.data.parquet import open_parquet

        names = [self.names[j] for j in positions]
        for path in self._files:
            with open_parquet(path, buffer_size=1 << 16) as file:
                if not set(names) <= set(file.schema_arrow.names):
                    raise InputError(f"{path} lacks one of {names}. Keep one table a folder.")
                for batch in file.iter_batches(_BLOCK_ROWS, columns=names, use_threads=False):
                    yield [batch[name] for name in names]


class FrameEdges(EdgeTable):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self.source = frame, "The table of edges"
        self.names = [str(name) for name in frame.columns]
        self.has_header = not all(map(str.isdecimal, self.names))

    def blocks(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        for start in range(0, len(self._frame), _BLOCK_ROWS):
            yield [_as_arrow(self._frame.iloc[start : start + _BLOCK_ROWS, j]) for j in positions]


def _as_arrow(column: pd.Series) -> pa.Array:
    try:
        values = pa.array(column)
    except pa.ArrowException, OverflowError:  # numbers among names, say
        values = pa.array(column.astype("string"))
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
