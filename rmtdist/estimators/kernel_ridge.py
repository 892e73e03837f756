"""Kernel ridge regression, and the classifier that is made from it."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from rmtdist.checks import positive_number
from rmtdist.estimators.base import Estimator
from rmtdist.estimators.kernels import applying, kernel_options, kernel_unit
from rmtdist.methods.kernel_ridge import kernel_ridge
from rmtdist.methods.lssvm import lssvm
from rmtdist.methods.predicting import outputs, predict
from rmtdist.methods.ridge_path import checked_alphas
from rmtdist.operators.options import KernelChoice
from rmtdist.runtime.memory import Memory


class KernelRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """`rmtdist.kernel_ridge`. Without ``alpha`` it chooses one, among ``alphas`` if given.

    Fitting sets ``alpha_``, ``dual_coef_``, ``intercept_`` and ``predicted_error_``.
    """

    _takes_sparse = True

    def __init__(
        self,
        alpha: float | None = None,
        *,
        alphas: Any = None,
        kernel: KernelChoice = "linear",
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 1,
        fit_intercept: bool = False,
        tol: float | None = None,
        random_state: Any = None,
        memory: Memory = None,
    ) -> None:
        self.alpha, self.alphas, self.fit_intercept, self.tol = alpha, alphas, fit_intercept, tol
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.random_state, self.memory = random_state, memory

    def fit(self, X: Any, y: Any) -> Self:
        rows, unit = self._training_rows(X, least=2), kernel_unit(self)
        alphas = checked_alphas(
            self.alphas if self.alpha is None else positive_number("alpha", self.alpha)
        )
        self.result_ = kernel_ridge(
            rows,
            self._targets(y, rows),
            alpha=None if alphas is None else alphas / unit,
            intercept=self.fit_intercept,
            tol=self.tol,
            **kernel_options(self, self.kernel, rows),
        )
        best = self.result_.sel(alpha=self.result_["best_alpha"].item())
        self.alpha_ = unit * best["best_alpha"].item()
        self.dual_coef_ = best["coefficient"].values / unit
        self.intercept_ = best["intercept"].values[()]
        self.predicted_error_ = best["predicted_error"].values[()]
        return self

    def predict(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        return predict(self.result_, rows, **applying(self)).values


class LSSVC(ClassifierMixin, Estimator):
    """`rmtdist.lssvm`, with the penalty ``1 / C``. Without ``C`` it chooses one.

    Fitting sets ``classes_``, ``C_`` and ``predicted_error_``.
    """

    _takes_sparse = True

    def __init__(
        self,
        *,
        C: float | None = None,
        kernel: KernelChoice = "rbf",
        gamma: float | str | None = None,
        degree: int = 3,
        coef0: float = 1,
        tol: float | None = None,
        random_state: Any = None,
        memory: Memory = None,
    ) -> None:
        self.C, self.tol, self.random_state, self.memory = C, tol, random_state, memory
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0

    def fit(self, X: Any, y: Any) -> Self:
        rows, unit = self._training_rows(X, least=2), kernel_unit(self)
        self.classes_, codes = np.unique(self._labels(y, rows), return_inverse=True)
        alpha = None if self.C is None else 1 / (positive_number("C", self.C) * unit)
        options = kernel_options(self, self.kernel, rows)
        self.result_ = lssvm(rows, codes, alpha=alpha, tol=self.tol, **options)
        self.C_ = 1 / (unit * self.result_["best_alpha"].item())
        self.predicted_error_ = self.result_["predicted_error"].item()
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class. Of two classes, the second's less the first's."""
        rows = self._new_rows(X)
        scores = outputs(self.result_, rows, **applying(self)).values
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        return self.classes_[predict(self.result_, rows, **applying(self)).values]
