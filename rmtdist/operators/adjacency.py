"""A graph's adjacency matrix as an operator."""

import math
from typing import Any

import numpy as np

from rmtdist.data.graphs import Graph, open_graph
from rmtdist.data.graphs.adjacency import STRIP_ENTRIES
from rmtdist.data.graphs.subgraphs import punctured
from rmtdist.operators.options import checked_dtype
from rmtdist.operators.planning import ON_DISK, RESIDENT
from rmtdist.operators.sparse import SparseOperator, SparsePanels
from rmtdist.runtime.memory import Budget, Memory, format_size
from rmtdist.runtime.plan import Plan

_USUAL_BYTES_PER_NODE = 200
_FLOPS_WORTH_OF_ONE_ENTRY = 20_000  # over a solve: each pass waits on memory for it


def adjacency_matrix(
    graph: Any, *, keep_edges: float = 1.0, seed: int = 0, dtype: Any = None, memory: Memory = None
) -> SparseOperator:
    """The symmetric adjacency of anything that `open_graph` takes, in float32 unless asked.

    ``keep_edges`` keeps each edge with that probability, and rescales nothing.
    """
    thinned = punctured(open_graph(graph, memory=memory), keep_edges, seed, memory)
    return graph_operator(thinned, memory, dtype=checked_dtype(dtype) or "float32")


def graph_operator(
    graph: Graph,
    memory: Memory,
    *,
    dtype: str = "float32",
    solver_bytes: int = _USUAL_BYTES_PER_NODE,
    other_bytes: int = 0,
) -> SparseOperator:
    """Plan the strips beside what a solver and its caller need, in bytes for each node."""
    budget, n, entries = Budget.of(memory), graph.n, 2 * graph.n_edges
    crew, itemsize = budget.crew, np.dtype(dtype).itemsize
    entry_bytes = 4 + graph.weighted * itemsize
    size, description = (
        entries * entry_bytes + 4 * n,
        f"graph of {n:,} nodes and {graph.n_edges:,} edges",
    )
    reading = math.ceil(crew.threads / crew.processes) * min(entries, STRIP_ENTRIES) * entry_bytes
    vectors = n * (solver_bytes + other_bytes)
    budget.require(vectors + reading, f"a {description}")
    room = budget.worker_spare * crew.processes - vectors * (
        crew.processes / 4 if crew.remote else 1
    )
    already_held = graph.adjacency.in_memory and not crew.remote
    resident = graph.adjacency.in_memory or size <= 0.8 * room
    held = (0 if already_held else size / crew.processes) if resident else reading
    beside = 0 if crew.remote else held
    plan = Plan(
        description,
        RESIDENT if resident else ON_DISK,
        f"its edges take {format_size(size)}, {'which fits' if resident else 'too much to hold'}",
        budget,
        memory=int(budget.in_use + max(held, beside + vectors)),
        disk=0 if graph.adjacency.in_memory else size,
        flops=_FLOPS_WORTH_OF_ONE_ENTRY * (entries + 10 * n) * solver_bytes / 128,
        workspace=int(budget.spare - beside - n * other_bytes),
    )
    return SparseOperator(SparsePanels(lambda: graph.adjacency, n, entries, dtype, plan))
