"""Spectral clustering."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from rmtdist.checks import whole_number
from rmtdist.errors import InputError
from rmtdist.estimators.base import Estimator
from rmtdist.estimators.kernels import kernel_options
from rmtdist.methods.assigning import assign
from rmtdist.methods.clustering import cluster
from rmtdist.methods.normalized_cut import normalized_cut
from rmtdist.operators.options import KernelChoice
from rmtdist.runtime.memory import Memory

# Ours alone, each with the values that describe the normalised cut of a given matrix.
_KERNEL_OPTIONS = {
    "normalize": (None, "degree"),
    "accuracy": (None,),
    "keep_kernel": (1,),
    "keep_data": (1,),
}


class SpectralClustering(ClusterMixin, Estimator):
    """`rmtdist.cluster`, with ``affinity`` as its kernel. Without ``n_clusters`` it counts them.

    Fitting sets ``labels_`` and ``n_clusters_``, and ``predict`` is `rmtdist.assign`. A
    ``"precomputed"`` affinity goes to `rmtdist.normalized_cut`. Labels always come from
    k-means, with many starts, so ``eigen_solver``, ``n_init`` and ``n_jobs`` have no effect, and
    another ``assign_labels`` gives a warning.
    """

    _takes_sparse = True

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        affinity: KernelChoice = "auto",
        gamma: float | None = None,
        n_neighbors: int | None = None,
        degree: int = 3,
        coef0: float = 1,
        normalize: str | None = None,
        accuracy: float | None = None,
        keep_kernel: float = 1.0,
        keep_data: float = 1.0,
        assign_labels: str = "kmeans",
        eigen_solver: str | None = None,
        n_init: int = 10,
        n_jobs: int | None = None,
        random_state: Any = None,
        memory: Memory = None,
    ) -> None:
        self.n_clusters, self.affinity, self.n_neighbors = n_clusters, affinity, n_neighbors
        self.gamma, self.degree, self.coef0, self.normalize = gamma, degree, coef0, normalize
        self.accuracy, self.keep_kernel, self.keep_data = accuracy, keep_kernel, keep_data
        self.assign_labels, self.eigen_solver = assign_labels, eigen_solver
        self.n_init, self.n_jobs = n_init, n_jobs
        self.random_state, self.memory = random_state, memory

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity == "precomputed"
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self._rows = self._training_rows(X, least=2)
        if self.assign_labels != "kmeans":
            warnings.warn(
                f"assign_labels={self.assign_labels!r} is not available. The labels come from "
                "k-means, and may differ from scikit-learn's. Leave it out.",
                stacklevel=2,
            )
        if self.affinity == "precomputed":
            self._refuse_kernel_options()
            self.n_clusters_ = k = whole_number("n_clusters", self.n_clusters, least=2)
            self.result_ = normalized_cut(self._rows, k, seed=self._seed(), memory=self.memory)
            self.labels_ = self.result_["label"].values
            return self
        options = kernel_options(self, self.affinity, self._rows)
        if self.n_neighbors is not None:
            options["neighbors"] = self.n_neighbors
        self.result_ = cluster(
            self._rows,
            self.n_clusters,
            normalize=self.normalize,
            accuracy=self.accuracy,
            keep_kernel=self.keep_kernel,
            keep_data=self.keep_data,
            **options,
        )
        self.labels_, self.n_clusters_ = self.result_["label"].values, self.result_.attrs["k"]
        return self

    def _refuse_kernel_options(self) -> None:
        for name, unset in _KERNEL_OPTIONS.items():
            if getattr(self, name) not in unset:
                raise InputError(f"A precomputed affinity is cut as it is. Leave {name} out.")

    @available_if(lambda self: self.affinity != "precomputed")
    def predict(self, X: Any) -> np.ndarray:
        rows, kernel = self._new_rows(X), self.affinity if callable(self.affinity) else None
        placed = assign(self.result_, self._rows, rows, kernel=kernel, memory=self.memory)
        return placed["label"].values
