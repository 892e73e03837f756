"""The noise bulk of an observed graph, and its best α, from the degrees alone.

Isolated nodes are left out, and the weights are estimated by ``q = d/√vol``. ``counts`` says how
many nodes have each degree. For a weighted graph, ``edge_weight`` is ``Σw²/Σw`` over its edges:
in that unit, independent edge weights give A the variance that a 0/1 graph has.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.graph_laws import GraphLaw, LAlphaLaw, binned, node_counts, node_scales
from rmtdist.theory.parameters import Floats, finite, non_negative, numbers, positive, single

_HEAVIEST = 0.99  # hubs have d > √vol, which would make some variances negative


class AlphaEstimate(NamedTuple):
    alpha: float
    threshold: float
    """The weakest signal that ``L_α`` shows at that α."""
    alphas: Floats
    """The values tried."""
    thresholds: Floats
    """The threshold at each."""


def estimate_alpha(
    degrees: ArrayLike, *, counts: ArrayLike | None = None, edge_weight: float = 1.0
) -> AlphaEstimate:
    """The α of 0, 0.05, …, 1 with the lowest threshold; of equals, the smallest."""
    nodes = _linked_nodes(degrees, counts, edge_weight)
    counts, q = binned(nodes.counts, nodes.weights)
    alphas = np.arange(21) / 20
    thresholds = np.array([LAlphaLaw(q, alpha, counts).threshold for alpha in alphas])
    best = np.argmax(thresholds <= thresholds.min() * (1 + 1e-8))
    return AlphaEstimate(float(alphas[best]), float(thresholds[best]), alphas, thresholds)


def l_alpha_bulk(
    degrees: ArrayLike, *, alpha: float, counts: ArrayLike | None = None, edge_weight: float = 1.0
) -> GraphLaw:
    """The noise in ``L_α = vol^α·D^-α (A - ddᵀ/vol) D^-α / √n``."""
    alpha = single("alpha", finite("alpha", alpha))
    nodes = _linked_nodes(degrees, counts, edge_weight)
    counts, q = binned(nodes.counts, nodes.weights)
    factor = nodes.unit ** ((1 - alpha) / 2) * counts.sum() ** -0.25
    return GraphLaw(q, factor * q**-alpha, counts)


def regularized_bulk(
    degrees: ArrayLike,
    *,
    gamma: float | None = None,
    counts: ArrayLike | None = None,
    edge_weight: float = 1.0,
) -> GraphLaw:
    """The noise in ``(D + γ)^-½ A (D + γ)^-½``, with γ the mean degree unless given."""
    nodes = _linked_nodes(degrees, counts, edge_weight)
    if gamma is None:
        gamma = float(np.average(nodes.degrees, weights=nodes.counts))
    return _bulk(nodes, (nodes.degrees + single("gamma", non_negative("gamma", gamma))) ** -0.5)


def scaled_bulk(
    degrees: ArrayLike,
    *,
    scale: ArrayLike = 1.0,
    counts: ArrayLike | None = None,
    edge_weight: float = 1.0,
) -> GraphLaw:
    """The noise in ``diag(s)(A - ddᵀ/vol)diag(s)``: by default, in the modularity matrix."""
    nodes = _linked_nodes(degrees, counts, edge_weight)
    scales = numbers("scale", scale)
    if scales.shape == nodes.linked.shape:  # a power of the degree is infinite where that is 0
        scales = np.where(nodes.linked, scales, 1)
    return _bulk(nodes, node_scales(scales, len(nodes.linked))[nodes.linked])


class _Nodes(NamedTuple):
    linked: np.ndarray
    degrees: Floats
    counts: Floats
    unit: float
    degree_per_weight: float

    @property
    def weights(self) -> Floats:
        return np.minimum(self.degrees / self.degree_per_weight, _HEAVIEST)


def _linked_nodes(degrees: ArrayLike, counts: ArrayLike | None, edge_weight: float) -> _Nodes:
    unit = single("edge_weight", positive("edge_weight", edge_weight))
    degrees = non_negative("degrees", degrees)
    counts = node_counts("degrees", degrees, counts)
    volume = float(counts @ degrees)
    if not volume:
        raise InputError("Every degree is 0, and a graph needs edges to have a spectrum.")
    linked = degrees > 0
    return _Nodes(linked, degrees[linked], counts[linked], unit, (volume * unit) ** 0.5)


def _bulk(nodes: _Nodes, scales: Floats) -> GraphLaw:
    # A capped hub keeps the variance of its real degree.
    q = nodes.weights
    restored = nodes.unit * nodes.degrees / (nodes.degree_per_weight * q)
    return GraphLaw(q, scales * np.sqrt(restored), nodes.counts)
