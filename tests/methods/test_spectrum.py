import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from rmtdist.errors import InputError
from rmtdist.methods import gram_plan
from rmtdist.methods.spectrum import plan_spectrum, spectrum
from rmtdist.methods.tridiagonal import Tridiagonal
from rmtdist.results import open_results, save_results

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
tall_and_wide = pytest.mark.parametrize("shape", [(300, 40), (40, 300)])


def table(shape, spikes=(40, 20)):
    rng = np.random.default_rng(0)
    n, p = shape
    factors = rng.standard_normal((n, len(spikes))) * np.sqrt(np.array(spikes) / p)
    return rng.standard_normal(shape) + factors @ rng.choice([-1, 1], (len(spikes), p))


def dense(values, *, scale=False):
    values = np.asarray(values, np.float64)
    centred = values - values[0]
    centred -= centred.mean(axis=0)
    if scale:
        deviation = centred.std(axis=0, ddof=1)
        centred /= np.where(deviation > 0, deviation, 1)
    n, p = centred.shape
    return np.linalg.eigvalsh(centred.T @ centred / (n - 1))[::-1][: min(n - 1, p)]


def assert_eigenvalues(result, expected, tolerance=1e-12):
    np.testing.assert_allclose(result.eigenvalue, expected, rtol=0, atol=tolerance * expected[0])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(gram_plan, "_BLOCK_VALUES", 2000)


@pytest.mark.parametrize("side", [2, 3, 70])
def test_one_reduction_gives_all_values_and_leading_vectors(side):
    half = np.random.default_rng(side).standard_normal((side, side))
    matrix = half + half.T
    reduced, count = Tridiagonal(matrix.copy()), side // 2
    vectors = reduced.vectors(count)
    np.testing.assert_allclose(reduced.values, np.linalg.eigvalsh(matrix)[::-1], atol=1e-12)
    np.testing.assert_allclose(vectors @ matrix, reduced.values[:count, None] * vectors, atol=1e-12)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(count), atol=1e-12)


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize(
    "values",
    [np.ones(60), np.zeros(60), np.repeat([5.0, 1, 0], 20), np.geomspace(1e100, 1e70, 60)],
    ids=["equal", "zero", "tied", "graded"],
)
def test_tied_and_graded_values_get_orthogonal_vectors(values, rotated):
    basis = np.linalg.qr(np.random.default_rng(0).random((60, 60))).Q if rotated else np.eye(60)
    matrix = basis * values @ basis.T
    vectors = Tridiagonal(matrix.copy()).vectors(50)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(50), atol=1e-12)
    assert abs(vectors @ matrix - values[:50, None] * vectors).max() <= 1e-12 * values[0]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    "shape", [(300, 40), (40, 300), (50, 50), (50, 51), (2, 1), (2, 5), (3, 2), (9, 1), (5, 5)]
)
def test_eigenvalues_agree_with_numpy(shape, scale):
    values = table(shape) * np.geomspace(0.01, 100, shape[1])
    assert_eigenvalues(spectrum(values, scale=scale), dense(values, scale=scale))


@pytest.mark.usefixtures("small_blocks")
@tall_and_wide
@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f4", ">f8", "?"])
def test_any_stored_type_is_computed_in_float64(shape, dtype):
    values = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 256, shape).astype(dtype)
    assert_eigenvalues(spectrum(values), dense(values))


def test_extreme_bytes_are_summed_exactly():
    rng = np.random.default_rng(0)
    values = ((rng.random((5000, 30)) < 0.001) * rng.integers(1, 256, 30)).astype(np.uint8)
    values[:, :10] = 255 - values[:, :10]
    assert_eigenvalues(spectrum(values, scale=True), dense(values, scale=True))


@pytest.mark.usefixtures("small_blocks")
@tall_and_wide
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-100), (1e103, 1e100)])
def test_offsets_and_units_change_nothing(shape, offset, unit):
    values = offset + unit * table(shape)
    result = spectrum(values)
    assert_eigenvalues(result, dense(values))
    plain = spectrum(table(shape))
    assert result.n_spikes == plain.n_spikes == 2
    np.testing.assert_allclose(result.scaled_eigenvalue, plain.scaled_eigenvalue, rtol=1e-5)


