import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from rmtdist.data import open_samples
from rmtdist.methods.histogram import histogram
from rmtdist.methods.spectrum import spectrum
from rmtdist.methods.spike_count import noise_threshold
from rmtdist.theory import MarchenkoPastur

SHAPES = [(40, 2000), (200, 400), (400, 200), (4000, 100)]


def spiked(rng, shape, strengths):
    """White noise plus factors whose strengths are multiples of the detection limit √(p/n)."""
    n, p = shape
    directions = np.linalg.qr(rng.standard_normal((p, len(strengths))))[0].T
    factors = rng.standard_normal((n, len(strengths))) * np.sqrt(
        np.array(strengths) * (p / n) ** 0.5
    )
    return rng.standard_normal(shape) + factors @ directions, directions


def uneven(rng, values):
    return values * rng.lognormal(size=values.shape[1])


def test_the_threshold_solves_its_equation():
    t, freedom, spikes = np.random.default_rng(0).lognormal(size=80), 200, 3
    a = (80 - spikes) / (80 * freedom)
    u = brentq(lambda u: a * np.sum((t / (u - t)) ** 2) - 1, t.max() + 1e-9, 1e4, xtol=1e-14)
    scale = np.cbrt(a * np.sum(t**2 / (u - t) ** 3)) * u ** (4 / 3) / freedom ** (2 / 3)
    expected = u + a * u * np.sum(t / (u - t)) + 3.272 * scale
    assert noise_threshold(t, freedom, spikes) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("shape", [(1200, 300), (300, 1200), (400, 400)])
def test_three_spikes_over_a_bulk_that_follows_the_law(shape):
    rng = np.random.default_rng(1)
    result = spectrum(uneven(rng, spiked(rng, shape, [10, 6, 4])[0]))
    assert (result.n_spikes, result.bulk_fits, result.withheld) == (3, True, {})
    assert (result.scaled_eigenvalue > result.noise_edge).sum() == 3
    assert "3 spikes stand out" in result.summary
    width = float(result.level[1] - result.level[0])
    assert result.density.sum() * width == pytest.approx(1)
    gap = (result.density - result.predicted_density).cumsum() * width
    assert abs(gap).max() < 0.015


def test_correlated_noise_withholds_the_predictions():
    noise = np.random.default_rng(0).standard_normal((1000, 201))
    result = spectrum(noise[:, 1:] + noise[:, :-1])
    assert not result.bulk_fits
    assert result.n_spikes == (result.scaled_eigenvalue > result.noise_edge).sum() > 0
    assert result.predicted_alignment.isnull().all()
    assert "wider than noise" in result.withheld["predicted_alignment"]
    assert "spike" not in result.summary


def test_the_histogram_leaves_out_the_atom_and_counts_what_is_out_of_range():
    law = MarchenkoPastur(2.0)
    values = law.ppf(0.5 + (np.arange(4000) + 0.5) / 8000)
    result = histogram(values, law, span=(0, 3))
    np.testing.assert_allclose(result.density, result.predicted_density, atol=0.01)
    assert np.trapezoid(result.predicted_curve, result.curve_level) == pytest.approx(1, abs=1e-3)


def test_the_histogram_needs_neither_a_law_nor_values():
    assert histogram(np.zeros(5)).predicted_density.isnull().all()
    assert histogram(np.empty(0), MarchenkoPastur(0.5)).density.isnull().all()


SIMULATED = {
    "equal scales": (0, lambda rng, shape: rng.standard_normal(shape)),
    "log-normal scales": (0, lambda rng, shape: uneven(rng, rng.standard_normal(shape))),
    "heavy tails": (0, lambda rng, shape: rng.standard_t(5, shape)),
    "sparse": (0, lambda rng, shape: rng.random(shape) < 0.02),
    "three spikes": (3, lambda rng, shape: uneven(rng, spiked(rng, shape, [12, 8, 5])[0])),
    "huge and weak": (3, lambda rng, shape: spiked(rng, shape, [2000, 6, 5])[0]),
}


@pytest.mark.full
@pytest.mark.parametrize("model", SIMULATED)
def test_simulated_tables_are_counted_right(model):
    spikes, draw = SIMULATED[model]
    rng = np.random.default_rng(0)
    results = [spectrum(draw(rng, shape)) for shape in SHAPES for _ in range(25)]
    assert sum(result.n_spikes == spikes for result in results) >= 98
    assert all(result.bulk_fits for result in results)


@pytest.mark.full
@pytest.mark.parametrize("shape", [(1600, 400), (400, 800)])
def test_predicted_alignment_matches_the_planted_directions(shape):
    rng, misses = np.random.default_rng(0), []
    for _ in range(12):
        values, directions = spiked(rng, shape, [8, 3])
        found = np.linalg.eigh(np.cov(values, rowvar=False))[1][:, :-3:-1]
        measured = ((directions @ found) ** 2).sum(axis=0)
        misses.append(spectrum(values).predicted_alignment.values - measured)
    allowed = 4 * np.std(misses, axis=0, ddof=1) / np.sqrt(12) + 0.01
    assert (np.abs(np.mean(misses, axis=0)) < allowed).all()


def assert_no_fit(result, count, width):
    assert (result.n_spikes, result.bulk_fits) == (count, False)
    assert result.bulk_width == pytest.approx(width, abs=0.05)


@pytest.mark.full
def test_mnist(real_data):
    path = real_data("mnist/train-images-idx3-ubyte.gz")
    assert_no_fit(spectrum(path, limit=4000), 61, 2.5)
    expected = np.linalg.eigvalsh(np.cov(open_samples(path).values, rowvar=False))[::-1]
    np.testing.assert_allclose(
        spectrum(path).eigenvalue, expected, rtol=0, atol=1e-13 * expected[0]
    )


@pytest.mark.full
def test_golub(real_data):
    files = [f"tables/golub/data_set_ALL_AML_{part}.csv" for part in ("train", "independent")]
    genes = pd.concat([pd.read_csv(real_data(file)) for file in files], axis=1)
    result = spectrum(genes.select_dtypes("number").to_numpy().T)
    assert_no_fit(result, 12, 2.8)
    assert "12 components exceed independent noise (53% of the standardised" in result.summary


@pytest.mark.full
def test_ftse(real_data):
    prices = pd.read_csv(real_data("tables/ftse100_dataset.csv.gz"), index_col="Date")
    assert_no_fit(spectrum(np.log(prices).diff().dropna()), 6, 1.3)
