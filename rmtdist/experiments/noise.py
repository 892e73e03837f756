"""The spectrum of pure noise: its limit, and its edge."""

from typing import Any

import numpy as np
from scipy.special import stdtr

from rmtdist import theory
from rmtdist.data.tridiagonal import noise_eigenvalues
from rmtdist.experiments.bars import bars


def marchenko_pastur(rng: np.random.Generator, ratio: float, p: int) -> dict[str, Any]:
    """The non-zero eigenvalues of a white covariance, and their Kolmogorov distance to the law."""
    n = round(p / ratio)
    values, law = noise_eigenvalues(n, p, seed=rng), theory.MarchenkoPastur(p / n)
    shares = (law.cdf(values[::-1]) - law.atom) / (1 - law.atom)
    midpoints = (np.arange(len(values)) + 0.5) / len(values)
    low, high = law.edges
    room = 0.1 * (high - low)
    return {
        "distance": np.abs(shares - midpoints).max() + 0.5 / len(values),
        "variance": (values**2).sum() / p - (values.sum() / p) ** 2,
        "predicted_variance": law.var(),
        **bars(values, law, (max(low - room, 0), high + room)),
    }


def noise_edge(
    rng: np.random.Generator, degrees: float, n: int, ratio: float, margin: float
) -> dict[str, float]:
    """Eigenvalues beyond ``margin`` times the edge, for Student noise of unit variance.

    One huge entry x acts as a spike of strength x²/n. Such entries die out as n grows if the
    noise has a fourth moment (``degrees`` above 4), and multiply if it has none.
    """
    p, unit = round(ratio * n), np.sqrt(1 - 2 / degrees)
    noise = unit * rng.standard_t(degrees, (n, p))
    values = np.linalg.eigvalsh(noise.T @ noise / n)
    edge = theory.MarchenkoPastur(p / n).edges[1]
    least_entry = np.sqrt(n * theory.spike_strength(margin * edge, ratio=p / n))
    return {
        "outliers": np.count_nonzero(values > margin * edge),
        "predicted_outliers": n * p * 2 * stdtr(degrees, -least_entry / unit),
        "top": values[-1] / edge,
        "predicted_top": theory.spike_location(np.abs(noise).max() ** 2 / n, ratio=p / n) / edge,
    }
