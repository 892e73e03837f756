"""Principal components, linear and in a kernel's feature space."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rmtdist.errors import InputError
from rmtdist.estimators.base import Estimator
from rmtdist.estimators.kernel_ridge import KernelRidge
from rmtdist.estimators.kernels import applying, kernel_options, kernel_unit
from rmtdist.methods.kernel_pca import kernel_pca
from rmtdist.methods.pca import pca
from rmtdist.methods.predicting import transform
from rmtdist.operators.options import KernelChoice
from rmtdist.runtime.memory import Memory

_SHARED_WITH_THE_INVERSE = "alpha", "kernel", "degree", "coef0", "random_state", "memory"


class _Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    _takes_sparse = True
    result_: Any
    _factors: Any
    """From the method's scores to scikit-learn's."""

    @property
    def _n_features_out(self) -> int:
        return self.result_.sizes["component"]

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).result_["score"].values * self._factors

    def transform(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        return transform(self.result_, rows, **applying(self)).values * self._factors


class PCA(_Decomposition):
    """`rmtdist.pca`. Without ``n_components`` it keeps those that stand out of the noise.

    Beside scikit-learn's attributes, fitting sets ``predicted_alignment_``, and ``scale_``, by
    which the centred columns are divided. The solver is chosen by the shape and run to convergence,
    and X is never changed, so ``svd_solver``, ``copy`` and ``random_state`` have no effect.
    """

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        whiten: bool = False,
        scale: bool | None = None,
        count_spikes: bool | None = None,
        svd_solver: str = "auto",
        copy: bool = True,
        random_state: Any = None,
        memory: Memory = None,
    ) -> None:
        self.n_components, self.whiten, self.scale = n_components, whiten, scale
        self.count_spikes, self.svd_solver, self.copy = count_spikes, svd_solver, copy
        self.random_state, self.memory = random_state, memory

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = self._training_rows(X, least=2)
        wanted: Any = None if self.n_components == "mle" else self.n_components
        self.result_ = result = pca(
            rows, wanted, scale=self.scale, count_spikes=self.count_spikes, memory=self.memory
        )
        self.n_components_, self.n_samples_ = result.sizes["component"], rows.shape[0]
        self.components_ = result["loading"].values.T
        self.mean_, self.scale_ = result["mean"].values, result["deviation"].values
        self.explained_variance_ = variance = result["eigenvalue"].values
        self.explained_variance_ratio_ = result["variance_share"].values
        self.singular_values_ = np.sqrt(variance * (self.n_samples_ - 1))
        rest = variance[0] / self.explained_variance_ratio_[0] - variance.sum()
        left = min(rows.shape) - self.n_components_
        self.noise_variance_ = max(rest, 0) / left if left else 0.0
        self.predicted_alignment_ = result["predicted_alignment"].values
        self._factors = np.where(variance > 0, variance, 1) ** -0.5 if self.whiten else 1.0
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return (np.asarray(X) / self._factors) @ self.components_ * self.scale_ + self.mean_


class KernelPCA(_Decomposition):
    """`rmtdist.kernel_pca`. Fitting sets ``eigenvalues_`` and ``eigenvectors_``.

    ``inverse_transform`` is a `KernelRidge` with penalty ``alpha``, from the scores back to X.
    ``eigen_solver`` and ``n_jobs`` have no effect.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: KernelChoice = "linear",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        tol: float | None = None,
        eigen_solver: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        memory: Memory = None,
    ) -> None:
        self.n_components, self.tol = n_components, tol
        self.alpha, self.fit_inverse_transform = alpha, fit_inverse_transform
        self.eigen_solver, self.n_jobs = eigen_solver, n_jobs
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.random_state, self.memory = random_state, memory

    def fit(self, X: Any, y: Any = None) -> Self:
        rows, unit = self._training_rows(X, least=2), kernel_unit(self)
        options = kernel_options(self, self.kernel, rows)
        self.result_ = kernel_pca(rows, self.n_components, tol=self.tol or None, **options)
        self.eigenvalues_ = unit * self.result_["eigenvalue"].values
        self.eigenvectors_ = self.result_["eigenvector"].values
        self._factors, self.gamma_ = np.sqrt(unit), self.result_.attrs["gamma"]
        self._inverse = None
        if self.fit_inverse_transform:
            shared = {name: getattr(self, name) for name in _SHARED_WITH_THE_INVERSE}
            scores = self.result_["score"].values * self._factors
            targets = self.result_["training"].values
            self._inverse = KernelRidge(gamma=self.gamma_, **shared).fit(scores, targets)
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._inverse is None:
            raise InputError("There is no way back yet. Fit with fit_inverse_transform=True.")
        return self._inverse.predict(np.asarray(X))
