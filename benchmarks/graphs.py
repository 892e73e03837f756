"""Four communities among a million nodes with heavy-tailed degrees."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side

K, TOL = 4, 1e-3


class Planted(NamedTuple):
    adjacency: Any
    classes: np.ndarray


def planted(small):
    n = 250_000 if small else 1_000_000  # a smaller graph would load the loops for wider blocks
    graph = rd.data.planted_partition(n, K, mean_degree=10, epsilon=0.5, weights="pareto", seed=0)
    return Planted(graph.to_scipy(dtype=np.float32), graph.truth)


def ari(data, labels):
    from sklearn.metrics import adjusted_rand_score

    return f"ARI {adjusted_rand_score(data.classes, labels):.3f}"


def ours(data, **options):
    return rd.communities(data.adjacency, K, tol=TOL, **options).label.values


def _kmeans(embedding, k):
    from sklearn.cluster import KMeans

    return KMeans(k, random_state=0).fit_predict(embedding)


def scipy_regularized(data):
    """In float32, with the scaling folded into the entries, at rmtdist's residual."""
    from scipy.sparse.linalg import eigsh

    matrix = data.adjacency.copy()
    degrees = np.diff(matrix.indptr)
    scale = ((degrees + degrees.mean()) ** -0.5).astype(np.float32)
    matrix.data = np.repeat(scale, degrees) * scale[matrix.indices]
    vectors = eigsh(matrix, K, which="LA", tol=TOL, rng=0)[1]
    return _kmeans(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30), K)


def scikit_network(data):
    from scipy.sparse import csr_matrix
    from sknetwork.embedding import Spectral

    return _kmeans(Spectral(K - 1).fit_transform(csr_matrix(data.adjacency)), K)


_GRAPH = "1,000,000 nodes, 5,000,000 edges, Pareto degrees, k = 4, from a SciPy matrix to labels"
BENCHMARKS = {
    "graph": Benchmark(
        f"{_GRAPH}, by the regularised Laplacian.",
        planted,
        ari,
        {
            "rmtdist": Side(partial(ours, method="regularized")),
            "SciPy `eigsh` + k-means": Side(scipy_regularized, 2),
        },
    ),
    "graph-auto": Benchmark(
        f"{_GRAPH}, by each library's default.",
        planted,
        ari,
        {"rmtdist": Side(ours), "scikit-network + k-means": Side(scikit_network, 2)},
    ),
}
