"""One way in for every graph."""

from typing import Any

from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.matrices import read_matrix
from rmtdist.data.graphs.weights import Weight
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.runtime.memory import Memory


def open_graph(source: Any, *, weight: Weight = "auto", memory: Memory = None) -> Graph:
    """Open an adjacency matrix as a clean undirected graph."""
    if isinstance(source, Graph):
        return source
    return read_matrix(source, weight, Workspace.of(memory))
