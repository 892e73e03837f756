"""The routes for matrices too large to diagonalise, taken here by small ones."""

import subprocess
import sys
from functools import partial

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import rmtdist as rd
from rmtdist.methods import gram_plan, kernel_spectrum, spike_count
from rmtdist.solvers import density

FULL = pytest.mark.full


@pytest.fixture
def too_large(monkeypatch):
    """Few probes stand in for a long side, which would need no more."""
    for module in (gram_plan, kernel_spectrum, density):
        monkeypatch.setattr(module, "MOST_ROWS_TO_DIAGONALISE", 0)
    monkeypatch.setattr(density, "_probes_for", lambda *_: 8)
    monkeypatch.setattr(density, "_DEVIATIONS", 1)
    return monkeypatch


def both_ways(patch, values, **options):
    found = rd.spectrum(values, **options)
    patch.undo()
    assert not found.complete
    return found, rd.spectrum(values, **options)


def spiked(shape, spikes):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape)
    values += rng.standard_normal((shape[0], spikes)) @ rng.standard_normal((spikes, shape[1])) / 4
    values *= np.geomspace(0.5, 2, shape[1])
    values[:, :20] = 7
    return values


def thinned(values):
    return sp.csr_array(values * (abs(values) > 2))


@pytest.mark.parametrize(
    ("shape", "spikes", "held", "scale"),
    [
        ((500, 400), 3, np.asarray, False),
        pytest.param((400, 500), 3, partial(da.from_array, chunks=(-1, 250)), True, marks=FULL),
        pytest.param((500, 400), 0, np.asarray, False, marks=FULL),
        pytest.param((500, 400), 2, thinned, True, marks=FULL),
        ((400, 500), 2, thinned, False),
    ],
)
def test_products_alone_give_the_same_components_and_count(too_large, shape, spikes, held, scale):
    found, whole = both_ways(too_large, held(spiked(shape, spikes)), scale=scale)
    assert found.n_spikes == whole.n_spikes == spikes
    assert found.bulk_fits == whole.bulk_fits
    assert_allclose(found.bulk_width, whole.bulk_width, atol=0.06)
    count = len(found.eigenvalue)
    assert_allclose(found.variance_share, whole.variance_share[:count], rtol=1e-7)
    assert_allclose(found.loading, whole.loading, atol=2e-3)
    assert_allclose(found.score, whole.score, atol=2e-3 * abs(whole.score.values).max())


def test_a_count_past_the_cap_is_withheld_and_estimated(too_large):
    rng = np.random.default_rng(0)
    too_large.setattr(spike_count, "MOST_SPIKES", 10)
    too_large.setattr(density, "_LARGEST_BASIS", 0)  # or the probes would find them all singly
    values = rng.standard_normal((600, 30)) @ rng.standard_normal((30, 300))
    found, whole = both_ways(too_large, values + rng.standard_normal(values.shape))
    assert np.isnan(found.n_spikes)
    assert not found.bulk_fits
    about = int(found.withheld["n_spikes"].split()[1])
    assert about == pytest.approx(int(whole.n_spikes), abs=3)
    assert "estimated after" in rd.plot(found).axes[-1].get_title("left")


@FULL
def test_a_table_without_noise_gives_its_rank(too_large):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((500, 3)) @ rng.standard_normal((3, 400))
    found, whole = both_ways(too_large, values)
    assert found.n_spikes == whole.n_spikes == 3
    assert_allclose(found.eigenvalue, whole.eigenvalue[:3])


@pytest.mark.parametrize(
    ("keep", "white"),
    [(0.3, True), pytest.param(1, True, marks=FULL), pytest.param(0.3, False, marks=FULL)],
)
def test_the_punctured_law_is_drawn_where_it_fits(too_large, keep, white):
    values = np.random.default_rng(0).standard_normal((600, 300))
    values = values if white else values * (np.arange(300) < 30)
    found, whole = both_ways(too_large, values, kernel="linear", keep_kernel=keep)
    assert found.bulk_fits == whole.bulk_fits == white
    assert ("predicted_density" in found.withheld) != white
    assert_allclose(found.eigenvalue[0], whole.eigenvalue[0], rtol=1e-4)
    levels = np.quantile(whole.eigenvalue, [0.6, 0.75, 0.9])
    assert_allclose(np.interp(levels, found.cdf_level, found.cdf), [0.6, 0.75, 0.9], atol=0.03)
    if white:
        width = found.level[1] - found.level[0]
        assert abs(found.density - found.predicted_density).sum() * width < 0.15


@FULL
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_sparse_table_that_is_large_both_ways_stays_within_the_budget(tmp_path):
    rng, (n, p), path = np.random.default_rng(0), (20_000, 12_000), tmp_path / "counts.npz"
    rows, columns = np.arange(n).repeat(30), rng.integers(p, size=30 * n)
    columns[::2] = columns[::2] // 3 * 3 + rows[::2] % 3
    sp.save_npz(path, sp.csr_array((np.ones(30 * n), (rows, columns))), compressed=False)
    script = f"""
import re, rmtdist as rd
result = rd.spectrum({str(path)!r}, memory="550MB")
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(1024 * int(peak), int(result.n_spikes))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    peak, spikes = map(int, output.stdout.split())
    assert peak < 550e6
    assert spikes == 2


def test_no_noise_edge_is_given_where_a_signal_spills_through_the_mask():
    values = np.random.default_rng(0).standard_normal((800, 100))
    values += np.resize([[0.25], [-0.25]], (800, 1))
    result = rd.spectrum(values, kernel="linear", keep_kernel=0.1)
    assert np.isnan(result.noise_edge)
    assert "past the law's edges" in result.withheld["noise_edge"]