@tall_and_wide
@pytest.mark.parametrize("chunks", [(17, -1), (-1, 7), (23, 11)])
def test_chunks_and_schedulers_change_nothing(shape, chunks, scheduler, monkeypatch):
    values = table(shape)
    expected = spectrum(values)
    monkeypatch.setattr(gram_plan, "_BLOCK_VALUES", 2000)
    xr.testing.assert_allclose(spectrum(da.from_array(values, chunks)), expected, atol=1e-9)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("shape", "spikes", "passes"),
    [((3000, 40), (), 1), ((3000, 40), (9,), 1), ((200, 40), (9,), 2), ((40, 300), (40,), 1)],
)
def test_the_data_are_read_as_few_times_as_possible(shape, spikes, passes):
    reads = []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    lazy = da.from_array(table(shape, spikes), (shape[0] // 20, -1))
    lazy = lazy.map_blocks(read, meta=np.empty((0, 0)))
    plan_spectrum(lazy)
    assert not reads
    assert spectrum(lazy, components=0).n_spikes == len(spikes)
    assert sum(reads) == passes * shape[0]
    reads.clear()
    spectrum(lazy)  # scores take one more pass, except from a wide table's copy in memory
    assert sum(reads) == (passes + (shape[0] > shape[1])) * shape[0]


@tall_and_wide
@pytest.mark.parametrize("scale", [False, True])
def test_constant_columns_add_only_zeros(shape, scale):
    values = table(shape)
    padded = np.insert(values, [0, 7, 7], [0.1, -3e9, 0], axis=1)
    result, expected = spectrum(padded, scale=scale), spectrum(values)
    assert_eigenvalues(result, dense(padded, scale=scale))
    np.testing.assert_allclose(result.scaled_eigenvalue[:39], expected.scaled_eigenvalue[:39])
    assert "(3 constant)" in result.summary


@tall_and_wide
def test_data_with_no_noise_say_so(shape):
    rng = np.random.default_rng(0)
    result = spectrum(rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1])))
    assert (result.n_spikes, result.bulk_fits) == (2, False)
    assert "rank 2" in result.summary


@tall_and_wide
def test_duplicate_rows_and_columns_give_the_right_eigenvalues(shape):
    values = table(shape)
    values[:, 1], values[5:9] = values[:, 0], values[4]
    assert_eigenvalues(spectrum(values), dense(values))


@pytest.mark.usefixtures("small_blocks")
@tall_and_wide
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "row 31, column 'x35'"), (-np.inf, "row 31"), (1e200, "'x35'")]
)
def test_unusable_values_are_named(shape, value, message):
    frame = pd.DataFrame(table(shape)).add_prefix("x")
    frame.iloc[31, 35] = value
    with pytest.raises(InputError, match=message):
        spectrum(frame)


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.ones((1, 5)), "two rows"), (np.ones((9, 5)), "constant"), (np.ones((5, 9)), "constant")],
)
def test_data_without_a_spectrum_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        spectrum(values)


@pytest.mark.parametrize("shape", [(5_000_000, 3_000_000), (3_000_000, 5_000_000)])
def test_a_table_past_the_budget_is_refused_unread(shape):
    def refuse(*_, **__):
        raise AssertionError("the data were read")

    with dask.config.set(scheduler=refuse), pytest.raises(InputError, match="Allow at least"):
        spectrum(da.zeros(shape, chunks=(500_000, -1)), memory="2GB")


def test_the_result_records_its_origin_and_survives_storage(tmp_path):
    frame = pd.DataFrame(table((300, 40))).add_prefix("x").assign(note="text", group=[0, 1] * 150)
    result = spectrum(frame, labels="group", classes=[1], limit=100)
    assert_eigenvalues(result, dense(frame.iloc[1:200:2, :40]))
    assert "note" in result.attrs["set_aside"]
    assert result.attrs["parameters"]["classes"] == [1]
    save_results(result, tmp_path / "out.zarr")
    xr.testing.assert_identical(open_results(tmp_path / "out.zarr"), result)


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("shape", [(300_000, 500), (400, 300_000), (4000, 2500)])
def test_the_peak_stays_within_the_budget(tmp_path, shape):
    rng, path = np.random.default_rng(0), tmp_path / "table.npy"
    values = np.lib.format.open_memmap(path, "w+", np.float32, shape)
    direction = rng.choice([-0.2, 0.2], shape[1])
    for rows in np.array_split(values, 40):
        rows[:] = rng.random(rows.shape, np.float32) + rng.random((len(rows), 1)) * direction
    variance = sum(part.var(axis=0, ddof=1, dtype=float).sum() for part in np.split(values, 50, 1))
    del values, rows
    script = f"""
import re
from rmtdist.methods.spectrum import spectrum
result = spectrum({str(path)!r}, memory="620MB")
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(1024 * int(peak), int(result.n_spikes), float(result.eigenvalue.sum()))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    path.unlink()
    assert output.returncode == 0, output.stderr
    peak, spikes, total = map(float, output.stdout.split())
    assert peak < 620e6
    assert (spikes, total) == (1, pytest.approx(variance, rel=1e-10))


def test_a_wide_table_gives_the_same_from_disk_and_a_vector_a_pass(monkeypatch):
    values = table((40, 300))
    expected = spectrum(values)
    monkeypatch.setattr(gram_plan, "_BLOCK_VALUES", 2000)
    monkeypatch.setattr(gram_plan, "MOST_SPIKES", 1)
    monkeypatch.setattr(gram_plan, "_where_to_copy", lambda *_: "disk")
    xr.testing.assert_allclose(spectrum(da.from_array(values, (7, -1))), expected, atol=1e-9)
