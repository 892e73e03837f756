import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import rmtdist as rd
from rmtdist.experiments.covariance import autoregressive, elliptical, textures
from rmtdist.methods.covariance import METHODS, plan_covariance
from rmtdist.theory.shrinkage import nonlinear_shrinkage, spiked_shrinkage

FOR_ANY_SHAPE = [name for name in METHODS if name not in ("maronna", "tyler")]


def drawn(n, p, tails="student", *, is_complex=False, seed=0):
    rng = np.random.default_rng(seed)
    rows = elliptical(rng, autoregressive(0.7, p), textures(rng, tails, n), is_complex=is_complex)
    # A phase for each column makes the covariance differ from its conjugate.
    return rows * np.exp(1j * np.arange(p)) if is_complex else rows


def matrix(*arguments, **options):
    return rd.covariance(*arguments, **options).covariance.values


def shape(covariance):
    return covariance * len(covariance) / covariance.trace().real


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def iterated(rows, weight, shrinkage=0.0):
    """The textbook iteration, run far past convergence."""
    n, p = rows.shape
    scatter = np.eye(p)
    for _ in range(300):
        weights = weight(np.vecdot(rows, rows @ np.linalg.inv(scatter).T).real / p)
        scatter = (1 - shrinkage) * (rows.T * weights) @ rows.conj() / n + shrinkage * np.eye(p)
    return scatter, weights / np.median(weights)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("n", "p"), [(60, 8), (12, 20)])
def test_sample_and_shrunk_covariances_match_numpy(n, p, is_complex):
    rows = 7 + drawn(n, p, is_complex=is_complex) * np.linspace(1, 3, p)
    sample = np.cov(rows.T)
    values, vectors = np.linalg.eigh(sample)
    for method, expected in {
        "sample": values,
        "spiked": spiked_shrinkage(values, n_samples=n - 1),
        "nonlinear": nonlinear_shrinkage(values, n_samples=n - 1),
    }.items():
        result = rd.covariance(rows, method)
        assert error(result.covariance.values, (vectors * expected) @ vectors.conj().T) < 1e-7
        np.testing.assert_allclose(result.eigenvalue, np.sort(expected)[::-1], atol=1e-7)
        np.testing.assert_allclose(result.sample_eigenvalue, values[::-1], atol=1e-10)
        np.testing.assert_allclose(result.location, rows.mean(axis=0))


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("tol", "allowed"), [(None, 1e-4), (1e-10, 1e-8)])
@pytest.mark.parametrize(
    ("method", "n", "options"),
    [
        ("tyler", 50, {}),
        ("maronna", 50, {"alpha": 0.5}),
        ("regularized-tyler", 50, {"shrinkage": 0.3}),
        ("regularized-tyler", 8, {"shrinkage": 0.7}),
    ],
)
def test_fixed_points_match_the_plain_iteration(method, n, options, tol, allowed, is_complex):
    rows = drawn(n, 12, is_complex=is_complex)
    alpha = options.get("alpha", 0)
    scatter, weights = iterated(
        rows, lambda q: (1 + alpha) / (alpha + q), options.get("shrinkage", 0)
    )
    result = rd.covariance(rows, method, center=False, tol=tol, **options)
    assert error(shape(result.covariance.values), shape(scatter)) < allowed
    np.testing.assert_allclose(result.weight, weights, rtol=10 * allowed)
    assert result.passes < 30


def test_nearly_collinear_columns_do_not_suffer_from_float32():
    rows, mixing = drawn(200, 4), np.eye(4) * 1e-4 + 1
    unmixed = np.linalg.inv(mixing)
    result = rd.covariance(rows @ mixing, "tyler", center=False)
    found = unmixed @ result.covariance.values @ unmixed
    assert error(shape(found), shape(matrix(rows, "tyler", center=False))) < 1e-4
    expected = np.linalg.svd(rows @ mixing, compute_uv=False) ** 2 / 200
    np.testing.assert_allclose(result.sample_eigenvalue, expected, rtol=1e-4)


