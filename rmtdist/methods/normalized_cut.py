"""Normalised cuts of a similarity that is known only by its products."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import issparse

from rmtdist.checks import positive_number, whole_number
from rmtdist.data.graphs import open_graph
from rmtdist.errors import InputError
from rmtdist.methods.kmeans import by_first_appearance, kmeans
from rmtdist.operators import Operator, as_operator, diagonal, low_rank
from rmtdist.operators.adjacency import graph_operator
from rmtdist.results import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers import Eigenpairs, eigenpairs
from rmtdist.solvers.eigen import TOLERANCES
from rmtdist.solvers.sizing import chebyshev_bytes

_FIRST_TOL = 1e-4
_RESIDUAL_OVER_EIGENVALUE = 0.003
_SETS_IN_A_PASS = 8
_FIRST_THRESHOLDS = 16
_ZOOMS = 4


def normalized_cut(
    similarity: Any, k: int = 2, *, seed: int = 0, tol: float | None = None, memory: Memory = None
) -> xr.Dataset:
    """Split the nodes into ``k`` groups S with a small sum of cut(S) / volume(S).

    The result has ``label(node)``, its ``normalized_cut``, and a ``lower_bound`` on that of any
    split. A node that is similar to nothing gets -1.

    Parameters
    ----------
    similarity
        A symmetric matrix, a graph as for `open_graph`, or an operator such as
        ``as_operator(sparse) + banded(diagonals) + low_rank(U)``, which is never formed.
    tol
        The bound on the eigenvectors' residuals. By default it follows the eigenvalues down, as
        those of an image or a chain are tiny.
    memory
        A cap on the peak size of each process, such as ``"1GB"``.
    """
    parameters = {"k": k, "seed": seed, "tol": tol, "memory": memory}
    k, seed = whole_number("k", k, least=2), whole_number("seed", seed, least=0)
    tol = None if tol is None else positive_number("tol", tol)
    operator, nodes = _opened(similarity, k, memory)
    with single_threaded_blas():
        degrees = _degrees(operator, nodes, k)
        linked = degrees > 0
        scale = np.divide(1, np.sqrt(degrees), out=np.zeros(len(nodes)), where=linked)
        pairs = _smoothest(operator, degrees, scale, k, tol, seed)
        embedding = pairs.vectors * scale[:, None]
        if k == 2:
            found = _best_threshold(operator, degrees, embedding[:, 0])[linked]
        else:
            rows = np.column_stack([np.full(len(nodes), degrees.sum() ** -0.5), embedding])[linked]
            found = kmeans(rows / np.linalg.norm(rows, axis=1, keepdims=True), k, seed)
        labels = np.full(len(nodes), -1, np.int32)
        labels[linked] = by_first_appearance(found.astype(np.int32))
        cuts = _cuts(operator, labels, np.arange(labels.max() + 1), np.equal)
    value = float((cuts / np.bincount(labels[linked], degrees[linked])).sum())
    bound = min(float((1 - pairs.values - pairs.residuals).sum()), value)
    sizes = np.bincount(labels[linked])
    return xr.Dataset(
        {
            "label": ("node", labels),
            "size": ("group", sizes),
            "normalized_cut": value,
            "lower_bound": bound,
            "eigenvalue": ("component", 1 - pairs.values),
            "residual": ("component", pairs.residuals),
            "embedding": (("node", "component"), embedding),
            "degree": ("node", degrees),
            "passes": pairs.passes,
        },
        {"node": ("node", nodes)},
        describe("normalized_cut", parameters)
        | {"summary": _summary(sizes, len(nodes), value, bound)},
    )


def _opened(similarity: Any, k: int, memory: Memory) -> tuple[Operator, pd.Index]:
    # A composed operator holds two more blocks than the solver does, and the thresholds three.
    node_bytes = max(2 * chebyshev_bytes(k - 1, 8), 24 * _SETS_IN_A_PASS) + 64
    shape: tuple[int, ...] = getattr(similarity, "shape", ())
    square = len(shape) == 2 and shape[0] == shape[1]
    if not square or isinstance(similarity, pd.DataFrame):
        graph = open_graph(similarity, memory=memory)
        return graph_operator(graph, memory, dtype="float64", solver_bytes=node_bytes), graph.nodes
    Budget.of(memory).require(shape[0] * node_bytes, f"cutting {shape[0]:,} nodes")
    operator = as_operator(
        similarity, dtype="float64" if issparse(similarity) else None, memory=memory
    )
    if isinstance(similarity, xr.DataArray):
        return operator, similarity.get_index(similarity.dims[0])
    return operator, pd.RangeIndex(operator.n)


def _degrees(operator: Operator, nodes: pd.Index, k: int) -> np.ndarray:
    degrees = operator @ np.ones(operator.n)
    if not (degrees >= 0).all():
        first = int(np.argmin(degrees >= 0))
        raise InputError(
            f"The similarities of node {nodes[first]} add up to {degrees[first]:.3g}, and a "
            "normalised cut needs sums above 0. Use no negative entries or low-rank factors."
        )
    if (count := np.count_nonzero(degrees)) < k:
        raise InputError(f"Cannot make {k:,} groups of {count:,} nodes with similarities. Lower k.")
    return degrees


def _smoothest(
    operator: Operator, degrees: np.ndarray, scale: np.ndarray, k: int, tol: float | None, seed: int
) -> Eigenpairs:
    """The k - 1 eigenpairs of D^-½ W D^-½ after the trivial one."""
    # The trace is not negative, so the k-th eigenvalue is at least -depth / 2.
    depth = 2 * (k - 1) / (np.count_nonzero(degrees) - k + 1)
    matrix = operator.scaled(scale) - low_rank(np.sqrt(degrees / degrees.sum()), 1 + depth)
    if not degrees.all():
        matrix += diagonal(-depth * (degrees == 0))
    reached, floor = tol or _FIRST_TOL, TOLERANCES[operator.dtype.name]
    pairs = eigenpairs(matrix, k - 1, tol=reached, seed=seed)
    while tol is None and reached > floor:
        # Vectors stay mixed with the next until their residual is well under its distance from 1.
        wanted = _RESIDUAL_OVER_EIGENVALUE * (1 - np.fmin(pairs.next_value, pairs.values[-1]))
        if pairs.residuals.max() <= wanted:
            break
        reached = max(min(wanted, reached) / 3, floor)
        closer = eigenpairs(matrix, k - 1, tol=reached, seed=seed, start=pairs.vectors)
        pairs = closer._replace(passes=closer.passes + pairs.passes)
    return pairs


def _best_threshold(operator: Operator, degrees: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The side of each node, for the best of a coarse grid of thresholds and finer ones near it."""
    levels, level_of = np.unique_inverse(vector[degrees > 0])
    volumes = np.bincount(level_of, degrees[degrees > 0])
    below, above = np.cumsum(volumes), np.cumsum(volumes[::-1])[::-1]
    last = len(levels) - 2
    by_rank = np.linspace(0, last, _FIRST_THRESHOLDS)
    by_value = levels.searchsorted(np.linspace(levels[0], levels[-1], _FIRST_THRESHOLDS), "right")
    fresh = np.concatenate(
        [by_rank, (by_value[1:-1] - 1).clip(0, last), [np.diff(levels).argmax()]]
    )
    scores: dict[int, float] = {}
    for _ in range(1 + _ZOOMS):
        ranks = np.setdiff1d(fresh.round().astype(int), [*scores])
        cuts = _cuts(operator, vector, levels[ranks], np.less_equal)
        scores.update(zip(ranks, cuts / below[ranks] + cuts / above[ranks + 1], strict=True))
        tried = sorted(scores)
        best = int(np.argmin([scores[rank] for rank in tried]))
        around = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
        fresh = np.linspace(*around, _SETS_IN_A_PASS + 2)
    return vector > levels[tried[best]]


def _cuts(operator: Operator, values: np.ndarray, marks: np.ndarray, test: np.ufunc) -> np.ndarray:
    """For each mark, the similarity between the nodes whose values pass the test and the others."""
    cuts = np.empty(len(marks))
    for start in range(0, len(marks), _SETS_IN_A_PASS):
        part = slice(start, start + _SETS_IN_A_PASS)
        inside = test(values[:, None], marks[part])
        cuts[part] = np.einsum("ij,ij->j", operator @ inside, ~inside, dtype=np.float64)
    return cuts


def _summary(sizes: np.ndarray, n: int, value: float, bound: float) -> str:
    text = (
        f"{len(sizes)} groups of {sizes.min():,} to {sizes.max():,} nodes, with a normalised cut "
        f"of {value:.4g}."
    )
    text += f" No split has less than {bound:.4g}." * (bound > 0)
    alone = n - sizes.sum()
    return text + f" Nodes similar to nothing, labelled -1: {alone:,}." * bool(alone)
