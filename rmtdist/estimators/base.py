"""What every estimator shares: checking its input as scikit-learn does, and its seed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import dask
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rmtdist.data import open_samples
from rmtdist.errors import InputError

_KEPT_AS_THEY_ARE = np.float64, np.float32, np.uint8


class Estimator(BaseEstimator):
    """Base of ours. Put scikit-learn's mixins before it, and take ``memory`` in ``__init__``.

    ``fit`` passes `_training_rows` to a method and keeps what that returns as ``result_``.
    """

    _takes_sparse = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _training_rows(self, X: Any, *, least: int = 1) -> Any:
        """At least this many rows for a method. Records the features' count and names."""
        return self._checked(X, reset=True, least=least)

    def _new_rows(self, X: Any) -> Any:
        """Rows with the features of the training rows. Refuses an estimator that is not fitted."""
        check_is_fitted(self)
        return self._checked(X, reset=False, least=1)

    def _targets(self, y: Any, rows: Any) -> np.ndarray:
        """Finite numbers for each of ``rows``, in one dimension or two as they were given."""
        with _as_input_errors():
            values = check_array(self._given(y), ensure_2d=False, dtype=np.float64, input_name="y")
        return _one_for_each(values, rows)

    def _labels(self, y: Any, rows: Any) -> np.ndarray:
        """One class for each of ``rows``."""
        with _as_input_errors():
            values = column_or_1d(self._given(y), warn=True)
            values = check_array(values, ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(values)
        return _one_for_each(values, rows)

    def _seed(self) -> int:
        """``random_state`` as a method's ``seed``. None is 0, so that every fit is repeatable."""
        state = getattr(self, "random_state", None)
        if state is None or isinstance(state, Integral):
            return int(state or 0)
        with _as_input_errors():
            return int(check_random_state(state).randint(2**31 - 1))

    def _given(self, y: Any) -> Any:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return y.compute() if dask.is_dask_collection(y) else y

    def _checked(self, X: Any, *, reset: bool, least: int) -> Any:
        """An array, or for a path or a Dask collection a table that is still unread."""
        with _as_input_errors():
            if not (isinstance(X, str | os.PathLike) or dask.is_dask_collection(X)):
                return validate_data(
                    self,
                    X,
                    reset=reset,
                    accept_sparse=self.__sklearn_tags__().input_tags.sparse and "csr",
                    dtype=_KEPT_AS_THEY_ARE,
                    ensure_min_samples=least,
                )
            table = open_samples(X)
            # The method checks the values, in a pass that it makes anyway.
            outline = pd.DataFrame(np.zeros((1, table.shape[1])), columns=table.indexes["feature"])
            validate_data(self, outline, reset=reset, skip_check_array=True)
        if len(table) < least:
            raise InputError(f"Found {len(table)} sample(s), and at least {least} are needed.")
        return table


def _one_for_each(values: np.ndarray, rows: Any) -> np.ndarray:
    if len(values) != (n := np.shape(rows)[0]):
        raise InputError(f"y has {len(values):,} rows and X has {n:,}. Give one for each.")
    return values


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
