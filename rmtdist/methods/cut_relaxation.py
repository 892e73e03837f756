"""The Goemans-Williamson relaxation in low rank, and the eigenvalue bound that certifies it.

A cut with signs y weighs (1ᵀA1 - yᵀAy) / 4. The relaxation gives each node a unit vector in place
of a sign. If A + diag(z) is positive semidefinite, neither exceeds (1ᵀA1 + Σz) / 4.
"""

import math
from typing import NamedTuple

import numpy as np

from rmtdist.data.graphs import Graph
from rmtdist.operators import diagonal
from rmtdist.operators.sparse import SparseOperator
from rmtdist.runtime.progress import stage
from rmtdist.solvers.eigenvalue_floor import eigenvalue_floor
from rmtdist.tiles.cuts import RANK_MULTIPLE, repel_rows
from rmtdist.tiles.lanes import aligned_empty, widest

_FLOAT32 = np.dtype(np.float32)
_MOMENTUM = 0.85
_MOST_ROUNDS = 6
_NODES_FOR_THE_LEAST_RANK = 10_000
_MOST_SWEEPS_A_ROUND = 3000
_FIRST_GAIN = 3e-4  # of a sweep, as a share of the gap allowed, at which to try for a certificate
_SMALLEST_SCALE = 0.1  # of the total weight: a signed graph's largest cut may be 0


class Relaxation(NamedTuple):
    vectors: np.ndarray
    value: float
    dual: np.ndarray
    upper_bound: float
    closed: bool
    """Whether the bound is within the tolerance of the value."""
    passes: int


def relax(
    graph: Graph,
    adjacency: SparseOperator,
    strengths: np.ndarray,
    tol: float,
    most_rank: int,
    rng: np.random.Generator,
) -> Relaxation:
    """``strengths`` are the sums of the sizes of each node's weights."""
    total, size = graph.degrees.sum(), strengths.sum()
    scales = np.divide(1, strengths, out=np.zeros(graph.n), where=strengths > 0)
    normalized = adjacency.scaled(np.sqrt(scales))
    vectors = _widened(np.empty((graph.n, 0), _FLOAT32), 1.0, rng)
    tensions, dual, passes = np.zeros(graph.n), strengths, 0
    # Some optimum has a rank under √(2n). A much smaller one usually comes close enough.
    most_rank = min(most_rank, math.isqrt(2 * graph.n) + RANK_MULTIPLE)
    with stage("Solving the relaxation") as advance:
        for attempt in range(_MOST_ROUNDS):
            narrow = attempt or graph.n > _NODES_FOR_THE_LEAST_RANK
            if narrow and vectors.shape[1] + RANK_MULTIPLE <= most_rank:
                vectors = _widened(vectors, 0.3 if attempt else 1.0, rng)
            least_gain = _FIRST_GAIN * tol * size / 4 / 4**attempt
            passes += _ascend(graph, scales, vectors, tensions, least_gain)
            value = _relaxed_cut(adjacency, vectors, total)
            allowed = tol * max(value, _SMALLEST_SCALE * size / 2)
            if (total + dual.sum()) / 4 > value + allowed:
                # Shifting each node by its strength keeps hubs from widening the spectrum.
                shifts = tensions * scales
                floor, steps = eigenvalue_floor(
                    normalized + diagonal(shifts), 1 + shifts.max(), 3 * allowed / size, rng
                )
                dual, passes = min(dual, tensions - floor * strengths, key=np.sum), passes + steps
            bound = float(total + dual.sum()) / 4
            advance(note=f"between {value:.6g} and {bound:.6g}")
            if closed := bound <= value + allowed:
                break
    return Relaxation(vectors, value, dual, bound, bool(closed), passes)


def _widened(vectors: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Unit rows with further random columns, whose length is about ``size`` beside the others."""
    n, rank = vectors.shape
    wider = aligned_empty((n, rank + RANK_MULTIPLE), _FLOAT32)
    rng.standard_normal(dtype=np.float32, out=wider)
    wider *= size / math.sqrt(RANK_MULTIPLE)
    wider[:, :rank] = vectors
    wider /= np.sqrt(np.vecdot(wider, wider))[:, None]
    return wider


def _ascend(
    graph: Graph, scales: np.ndarray, vectors: np.ndarray, tensions: np.ndarray, least_gain: float
) -> int:
    """Sweep until one gains next to nothing. Returns how many that took."""
    width, sweeps, gain = widest(_FLOAT32), 0, np.inf
    while gain > least_gain and sweeps < _MOST_SWEEPS_A_ROUND:
        sweeps += 1
        gain = sum(
            repel_rows(
                rows.start, *graph.adjacency.read(rows), scales, vectors, _MOMENTUM, tensions, width
            )
            for rows in graph.strips
        )
    return sweeps


def _relaxed_cut(adjacency: SparseOperator, vectors: np.ndarray, total: float) -> float:
    """In float64, and with rows of exactly unit length, so that it is a true lower bound."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))[:, None]
    parts = (vectors[:, start : start + 8] / lengths for start in range(0, vectors.shape[1], 8))
    return float(total - sum(np.vdot(part, adjacency @ part) for part in parts)) / 4
