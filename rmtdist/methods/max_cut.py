"""The largest cut of a graph, with a bound on how much larger any could be."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import positive_number, whole_number
from rmtdist.data.graphs import Graph, open_graph
from rmtdist.errors import InputError
from rmtdist.methods.cut_relaxation import Relaxation, relax
from rmtdist.methods.cut_search import search
from rmtdist.operators.adjacency import graph_operator
from rmtdist.operators.sparse import SparseOperator
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.eigenvalue_floor import PROBES
from rmtdist.tiles.cuts import RANK_MULTIPLE

_SMALLEST_TOL = 1e-6  # the vectors are in float32
_VECTOR_BYTES = 4 * RANK_MULTIPLE
_OTHER_BYTES = 8 * (5 * PROBES + 12)  # of a node: the blocks of the bound, and single numbers


def max_cut(
    graph: Any,
    *,
    tol: float = 1e-3,
    seed: int = 0,
    memory: Memory = None,
    weight: Any = "auto",
    columns: Any = None,
) -> xr.Dataset:
    """Split a graph's nodes in two, so that the edges between the sides weigh as much as possible.

    The result has ``side(node)``, the weight of that ``cut``, and an ``upper_bound`` on every cut.
    Weights may be negative.

    Parameters
    ----------
    graph, weight, columns
        As for `open_graph`.
    tol
        How far the bound may lie above the value of the Goemans-Williamson relaxation, as a share.
    memory
        A cap on the peak size of each process, such as ``"1GB"``.
    """
    parameters = {name: value for name, value in locals().items() if name != "graph"}
    if positive_number("tol", tol, most=1) < _SMALLEST_TOL:
        raise InputError(f"tol={tol:g} is lost in rounding. Give at least {_SMALLEST_TOL:g}.")
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    graph, adjacency, plan = _opened(graph, weight, columns, memory)
    with single_threaded_blas():
        strengths, whole = _survey(graph)
        # The old vectors are held while wider ones are made.
        most_rank = plan.workspace // (8 * graph.n)
        relaxation = relax(graph, adjacency, strengths, tol, most_rank, rng)
        found = search(graph, adjacency, strengths, relaxation.vectors, rng)
        side = found.signs != found.signs[0]
        across = np.where(side, adjacency @ ~side, adjacency @ side)
    cut = float(across[side].sum())
    result = xr.Dataset(
        {
            "side": ("node", side.astype(np.int8)),
            "cut": cut,
            "upper_bound": max(relaxation.upper_bound, cut),  # rounding may part them when equal
            "relaxed_cut": relaxation.value,
            "rounded_cut": ("hyperplane", found.rounded_cuts),
            "dual": ("node", relaxation.dual),
            "flip_loss": ("node", 2 * across - graph.degrees),
            "rank": relaxation.vectors.shape[1],
            "passes": relaxation.passes + found.passes,
        },
        {"node": ("node", graph.nodes)},
        describe("max_cut", parameters),
    )
    result.attrs |= {
        "summary": _summary(graph, side, cut, relaxation, whole=whole),
        "cleaning": graph.cleaning,
        "set_aside": graph.set_aside,
    }
    return result.assign_attrs(source=graph.source) if graph.source else result


def plan_max_cut(
    graph: Any, *, weight: Any = "auto", columns: Any = None, memory: Memory = None, **_: Any
) -> Plan:
    """What `max_cut` would need with these arguments."""
    return _opened(graph, weight, columns, memory)[2]


def _opened(
    source: Any, weight: Any, columns: Any, memory: Memory
) -> tuple[Graph, SparseOperator, Plan]:
    graph = open_graph(source, weight=weight, columns=columns, signed=True, memory=memory)
    if not graph.n_edges:
        raise InputError(f"The graph has {graph.n:,} nodes but no edges to cut.")
    adjacency = graph_operator(
        graph, memory, dtype="float64", solver_bytes=_VECTOR_BYTES, other_bytes=_OTHER_BYTES
    )
    assert adjacency.plan is not None
    return graph, adjacency, adjacency.plan


def _survey(graph: Graph) -> tuple[np.ndarray, bool]:
    """The sum of the sizes of each node's weights, and whether all are whole numbers."""
    if not graph.weighted:
        return graph.degrees, True
    strengths, whole = np.empty(graph.n), True
    for rows in graph.strips:
        strip = graph.adjacency.read(rows).to_scipy(graph.n, np.float64)
        strengths[rows.start : rows.stop] = abs(strip).sum(axis=1)
        whole &= not (strip.data % 1).any()
    return strengths, whole


def _summary(
    graph: Graph, side: np.ndarray, cut: float, relaxation: Relaxation, *, whole: bool
) -> str:
    bound, count = relaxation.upper_bound, int(side.sum())
    size = f"of weight {cut:,.8g} among" if graph.weighted else f"of {cut:,.0f} of the"
    text = (
        f"A cut {size} {graph.n_edges:,} edges, with {graph.n - count:,} nodes on one side and "
        f"{count:,} on the other. "
    )
    if cut >= (np.floor(bound) if whole else bound):
        return f"{text}It is the largest: no cut exceeds {bound:,.8g}."
    share = np.floor(1000 * cut / bound) / 1000
    text += f"No cut exceeds {bound:,.8g}, so it is at least {share:.1%} of the largest."
    if not relaxation.closed:
        text += f" The relaxation stopped at {relaxation.value:,.8g}, more than tol below."
    return text
