"""Communities in block models and in real graphs."""

import os
from functools import lru_cache
from typing import Any

import numpy as np

from rmtdist import theory
from rmtdist.data.graphs import Graph, block_model, open_graph, planted_partition
from rmtdist.experiments.bars import bars
from rmtdist.experiments.two_classes import alignment, sign_error
from rmtdist.methods.communities import communities
from rmtdist.methods.graph_matrices import Network, l_alpha
from rmtdist.operators.adjacency import adjacency_matrix

# Three quarters of the nodes have few edges, and a quarter has many.
_NODE_WEIGHTS = 0.2, 0.2, 0.2, 0.8
# ⟨θ²⟩/⟨θ⟩² for the density θ^-2.5 on [1, 20].
_PARETO_HETEROGENEITY = (20**0.5 - 1) * (1 - 20**-1.5) / (3 * (1 - 20**-0.5) ** 2)


def laplacian_spectrum(rng: np.random.Generator, p_in: float, n: int, k: int) -> dict[str, Any]:
    """The normalised Laplacian of k classes, with ``p_in`` inside and 1 - ``p_in`` across."""
    graph = block_model(n, np.where(np.eye(k), p_in, 1 - p_in), seed=rng)
    roots = np.sqrt(graph.degrees)
    values = 1 - np.linalg.eigvalsh(graph.to_scipy().toarray() / np.outer(roots, roots))[::-1]
    limit = theory.block_model_spectrum(n_nodes=n, n_classes=k, p_in=p_in, p_out=1 - p_in)
    result = communities(graph, k, method="laplacian")
    # The law is that of 1 - λ, which is symmetric, so the histogram is mirrored to match.
    histogram = bars(
        1 - values[k:], limit.bulk, (-1.15 * limit.bulk.edges[1], 1.15 * limit.bulk.edges[1])
    )
    for name in ("level", "curve_level"):
        histogram[name] = 1 - histogram[name]
    return {
        "outlier": values[1:k].mean(),
        "predicted_outlier": limit.outlier,
        "error": float(result.error),
        **histogram,
    }


def alpha_transition(
    rng: np.random.Generator, alpha: float, strength: float, n: int
) -> dict[str, float]:
    """The top eigenpair of L_α for two classes. ``predicted_margin`` passes 1 at the transition."""
    contrast = strength / np.sqrt(n) * (2 * np.eye(2) - 1)
    graph = block_model(n, 1 + contrast, weights=np.resize(_NODE_WEIGHTS, n), seed=rng)
    network = Network(graph, adjacency_matrix(graph), int(rng.integers(2**63)))
    top = l_alpha(network, alpha).end(1, 3e-3, top=True)
    signs, law = 2.0 * np.asarray(graph.truth) - 1, _law(alpha)
    return {
        "eigenvalue": top.values[0],
        "alignment": alignment(top.vectors[:, 0], signs),
        "error": sign_error(top.vectors[:, 0], signs),
        "predicted_eigenvalue": float(law.outlier_location(max(strength, law.threshold))),
        "predicted_alignment": float(law.outlier_alignment(strength)),
        "predicted_error": float(law.outlier_error(strength)),
        "predicted_margin": strength / law.threshold,
    }


@lru_cache(maxsize=64)
def _law(alpha: float) -> theory.LAlphaLaw:
    return theory.LAlphaLaw(np.array(_NODE_WEIGHTS), alpha)


def heavy_tailed(
    rng: np.random.Generator,
    epsilon: float,
    n: int,
    mean_degree: float,
    method: str = "auto",
    keep_edges: float = 1.0,
) -> dict[str, float]:
    """Two classes with Pareto degrees, and the least contrast and share of edges that show them."""
    graph = planted_partition(
        n, 2, mean_degree=mean_degree, epsilon=epsilon, weights="pareto", seed=rng
    )
    threshold = float(theory.sparse_threshold(mean_degree, heterogeneity=_PARETO_HETEROGENEITY))
    return {
        "error": _error(graph, rng, method=method, keep_edges=keep_edges),
        "predicted_threshold": threshold / np.sqrt(keep_edges),
        "predicted_least_share": (threshold / epsilon) ** 2 if epsilon else np.nan,
    }


def political_blogs(
    rng: np.random.Generator, method: str, keep_edges: float, graph: str
) -> dict[str, float]:
    """A method's error on the blogs, and its eigenvalue over the predicted noise edge."""
    blogs, seed = _labelled(graph, os.stat(graph).st_mtime_ns), int(rng.integers(2**63))
    result = communities(blogs, 2, method=method, keep_edges=keep_edges, seed=seed)
    return {
        "error": float(result.error),
        "clustered": int((result.label >= 0).sum()),
        "eigenvalue_over_edge": float(abs(result.eigenvalue[-1]) / result.noise_edge),
    }


@lru_cache(maxsize=1)
def _labelled(path: str, modified: int) -> Graph:
    """Parsing GML takes far longer than a cell does."""
    return open_graph(path, labels="value")


def _error(graph: Graph, rng: np.random.Generator, **options: Any) -> float:
    """Over every node: those left without a community count as guesses."""
    result = communities(graph, 2, seed=int(rng.integers(2**63)), tol=1e-3, **options)
    placed = float((result.label >= 0).mean())
    return placed * float(result.error) + (1 - placed) / 2
