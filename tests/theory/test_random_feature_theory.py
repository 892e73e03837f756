"""Random-feature predictions, against reference values and trained networks."""

from functools import cache

import numpy as np
import pytest

from rmtdist import InputError
from rmtdist.theory.activations import ACTIVATIONS, activation_named, expected_kernel
from rmtdist.theory.random_features import RandomFeatures

KERNELS = {
    "linear": 0.3,
    "relu": 0.169387,
    "abs": 0.377548,
    "erf": 0.182555,
    "sign": 0.409666,
    "step": 0.352416,
    "cos": 0.559529,
    "sin": 0.162998,
    "quadratic": 0.7825,
}


def two_classes(n=600, p=100):
    x = np.random.default_rng(0).standard_normal((2 * n, p)) / np.sqrt(p)
    y = np.tile([1.0, -1.0], n)
    x[:, 0] += 0.2 * y
    return x[:n], y[:n], x[n:], y[n:]


@cache
def reference(activation):
    return RandomFeatures(*two_classes(), activation=activation)


def trained(rng, data, activation, width, penalty, *, intercept=False):
    x, y, new, wanted = data
    weights = rng.standard_normal((x.shape[1], width))
    s, t = (ACTIVATIONS[activation].apply(rows @ weights) for rows in (x, new))
    if intercept:
        s, t, y, wanted = s - s.mean(0), t - s.mean(0), y - y.mean(0), wanted - y.mean(0)
    beta = np.linalg.solve(s.T @ s + len(x) * penalty * np.eye(width), s.T @ y)
    return np.mean((y - s @ beta) ** 2), np.mean((wanted - t @ beta) ** 2)


def assert_near_mean(predicted, runs):
    error = np.std(runs, axis=0, ddof=1) / np.sqrt(len(runs))
    np.testing.assert_array_less(
        np.abs(np.mean(runs, axis=0) - predicted), 3 * error + 0.03 * np.array(predicted)
    )


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_kernel_has_its_reference_value(name):
    value = expected_kernel([[1, 0]], [[0.3, 0.4]], activation=name)
    assert value.item() == pytest.approx(KERNELS[name], abs=1e-6)


@pytest.mark.parametrize("name", [*ACTIVATIONS, (0.3, -1, 0.5)])
def test_kernel_is_the_mean_product_of_features(name):
    rows = np.array([[1, 0], [0.3, 0.4], [0, 0], [-0.6, -0.8], [0.3, 0.4]])
    weights = np.random.default_rng(1).standard_normal((2, 200_000))
    features = activation_named(name).apply(rows @ weights)
    mean = features @ features.T / weights.shape[1]
    error = np.sqrt(features**2 @ features.T**2) / weights.shape[1]  # at least the standard error
    assert (np.abs(expected_kernel(rows, activation=name) - mean) <= 4 * error).all()


def test_kernels_of_long_rows_neither_overflow_nor_round_their_diagonal():
    rows = 1e3 * np.random.default_rng(0).standard_normal((20, 7))
    np.testing.assert_allclose(expected_kernel(rows, activation="cos"), np.eye(20) / 2, atol=1e-12)
    np.testing.assert_allclose(expected_kernel(rows, activation="sign").diagonal(), 1, rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "width", "penalty", "kappa", "train", "test"),
    [
        ("relu", 300, 0.001, 0.13003, 0.10677, 0.43192),
        ("relu", 300, 0.1, 0.43943, 0.13855, 0.27518),
        ("relu", 600, 0.0001, 0.00322, 0.00311, 3.29336),
        ("relu", 1200, 0.1, 0.07226, 0.03870, 0.27933),
        ("erf", 300, 0.1, 0.36560, 0.13243, 0.23713),
        ("sign", 300, 0.1, 0.85186, 0.11923, 0.32966),
        ("sin", 300, 0.1, None, 0.12765, 0.24821),
    ],
)
def test_errors_have_their_reference_values(name, width, penalty, kappa, train, test):
    found = reference(name).errors(width, 600 * penalty)
    assert (found.training_error, found.test_error) == pytest.approx((train, test), abs=1e-5)
    assert kappa is None or found.effective_alpha == pytest.approx(kappa, abs=1e-5)