@pytest.mark.parametrize(("p", "n", "expected"), [(100, 200, 0.4601), (200, 100, 0.7613)])
def test_the_estimated_shrinkage_has_its_reference_value(p, n, expected):
    draws = (drawn(n, p, seed=seed) for seed in range(3))
    found = [rd.covariance(rows, "regularized-tyler", center=False).shrinkage for rows in draws]
    assert np.mean(found) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_scale_and_centre_of_gaussian_rows(method):
    truth = np.eye(6) + 0.5
    rows = 3 + elliptical(np.random.default_rng(0), truth, np.ones(4000))
    result = rd.covariance(rows, method)
    assert error(result.covariance.values, truth) < 0.07
    np.testing.assert_allclose(result.location, 3, atol=0.07)


@pytest.mark.parametrize("method", METHODS)
def test_offsets_and_units_change_nothing(method):
    rows = drawn(80, 6)
    expected = matrix(rows, method)
    for offset, unit in (1e8, 1), (0, 1e-60), (5, 1e60):
        assert error(matrix((rows + offset) * unit, method) / unit**2, expected) < 1e-4


@pytest.mark.parametrize("method", ["auto", "robust"])
@pytest.mark.parametrize("n", [15, 300])
def test_columns_keep_their_own_units(method, n):
    units = np.geomspace(1e-5, 1e5, 20)
    found = matrix(drawn(n, 20, "gaussian") * units, method) / np.outer(units, units)
    assert error(found, autoregressive(0.7, 20)) < (0.75 if n == 15 else 0.25)


def test_auto_weights_rows_only_where_that_helps():
    light, heavy = (rd.covariance(drawn(200, 30, tails)) for tails in ("gaussian", "student"))
    assert (light.method, light.passes, heavy.method) == ("nonlinear", 1, "robust")
    # One rare, large column is part of the covariance, and weights would hide it.
    rows = drawn(5000, 5, "gaussian")
    rows[::25, 0] *= 10
    result = rd.covariance(rows)
    assert error(result.covariance.values, np.cov(rows.T)) < 0.01
    assert "the farthest rows are" in result.summary


def test_auto_gives_the_mean_of_skewed_rows():
    rows = np.random.default_rng(0).lognormal(size=(300, 40))
    result = rd.covariance(rows)
    assert result.method == "robust"
    np.testing.assert_allclose(result.location, rows.mean(axis=0))


def test_a_misprint_is_left_out_and_named():
    days = pd.date_range("2020-01-01", periods=100)
    frame = pd.DataFrame(drawn(100, 4, "gaussian"), days, list("abcd"))
    expected = matrix(frame.drop(days[40]))
    frame.iloc[40, 2] = 1e12
    result = rd.covariance(frame)
    assert error(result.covariance.values, expected) < 1e-8
    assert result.weight.sel(sample="2020-02-10") == 0
    assert "1 row is left out: '2020-02-10'" in result.summary
    assert result.covariance.sel(feature="a", other_feature="c") == pytest.approx(expected[0, 2])


def test_robust_finds_outliers_of_ordinary_length():
    rng, truth = np.random.default_rng(0), autoregressive(0.9, 20)
    rows = elliptical(rng, truth, np.ones(1000))
    rows[:50] = rng.standard_normal((50, 20))
    result = rd.covariance(rows, "robust")
    assert len(set(np.argsort(result.weight.values)[:50]) - set(range(50))) <= 2
    assert error(result.covariance.values, truth) < 0.15


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("n", "share"), [(400, 0.05), (400, 0.3), (40, 0.1)])
def test_robust_leaves_out_a_distant_group(n, share, is_complex):
    rows, count = drawn(n, 50, "gaussian", is_complex=is_complex), round(share * n)
    expected = matrix(rows[count:], "robust")
    rows[:count] += 7
    result = rd.covariance(rows, "robust")
    assert not result.weight[:count].any()
    assert (result.weight[count:] == 0).mean() < 0.1
    assert error(result.covariance.values, expected) < 0.25 < 2 < error(np.cov(rows.T), expected)


def test_the_rarer_value_of_a_binary_column_is_no_outlier():
    rows = np.c_[drawn(500, 3, "gaussian"), np.arange(500) % 5 == 0]
    result = rd.covariance(rows * [1, 1, 1, 9], "robust")
    assert (result.weight > 0).all()


