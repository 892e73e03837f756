"""Communities in a graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.data.graphs import Graph, open_graph
from rmtdist.data.graphs.subgraphs import component_graph, punctured
from rmtdist.errors import InputError
from rmtdist.methods import graph_matrices as matrices
from rmtdist.methods.community_result import Found, community_dataset
from rmtdist.methods.graph_counting import FIRST_COUNT, MOST_COUNTED, strengths
from rmtdist.methods.graph_matrices import GraphMatrix, Network
from rmtdist.methods.graph_partition import Partition, at_the_threshold, automatic, by_matrix
from rmtdist.operators.adjacency import graph_operator
from rmtdist.operators.sparse import SparseOperator
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.sizing import chebyshev_bytes

_MATRICES: dict[str, Callable[..., GraphMatrix]] = {
    "laplacian": matrices.laplacian,
    "modularity": matrices.modularity,
    "l-alpha": matrices.l_alpha,
    "regularized": matrices.regularized,
    "bethe-hessian": matrices.bethe_hessian,
}
_SHARE_OF_THE_LARGEST = 0.1  # a smaller component is not clustered
_MOST_COMPONENTS = 200
_MOST_COMMUNITIES = 2000


def communities(
    graph: Any,
    k: int | None = None,
    *,
    method: str = "auto",
    alpha: float | None = None,
    keep_edges: float = 1.0,
    seed: int = 0,
    tol: float | None = None,
    density: bool = False,
    memory: Memory = None,
    labels: Any = None,
    label_column: str | None = None,
    weight: Any = "auto",
    columns: Any = None,
) -> xr.Dataset:
    """Group a graph's nodes into ``k`` communities, or as many as stand out of the noise.

    The result has ``label(node)`` under the graph's own ids. Nodes outside the large components
    get -1. ``attrs["summary"]`` says what was found.

    Parameters
    ----------
    graph, labels, label_column, weight, columns
        As for `open_graph`. With ``labels`` the result is scored.
    method
        ``"auto"``, ``"laplacian"``, ``"modularity"``, ``"l-alpha"``, ``"regularized"`` or
        ``"bethe-hessian"``.
    alpha
        For ``"l-alpha"``. By default it is estimated from the degrees.
    keep_edges
        Use only this share of the edges, drawn by ``seed``.
    tol
        The bound on the eigenvectors' residuals: 1e-3 for ``"auto"``, else 1e-5.
    density
        Also find the whole spectrum's histogram, for the figure, if there are at most 4,000 nodes.
    memory
        A cap on the peak size of each process, such as ``"1GB"``.
    """
    parameters = dict(locals())
    job = _Job.checked(k, method, alpha, seed, tol, memory)
    reading = {"label_column": label_column, "weight": weight, "columns": columns}
    whole = open_graph(graph, labels=labels, memory=memory, **reading)
    with single_threaded_blas():
        found = job.find(punctured(whole, keep_edges, seed, memory))
        result = community_dataset(whole, found, job.method, density=density)
    del parameters["graph"], parameters["labels"]
    result.attrs |= describe("communities", parameters)
    return result


def plan_communities(graph: Any, k: int | None = None, **options: Any) -> Plan:
    """What `communities` would need with these arguments."""
    reading = ("labels", "label_column", "weight", "columns", "memory")
    job = _Job.checked(
        k, options.get("method", "auto"), options.get("alpha"), 0, None, options.get("memory")
    )
    whole = open_graph(graph, **{name: options[name] for name in reading if name in options})
    thinned = punctured(whole, options.get("keep_edges", 1), options.get("seed", 0), job.memory)
    plan = job.operator(thinned, job.k or FIRST_COUNT).plan
    assert plan is not None
    return plan


@dataclass(frozen=True)
class _Job:
    k: int | None
    method: str
    alpha: float | None
    seed: int
    tol: float
    memory: Memory

    @classmethod
    def checked(
        cls,
        k: int | None,
        method: str,
        alpha: float | None,
        seed: int,
        tol: float | None,
        memory: Memory,
    ) -> _Job:
        k = None if k is None else whole_number("k, the number of communities,", k)
        if k and k > _MOST_COMMUNITIES:
            raise InputError(f"At most {_MOST_COMMUNITIES:,} communities can be found. Lower k.")
        method = one_of("method", str(method).replace("_", "-"), ("auto", *_MATRICES))
        if alpha is not None and (method != "l-alpha" or not 0 <= alpha <= 1):
            raise InputError("alpha is a number from 0 to 1, for method='l-alpha' alone.")
        tol = (1e-3 if method == "auto" else 1e-5) if tol is None else positive_number("tol", tol)
        return cls(k, method, alpha, whole_number("seed", seed, least=0), tol, memory)

    def operator(self, graph: Graph, k: int) -> SparseOperator:
        # Beside the solver: degrees and scales, and two sets of eigenvectors with their labels.
        solver, other = chebyshev_bytes(k, 4), 48 + 8 * k
        return graph_operator(graph, self.memory, solver_bytes=solver, other_bytes=other)

    def network(self, graph: Graph, k: int) -> Network:
        return Network(graph, self.operator(graph, k), self.seed)

    def find(self, graph: Graph) -> Found:
        if not graph.n_edges:
            raise InputError(f"The graph has {graph.n:,} nodes but no edges between them.")
        sizes = np.bincount(graph.component)
        large = int(np.sum(sizes >= max(_SHARE_OF_THE_LARGEST * sizes[0], 2)))
        large = min(large, self.k or _MOST_COMPONENTS)
        if self.k and self.k > sizes[:large].sum():
            raise InputError(
                f"Cannot make {self.k:,} communities of {sizes[:large].sum():,} connected nodes."
            )
        parts = [component_graph(graph, component, self.memory) for component in range(large)]
        counts, evidence = self._counts(parts)
        labels = np.full(graph.n, -1, np.int32)
        # The largest goes last, and is the one whose spectrum is kept.
        for component, count in reversed([*enumerate(counts)]):
            members = graph.component == component
            labels[members] = sum(counts[:component])
            if count > 1 or component == 0:
                network = self.network(parts[component], max(count, 2))
                partition = self._partition(network, count)
                labels[members] += partition.labels.astype(np.int32)
        return Found(graph, labels, network, partition, large, evidence)

    def _counts(self, parts: list[Graph]) -> tuple[list[int], np.ndarray | None]:
        """Communities in each component, and the strengths behind an estimate."""
        if self.k is not None and len(parts) in (1, self.k):
            return [self.k // len(parts)] * len(parts), None
        most = MOST_COUNTED if self.k is None else self.k - len(parts)
        found = [
            strengths(self.network(part, FIRST_COUNT), most, past_the_noise=bool(self.k))
            for part in parts
        ]
        owners = np.repeat(np.arange(len(parts)), [len(each) for each in found])
        evidence = np.concatenate(found)
        order = np.argsort(-evidence, kind="stable")
        used = np.sum(evidence > 1) if self.k is None else most
        counts = 1 + np.bincount(owners[order[:used]], minlength=len(parts))
        return counts.tolist(), evidence[order] if self.k is None else None

    def _partition(self, network: Network, k: int) -> Partition:
        if k == 1:
            matrix = at_the_threshold(network)
            directions = matrix.end(2, max(self.tol, 1e-3), top=True)
            return Partition(np.zeros(network.graph.n, np.int32), matrix, directions, 0)
        if self.method == "auto":
            return automatic(network, k, self.tol)
        options = {} if self.alpha is None else {"alpha": self.alpha}
        matrix = _MATRICES[self.method](network, **options)
        return by_matrix(matrix, matrix.directions(k, self.tol), k)
