"""Operators from matrices that the user already has."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from rmtdist.data.graphs import Graph
from rmtdist.data.graphs.adjacency import Adjacency
from rmtdist.errors import InputError
from rmtdist.operators.adjacency import adjacency_matrix
from rmtdist.operators.algebra import Operator
from rmtdist.operators.layout import Block, Layout
from rmtdist.operators.options import checked_dtype
from rmtdist.operators.panels import PanelOperator, Recipe, Tile, dense_tiles
from rmtdist.operators.planning import Demand, checked_form, plan_panels
from rmtdist.operators.sparse import SparseOperator, SparsePanels
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.tasks import Task, stream
from rmtdist.tiles.products import DENSE_MULTIPLE

_SPAN = 1024
_SYMMETRY_IN_ROUNDING_UNITS = 1000
_FLOPS_TO_COMPUTE_A_LAZY_ENTRY = 1e4  # unknown, so assumed dearer than reading it back


def as_operator(
    matrix: Any, *, dtype: Any = None, memory: Memory = None, form: str | None = None
) -> Operator:
    """A symmetric NumPy, SciPy sparse or Dask array as an operator. Symmetry is checked here.

    Products are in float32 if the matrix is, else in float64. See `kernel_matrix` for the options.
    """
    if isinstance(matrix, Operator):
        return matrix
    if isinstance(matrix, Graph):
        return adjacency_matrix(matrix, dtype=dtype, memory=memory)
    matrix = matrix.data if hasattr(matrix, "dims") else matrix
    lazy, sparse = hasattr(matrix, "dask"), scipy.sparse.issparse(matrix)
    matrix = matrix if lazy or sparse else np.asarray(matrix)
    shape = matrix.shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"An operator needs a square matrix of real numbers; got {matrix.dtype} of shape "
            f"{shape}. For a table of samples, use kernel_matrix."
        )
    stored = np.dtype(np.float32 if matrix.dtype in (np.float16, np.float32) else np.float64)
    precision = np.dtype(checked_dtype(dtype) or stored)
    if sparse:
        return _from_sparse(scipy.sparse.csr_array(matrix, dtype=stored), precision)

    n, budget = shape[0], Budget.of(memory)
    entry_bytes = 4 * matrix.dtype.itemsize * lazy  # a block and its mirror, in pieces and joined
    room = 0.4 * max(budget.worker_spare, 0) * budget.crew.processes / budget.crew.threads
    layout = Layout.of(
        n,
        multiple=DENSE_MULTIPLE,
        span=_SPAN,
        threads=budget.crew.threads,
        group_rows=np.sqrt(room / max(entry_bytes, 1)),
    )
    chunk_bytes = np.prod(matrix.chunksize) * matrix.dtype.itemsize if lazy else 0
    demand = Demand(
        f"{n:,} × {n:,} matrix in {precision}",
        layout,
        bytes_per_entry=precision.itemsize,
        flops_per_entry=_FLOPS_TO_COMPUTE_A_LAZY_ENTRY if lazy else 100,
        per_thread=entry_bytes * layout.group_rows**2 + 2 * chunk_bytes + 32 * layout.span**2,
    )
    storage = plan_panels(demand, budget, checked_form(form))
    part = _parts_of(matrix, layout, lazy=lazy)
    tasks = [
        Task(partial(_asymmetry, block), (part(*block.groups), part(*block.groups[::-1])))
        for block in layout.blocks
    ]
    found = stream(tasks, title="Checking symmetry", wave=budget.crew.threads, local=not lazy)
    largest, worst = zip(*found, strict=True)
    gap, place = max(worst)
    _refuse_asymmetry(max(largest), gap, place, stored)

    def source(block: Block) -> tuple[Recipe, tuple[Any, ...]]:
        return partial(_copy_tiles, block, precision), (part(*block.groups),)

    return PanelOperator(layout, source, storage, precision)


def _parts_of(matrix: Any, layout: Layout, *, lazy: bool) -> Callable[[int, int], Any]:
    spans = [slice(group.start, min(group.stop, layout.n)) for group in layout.groups]
    if not lazy:
        return lambda i, j: matrix[spans[i], spans[j]]
    sizes = tuple(span.stop - span.start for span in spans)
    parts = matrix.rechunk((sizes, sizes)).to_delayed()
    return lambda i, j: parts[i, j]


def _from_sparse(matrix: scipy.sparse.csr_array, dtype: np.dtype) -> Operator:
    _refuse_non_finite(matrix.data)
    difference = abs(matrix - matrix.T).tocoo()
    if difference.nnz:
        worst = difference.data.argmax()
        place = int(difference.row[worst]), int(difference.col[worst])
        _refuse_asymmetry(abs(matrix.data).max(), difference.data[worst], place, matrix.dtype)
    return SparseOperator(
        SparsePanels(partial(Adjacency.of, matrix), matrix.shape[0], matrix.nnz, dtype, None)
    )


def _asymmetry(
    block: Block, upper: np.ndarray, lower: np.ndarray
) -> tuple[float, tuple[float, tuple[int, int]]]:
    """The largest entry of a block, and the largest difference from its mirror, with its place."""
    largest, worst = 0.0, (0.0, (0, 0))
    for rows, columns in block.tiles():
        here, there = block.local(rows, columns)
        difference = np.abs(np.subtract(upper[here, there], lower[there, here].T, dtype=np.float64))
        _refuse_non_finite(difference)
        i, j = np.unravel_index(difference.argmax(), difference.shape)
        worst = max(worst, (float(difference[i, j]), (rows[i], columns[j])))
        largest = max(largest, float(upper[here, there].max()), -float(upper[here, there].min()))
    return largest, worst


def _refuse_non_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("The matrix holds missing or infinite values. Fill them first.")


def _refuse_asymmetry(largest: float, gap: float, place: tuple[int, int], dtype: np.dtype) -> None:
    if gap > _SYMMETRY_IN_ROUNDING_UNITS * np.finfo(dtype).eps * largest:
        raise InputError(
            f"The matrix is not symmetric: entries {place} and {place[::-1]} differ by {gap:.3g}. "
            "If that is only rounding, pass (A + A.T) / 2."
        )


def _copy_tiles(block: Block, dtype: np.dtype, part: np.ndarray, *, keep: bool) -> Iterator[Tile]:
    for tile in dense_tiles(block, dtype, keep=keep):
        values, (out,) = part[block.local(tile.rows, tile.columns)], tile.arrays
        height, length = values.shape
        out[:height, :length], out[height:], out[:, length:] = values, 0, 0
        if tile.rows == tile.columns:
            out *= 0.5
        yield tile
