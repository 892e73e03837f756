"""Learning from few labels, behind the interface of scikit-learn's LabelSpreading."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from rmtdist.data import open_samples
from rmtdist.data.partial_labels import is_known
from rmtdist.estimators.base import Estimator
from rmtdist.methods.assigning import equal_rows
from rmtdist.methods.semi_supervised import fit_labels
from rmtdist.operators.kernel import samples_within
from rmtdist.operators.options import KernelChoice
from rmtdist.runtime.memory import Budget, Memory


class SemiSupervisedClassifier(ClassifierMixin, Estimator):
    """`semi_supervised` as an estimator. In ``y``, -1 marks the rows without a label.

    ``transduction_`` and ``label_distributions_`` are the training rows' classes and scores,
    ``predicted_error_`` is the error expected on the unlabelled ones, and ``result_`` the dataset.
    ``exponent`` is that function's ``alpha``, since LabelSpreading's means something else.
    """

    _takes_sparse = True

    def __init__(
        self,
        kernel: KernelChoice = "auto",
        *,
        gamma: float | None = None,
        n_neighbors: int | None = None,
        method: str = "auto",
        exponent: float | None = None,
        memory: Memory = None,
        random_state: Any = None,
    ) -> None:
        self.kernel, self.gamma, self.n_neighbors = kernel, gamma, n_neighbors
        self.method, self.exponent = method, exponent
        self.memory, self.random_state = memory, random_state

    def fit(self, X: Any, y: Any) -> Self:
        rows, known = self._training_rows(X, least=2), column_or_1d(self._given(y), warn=True)
        # Only text may be missing: scikit-learn takes a NaN among numbers for a mistake.
        if len(given := known[is_known(known)] if known.dtype == object else known):
            self._labels(given, given)
        # As in scikit-learn, a kernel ignores the parameter of the other.
        options = {"seed": self._seed(), "gamma": None if self.kernel == "knn" else self.gamma}
        options |= {} if self.n_neighbors is None else {"neighbors": self.n_neighbors}
        self.result_, self._fit = fit_labels(
            rows, known, self.method, self.exponent, self.kernel, self.memory, options
        )
        self.X_, self.classes_ = rows, self.result_["class"].to_numpy()
        self.transduction_ = self.result_["label"].to_numpy()
        self.label_distributions_ = self.result_["score"].to_numpy()
        self.predicted_error_ = self.result_["predicted_error"].item()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's score. A row that equals a training row has that row's."""
        new, training = (
            samples_within(open_samples(rows), self.memory) for rows in (self._new_rows(X), self.X_)
        )
        new.refuse_missing()
        twins = equal_rows(training, new)
        scores = self.label_distributions_[twins]
        if (fresh := twins < 0).any():
            scores[fresh] = self._fit.scores_of(new, training, Budget.of(self.memory))[fresh]
        return scores

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label, so that cross-validation is not misled."""
        truth = column_or_1d(self._given(y))
        used = is_known(np.append(self.classes_, truth))[len(self.classes_) :]
        weights = None if sample_weight is None else np.asarray(sample_weight)[used]
        right = (self.predict(X) == truth)[used]
        return float(np.average(right, weights=weights)) if used.any() else np.nan
