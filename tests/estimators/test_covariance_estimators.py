import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import rmtdist as rd
from rmtdist.estimators import RobustCovariance, ShrunkCovariance
from tests.estimators.conformance import check_conformance


@pytest.mark.parametrize(
    ("estimator", "methods"),
    [
        (ShrunkCovariance(), ["auto", "spiked"]),
        pytest.param(RobustCovariance(), ["robust", "tyler"], marks=pytest.mark.full),
    ],
)
def test_conformance(estimator, methods):
    check_conformance(estimator, {"method": methods})


@pytest.mark.parametrize("store_precision", [True, False])
def test_the_score_is_the_gaussian_likelihood_of_the_estimate(store_precision):
    rows = np.random.default_rng(0).standard_normal((40, 30)) * np.linspace(1, 4, 30)
    fitted = ShrunkCovariance(store_precision=store_precision).fit(rows[:20])
    np.testing.assert_array_equal(fitted.covariance_, rd.covariance(rows[:20]).covariance)
    law = multivariate_normal(fitted.location_, fitted.covariance_)
    assert fitted.score(rows[20:]) == pytest.approx(law.logpdf(rows[20:]).mean())


def test_distances_show_outliers_whatever_the_units():
    rows = np.random.default_rng(0).standard_normal((200, 5))
    rows[:10, 0] += 12
    rows *= np.geomspace(1e-6, 1e6, 5)
    assert set(np.argsort(RobustCovariance().fit(rows).mahalanobis(rows))[-10:]) == set(range(10))


def test_discriminant_analysis_gains_from_it():
    classes = np.arange(600) % 2
    rows = np.random.default_rng(0).standard_normal((600, 50)) + 0.6 * classes[:, None]
    plain, shrunk = (
        LinearDiscriminantAnalysis("lsqr", covariance_estimator=each)
        .fit(rows[:60], classes[:60])
        .score(rows[60:], classes[60:])
        for each in (None, ShrunkCovariance())
    )
    assert plain < 0.9 < shrunk
