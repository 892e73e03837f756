"""Reference values, which come from another implementation. The workflows simulate the same."""

import numpy as np
import pytest

from rmtdist import InputError
from rmtdist.experiments.covariance import autoregressive
from rmtdist.theory import spike_alignment, spike_location
from rmtdist.theory.robust import (
    Maronna,
    RegularizedTyler,
    best_tyler_shrinkage,
    false_alarm_rate,
    source_estimates,
)


def test_maronna_on_two_textures():
    model, textures = Maronna(0.2), np.array([0.2, 1.8])
    gamma = model.gamma(textures)
    assert gamma == pytest.approx(2.99141, abs=1e-5)
    trace = np.mean(textures * model.equivalent_weight(gamma * textures))
    assert trace == pytest.approx(0.42061, abs=1e-5)
    distances = np.geomspace(0.01, 100, 5)
    weights = model.equivalent_weight(model.left_out(distances))
    np.testing.assert_allclose(weights, model.weight(distances))


@pytest.mark.parametrize(
    ("clean", "outlying", "size", "expected"),
    [(0.9, 0, 1, (1.0452, 0.1414)), (0, 0.9, 1, (0.9837, 1.3088)), (0, 0, 0.5, (0.967, 1.6268))],
)
def test_the_weights_of_outliers(clean, outlying, size, expected):
    matrices = autoregressive(clean, 100), size * autoregressive(outlying, 100)
    assert Maronna(0.2).outlier_weights(*matrices, share=0.05) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("p", "n", "expected"),
    [
        (100, 200, (0.4461, 0.2097, 0.3951)),
        (200, 400, (0.4451, 0.2081, 0.3960)),
        (200, 100, (0.7576, 0.5125, 0.9751)),
    ],
)
def test_the_best_shrinkage(p, n, expected):
    population = np.linalg.eigvalsh(autoregressive(0.7, p))
    assert best_tyler_shrinkage(population, ratio=p / n) == pytest.approx(expected, abs=1e-4)


def test_white_noise_is_shrunk_all_the_way():
    assert best_tyler_shrinkage(np.ones(5), ratio=0.3) == (1, 1, 0)


@pytest.mark.parametrize(
    ("ratio", "shrinkage", "gamma", "risk"), [(0.5, 0.3, 0.40523, 7.467), (2, 0.7, 0.60082, 7.6477)]
)
def test_the_risk_of_the_portfolio(ratio, shrinkage, gamma, risk):
    model = RegularizedTyler(autoregressive(0.7, 200), ratio=ratio, shrinkage=shrinkage)
    assert (model.gamma, 200 * model.portfolio_risk()) == pytest.approx((gamma, risk), abs=1e-4)


def test_the_variance_of_the_detector():
    model = RegularizedTyler(autoregressive(0.7, 100), ratio=0.5, shrinkage=0.3)
    assert model.detector_variance(np.ones(100)) == pytest.approx(1.86245, abs=1e-5)


def test_the_false_alarm_rate_is_exact_for_a_known_covariance():
    rate = false_alarm_rate(0.3, n_features=8, variance=1, is_complex=True)
    assert rate == pytest.approx(0.7**7)
    # On a sphere in three dimensions, a coordinate is uniform.
    assert false_alarm_rate(0.3**2, n_features=3, variance=1) == pytest.approx(0.7)


def test_equal_weights_give_the_spiked_model():
    edge, powers, gains = source_estimates([spike_location(2, ratio=0.25), 2.2], ratio=0.25)
    assert edge == pytest.approx(2.25)
    assert powers == pytest.approx([2, 0])
    assert gains == pytest.approx([1 / spike_alignment(2, ratio=0.25), 0])


def test_estimators_that_do_not_exist_are_refused():
    with pytest.raises(InputError, match="Lower alpha"):
        Maronna(0.9)
    with pytest.raises(InputError, match=r"above 0\.5"):
        RegularizedTyler(np.eye(4), ratio=2, shrinkage=0.5)
