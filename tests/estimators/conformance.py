"""What every estimator of ours must do. Call `check_conformance` from the estimator's own test."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator


def check_conformance(estimator, grid):
    """scikit-learn's checks, pickling, pandas and Dask input, and a search of ``grid``.

    ``grid`` maps one parameter to two values, such as ``{"alpha": [0.1, 1.0]}``.
    """
    check_estimator(estimator, on_skip=None)

    X, y = _two_classes(estimator)
    expected = _answer(fitted := clone(estimator).fit(X, y), X)
    np.testing.assert_array_equal(_answer(pickle.loads(pickle.dumps(fitted)), X), expected)

    frame = pd.DataFrame(X, columns=list("abcdef"))
    named = clone(estimator).fit(frame, pd.Series(y))
    assert list(named.feature_names_in_) == list("abcdef")
    np.testing.assert_allclose(_answer(named, frame), expected, atol=1e-4)

    lazy = da.from_array(X, chunks=(25, -1))
    chunked = pickle.loads(pickle.dumps(clone(estimator).fit(lazy, da.from_array(y))))
    np.testing.assert_allclose(_answer(chunked, lazy), expected, atol=1e-4)

    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", clone(estimator))]),
        {f"model__{name}": values for name, values in grid.items()},
        scoring=None if hasattr(estimator, "score") else _size_of_answer,
        cv=2,
        error_score="raise",
    ).fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def _two_classes(estimator):
    rng = np.random.default_rng(0)
    classes = np.arange(60) % 2
    X = rng.standard_normal((60, 6)) + 4 * classes[:, None]
    numeric = is_regressor(estimator) and not is_classifier(estimator)
    return X, X[:, 0] + 0.1 * rng.standard_normal(60) if numeric else classes


def _answer(fitted, X):
    for method in ("predict", "transform"):
        if hasattr(fitted, method):
            return getattr(fitted, method)(X)
    return fitted.labels_ if hasattr(fitted, "labels_") else fitted.covariance_


def _size_of_answer(pipeline, X, y):
    return np.abs(_answer(pipeline[-1], pipeline[:-1].transform(X))).mean()
