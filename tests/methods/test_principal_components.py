import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA, KernelPCA

import rmtdist as rd
from rmtdist.methods import gram_plan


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
