"""Random graphs with planted classes."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rmtdist.checks import positive_number, whole_number
from rmtdist.data.generators import Seed, class_sizes, seed_entropy
from rmtdist.data.graphs.building import Arcs
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.errors import InputError
from rmtdist.tiles.edges import draw_edges
from rmtdist.tiles.hashing import stream_key

_BANDS_AN_OCTAVE = 2  # so that over half of the pairs visited become edges
_BYTES_A_PAIR_OF_CLASSES = 32
_PARETO_EXPONENT, _PARETO_LARGEST = 2.5, 20.0


def block_model(
    n: int,
    probabilities: ArrayLike,
    *,
    proportions: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    seed: Seed = 0,
) -> Graph:
    """A stochastic block model, with the classes as ``truth``, in time linear in the edges.

    Nodes i and j of classes a and b are joined with probability ``probabilities[a][b]``. With
    ``weights``, one a node, that is multiplied by ``weights[i] * weights[j]`` and capped at 1: the
    degree-corrected model. Class sizes follow ``proportions`` as closely as whole numbers can,
    and classes are dealt to the nodes at random, so they are independent of the weights.
    """
    space = Workspace.of(None)
    space.require_nodes(whole_number("n", n))
    between = _checked_probabilities(probabilities, most=1 if weights is None else np.inf)
    factors = np.ones(n) if weights is None else _checked_weights(weights, n)
    entropy = seed_entropy(seed)
    truth = np.repeat(np.arange(len(between)), class_sizes(n, len(between), proportions))
    np.random.default_rng(stream_key(entropy, "classes")).shuffle(truth)

    order = np.lexsort((-factors, truth))
    classes, falling = truth[order], factors[order]
    bands = np.floor(_BANDS_AN_OCTAVE * np.log2(np.maximum(falling, np.finfo(float).tiny)))
    starts = np.flatnonzero(np.r_[True, (np.diff(classes) != 0) | (np.diff(bands) != 0), True])
    expected = _most_expected(starts, classes, falling, between)
    space.budget.require(8 * expected, f"drawing about {expected:,.0f} edges")
    key = stream_key(entropy, "edges")
    edges, count = np.empty((0, 2), np.int32), int(expected + 4 * math.sqrt(expected)) + 1
    while count > len(edges):  # the same key draws the same edges again, into enough room
        edges = np.empty((count, 2), np.int32)
        count = draw_edges(key, starts, classes, falling, between, edges)

    arcs = Arcs(space)
    arcs.add(edges[:count, 0], edges[:count, 1], None)
    del edges
    adjacency, _ = arcs.build(n, directed=False, rows=order.astype(np.int32))
    attributes = {} if weights is None else {"weight": factors}
    return Graph(pd.RangeIndex(n), adjacency, truth=truth, attributes=attributes)


def planted_partition(
    n: int,
    k: int,
    *,
    mean_degree: float,
    epsilon: float,
    weights: str | ArrayLike | None = None,
    proportions: ArrayLike | None = None,
    seed: Seed = 0,
) -> Graph:
    """A block model with ``1 + (k-1)·epsilon`` inside the classes and ``1 - epsilon`` across.

    Both are multiplied by ``mean_degree / n``, which gives that mean degree if the classes are
    equal. ``epsilon`` is 0 for no structure, and negative for disassortative classes. ``weights``
    are rescaled to a mean of 1; ``"pareto"`` draws them with a density ∝ θ^−2.5 on [1, 20].
    """
    n, k = whole_number("n", n), whole_number("k", k)
    space = Workspace.of(None)
    space.require_nodes(n)
    space.budget.require(_BYTES_A_PAIR_OF_CLASSES * k * k, f"a model of {k:,} classes")
    density = positive_number("mean_degree", mean_degree, most=n) / n
    lowest = -1 / max(k - 1, 1)
    if not lowest <= epsilon <= 1:
        raise InputError(f"With k={k}, epsilon must lie between {lowest:.3g} and 1; got {epsilon}.")
    entropy = seed_entropy(seed)
    if isinstance(weights, str):
        if weights != "pareto":
            raise InputError(f"weights must be 'pareto' or one number a node; got {weights!r}.")
        shares, power = np.random.default_rng(entropy).random(n), 1 - _PARETO_EXPONENT
        weights = (1 + shares * (_PARETO_LARGEST**power - 1)) ** (1 / power)
    if weights is not None:
        weights = _checked_weights(weights, n)
        weights /= weights.mean()
    between = density * np.maximum(1 + epsilon * (k * np.eye(k) - 1), 0)
    return block_model(n, between, proportions=proportions, weights=weights, seed=entropy)


def _most_expected(
    starts: np.ndarray, classes: np.ndarray, weights: np.ndarray, between: np.ndarray
) -> float:
    """A close upper bound on the mean number of edges."""
    sizes, kinds = np.diff(starts), classes[starts[:-1]]
    totals = np.add.reduceat(weights, starts[:-1])
    return 0.5 * sum(
        np.minimum(size * sizes, total * totals * between[kind, kinds]).sum()
        for size, total, kind in zip(sizes, totals, kinds, strict=True)
    )


def _checked_probabilities(probabilities: ArrayLike, *, most: float) -> np.ndarray:
    between = np.array(probabilities, np.float64, order="C", ndmin=2)
    if between.shape != (len(between),) * 2 or not np.allclose(between, between.T, atol=0):
        raise InputError("probabilities must be a symmetric matrix, with one row for each class.")
    if not (np.isfinite(between) & (between >= 0) & (between <= most)).all():
        raise InputError(
            f"probabilities must lie between 0 and {most:g}, but run from {between.min():g} to "
            f"{between.max():g}."
        )
    return between


def _checked_weights(weights: ArrayLike, n: int) -> np.ndarray:
    factors = np.array(weights, np.float64)
    if factors.shape != (n,) or not ((factors >= 0).all() and 0 < factors.sum() < np.inf):
        raise InputError(f"weights must be {n:,} numbers from 0 up, one a node, and not all 0.")
    return factors
