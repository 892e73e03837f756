"""The phase transition of the four spiked models."""

from functools import lru_cache

import numpy as np

from rmtdist import theory
from rmtdist.data.tridiagonal import spiked_top_pair
from rmtdist.theory.spikes import Model


def spike_transition(
    rng: np.random.Generator, model: Model, ratio: float, strength: float, n: int
) -> dict[str, float]:
    """The top eigenvalue and its alignment. ``predicted_margin`` passes 1 at the transition."""
    p = round(ratio * n)
    top = spiked_top_pair(model, n, p, strength=strength, seed=rng)
    return {
        "eigenvalue": top.eigenvalue,
        "alignment": top.alignment,
        **_predictions(model, p / n, strength),
    }


@lru_cache(maxsize=64)  # the repeats of a point run together, and a draw costs little more
def _predictions(model: Model, ratio: float, strength: float) -> dict[str, float]:
    threshold = theory.spike_threshold(ratio=ratio, model=model)
    # A weak additive spike can make an outlier under the bulk, but the top is then the edge's.
    seen = max(strength, float(threshold))
    return {
        "predicted_eigenvalue": float(theory.spike_location(seen, ratio=ratio, model=model)),
        "predicted_alignment": float(theory.spike_alignment(seen, ratio=ratio, model=model)),
        "predicted_margin": float(strength / threshold),
    }
