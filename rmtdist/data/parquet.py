"""Parquet files, and folders of them."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rmtdist.data.choice import ColumnChoice
from rmtdist.data.chunks import CHUNK_BYTES, chunk_rows, lazy_rows
from rmtdist.data.columns import ColumnPlan
from rmtdist.data.limits import while_room
from rmtdist.data.objects import own_ids
from rmtdist.data.stored import keep_stream
from rmtdist.data.table import Table, listing, matrix_shape
from rmtdist.errors import InputError
from rmtdist.storage import Location, opened, within

_HEAD_ROWS = 1000
_WITHOUT_NAN = ("BOOLEAN", "INT32", "INT64")
# A row group is read whole, so larger ones are decoded once, in batches, to a temporary file.
_LARGEST_GROUP_BYTES = 4 * CHUNK_BYTES


def read_parquet(path: Location, *, label: str | None, choice: ColumnChoice) -> Table:
    files = parquet_files(path.resolve())
    schema = schema_of(files[0])
    groups = _row_groups(files, schema)
    n = sum(group.rows for group in groups)
    matrix_shape((n, len(schema)), np.dtype(float))
    described = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in described if isinstance(name, str)]
    head = _head(groups, [name for name in schema.names if name not in index])
    vectors = {f.name: head[f.name] for f in head.schema if f.name != label and _is_vector(f.type)}
    widths = {name: max(1, len(column[0].values or ())) for name, column in vectors.items()}
    flat = _flattened(head, widths)
    plan = ColumnPlan(flat.to_pandas(ignore_metadata=True), label=label, choice=choice)

    numeric = [flat.schema.field(j) for j in plan.numeric]
    values = np.empty((n, 0))
    if numeric:
        dtype = np.result_type(*{field.type.to_pandas_dtype() for field in numeric})
        if dtype.kind != "f" and any(group.may_miss for group in groups):
            dtype = np.dtype(np.float64)
        rows = _Rows([field.name for field in numeric], widths, dtype)
        values = rows.matrix(groups)
    names = [flat.column_names[j] for j in plan.kept]
    kept = _whole_columns(files, names + index, widths)
    ids = _stored_ids(kept, index, described if len(files) == 1 else [])
    return plan.finish(values, [kept[name] for name in names], ids)


@dataclass(frozen=True)
class _Group:
    file: Location
    number: int
    rows: int
    may_miss: bool  # whole numbers or booleans that have gaps need a floating-point type

    def batches(self, rows: int, columns: list[str]) -> Iterator[pa.Table]:
        with open_parquet(self.file, buffer_size=1 << 16) as file:
            for batch in file.iter_batches(rows, [self.number], columns, use_threads=False):
                yield pa.table(batch)


@dataclass(frozen=True)
class _Rows:
    names: list[str]
    widths: dict[str, int]
    dtype: np.dtype

    def matrix(self, groups: list[_Group]) -> Any:
        shape = sum(group.rows for group in groups), len(self.names)
        row_bytes = shape[1] * self.dtype.itemsize
        if max(group.rows for group in groups) * row_bytes > _LARGEST_GROUP_BYTES:
            if self.widths:
                return keep_stream(self.blocks(groups), shape, self.dtype)
            return keep_stream(self.columns(groups), shape, self.dtype, fortran=True)
        runs: dict[int, list[_Group]] = {}
        start = first = 0
        for group in groups:
            if start + group.rows - first > chunk_rows(row_bytes):
                first = start
            runs.setdefault(first, []).append(group)
            start += group.rows
        return lazy_rows(_Runs(self, runs), shape, self.dtype, edges=[*runs, start])

    def columns(self, groups: list[_Group]) -> Iterator[np.ndarray]:
        """One column after another: reading them side by side would buffer a page of each."""
        files = {file: _metadata(file) for file in dict.fromkeys(g.file for g in groups)}
        for name, file in itertools.product(self.names, files):
            with open_parquet(file, metadata=files[file]) as parquet:
                for batch in parquet.iter_batches(CHUNK_BYTES // 8, columns=[name]):
                    yield batch[0].to_numpy(zero_copy_only=False).astype(self.dtype)

    def blocks(self, groups: list[_Group]) -> Iterator[np.ndarray]:
        rows = chunk_rows(len(self.names) * self.dtype.itemsize)
        stored = _stored_names(self.names, self.widths)
        for group in groups:
            for batch in group.batches(rows, stored):
                flat = _flattened(batch, self.widths).select(self.names)
                columns = [column.to_numpy() for column in flat.columns]
                yield np.array(columns, dtype=self.dtype).T


@dataclass(frozen=True, eq=False)
class _Runs:
    rows: _Rows
    runs: dict[int, list[_Group]]

    def __call__(self, start: int, stop: int) -> np.ndarray:
        return np.concatenate(list(self.rows.blocks(self.runs[start])))


@contextmanager
def open_parquet(path: Location, **options: Any) -> Iterator[pq.ParquetFile]:
    with opened(path) as source, pq.ParquetFile(source, pre_buffer=False, **options) as file:
        yield file


def schema_of(path: Location) -> pa.Schema:
    with open_parquet(path) as file:
        return file.schema_arrow


def _metadata(path: Location) -> pq.FileMetaData:
    with open_parquet(path) as file:
        return file.metadata


def parquet_files(path: Location) -> list[Location]:
    if path.is_file():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in (".parquet", ".pq")
        and file.is_file()
        and not any(part.startswith(("_", ".")) for part in within(path, file).parts)
    ]
    if not files:
        raise InputError(f"{path} holds no Parquet file. Name a file.")
    # part.2 comes before part.10
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def _row_groups(files: list[Location], schema: pa.Schema) -> list[_Group]:
    groups = []
    for file in files:
        metadata = _metadata(file)
        if not metadata.schema.to_arrow_schema().equals(schema):
            raise InputError(
                f"{file} and {files[0]} differ in their columns or types. Keep one table a folder."
            )
        columns = range(metadata.num_columns)
        whole = [j for j in columns if metadata.schema.column(j).physical_type in _WITHOUT_NAN]
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            statistics = (group.column(j).statistics for j in whole)
            may_miss = any(each is None or each.null_count != 0 for each in statistics)
            if group.num_rows:
                groups.append(_Group(file, number, group.num_rows, may_miss))
    return groups


def _head(groups: list[_Group], names: list[str]) -> pa.Table:
    """The first rows, a few columns at a time, since each open column holds a page."""
    parts: list[pa.Table] = []
    for group in groups:
        columns = []
        with open_parquet(group.file, buffer_size=1 << 16) as file:
            for j in range(0, len(names), 32):
                some = names[j : j + 32]
                batches = file.iter_batches(_HEAD_ROWS, [group.number], some, use_threads=False)
                columns += next(batches).select(some).columns
        parts.append(pa.table(columns, names=names))
        if sum(map(len, parts)) >= _HEAD_ROWS:
            break
    return pa.concat_tables(parts)


def _is_vector(kind: pa.DataType) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists) and (
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def _flattened(table: pa.Table, widths: dict[str, int]) -> pa.Table:
    """One column for each entry of a column of vectors, such as embeddings."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name not in widths:
            columns[name] = (
                column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column
            )
            continue
        vectors = column.combine_chunks()
        if (vectors.value_lengths().fill_null(0).to_numpy() != widths[name]).any():
            raise InputError(
                f"The lists in column {name!r} differ in length, or some are missing. Give every "
                f"row {widths[name]} values, or remove the column."
            )
        entries = vectors.flatten().to_numpy(zero_copy_only=False).reshape(-1, widths[name])
        columns |= {f"{name}[{i}]": entry for i, entry in enumerate(entries.T.copy())}
    return pa.table(columns)


def _stored_names(names: list[str], widths: dict[str, int]) -> list[str]:
    stems = ((name, name.rpartition("[")[0]) for name in names)
    return list(dict.fromkeys(stem if stem in widths else name for name, stem in stems))


def _whole_columns(files: list[Location], names: list[str], widths: dict[str, int]) -> pd.DataFrame:
    if not names:
        return pd.DataFrame()
    stored = _stored_names(names, widths)

    def batches() -> Iterator[pa.Table]:
        for file in files:
            with open_parquet(file) as parquet:
                yield from map(pa.table, parquet.iter_batches(columns=stored, use_threads=False))

    parts = while_room(batches(), f"holding the columns {listing(names, 3)}")
    return _flattened(pa.concat_tables(parts), widths).select(names).to_pandas(ignore_metadata=True)


def _stored_ids(kept: pd.DataFrame, index: list[str], described: list[Any]) -> pd.Index | None:
    """The index that pandas saved, as columns or as a range."""
    if index:
        ids = kept.set_index(index).index
        return ids if ids.is_unique else None  # the files of a folder may each count from 0
    if described:
        return own_ids(pd.RangeIndex(*(described[0][key] for key in ("start", "stop", "step"))))
    return None
