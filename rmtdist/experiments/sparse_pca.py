"""Sparse PCA where plain PCA sees nothing."""

import numpy as np
from scipy.sparse.linalg import svds

from rmtdist.methods.sparse_pca import sparse_pca
from rmtdist.theory.spikes import spike_alignment


def recovery(
    rng: np.random.Generator, strength: float, n: int, p: int, size: int
) -> dict[str, float]:
    """One spike on a run of ``size`` columns, sought with more and more knowledge of its place.

    The groups are consecutive runs of that size, of which the spike's is one.
    """
    groups = np.arange(p) // size
    spike = (groups == rng.integers(p // size)) * rng.choice([-1, 1], p) / np.sqrt(size)
    samples = rng.standard_normal((n, p)) + np.sqrt(strength) * rng.standard_normal((n, 1)) * spike
    plain = svds(samples - samples.mean(axis=0), 1, tol=1e-2, rng=rng)[2][0]
    found = {
        "plain": (plain @ spike) ** 2,
        "predicted_plain": spike_alignment(strength, ratio=p / n),
        "predicted_group": spike_alignment(strength, ratio=size / n),
        "predicted_threshold": np.sqrt(p / n),
    }
    for name, support in {"any": "any", "run": "run", "group": groups}.items():
        result = sparse_pca(samples, 1, support=support, level=None)
        found[name] = (result["loading"].values[:, 0] @ spike) ** 2
    return {name: float(value) for name, value in found.items()}
