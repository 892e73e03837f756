"""Ridge regression on random features."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from rmtdist.estimators.base import Estimator
from rmtdist.methods.random_features import predict_random_features, random_feature_ridge
from rmtdist.runtime.memory import Memory
from rmtdist.theory.activations import ActivationName


class RandomFeatureRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """An extreme learning machine that never holds its features, and chooses its own penalty.

    The parameters are those of `rmtdist.random_feature_ridge`, whose dataset is ``result_``.
    ``alpha_`` is the penalty chosen, and ``coef_`` weighs the neurons.
    """

    def __init__(
        self,
        width: int = 1000,
        *,
        activation: ActivationName = "relu",
        alpha: Any = None,
        gain: float = 1.0,
        scale: bool = False,
        memory: Memory = None,
        random_state: Any = None,
    ) -> None:
        self.width = width
        self.activation = activation
        self.alpha = alpha
        self.gain = gain
        self.scale = scale
        self.memory = memory
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        rows = self._training_rows(X, least=2)
        options = self.get_params()
        del options["random_state"]
        self.result_ = random_feature_ridge(
            rows, self._targets(y, rows), seed=self._seed(), **options
        )
        self.alpha_ = self.result_["best_alpha"].item()
        self.coef_ = self.result_["coefficient"].values.T
        self.intercept_ = self.result_["intercept"].values[()]
        return self

    def predict(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        return predict_random_features(self.result_, rows, memory=self.memory).values
