"""Uniform concentration: the worst gap between a loss's sample mean and its expectation."""

from typing import Any

import numpy as np

from rmtdist.theory.concentration import uniform_deviation


def concentration(rng: np.random.Generator, n: int, p: int) -> dict[str, Any]:
    """The deviation in each case of `uniform_deviation`, whose suprema all have closed forms."""
    samples = rng.standard_normal((n, p))
    mean, excess = samples.mean(axis=0), samples.T @ samples / n - np.eye(p)
    measured = {
        "quadratic": np.abs(np.linalg.eigvalsh(excess)).max(),
        "linear": np.linalg.norm(mean),
        "sparse": np.abs(mean).max(),
        # Every coordinate is a fixed θ with the same law, so their mean is a steadier estimate.
        "fixed": np.abs(excess.diagonal()).mean(),
    }
    return measured | {
        f"predicted_{case}": uniform_deviation(case, n_samples=n, n_features=p) for case in measured
    }
