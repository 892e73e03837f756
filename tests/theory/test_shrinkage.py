import numpy as np
import pytest

from rmtdist import InputError
from rmtdist.experiments.covariance import three_levels
from rmtdist.theory.shrinkage import (
    analytical_shrinkage,
    fit_spikes,
    least_shrinkage_loss,
    nonlinear_shrinkage,
    spiked_shrinkage,
)


def spectrum(rng, n, population):
    """The sample eigenvalues, and the true variance along each one's vector."""
    rows = rng.standard_normal((n, len(population))) * np.sqrt(population)
    values, vectors = np.linalg.eigh(rows.T @ rows / n)
    return values, population @ vectors**2


def loss(values, best, population):
    return np.mean(values**2 - 2 * values * best + population**2)


def test_the_analytical_formula_gives_its_reference_values():
    shrunk = analytical_shrinkage([0.5, 1, 2, 4], n_samples=20)
    np.testing.assert_allclose(shrunk, [0.908631, 1.328036, 2.175778, 3.593665], atol=1e-6)


def test_an_eigenvalue_far_from_the_rest_leaves_them_alone():
    bulk = np.linspace(0.5, 2, 30)
    near, far = (analytical_shrinkage([*bulk, top], n_samples=200) for top in (1e5, 1e9))
    np.testing.assert_allclose(near[:-1], far[:-1], rtol=1e-4)
    assert far[-1] / 1e9 == pytest.approx(near[-1] / 1e5, rel=1e-4)


@pytest.mark.parametrize("n", [300, 105, 101, 100, 99, 95, 50])
@pytest.mark.parametrize("rule", [analytical_shrinkage, nonlinear_shrinkage])
def test_shrinkage_is_near_the_best_at_any_ratio(rule, n):
    rng, population = np.random.default_rng(n), three_levels(100)
    draws = [spectrum(rng, n, population) for _ in range(4)]
    ours = np.mean([loss(rule(values, n_samples=n), best, population) for values, best in draws])
    least = np.mean([loss(best, best, population) for _, best in draws])
    assert least < ours < 1.12 * least
    assert least == pytest.approx(least_shrinkage_loss(population, ratio=100 / n), rel=0.04)


@pytest.mark.full
@pytest.mark.parametrize(("n", "p", "expected"), [(600, 200, 4.14), (200, 400, 11.47)])
def test_the_analytical_loss_has_its_reference_value(n, p, expected):
    rng, population = np.random.default_rng(0), three_levels(p)
    draws = [spectrum(rng, n, population) for _ in range(8)]
    losses = [loss(analytical_shrinkage(v, n_samples=n), best, population) for v, best in draws]
    assert np.mean(losses) == pytest.approx(expected, abs=0.1)


def test_shrinkage_keeps_the_order_and_the_sum():
    values = np.random.default_rng(0).permutation(np.geomspace(0.01, 50, 40))
    shrunk = nonlinear_shrinkage(values, n_samples=60)
    assert shrunk.sum() == pytest.approx(values.sum())
    assert np.diff(shrunk[np.argsort(values)]).min() > -1e-12


@pytest.mark.parametrize(
    ("n", "p", "spikes"),
    [(400, 100, []), (400, 100, [5, 3, 1.5]), (100, 200, [20, 10, 5]), (400, 100, [10] * 30)],
)
def test_noise_and_spikes_are_estimated_together(n, p, spikes):
    rng, population = np.random.default_rng(1), np.full(p, 2.0)
    population[: len(spikes)] *= 1 + np.array(spikes)
    fits = [fit_spikes(spectrum(rng, n, population)[0], n_samples=n) for _ in range(8)]
    assert np.mean([fit.noise for fit in fits]) == pytest.approx(2, abs=0.02)
    assert sum(len(fit.strengths) == len(spikes) for fit in fits) >= 7


@pytest.mark.parametrize(("name", "best"), [("operator", 3), ("frobenius", 8 / 3), ("stein", 2.25)])
def test_a_spike_takes_the_best_value_for_each_loss(name, best):
    """At c = ¼ a spike of strength 2 is seen at 3.375, and takes that excess from the bulk."""
    values = np.append(3.375, np.full(999, 1 - 0.375 / 999))
    shrunk = spiked_shrinkage(5 * values, n_samples=4000, loss=name) / 5
    np.testing.assert_allclose(shrunk, [best, *np.ones(999)], rtol=1e-3)


@pytest.mark.parametrize("values", [[0, 0], [1, -1], [1, np.nan], [[1, 2]]])
def test_other_lists_than_a_spectrum_are_refused(values):
    with pytest.raises(InputError, match="eigenvalues"):
        nonlinear_shrinkage(values, n_samples=10)
