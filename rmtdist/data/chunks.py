"""Lazy arrays whose tasks each fetch a range of rows."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rmtdist.data.table import matrix_shape

CHUNK_BYTES = 16_000_000

ReadRows = Callable[[int, int], np.ndarray]


def chunk_rows(row_bytes: int, multiple: int = 1) -> int:
    """Rows in a chunk of the usual size, as a multiple of the file's own chunks."""
    return max(1, CHUNK_BYTES // max(1, row_bytes * multiple)) * multiple


def row_edges(n: int, rows: int) -> list[int]:
    return [*range(0, n, rows), n]


def lazy_rows(
    read: ReadRows,
    shape: tuple[int, ...],
    dtype: np.dtype,
    *,
    multiple: int = 1,
    edges: Sequence[int] | None = None,
) -> Any:
    """A Dask matrix, in native byte order, of the samples that ``read(start, stop)`` returns."""
    n, p = matrix_shape(shape, dtype)
    dtype = dtype.newbyteorder("=")
    edges = edges or row_edges(n, chunk_rows(p * dtype.itemsize, multiple))
    tasks = [(_Fetch(read, dtype), *rows) for rows in itertools.pairwise(edges)]
    return _assemble(tasks, edges, p, dtype)


def held_rows(matrix: np.ndarray) -> Any:
    """A Dask matrix of views; ``from_array`` would copy and hash the whole."""
    edges = row_edges(len(matrix), chunk_rows(matrix[0].nbytes))
    views = [matrix[start:stop] for start, stop in itertools.pairwise(edges)]
    return _assemble(views, edges, matrix.shape[1], matrix.dtype)


def lazy_blocks(block: Callable[[slice, slice], np.ndarray], edges: Sequence[int]) -> Any:
    """A symmetric float64 Dask matrix; ``block`` is asked for the upper triangle only."""
    import dask.array as da

    name = f"symmetric-{uuid.uuid4().hex}"
    spans = [slice(*span) for span in itertools.pairwise(edges)]
    graph: dict[Any, Any] = {}
    for i, j in itertools.combinations_with_replacement(range(len(spans)), 2):
        graph[name, j, i] = np.transpose, (name, i, j)
        graph[name, i, j] = block, spans[i], spans[j]
    return da.Array(graph, name, (tuple(np.diff(edges).tolist()),) * 2, meta=np.empty((0, 0)))


class _Fetch:
    def __init__(self, read: ReadRows, dtype: np.dtype) -> None:
        self.read, self.dtype = read, dtype

    def __call__(self, start: int, stop: int) -> np.ndarray:
        return np.ascontiguousarray(self.read(start, stop), self.dtype).reshape(stop - start, -1)


def _assemble(tasks: Sequence[Any], edges: Sequence[int], p: int, dtype: np.dtype) -> Any:
    import dask.array as da

    # A fresh name, or a cluster could answer for a rewritten file from what it has kept.
    name = f"samples-{uuid.uuid4().hex}"
    graph = {(name, i, 0): task for i, task in enumerate(tasks)}
    chunks = tuple(np.diff(edges).tolist()), (p,)
    return da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))
