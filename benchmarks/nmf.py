"""Itakura-Saito factors of a power spectrogram."""

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side

COMPONENTS = 20
STEPS = 100


def spectrogram(small):
    """Gaussian sources that come and go, by the model that the divergence is the likelihood of."""
    rng, (n, p) = np.random.default_rng(0), (200, 65) if small else (10_000, 513)
    variances = rng.gamma(0.3, size=(n, COMPONENTS)) @ rng.gamma(0.3, size=(COMPONENTS, p))
    return (variances * rng.standard_exponential((n, p)) + 1e-6).astype(np.float32)


def divergence(powers, factors):
    ratios = powers / np.matmul(*factors, dtype=np.float64)
    return f"divergence {np.mean(ratios - np.log(ratios) - 1):.4f}"


def ours(powers):
    result = rd.nmf(powers, COMPONENTS, max_passes=STEPS, tol=1e-9)
    return result.code.values, result.atom.values


def scikit_learn(powers):
    """In float32. Its steps are half as long, so it gets twice as many."""
    from sklearn.decomposition import NMF

    options = {"solver": "mu", "beta_loss": "itakura-saito", "init": "random", "random_state": 0}
    model = NMF(COMPONENTS, max_iter=2 * STEPS, tol=0, **options)
    return model.fit_transform(powers), model.components_


BENCHMARKS = {
    "nmf": Benchmark(
        f"{COMPONENTS} Itakura-Saito components of a 10,000 × 513 power spectrogram, in memory.",
        spectrogram,
        divergence,
        {"rmtdist": Side(ours, gigabytes=0.5), "scikit-learn": Side(scikit_learn, 2, gigabytes=1)},
    )
}
