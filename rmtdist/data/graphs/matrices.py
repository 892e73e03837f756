"""Graphs from adjacency matrices. A clean CSR matrix is used where it lies."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from rmtdist.data.graphs.adjacency import Adjacency, cut_strips
from rmtdist.data.graphs.building import Arcs
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.weights import Weight, checked_weights, refuse_weight_name
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.errors import InputError
from rmtdist.runtime.tasks import Task, compute
from rmtdist.tiles.edges import survey_rows

_BYTES_AN_ENTRY = 32  # while SciPy converts a matrix


def read_matrix(matrix: Any, weight: Weight, space: Workspace) -> Graph:
    refuse_weight_name(weight)
    check_square(matrix.shape, space)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"An adjacency matrix holds real numbers, not {matrix.dtype}.")
    if not issparse(matrix) or matrix.format != "csr":
        matrix = _as_csr(matrix, space)
    adjacency = _in_place(matrix, weight, signed=space.signed)
    symmetric, loops, misplaced = _survey(adjacency)
    if misplaced:
        matrix = _as_csr(matrix, space)
        adjacency = _in_place(matrix, weight, signed=space.signed)
        symmetric, loops, _ = _survey(adjacency)
    nodes = pd.RangeIndex(matrix.shape[0])
    weights = adjacency.weights
    if symmetric and not loops and (weights is None or np.asarray(weights).all()):
        return Graph(nodes, adjacency)
    arcs = Arcs(space)
    for rows in adjacency.strips:
        offsets, columns, values = adjacency.read(rows)
        sources = np.repeat(np.arange(rows.start, rows.stop, dtype=np.int32), np.diff(offsets))
        kept = sources <= columns if symmetric else slice(None)
        arcs.add(sources[kept], columns[kept], None if values is None else values[kept])
    return Graph(nodes, *arcs.build(len(nodes), directed=not symmetric))


def read_labelled_matrix(frame: pd.DataFrame, weight: Weight, space: Workspace) -> Graph:
    if not frame.index.is_unique:
        raise InputError("The adjacency table repeats a node's name. Give each node one row.")
    try:
        ordered = frame.rename(columns=str)[frame.index.map(str)]
        values = ordered.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The adjacency table must hold numbers only ({error}).") from None
    return replace(read_matrix(values, weight, space), nodes=frame.index.to_flat_index())


def check_square(shape: tuple[int, ...], space: Workspace) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"An adjacency matrix is square, but this one has the shape {shape}. For a bipartite "
            "graph B, give [[0, B], [Bᵀ, 0]]; for edges, give one pair of nodes a row."
        )
    space.require_nodes(shape[0])


def _as_csr(matrix: Any, space: Workspace) -> csr_array:
    """A canonical copy. The caller's matrix is never changed."""
    entries = matrix.nnz if issparse(matrix) else int(np.count_nonzero(matrix))
    space.budget.require(entries * _BYTES_AN_ENTRY, "converting the matrix to CSR form")
    if not issparse(matrix) and (matrix.dtype == np.float16 or not matrix.dtype.isnative):
        matrix = matrix.astype(np.float64)
    try:
        copy = csr_array(matrix, copy=True)
        copy.check_format()
    except ValueError as error:
        raise InputError(f"The sparse matrix is damaged ({error}). Build it again.") from None
    copy.sum_duplicates()
    return copy


def _in_place(matrix: Any, weight: Weight, *, signed: bool) -> Adjacency:
    """The stored entries, which may still be asymmetric, zero or on the diagonal."""
    offsets, entries = matrix.indptr, matrix.indptr[-1]
    values, columns = matrix.data[:entries], matrix.indices[:entries]

    def place(entry: int) -> str:
        return f"Row {np.searchsorted(offsets, entry, 'right') - 1}, column {columns[entry]}"

    if weight is None:
        values = (values != 0) & (values == values)
    weights = None if (values == 1).all() else checked_weights(values, place, signed=signed)
    return Adjacency(offsets, np.ascontiguousarray(columns, np.int32), weights, cut_strips(offsets))


def _survey(adjacency: Adjacency) -> tuple[bool, int, int]:
    """Whether the matrix is symmetric, its loops, and its entries that are out of order."""
    n = adjacency.strips[-1].stop

    def survey(rows: range) -> tuple[np.uint64, int, int]:
        offsets, columns, weights = adjacency.read(rows)
        bits = np.empty(0, np.uint32) if weights is None else weights.view(np.uint32)
        return survey_rows(rows.start, n, offsets, columns, bits)

    tasks = [Task(partial(survey, rows)) for rows in adjacency.strips]
    found = compute(tasks, title="Checking the matrix", local=True)
    checksum, loops, misplaced = (sum(map(int, each)) for each in zip(*found, strict=True))
    return checksum % 2**64 == 0, loops, misplaced
