"""Graphs: from files, objects and random models to one clean sparse adjacency."""

from rmtdist.data.graphs.adjacency import Strip
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.models import block_model, planted_partition
from rmtdist.data.graphs.opening import open_graph

__all__ = ["Graph", "Strip", "block_model", "open_graph", "planted_partition"]
