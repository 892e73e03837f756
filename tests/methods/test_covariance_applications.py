import dask.array as da
import numpy as np
import pandas as pd
import pytest

from rmtdist import InputError, covariance
from rmtdist.experiments.covariance import autoregressive, elliptical, textures
from rmtdist.methods.detection import detect
from rmtdist.methods.directions import METHODS, find_directions, line_array
from rmtdist.methods.portfolio import minimum_variance
from rmtdist.theory.robust import RegularizedTyler


def student(rng, truth, n, *, is_complex=False):
    return elliptical(rng, truth, textures(rng, "student", n), is_complex=is_complex)


def snapshots(rng, angles, tails, *, n=200, p=50, power=4):
    signals = elliptical(rng, np.eye(len(angles)), np.full(n, power), is_complex=True)
    noise = elliptical(rng, np.eye(p), textures(rng, tails, n), is_complex=True)
    return signals @ line_array(angles, p) + noise


@pytest.mark.parametrize("n", [60, 12])
def test_the_allocation_inverts_the_regularised_estimate(n):
    returns = pd.DataFrame(student(np.random.default_rng(0), autoregressive(0.7, 20), n))
    returns = returns.add_prefix("share ")
    result = minimum_variance(returns, shrinkage=0.7)
    estimate = covariance(returns, "regularized-tyler", shrinkage=0.7).covariance.values
    expected = np.linalg.solve(estimate, np.ones(20))
    np.testing.assert_allclose(result.allocation, expected / expected.sum(), atol=1e-5)
    assert result.in_sample_risk == pytest.approx((returns @ result.allocation.to_series()).var())


@pytest.mark.full
@pytest.mark.parametrize(("n", "shrinkage"), [(200, 0.3), (50, 0.7)])
def test_the_predicted_risk_is_that_of_new_returns(n, shrinkage):
    rng, truth = np.random.default_rng(0), autoregressive(0.7, 100)
    draws = [elliptical(rng, truth, textures(rng, "two-point", n)) for _ in range(20)]
    results = [minimum_variance(rows, shrinkage=shrinkage) for rows in draws]
    risk = np.mean([(h := result.allocation.values) @ truth @ h for result in results])
    limit = RegularizedTyler(truth, ratio=100 / n, shrinkage=shrinkage).portfolio_risk()
    assert risk == pytest.approx(limit, rel=0.05)
    assert np.mean([result.predicted_risk for result in results]) == pytest.approx(risk, rel=0.12)
    assert np.mean([result.in_sample_risk for result in results]) < 0.5 * risk


@pytest.mark.full
def test_a_market_factor_upsets_neither_the_choice_nor_the_risk():
    rng = np.random.default_rng(0)
    exposures = rng.uniform(0.5, 1.5, 60)
    truth, ratios = np.eye(60) + np.outer(exposures, exposures), []
    for _ in range(8):
        returns = elliptical(rng, truth, textures(rng, "two-point", 180))
        results = [minimum_variance(returns, shrinkage=each) for each in (None, 0.1, 0.5)]
        chosen, *fixed = ((h := result.allocation.values) @ truth @ h for result in results)
        ratios.append([results[0].predicted_risk / chosen, chosen / min(fixed)])
    calibration, regret = np.mean(ratios, axis=0)
    assert calibration == pytest.approx(1, abs=0.15)
    assert regret < 1.05


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("n", [60, 10])
def test_the_statistic_is_a_whitened_squared_cosine(n, is_complex):
    rng = np.random.default_rng(0)
    rows = student(rng, autoregressive(0.7, 16), n + 31, is_complex=is_complex)
    noise, direction, tested = rows[:n], rows[n], rows[n + 1 :]
    estimate = covariance(noise, "regularized-tyler", center=False, shrinkage=0.6).covariance
    whitener = np.linalg.inv(np.linalg.cholesky(estimate.values)).T
    y, s = tested @ whitener, direction @ whitener
    expected = abs(y @ s.conj()) ** 2 / np.vecdot(y, y).real / np.vdot(s, s).real
    result = detect(da.from_array(tested, (12, -1)), direction, noise=noise, shrinkage=0.6)
    np.testing.assert_allclose(result.statistic, expected, atol=1e-4)


@pytest.mark.full
@pytest.mark.parametrize("jammer", [0, 1e4])
def test_by_default_signals_are_found_at_the_asked_rate_of_false_alarms(jammer):
    rng, (direction, other) = np.random.default_rng(0), line_array([0.3, 0.34], 40)
    rates = []
    for _ in range(8):
        rows = student(rng, autoregressive(0.5, 40), 1220, is_complex=True)
        rows += np.sqrt(jammer) * student(rng, np.eye(1), 1220, is_complex=True) * other
        rows[120:220] += 8 * direction
        found = detect(rows[120:], direction, noise=rows[:120], false_alarm=0.05).detected.values
        rates.append([found[:100].mean(), found[100:].mean()])
    hits, false_alarms = np.mean(rates, axis=0)
    assert hits > 0.85
    assert false_alarms == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize(
    ("method", "tails"), [*((name, "gaussian") for name in METHODS), (METHODS[0], "student")]
)
def test_sources_are_counted_and_located(method, tails):
    rows = snapshots(np.random.default_rng(0), [-0.5, 0.3], tails)
    result = find_directions(rows, method=method)
    np.testing.assert_allclose(result.direction, [-0.5, 0.3], atol=0.004)
    np.testing.assert_allclose(result.power, 4, rtol=0.25)
    assert result.projection.max() == pytest.approx(0.93 if method == "music" else 1, abs=0.04)


@pytest.mark.parametrize("k", [None, 2])
def test_bursts_of_noise_are_not_sources(k):
    noise = student(np.random.default_rng(0), np.eye(50), 200, is_complex=True)
    result = find_directions(noise, k)
    assert result.sizes["source"] == 0
    assert "No source" in result.summary


def test_another_array_is_described_by_its_steering():
    def ring(angles):
        return np.exp(4j * np.cos(angles[:, None] - np.linspace(0, 2 * np.pi, 16, endpoint=False)))

    rng = np.random.default_rng(0)
    rows = student(rng, np.eye(17), 200, is_complex=True)
    rows = rows[:, :1] * ring(np.array([4.0])) + rows[:, 1:]
    result = find_directions(rows, 1, steering=ring, angles=np.linspace(0, 2 * np.pi, 200))
    assert result.direction.item() == pytest.approx(4, abs=0.02)


ROWS = np.random.default_rng(0).standard_normal((30, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: minimum_variance(np.c_[ROWS, np.zeros(30)]), "never vary: '4'"),
        (lambda: minimum_variance(ROWS * 1j), "complex"),
        (lambda: detect(ROWS, [1, 1, 1], noise=ROWS), "4 finite numbers"),
        (lambda: detect(ROWS[:, :3], np.ones(4), noise=ROWS), "same sensors"),
        (lambda: detect(ROWS * 1j, np.ones(4), noise=ROWS), "mixed"),
        (lambda: detect(ROWS, np.ones(4), noise=ROWS, false_alarm=2), "at most 1"),
        (lambda: find_directions(ROWS, 4), "Lower k"),
        (lambda: find_directions(ROWS.T), "more snapshots than sensors"),
        (lambda: find_directions(ROWS, angles=[1, 0]), "increasing"),
        (lambda: find_directions(ROWS, steering=np.sin), "a row of 4"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
