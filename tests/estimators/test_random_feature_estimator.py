"""The scikit-learn face of random-feature ridge regression."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression

import rmtdist as rd
from tests.estimators.conformance import check_conformance


def test_conforms():
    check_conformance(rd.estimators.RandomFeatureRidge(40), {"activation": ["relu", "erf"]})


def test_classifies_digits_from_one_column_a_class():
    x, digits = load_digits(return_X_y=True)
    model = rd.estimators.RandomFeatureRidge(500).fit(x[::2], np.eye(10)[digits[::2]])
    assert model.coef_.shape == (10, 500)
    assert model.alpha_ == model.result_.predicted_error.sum("target").idxmin()
    assert np.mean(model.predict(x[1::2]).argmax(axis=1) == digits[1::2]) > 0.97


def test_linear_neurons_predict_what_least_squares_does():
    rng = np.random.default_rng(0)
    old, new = rng.standard_normal((2, 200, 4)) * [1, 2, 3, 4] + 10
    y = old @ [1, -1, 0.5, 0] + rng.standard_normal(200)
    expected = LinearRegression().fit(old, y).predict(new)
    model = rd.estimators.RandomFeatureRidge(30, activation="linear", alpha=0.01).fit(old, y)
    np.testing.assert_allclose(model.predict(new), expected, atol=2e-3)
    np.testing.assert_allclose(rd.predict(model.result_, new), expected, atol=2e-3)
