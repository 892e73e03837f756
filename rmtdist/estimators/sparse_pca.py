"""Sparse principal components."""

from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rmtdist.estimators.base import Estimator
from rmtdist.methods.predicting import transform
from rmtdist.methods.sparse_pca import FEWEST_SAMPLES, sparse_pca
from rmtdist.operators.correlations import Entrywise
from rmtdist.runtime.memory import Memory


class SparsePCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`rmtdist.sparse_pca`. Without ``n_components`` it keeps those that are significant.

    Fitting sets ``components_``, ``explained_variance_``, ``pvalues_``, ``mean_``, and ``scale_``,
    by which the centred columns are divided.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        support: Any = "any",
        size: int | None = None,
        threshold: float | Entrywise | None = None,
        level: float | None = 0.05,
        scale: bool = False,
        random_state: Any = None,
        memory: Memory = None,
    ) -> None:
        self.n_components, self.support, self.size = n_components, support, size
        self.threshold, self.level, self.scale = threshold, level, scale
        self.random_state, self.memory = random_state, memory

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def fit(self, X: Any, y: Any = None) -> Self:
        rows, options = self._training_rows(X, least=FEWEST_SAMPLES), self.get_params()
        del options["random_state"], options["n_components"]
        self.result_ = result = sparse_pca(
            self._named(rows), self.n_components, seed=self._seed(), **options
        )
        self.n_components_, self.components_ = result.sizes["component"], result["loading"].values.T
        self.mean_, self.scale_ = result["mean"].values, result["deviation"].values
        self.explained_variance_ = result["eigenvalue"].values
        self.explained_variance_ratio_ = result["variance_share"].values
        self.pvalues_ = result["p_value"].values
        return self

    def transform(self, X: Any) -> np.ndarray:
        rows = self._named(self._new_rows(X))
        return transform(self.result_, rows, memory=self.memory).values

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        # Loadings that share columns need not be orthogonal.
        return np.asarray(X) @ np.linalg.pinv(self.components_).T * self.scale_ + self.mean_

    def _named(self, rows: Any) -> Any:
        """Checking a data frame drops its column names, which groups may use."""
        if isinstance(rows, np.ndarray) and hasattr(self, "feature_names_in_"):
            return xr.DataArray(rows, {"feature": self.feature_names_in_}, ("sample", "feature"))
        return rows
