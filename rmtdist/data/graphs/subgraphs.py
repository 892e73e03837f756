"""A graph with fewer edges, or some of its components, made strip by strip within the budget."""

from dataclasses import replace

import numpy as np

from rmtdist.checks import positive_number, whole_number
from rmtdist.data.graphs.adjacency import Adjacency, cut_strips
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.workspace import VectorWriter, Workspace
from rmtdist.runtime.memory import Memory
from rmtdist.tiles.graph_rows import keep_entries
from rmtdist.tiles.hashing import stream_key


def punctured(graph: Graph, keep_edges: float, seed: int, memory: Memory) -> Graph:
    """Each edge kept with probability ``keep_edges``, by the seed and its two nodes alone."""
    keep, seed = (
        positive_number("keep_edges", keep_edges, most=1),
        whole_number("seed", seed, least=0),
    )
    if keep == 1:
        return graph
    return replace(graph, adjacency=_filtered(graph, np.ones(graph.n, bool), keep, seed, memory))


def component_graph(graph: Graph, component: int, memory: Memory) -> Graph:
    members = graph.component == component
    if members.all():
        return graph
    return Graph(graph.nodes[members], _filtered(graph, members, 1.0, 0, memory))


def _filtered(
    graph: Graph, members: np.ndarray, keep: float, seed: int, memory: Memory
) -> Adjacency:
    entries = 2 * graph.n_edges
    in_memory = keep * entries * 4 * (1 + graph.weighted) <= 2 * Workspace.of(memory).held
    columns = VectorWriter(np.int32, entries, in_memory=in_memory)
    weights = VectorWriter(np.float32, entries, in_memory=in_memory) if graph.weighted else None
    numbers = np.where(members, np.cumsum(members, dtype=np.int32) - 1, np.int32(-1))
    counts, key = np.zeros(graph.n + 1, np.int64), stream_key(seed, "edges")
    for rows in graph.strips:
        strip = graph.adjacency.read(rows)
        counts[rows.start + 1 : rows.stop + 1], kept, values = keep_entries(
            rows.start, *strip, numbers, keep, key
        )
        columns.add(kept)
        if weights:
            weights.add(values)
    offsets = np.cumsum(counts[np.append(True, members)])
    stored_offsets = VectorWriter(np.int64, len(offsets), in_memory=in_memory)
    stored_offsets.add(offsets)
    return Adjacency(
        stored_offsets.finish(),
        columns.finish(),
        weights.finish() if weights else None,
        cut_strips(offsets),
    )
