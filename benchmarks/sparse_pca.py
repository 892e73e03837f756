"""Three sparse components of 400 samples of 3,000 variables."""

import warnings
from typing import NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side

_STRENGTHS = 8, 6, 4.5
_SIZE = 20
_ALPHA = 3  # of 2, 2.5, 3, 3.5 and 4, the one at which scikit-learn aligns best with the truth


class Planted(NamedTuple):
    samples: np.ndarray
    loadings: np.ndarray


def planted(small):
    n, p = (100, 120) if small else (400, 3000)
    rng = np.random.default_rng(0)
    loadings = np.zeros((len(_STRENGTHS), p))
    supports = rng.choice(p, (len(_STRENGTHS), _SIZE), replace=False)
    np.put_along_axis(loadings, supports, rng.choice([-1, 1], supports.shape) / _SIZE**0.5, 1)
    signal = rng.standard_normal((n, len(_STRENGTHS))) * np.sqrt(_STRENGTHS) @ loadings
    return Planted(np.float32(signal + rng.standard_normal((n, p))), loadings)


def ours(**options):
    return lambda data: rd.estimators.SparsePCA(**options).fit(data.samples).components_


def scikit_learn(method):
    def run(data):
        from sklearn.decomposition import SparsePCA
        from sklearn.exceptions import ConvergenceWarning

        model = SparsePCA(len(_STRENGTHS), alpha=_ALPHA, method=method, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(data.samples).components_

    return run


def quality(data, components):
    alignment = ((data.loadings @ components.T) ** 2).max(axis=1).mean()
    found, true = components.any(axis=0), data.loadings.any(axis=0)
    return (
        f"alignment {alignment:.3f}; {(true & ~found).sum()} of {true.sum()} columns missed, "
        f"{(found & ~true).sum()} false"
    )


BENCHMARKS = {
    "sparse-pca": Benchmark(
        "Three components on 20 columns each, from 400 samples of 3,000. scikit-learn is given "
        "the penalty that suits it best, and has no test.",
        planted,
        quality,
        {
            "rmtdist": Side(ours(n_components=len(_STRENGTHS), level=None)),
            "rmtdist, also testing and counting the components": Side(ours()),
            "scikit-learn `SparsePCA`": Side(scikit_learn("lars"), 10),
            'the same with `method="cd"`': Side(scikit_learn("cd"), 10),
        },
    )
}
