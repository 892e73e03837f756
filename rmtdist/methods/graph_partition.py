"""Partitions of a connected graph: how they are scored, refined, and found by default."""

import math
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from rmtdist.data.graphs import Graph
from rmtdist.methods.graph_matrices import Directions, GraphMatrix, Network, regularized
from rmtdist.methods.kmeans import kmeans
from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, compute, stream
from rmtdist.solvers.tall import grams
from rmtdist.tiles.graph_rows import add_weights_between, update_memberships
from rmtdist.tiles.products import VECTOR_MULTIPLE
from rmtdist.tiles.strips import strips_of

_SETTLED_CHANGE = 0.05
_MOST_SOLVES = 8
_MODULARITY_GAIN_TO_SWITCH = 1.05
_FEWEST_NODES_TO_REFINE = 2000
_REFINEMENTS = 20
_VALUES_IN_A_TASK = 500_000


class Partition(NamedTuple):
    labels: np.ndarray
    matrix: GraphMatrix
    directions: Directions
    in_the_noise: int
    """How many of the directions do not stand out."""


def weights_between(graph: Graph, bins: np.ndarray) -> np.ndarray:
    """The total weight from each bin of nodes to each."""
    count = int(bins.max()) + 1
    compact = bins.astype(np.uint16 if count <= 2**16 else np.uint32)  # so as to stay in cache

    def of_strip(rows: range) -> np.ndarray:
        totals = np.zeros((count, count))
        add_weights_between(rows.start, *graph.adjacency.read(rows), compact, totals)
        return totals

    tasks = [Task(partial(of_strip, rows)) for rows in graph.strips]
    parts = stream(tasks, title="Counting the links", wave=local_threads(), local=True)
    return reduce(np.add, parts)


def modularity_of(between: np.ndarray, volume: float) -> float:
    return float(between.trace() / volume - np.sum((between.sum(axis=0) / volume) ** 2))


def by_matrix(matrix: GraphMatrix, directions: Directions, k: int) -> Partition:
    labels = kmeans(matrix.embedding(directions), k, matrix.seed)
    return Partition(labels, matrix, directions, matrix.in_the_noise(directions))


def automatic(network: Network, k: int, tol: float) -> Partition:
    """Regularise only as much as the k-th class needs, then let each node's neighbours vote."""
    start = at_the_threshold(network)
    first = start.directions(k, tol)
    in_the_noise = start.in_the_noise(first)
    matrix, first = _less_regularized(network, start, first, k, tol)
    tuned = by_matrix(matrix, first, k)
    del start, matrix, first
    usual = regularized(network)
    rival = by_matrix(usual, usual.directions(k, tol, like=tuned.directions), k)
    own, other = (
        modularity_of(weights_between(network.graph, each.labels), network.graph.degrees.sum())
        for each in (tuned, rival)
    )
    assortative = not tuned.directions.negatives
    best = rival if assortative and other > _MODULARITY_GAIN_TO_SWITCH * max(own, 0) else tuned
    del tuned, rival
    best = best._replace(in_the_noise=in_the_noise)
    if network.graph.n < _FEWEST_NODES_TO_REFINE:
        return best
    return best._replace(labels=_refined(network, best.labels, k, alike=assortative))


def at_the_threshold(network: Network) -> GraphMatrix:
    """Regularised by ρ - 1. Its eigenvalues above 1/√ρ are the Bethe Hessian's negative ones."""
    branching = max(network.branching, 1)
    matrix = regularized(network, branching - 1)
    # The Bethe Hessian's edge is right for sparse graphs, and the law's for dense ones.
    return replace(matrix, known_edge=min(branching**-0.5, matrix.edge))


def _less_regularized(
    network: Network, matrix: GraphMatrix, directions: Directions, k: int, tol: float
) -> tuple[GraphMatrix, Directions]:
    """Lower r in the regularisation r² - 1 until the weakest direction is a null vector of H_r."""
    r = math.sqrt(max(network.branching, 1))
    for _ in range(_MOST_SOLVES):
        if r * abs(directions.values).min() <= 1:
            break
        root = _null_point(network, directions, r)
        if r**2 - root**2 <= _SETTLED_CHANGE * (r**2 - 1):
            break
        r, matrix = root, regularized(network, root**2 - 1)
        directions = matrix.directions(k, tol, like=directions)
    return matrix, directions


def _null_point(network: Network, directions: Directions, r: float) -> float:
    """The t under which the Bethe Hessian H_t is not negative on all of these directions."""
    from scipy.optimize import brentq

    # With X = (D + r² - 1)^-½ V, XᵀAX is diag(values) and Xᵀ(D + r² - 1)X is I.
    scale = (network.degrees + r**2 - 1) ** -0.5
    gram = grams(directions.vectors * scale.astype(np.float32)[:, None])[0]

    def excess(t: float) -> float:
        metric = np.eye(len(gram)) + (t**2 - r**2) * gram
        return t * abs(eigh(np.diag(directions.values), metric, eigvals_only=True)).min() - 1

    lowest = 1 + 1e-3 * (r - 1)
    return lowest if excess(lowest) >= 0 else brentq(excess, lowest, r, xtol=1e-4 * (r - 1))


def _refined(network: Network, labels: np.ndarray, k: int, *, alike: bool) -> np.ndarray:
    """Mean-field steps on a degree-corrected block model. ``alike`` classes share two rates."""
    n, degrees = len(labels), network.degrees.astype(np.float32)
    memberships = np.zeros((n, k + -k % VECTOR_MULTIPLE), np.float32)
    memberships[np.arange(n), labels] = 1
    terms = np.zeros((2 * k + 1, memberships.shape[1]), np.float32)
    parts = strips_of(n, _VALUES_IN_A_TASK // k)
    for _ in range(_REFINEMENTS):
        scores = network.operator.multiply(memberships)
        if network.graph.weighted:
            scores /= network.unit
        between = grams(memberships, scores)[1][:k, :k]
        volumes = between.sum(axis=0)
        rates = between / np.maximum(np.outer(volumes, volumes), 1e-30)
        if alike:
            inside, squares = between.trace(), volumes @ volumes
            across = (network.volume - inside) / max(network.volume**2 - squares, 1e-30)
            rates = np.where(np.eye(k), inside / squares, across)
        rates = np.maximum(rates, 1e-6 / network.volume)
        terms[:, :k] = np.vstack([np.log(rates / rates.max()), rates, -rates @ volumes])
        operands = [(scores[rows], memberships[rows], degrees[rows], terms) for rows in parts]
        compute([Task(partial(update_memberships, *each)) for each in operands], local=True)
    refined = memberships.argmax(axis=1)
    # A class that the votes would empty keeps its members.
    while (
        emptied := np.setdiff1d(
            np.flatnonzero(np.bincount(labels)), np.flatnonzero(np.bincount(refined))
        )
    ).size:
        refined = np.where(np.isin(labels, emptied), labels, refined)
    return refined
