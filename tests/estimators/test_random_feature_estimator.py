"""The scikit-learn face of random-feature ridge regression."""

import numpy as np
from sklearn.datasets import load_digits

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
