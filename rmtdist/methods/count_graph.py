"""Groups of any shape: the parts of a neighbour graph that few edges join, or none."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from rmtdist.methods.embedding import degree_embedding
from rmtdist.methods.kmeans import kmeans
from rmtdist.operators import kernel_matrix
from rmtdist.operators.sparse import SparseOperator

CLEAR_GAP = 8.0  # along one thin curve the ratio is about 4
_BEYOND_THE_PIECES = 12
_LOOSELY_JOINED = 0.02
_THINNEST = 0.01  # the second variance over the first


class Parts(NamedTuple):
    groups: np.ndarray
    """Each point's, from 0."""
    leaks: np.ndarray
    """One less each leading eigenvalue, the trivial one first: near 0 for each separate part."""
    neighbors: int


def count_parts(points: np.ndarray, seed: int) -> Parts:
    """``points`` are principal components, the largest first."""
    # Copies of a row would be each other's only neighbours.
    distinct, copies = np.unique(points, axis=0, return_inverse=True)
    n, variances = len(distinct), points.var(axis=0)
    neighbors, whole = int(np.clip(n // 100, 10, 20)), np.zeros(len(points), int)
    # Points on a line fall into pieces by chance.
    if n < 3 * neighbors or len(variances) < 2 or variances[1] < _THINNEST * variances[0]:
        return Parts(whole, np.empty(0), neighbors)
    graph = kernel_matrix(distinct, "knn", neighbors=neighbors, dtype="float64")
    assert isinstance(graph, SparseOperator)
    pieces, piece = connected_components(graph.to_scipy(), connection="strong")
    wanted = min(pieces + _BEYOND_THE_PIECES, n // 2)
    embedding = degree_embedding(graph, np.asarray, wanted, 1e-5, seed)
    leaks = np.append(0, 1 - embedding.pairs.values).clip(0)
    clear = (leaks[1:] > CLEAR_GAP * leaks[:-1]) & (leaks[:-1] < _LOOSELY_JOINED)
    k = int(np.flatnonzero(clear).max(initial=pieces - 1)) + 1
    groups = piece if k == pieces else kmeans(embedding.coordinates[:, : k - 1], k, seed)
    return Parts(groups[copies], leaks, neighbors)
