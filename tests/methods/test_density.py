import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose

import rmtdist as rd
from rmtdist.errors import InputError

N = 8000


def with_eigenvalues(values):
    """Rotated in small blocks: quick to multiply, but not diagonal, where signs would be exact."""
    rng, side = np.random.default_rng(1), 10
    turns = np.linalg.qr(rng.standard_normal((len(values) // side, side, side)))[0]
    blocks = turns * rng.permutation(values).reshape(-1, 1, side) @ turns.mT
    places = np.arange(len(blocks) + 1)
    return sp.bsr_array(((blocks + blocks.mT) / 2, places[:-1], places))


def cdf_gaps(result, values):
    exact = np.searchsorted(np.sort(values), result.cdf_level, "right") / len(values)
    return abs(result.cdf.values - exact)


SHAPES = {
    "semicircle": lambda rng: 2 * rng.beta(1.5, 1.5, N) - 1,
    "hard edge": lambda rng: rng.beta(0.5, 1.5, N),
    "long tail": lambda rng: rng.lognormal(size=N),
    "two islands": lambda rng: rng.random(N) + 20 * (np.arange(N) % 2),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_band_holds_the_true_distribution(shape):
    values = SHAPES[shape](np.random.default_rng(0))
    result = rd.spectral_density(with_eigenvalues(values), tol=0.015)
    gaps = cdf_gaps(result, values)
    assert result.converged
    assert gaps.max() < 0.015
    assert result.cdf_error.max() <= 0.015
    assert np.mean(gaps <= result.cdf_error + 2 / N) > 0.97
    width = float(result.level[1] - result.level[0])
    edges = np.append(result.level - width / 2, result.level[-1] + width / 2)
    bars = np.histogram(values, edges)[0] / (N * width)
    # A smooth estimate cannot follow the chance in these independent draws.
    chance = 4 * np.sqrt(bars * N * width + 1) / (N * width)
    assert (abs(result.density - bars) <= result.density_error + chance).all()


def test_outliers_are_found_singly_and_leave_the_bulk_its_histogram():
    values = np.r_[np.random.default_rng(0).random(N - 5), 1e4, 50, 3, 3, -7]
    result = rd.spectral_density(with_eigenvalues(values))
    assert_allclose(result.eigenvalue[:4], [1e4, 50, 3, 3])
    assert_allclose(result.lowest_eigenvalue[0], -7)
    assert -0.1 < result.level.min() < result.level.max() < 1.1
    assert cdf_gaps(result, values).max() < 0.01


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("atoms", [[0.0], [2.0], [-1.0, 0, 0, 2]])
def test_repeated_eigenvalues_are_steps(atoms):
    values = np.resize(atoms, N)
    result = rd.spectral_density(with_eigenvalues(values))
    for level in (-0.5, 1):
        share = np.interp(level, result.cdf_level, result.cdf, left=0, right=1)
        assert share == pytest.approx(np.mean(values <= level), abs=0.01)
    assert np.isfinite(result.density).all()


def test_a_small_matrix_is_diagonalised():
    kernel = rd.kernel_matrix(np.random.default_rng(0).random((200, 5)), dtype="float64")
    result = rd.spectral_density(kernel)
    assert_allclose(result.eigenvalue, np.linalg.eigvalsh(kernel @ np.eye(200))[::-1], atol=1e-10)
    assert not result.cdf_error.any()


def test_too_few_passes_are_owned_up_to_and_the_result_is_stored_and_drawn(tmp_path):
    result = rd.spectral_density(with_eigenvalues(np.arange(1.0, N + 1) ** -2), max_passes=30)
    assert not result.converged
    assert result.passes <= 30
    assert "short of the 0.01" in result.summary
    rd.save_results(result, tmp_path / "out.zarr")
    xr.testing.assert_identical(stored := rd.open_results(tmp_path / "out.zarr"), result)
    drawn = rd.plot(stored).axes[1].lines[0]
    assert_allclose(drawn.get_ydata(), result.cdf)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tol": 0}, "tol"), ({"max_passes": 1}, "max_passes"), ({"tol": 1e-6}, "raise tol")],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        rd.spectral_density(sp.eye_array(20_000), **options)


def test_a_peak_too_sharp_for_the_passes_widens_the_band():
    values = np.random.default_rng(0).standard_cauchy(N)
    result = rd.spectral_density(with_eigenvalues(values), tol=0.015, max_passes=100)
    assert not result.converged
    assert (cdf_gaps(result, values) <= result.cdf_error + 0.002).all()
