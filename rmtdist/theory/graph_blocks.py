"""Block models with equal classes: the normalised Laplacian, and the sparse threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.checks import whole_number
from rmtdist.errors import InputError
from rmtdist.theory.classical import Semicircle
from rmtdist.theory.parameters import Floats, fraction, numbers, positive, require, single
from rmtdist.theory.spikes import spike_alignment, spike_location


class BlockSpectrum(NamedTuple):
    bulk: Semicircle
    """The law of 1 - λ, so the density at an eigenvalue λ is ``bulk.pdf(1 - λ)``."""
    edges: tuple[float, float]
    strength: float
    """ϑ. The classes show if ``|ϑ| > 1``."""
    threshold: float
    """The ``|p_in - p_out|`` at which ``|ϑ| = 1``, at the same mean degree."""
    outlier: float
    """Where k - 1 eigenvalues sit; the nearer edge if the classes are hidden."""
    alignment: float
    """The squared cosine between each of their eigenvectors and the span of the classes."""


def block_model_spectrum(
    *, n_nodes: int, n_classes: int, p_in: float, p_out: float
) -> BlockSpectrum:
    """The spectrum of ``I - D^-½ A D^-½``, apart from its one zero, for k equal classes.

    With p and v the mean and the mean variance of A's entries, the bulk is ``1 ± 2σ`` for
    ``σ = √(v/n)/p``, and the outliers are ``1 - σ(ϑ + 1/ϑ)`` for ``ϑ = (p_in - p_out)·√(n/v)/k``.
    """
    k = whole_number("n_classes", n_classes, least=2)
    n = whole_number("n_nodes", n_nodes, least=k)
    p_in, p_out = single("p_in", fraction("p_in", p_in)), single("p_out", fraction("p_out", p_out))
    mean = (p_in + (k - 1) * p_out) / k
    variance = (p_in * (1 - p_in) + (k - 1) * p_out * (1 - p_out)) / k
    if not variance:
        raise InputError(
            f"With p_in={p_in:g} and p_out={p_out:g} the graph is not random and has no bulk. "
            "Put one of them strictly between 0 and 1."
        )
    sigma = (variance / n) ** 0.5 / mean
    strength = (p_in - p_out) / (k * mean * sigma)
    return BlockSpectrum(
        bulk=Semicircle(sigma**2),
        edges=(1 - 2 * sigma, 1 + 2 * sigma),
        strength=strength,
        threshold=k * (mean * (1 - mean) / (n + k - 1)) ** 0.5,
        outlier=1 - sigma * float(spike_location(strength, model="wigner")),
        alignment=float(spike_alignment(strength, model="wigner")),
    )


def sparse_threshold(mean_degree: ArrayLike, *, heterogeneity: ArrayLike = 1.0) -> Floats:
    """The Kesten-Stigum bound ``1/√(mean_degree·heterogeneity)`` on the contrast of k classes.

    The contrast is ``|p_in - p_out|/(p_in + (k - 1)·p_out)``, and ``heterogeneity`` is
    ``⟨q²⟩/⟨q⟩²`` for node weights q. Above 1, no contrast is enough.
    """
    spread = numbers("heterogeneity", heterogeneity)
    require("heterogeneity", spread, spread > 1 - 1e-9, "at least 1, its value for equal weights")
    return 1 / np.sqrt(positive("mean_degree", mean_degree) * spread)
