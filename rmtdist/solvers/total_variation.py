"""The proximal operator of total variation, by flows on the edges."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, triu
from scipy.sparse.csgraph import connected_components

from rmtdist.checks import positive_number
from rmtdist.data.graphs import Graph, open_graph
from rmtdist.errors import ConvergenceError, InputError
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.progress import stage
from rmtdist.tiles.flows import even_out, levels_after, smooth_chain

_BYTES_AN_EDGE, _BYTES_A_NODE = 100, 80
_FEWEST_STEPS, _MOST_STEPS = 30, 1_000_000


class Edges(NamedTuple):
    ends: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, graph: Graph, memory: Memory) -> Edges:
        _require_room(graph.n, graph.n_edges, memory)
        upper = triu(graph.to_scipy(), format="coo")
        return cls(np.column_stack(upper.coords).astype(np.int32), upper.data)

    @classmethod
    def of_grid(cls, shape: tuple[int, ...], memory: Memory) -> Edges:
        """Each entry of an array, joined to the next along each axis."""
        n = int(np.prod(shape))
        _require_room(n, len(shape) * n, memory)
        places = np.arange(n, dtype=np.int32).reshape(shape)
        along = (np.moveaxis(places, axis, 0) for axis in range(len(shape)))
        ends = np.concatenate([np.column_stack([a[:-1].ravel(), a[1:].ravel()]) for a in along])
        ends = ends[np.argsort(ends[:, 0], kind="stable")]
        return cls(ends, np.ones(len(ends)))

    def slopes(self, values: np.ndarray) -> np.ndarray:
        return values[self.ends[:, 0]] - values[self.ends[:, 1]]

    def improving_flows(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """Flows within the weights that leave ever more even levels; those levels; the steps."""
        rates = 1 / np.bincount(self.ends.ravel())[self.ends].sum(axis=1)
        flows, ahead = np.zeros((2, len(rates)))
        age = done = 0
        while done < _MOST_STEPS:
            steps = max(_FEWEST_STEPS, done // 4)
            age = even_out(values, *self, rates, flows, ahead, age, steps)
            done += steps
            yield flows, levels_after(values, self.ends, flows), done


def _require_room(n: int, edges: int, memory: Memory) -> None:
    Budget.of(memory).require(
        n * _BYTES_A_NODE + edges * _BYTES_AN_EDGE, f"the flows on {edges:,} edges"
    )


def finite_values(values: ArrayLike, name: str, n: int | None = None) -> np.ndarray:
    """A float64 copy, with ``n`` values in a row if that is given."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
        raise InputError(f"{name} must be an array of numbers; got {array.dtype} {array.shape}.")
    if n is not None and array.shape != (n,):
        raise InputError(f"{name} must be {n:,} numbers in a row; got the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds missing or infinite values. Fill them first.")
    return array.astype(np.float64, order="C")


def total_variation_prox(
    values: ArrayLike, alpha: float, graph: Any = None, *, tol: float = 1e-8, memory: Memory = None
) -> np.ndarray:
    """The w that minimises ``½ ‖w - values‖² + alpha Σ A_ij |w_i - w_j|``, summed over edges.

    Without a ``graph`` the edges join neighbours along each axis of ``values``. With one, the
    values follow ``open_graph(graph).nodes``. ``tol`` bounds the duality gap as a share of the
    objective, and the squared distance to the solution is at most twice that gap. Along one axis
    the solution is exact.
    """
    alpha, tol = positive_number("alpha", alpha), positive_number("tol", tol)
    graph = None if graph is None else open_graph(graph, memory=memory)
    given = finite_values(values, "values", graph.n if graph else None)
    # A large offset would drown the differences in rounding, and extreme units their squares.
    centre = np.median(given)
    unit = math.ldexp(1, math.frexp(abs(given - centre).max())[1] - 1)
    centred = (given.ravel() - centre) / unit
    most = 2 * abs(centred).sum() + 1  # no edge carries this much
    if graph is None and given.size == max(given.shape):
        _require_room(given.size, 0, memory)
        return smooth_chain(centred, min(alpha / unit, most)).reshape(given.shape) * unit + centre
    edges = Edges.of(graph, memory) if graph else Edges.of_grid(given.shape, memory)
    edges = edges._replace(weights=(alpha / unit * edges.weights.astype(float)).clip(max=most))
    with stage("Smoothing") as advance:
        for flows, levels, steps in edges.improving_flows(centred):
            flat = _flattened(edges, flows, levels)
            slopes = edges.slopes(flat)
            variation = edges.weights @ abs(slopes)
            gap = variation - flows @ slopes + np.sum((flat - levels) ** 2) / 2
            objective = variation + np.sum((flat - centred) ** 2) / 2
            solution = flat.reshape(given.shape) * unit + centre
            if gap <= tol * objective:
                return solution
            advance(note=f"step {steps:,}, gap {gap / objective:.0e} of {tol:.0e}")
    raise ConvergenceError(
        f"After {steps:,} steps the gap is {gap / objective:.1e}, above tol={tol:g}. Raise tol.",
        solution,
    )


def _flattened(edges: Edges, flows: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Nodes that an unfilled edge joins have one level in the end, so give them their mean."""
    joined = edges.ends[abs(flows) < edges.weights]
    links = coo_array((np.ones(len(joined)), tuple(joined.T)), shape=2 * levels.shape)
    piece = connected_components(links, directed=False)[1]
    return (np.bincount(piece, levels) / np.bincount(piece))[piece]
