"""From the relaxation's vectors to a cut: random hyperplanes, and then flips of single nodes."""

from typing import NamedTuple

import numpy as np

from rmtdist.data.graphs import Graph
from rmtdist.operators.sparse import SparseOperator
from rmtdist.runtime.progress import stage
from rmtdist.tiles.cuts import flip_rows

_HYPERPLANES, _IN_A_PASS = 64, 8
_MOST_SWEEPS, _SWEEPS_A_NODE = 1000, 10
_HOTTEST, _COLDEST = 0.4, 0.06  # in units of a usual node's field
_NEGLIGIBLE_GAIN = 1e-12  # of a node's strength: rounding must not flip a node for ever


class Search(NamedTuple):
    signs: np.ndarray
    rounded_cuts: np.ndarray
    passes: int


def search(
    graph: Graph,
    adjacency: SparseOperator,
    strengths: np.ndarray,
    vectors: np.ndarray,
    rng: np.random.Generator,
) -> Search:
    """The best rounded cut, improved by annealing. No single flip improves the answer."""
    total, best = graph.degrees.sum(), np.ones(graph.n)
    cuts: list[float] = []
    for _ in range(_HYPERPLANES // _IN_A_PASS):
        normals = rng.standard_normal((vectors.shape[1], _IN_A_PASS), np.float32)
        trials = np.copysign(1.0, vectors @ normals, dtype=np.float64)
        found = (total - np.einsum("ij,ij->j", trials, adjacency @ trials)) / 4
        if found.max() > max([0, *cuts]):  # with negative weights, cutting nothing may be best
            best = trials[:, found.argmax()].copy()
        cuts.extend(found)
    plain, annealed = _Flips(graph, adjacency, best), _Flips(graph, adjacency, best)
    # Among random neighbours, a node's field is about its strength over the root of their number.
    counts = np.concatenate([np.diff(graph.adjacency.read(rows).offsets) for rows in graph.strips])
    field = np.median(strengths[counts > 0] / np.sqrt(counts[counts > 0]))
    sweeps = min(_MOST_SWEEPS, _SWEEPS_A_NODE * graph.n)
    # One run of draws, read from a new place at each sweep, costs far less than fresh ones.
    draws = rng.standard_exponential(2 * graph.n + _MOST_SWEEPS)
    starts = rng.integers(graph.n + _MOST_SWEEPS, size=sweeps)
    with stage("Flipping nodes", sweeps) as advance:
        for heat, start in zip(np.linspace(_HOTTEST, _COLDEST, sweeps), starts, strict=True):
            annealed.sweep(heat * field * draws[start : start + graph.n])
            advance()
    for flips in (plain, annealed):
        while flips.sweep(-_NEGLIGIBLE_GAIN * strengths):
            pass
    signs = max(plain, annealed, key=lambda flips: flips.gained).signs
    return Search(
        signs, np.array(cuts), _HYPERPLANES // _IN_A_PASS + plain.sweeps + annealed.sweeps
    )


class _Flips:
    def __init__(self, graph: Graph, adjacency: SparseOperator, signs: np.ndarray) -> None:
        self.signs, self.gained, self.sweeps = signs.copy(), 0.0, 0
        self._graph, self._fields = graph, np.ascontiguousarray(adjacency @ signs)

    def sweep(self, losses: np.ndarray) -> float:
        read = self._graph.adjacency.read
        gain = sum(
            flip_rows(rows.start, *read(rows), self.signs, self._fields, losses)
            for rows in self._graph.strips
        )
        self.gained, self.sweeps = self.gained + gain, self.sweeps + 1
        return gain
