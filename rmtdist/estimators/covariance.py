"""`covariance` with the interface of scikit-learn's covariance estimators."""

from typing import Any, Self

import numpy as np
from scipy.linalg import pinvh
from sklearn.covariance import EmpiricalCovariance

from rmtdist.checks import one_of
from rmtdist.estimators.base import Estimator
from rmtdist.methods.covariance import covariance
from rmtdist.runtime.memory import Memory


class _Covariance(EmpiricalCovariance, Estimator):
    """``score``, ``mahalanobis`` and ``error_norm`` are scikit-learn's, for rows in memory."""

    memory: Memory

    def _fit(self, X: Any, method: str, **options: Any) -> Self:
        rows, center = self._training_rows(X, least=2), not self.assume_centered
        self.result_ = result = covariance(
            rows, method, center=center, memory=self.memory, **options
        )
        self.covariance_, self.location_ = result["covariance"].values, result["location"].values
        self.weights_ = result["weight"].values
        self.precision_ = self._inverse() if self.store_precision else None
        return self

    def get_precision(self) -> np.ndarray:
        return self._inverse() if self.precision_ is None else self.precision_

    def _inverse(self) -> np.ndarray:
        # As correlations, so that a column in small units is not taken for rounding.
        deviations = np.sqrt(self.covariance_.diagonal())
        deviations[deviations == 0] = 1
        units = np.outer(deviations, deviations)
        values = self.result_["eigenvalue"].values
        invert = np.linalg.inv if values[-1] > 1e-10 * values[0] else pinvh
        return invert(self.covariance_ / units) / units


class ShrunkCovariance(_Covariance):
    """The covariance, with eigenvalues corrected for the number of samples.

    ``method`` is ``"auto"``, ``"nonlinear"`` or ``"spiked"``, as for `rmtdist.covariance`, whose
    dataset is ``result_``.
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        store_precision: bool = True,
        assume_centered: bool = False,
        memory: Memory = None,
    ) -> None:
        super().__init__(store_precision=store_precision, assume_centered=assume_centered)
        self.method, self.memory = method, memory

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._fit(X, one_of("method", self.method, ("auto", "nonlinear", "spiked")))


class RobustCovariance(_Covariance):
    """The covariance of the typical rows. ``weights_`` is small for outliers.

    ``method`` is ``"robust"``, ``"tyler"``, ``"regularized-tyler"`` or ``"maronna"``. It and the
    other options are as for `rmtdist.covariance`, whose dataset is ``result_``.
    """

    def __init__(
        self,
        *,
        method: str = "robust",
        shrinkage: float | None = None,
        alpha: float | None = None,
        tol: float | None = None,
        store_precision: bool = True,
        assume_centered: bool = False,
        memory: Memory = None,
    ) -> None:
        super().__init__(store_precision=store_precision, assume_centered=assume_centered)
        self.method, self.shrinkage, self.alpha, self.tol = method, shrinkage, alpha, tol
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        method = one_of("method", self.method, ("robust", "tyler", "regularized-tyler", "maronna"))
        return self._fit(X, method, shrinkage=self.shrinkage, alpha=self.alpha, tol=self.tol)