@pytest.mark.parametrize("method", ["robust", "tyler", "maronna", "regularized-tyler"])
def test_a_majority_of_equal_rows_does_not_collapse_the_estimate(method):
    rows = drawn(400, 5, "gaussian")
    padded = np.random.default_rng(0).permutation(np.vstack([rows, np.zeros((600, 5))]))
    found = matrix(padded, method)
    assert error(found, np.cov((padded if method == "robust" else rows).T)) < 0.2


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_column_has_no_variance_and_no_effect(method):
    rows = drawn(60, 5)
    found = matrix(np.insert(rows, 2, 9.0, axis=1), method)
    assert not found[2].any()
    assert error(np.delete(np.delete(found, 2, 0), 2, 1), matrix(rows, method)) < 1e-5


@pytest.mark.parametrize("method", FOR_ANY_SHAPE)
def test_the_smallest_tables_give_a_covariance(method):
    for n, p in (2, 1), (2, 5), (3, 2), (9, 1), (9, 9):
        found = matrix(drawn(n, p), method)
        assert np.linalg.eigvalsh(found).min() > (-1e-12 if method == "sample" else 0)


@pytest.mark.parametrize("is_complex", [False, True])
def test_every_kind_of_input_gives_the_same_saved_result(is_complex, tmp_path):
    rows = drawn(90, 6, is_complex=is_complex)
    np.save(tmp_path / "rows.npy", rows)
    expected = rd.covariance(rows)
    sources = [tmp_path / "rows.npy", da.from_array(rows, (40, 4)), pd.DataFrame(rows)]
    sources += [np.asfortranarray(rows), xr.DataArray(rows.T, dims=("feature", "sample"))]
    for source in sources:
        xr.testing.assert_allclose(rd.covariance(source), expected, rtol=1e-4, atol=1e-6)
    rd.save_results(expected, tmp_path / "result.zarr")
    xr.testing.assert_equal(rd.open_results(tmp_path / "result.zarr"), expected)


def test_sparse_rows_match_dense_ones():
    rows = sparse.random_array((200, 12), density=0.3, rng=0, format="csr")
    for method in "auto", "robust":
        assert error(matrix(rows, method), matrix(rows.toarray(), method)) < 1e-5


@pytest.mark.full
def test_workers_agree_with_threads(request):
    rows = da.from_array(drawn(300, 6, is_complex=True), (100, -1))
    expected = matrix(rows, "tyler")
    request.getfixturevalue("workers")
    assert error(matrix(rows, "tyler"), expected) < 1e-4


def test_a_matrix_too_large_is_refused_before_any_reading():
    unreadable = da.zeros((10**6, 10**5), chunks=(10**5, -1)).map_blocks(pytest.fail, dtype=float)
    for function in rd.covariance, plan_covariance:
        with pytest.raises(rd.InputError, match="100,000 × 100,000 covariance"):
            function(unreadable, memory="4GB")


def with_entry(value):
    rows = drawn(30, 4).astype(type(value))
    rows[3, 2] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (with_entry(np.nan), {}, "row 3, column 2"),
        (with_entry(complex(1, np.inf)), {}, r"column '2 \(imaginary\)'"),
        (with_entry(1j), {"scale": True}, "Complex data take no scale"),
        (np.ones((1, 4)), {}, "at least two rows"),
        (np.ones((9, 4)), {}, "rows are the same"),
        (drawn(5, 4), {"method": "tyler"}, "needs over 5 rows"),
        (drawn(30, 2)[:, [0, 1, 1]], {"method": "tyler"}, "singular"),
        (np.c_[drawn(60, 3), np.arange(60) == 7], {"method": "tyler"}, "singular"),
        (drawn(4, 12), {"method": "regularized-tyler", "shrinkage": 0.5}, r"above 0\.75"),
        (drawn(9, 2), {"shrinkage": 0.5}, "It is for: regularized-tyler"),
        (drawn(9, 2), {"method": "best"}, "one of auto"),
        (drawn(9, 2), {"centre": False}, "no option named 'centre'"),
    ],
)
def test_bad_input_is_explained(rows, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.covariance(rows, **options)
