"""Functions of a set, which is given as a boolean mask, and their Lovász extension."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rmtdist.data.graphs import open_graph
from rmtdist.errors import InputError
from rmtdist.runtime.memory import Memory
from rmtdist.solvers.total_variation import Edges, finite_values
from rmtdist.tiles.flows import levels_after

type SetFunction = Callable[[np.ndarray], float]


class GraphCut:
    """The weight of the edges that leave a set of nodes, plus the ``costs`` of its members.

    ``graph`` is anything that `open_graph` takes. ``costs`` follow its ``nodes``, or are a mapping
    or Series by node id. A negative cost draws a node into the set.
    """

    def __init__(self, graph: Any, costs: Any, *, memory: Memory = None) -> None:
        graph = open_graph(graph, memory=memory)
        if isinstance(costs, Mapping | pd.Series):
            try:
                costs = [costs[node] for node in graph.nodes]
            except KeyError as error:
                raise InputError(f"The node {error} has no cost. Give each node one.") from None
        self.nodes, self.costs = graph.nodes, finite_values(costs, "costs", graph.n)
        self.edges = Edges.of(graph, memory)

    @property
    def whole(self) -> bool:
        """Whether every value is a whole number, so that a lower bound may be rounded up."""
        return not ((self.costs % 1).any() or (self.edges.weights % 1).any())

    def __call__(self, members: ArrayLike) -> float:
        inside = finite_values(members, "A set's mask", len(self.costs))
        return float(self.edges.weights @ abs(self.edges.slopes(inside)) + self.costs @ inside)

    def gains(self, order: np.ndarray) -> np.ndarray:
        turn = np.empty(len(finite_values(order, "The order", len(self.costs))))
        turn[order] = np.arange(len(order))
        # An edge is cut when its first end joins the set, and mended when its second does.
        flows = np.copysign(self.edges.weights, self.edges.slopes(turn))
        return levels_after(self.costs, self.edges.ends, flows)[order]


def greedy_vertex(function: SetFunction, order: np.ndarray) -> np.ndarray:
    """What each element adds to the function, when they join the set in this order."""
    if not callable(function):
        raise InputError(f"function must take a boolean mask; got a {type(function).__name__}.")
    if hasattr(function, "gains"):
        gains = function.gains(order)
    else:
        turn = np.argsort(order)
        values = [function(turn < count) for count in range(len(order) + 1)]
        gains = np.diff(finite_values(values, "The function's values", len(values)))
    vertex = np.empty(len(order))
    vertex[order] = finite_values(gains, "The function's gains", len(order))
    return vertex


class Extension(NamedTuple):
    value: float
    subgradient: np.ndarray


def lovasz_extension(function: SetFunction, point: ArrayLike) -> Extension:
    """The function's extension from masks to real vectors, which is convex if it is submodular.

    On the mask of a set S it is F(S) - F(∅). That of a graph's cut is the total variation.
    """
    point = finite_values(point, "point", np.size(point))
    vertex = greedy_vertex(function, np.argsort(-point, kind="stable"))
    return Extension(float(vertex @ point), vertex)
