from functools import partial

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA, KernelPCA

import rmtdist as rd
from rmtdist.methods import gram_plan
from rmtdist.methods.gram_tall import TallGram


def spiked(n, p, strengths=(8, 3), seed=0):
    """The true directions are the first axes of a random rotation, which comes second."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.standard_normal((p, len(strengths)))).Q
    signal = rng.standard_normal((n, len(strengths))) * np.sqrt(strengths)
    return rng.standard_normal((n, p)) + signal @ directions.T, directions


@pytest.mark.parametrize("shape", [(400, 200), (200, 300)])
def test_pca_keeps_the_spikes_and_knows_their_alignment(shape):
    seen, predicted = [], []
    for seed in range(4):
        rows, directions = spiked(*shape, seed=seed)
        result = rd.pca(rows)
        assert result.sizes["component"] == 2
        seen.append(np.vecdot(result.loading.T.values, directions.T) ** 2)
        predicted.append(result.predicted_alignment)
    np.testing.assert_allclose(np.mean(predicted, axis=0), np.mean(seen, axis=0), atol=0.06)


@pytest.mark.parametrize("components", [3, 0.4])
@pytest.mark.parametrize("side", [10_000, 0], ids=["diagonalised", "by products"])
def test_pca_of_sparse_rows_is_scikit_learns(side, components, monkeypatch):
    monkeypatch.setattr(gram_plan, "MOST_ROWS_TO_DIAGONALISE", side)
    rows = sparse.csr_array(np.where(abs(dense := spiked(300, 80)[0]) > 1.5, dense, 0))
    result, theirs = rd.pca(rows, components), PCA(components).fit(rows.toarray())
    np.testing.assert_allclose(result.variance_share, theirs.explained_variance_ratio_, rtol=1e-6)
    np.testing.assert_allclose(result.score, theirs.transform(rows.toarray()), atol=1e-2)
    np.testing.assert_allclose(rd.transform(result, rows), result.score, atol=1e-2)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, partial(da.from_array, chunks=70)])
@pytest.mark.parametrize("shape", [(300, 80), (80, 300)])
def test_components_are_the_same_without_the_count_of_spikes(shape, store, scale):
    rows = np.where(abs(dense := spiked(*shape, strengths=(40, 20))[0]) > 1.5, dense, 0)
    rows[:, 5] = 7
    result = rd.pca(store(rows), 2, scale=scale, count_spikes=False)
    seen = (rows - rows.mean(axis=0)) / result.deviation.values
    theirs = PCA(2, svd_solver="full").fit(seen)
    np.testing.assert_allclose(result.eigenvalue, theirs.explained_variance_, rtol=1e-8)
    np.testing.assert_allclose(result.variance_share, theirs.explained_variance_ratio_, rtol=1e-8)
    np.testing.assert_allclose(result.score, theirs.transform(seen), atol=1e-3)
    assert np.isnan([result.n_spikes, *result.predicted_alignment]).all()
    assert "count_spikes=True" in result.attrs["withheld"]["n_spikes"]


def test_a_few_components_of_a_large_sparse_table_skip_the_count():
    rows = sparse.random_array((3000, 5000), density=0.001, rng=0) * (1 / np.arange(1, 5001))
    result, theirs = rd.pca(rows.tocsr(), 3), PCA(3, random_state=0).fit(rows.tocsr())
    np.testing.assert_allclose(result.eigenvalue, theirs.explained_variance_, rtol=1e-8)
    assert "n_spikes" in result.attrs["withheld"]
    assert rd.pca(spiked(300, 80)[0], 3).n_spikes == 2
    with pytest.raises(rd.InputError, match="needs components"):
        rd.pca(rows, 0.5, count_spikes=False)


def test_the_bound_that_spares_a_pass_changes_nothing(monkeypatch):
    rows = spiked(4000, 12)[0]
    spared = rd.spectrum(rows).scaled_eigenvalue
    monkeypatch.setattr(TallGram, "_most_residual", lambda *_: np.inf)
    np.testing.assert_array_equal(rd.spectrum(rows).scaled_eigenvalue, spared)


def test_a_loud_column_does_not_hide_the_spikes():
    rows, _ = spiked(400, 100)
    result = rd.pca(rows * np.r_[1000, np.ones(99)])
    assert result.attrs["scaled"]
    assert abs(np.corrcoef(result.score[:, 0], rd.pca(rows).score[:, 0])[0, 1]) > 0.99


def test_components_in_the_noise_or_beyond_the_rank_promise_nothing():
    result = rd.pca(np.random.default_rng(0).standard_normal((6, 20)), 6)
    assert result.predicted_alignment.isnull().all()
    assert "within the noise" in result.attrs["withheld"]["predicted_alignment"]
    assert result.eigenvalue[-1] == 0
    assert result.variance_share.sum() == pytest.approx(1)
    with pytest.raises(rd.InputError, match="no 7 components"):
        rd.pca(np.eye(6), 7)


def test_kernel_pca_by_products_is_scikit_learns(tmp_path):
    rows, new = np.split(spiked(800, 10)[0], [700])
    rd.save_results(rd.kernel_pca(rows, 2, gamma=0.02), tmp_path / "fit.zarr")
    theirs = KernelPCA(2, kernel="rbf", gamma=0.02, eigen_solver="dense").fit(rows)
    result = rd.open_results(tmp_path / "fit.zarr")
    np.testing.assert_allclose(result.eigenvalue, theirs.eigenvalues_, rtol=1e-5)
    np.testing.assert_allclose(rd.transform(result, new), theirs.transform(new), atol=1e-4)
