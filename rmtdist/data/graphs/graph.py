"""The graph that every reader and model returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from rmtdist.data.graphs.adjacency import Adjacency
from rmtdist.tiles.edges import join_components, number_components

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Cleaning:
    """How the edges as given differ from the graph's."""

    loops: int = 0
    zero_weights: int = 0
    repeats: int = 0
    reciprocal_arcs: int = 0
    one_way_arcs: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An undirected graph without loops or repeated edges. Row i belongs to ``nodes[i]``."""

    nodes: pd.Index
    """The source's own ids."""
    adjacency: Adjacency
    cleaned: Cleaning = field(default_factory=Cleaning)
    truth: np.ndarray | None = None
    """The known class of each node."""
    source: str | None = None
    """The path, for a file."""
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    """What else the source says of each node."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """The columns or attributes of the edges that were not used, each with the reason."""

    @property
    def n(self) -> int:
        return len(self.nodes)

    @property
    def n_edges(self) -> int:
        return self.adjacency.columns.shape[0] // 2

    @property
    def weighted(self) -> bool:
        return self.adjacency.weights is not None

    @cached_property
    def signed(self) -> bool:
        """Whether any weight is negative."""
        parts = (self.adjacency.read(rows).weights for rows in self.strips if self.weighted)
        return any(weights is not None and weights.min(initial=0) < 0 for weights in parts)

    @property
    def strips(self) -> list[range]:
        """The rows of each strip of the symmetric adjacency."""
        return self.adjacency.strips

    @cached_property
    def degrees(self) -> np.ndarray:
        """The total weight of each node's edges, in float64."""
        degrees = np.zeros(self.n)
        for rows in self.strips:
            offsets, _, weights = self.adjacency.read(rows)
            part = degrees[rows.start : rows.stop]
            part[:] = np.diff(offsets)
            if weights is not None:
                filled = part > 0
                part[filled] = np.add.reduceat(weights, offsets[:-1][filled], dtype=np.float64)
        return degrees

    @cached_property
    def component(self) -> np.ndarray:
        """Each node's connected component: 0 is the largest, and ties go by first node."""
        labels = np.arange(self.n, dtype=np.int32)
        for rows in self.strips:
            offsets, columns, _ = self.adjacency.read(rows)
            join_components(labels, rows.start, offsets, columns)
        number_components(labels)
        by_size = np.argsort(-np.bincount(labels), kind="stable")
        return np.argsort(by_size).astype(np.int32)[labels]

    @property
    def cleaning(self) -> dict[str, int]:
        """What was dropped or merged, and how many nodes are left without an edge."""
        linked = (np.diff(self.adjacency.read(rows).offsets) for rows in self.strips)
        return vars(self.cleaned) | {
            "isolated_nodes": self.n - int(sum(map(np.count_nonzero, linked)))
        }

    def to_scipy(self, *, dtype: DTypeLike = np.float64) -> csr_array:
        """A copy of the whole adjacency, in memory."""
        return self.adjacency.to_scipy(dtype)

    def __repr__(self) -> str:
        edges = f"{self.n_edges:,} {'weighted ' * self.weighted}edges"
        notes = [f"{name}={count:,}" for name, count in self.cleaning.items() if count]
        notes += [f"{name!r} set aside ({reason})" for name, reason in self.set_aside.items()]
        return f"<Graph: {', '.join([f'{self.n:,} nodes', edges, *notes])}>"