def test_generalised_cross_validation_has_its_reference_value():
    found = reference("relu").errors(300, 60)
    freedom = 300 - 60 / found.effective_alpha
    assert found.training_error / (1 - freedom / 600) ** 2 == pytest.approx(0.2617, abs=1e-4)


@pytest.mark.parametrize(("name", "width"), [("relu", 60), ("erf", 300), ("linear", 30)])
def test_left_out_error_follows_uneven_leverages(name, width):
    x, y = two_classes(150, 20)[:2]
    rng, runs = np.random.default_rng(4), []
    x = x * rng.lognormal(sigma=0.7, size=(150, 1))
    for _ in range(20):
        s = ACTIVATIONS[name].apply(x @ rng.standard_normal((20, width)))
        inverse = np.linalg.inv(s @ s.T + np.eye(150))
        runs.append(np.mean((inverse @ y / inverse.diagonal()) ** 2))
    found = RandomFeatures(x, y, activation=name).errors(width, 1)
    assert_near_mean(found.left_out_error, runs)
    assert np.isnan(found.test_error)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_errors_match_trained_networks(name, intercept):
    x, y, new, wanted = two_classes(200, 60)
    data = x, np.c_[y + 1, x[:, 1]], new, np.c_[wanted + 1, new[:, 1]]
    rng = np.random.default_rng(2)
    runs = [trained(rng, data, name, 100, 0.1, intercept=intercept) for _ in range(12)]
    model = RandomFeatures(*data, activation=name, intercept=intercept)
    assert_near_mean(model.errors(100, 200 * 0.1)[:2], runs)


def test_widths_and_penalties_broadcast_even_at_the_peak():
    found = reference("relu").errors([[10], [600], [10**9]], [1e-14, 0.1])
    assert found.test_error.shape == (3, 2)
    assert np.isfinite(found).all()
    assert found.test_error.argmax() == 2
    assert found.test_error[1, 1] == pytest.approx(reference("relu").errors(600, 0.1).test_error)


def test_spectrum_has_its_reference_values():
    law = reference("relu").spectrum(300)
    assert law.stieltjes([-0.1, 0.5 + 0.05j]) == pytest.approx(
        [7.2757, -1.7522 + 0.6299j], abs=1e-4
    )
    assert law.atom == pytest.approx(0.5)
    assert reference("erf").outliers(300, 1) == pytest.approx([6.923], abs=1e-3)
    assert reference("erf").spectrum(300, isolated=1).edges[1] == pytest.approx(3.835, abs=1e-3)


@pytest.mark.parametrize(("name", "width"), [("linear", 300), ("linear", 40), ("sign", 400)])
def test_spectrum_matches_a_network(name, width):
    x, y = two_classes(300)[:2]
    s = ACTIVATIONS[name].apply(x @ np.random.default_rng(3).standard_normal((100, width)))
    values = np.linalg.eigvalsh(s @ s.T / 300)
    law = RandomFeatures(x, y, activation=name).spectrum(width)
    points = np.linspace(1e-9, values[-1], 40)
    np.testing.assert_allclose(law.cdf(points), np.searchsorted(values, points) / 300, atol=0.02)
    assert law.atom == pytest.approx(np.mean(values < 1e-9))
    assert (law.mean(), law.var()) == pytest.approx((values.mean(), values.var()), rel=0.1)
    assert law.stieltjes(-1).real == pytest.approx(np.mean(1 / (values + 1)), rel=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: expected_kernel(np.eye(2), activation="tanh"), "one of linear, relu"),
        (lambda: expected_kernel(np.eye(2), np.eye(3)), "2 columns"),
        (lambda: RandomFeatures(np.eye(3), [1, 2]), "3 rows"),
        (lambda: RandomFeatures(np.eye(2), [1, 2], np.eye(2)), "both"),
        (lambda: RandomFeatures(np.eye(2), [1, 2]).errors(5, 0), "alpha"),
        (lambda: RandomFeatures(np.eye(2), [1, 2]).outliers(5, 2), "no bulk"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
