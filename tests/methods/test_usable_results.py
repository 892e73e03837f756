import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import rmtdist as rd


def named(values):
    n, p = values.shape
    return pd.DataFrame(values, [f"row {i}" for i in range(n)], [f"gene {j}" for j in range(p)])


@pytest.mark.parametrize("shape", [(300, 20), (30, 200)])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_scores_and_loadings_are_those_of_scikit_learn(shape, scale, stored, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape) * rng.uniform(1, 5, shape[1]) + 100
    values[:, 3] = 7
    source = table = named(values)
    if stored:
        table.to_csv(source := tmp_path / "genes.csv")
    result = rd.spectrum(source, scale=scale, components=4)
    seen = table / table.std().replace(0, 1) if scale else table
    peer = PCA(4, svd_solver="full").fit(seen)
    assert result.variance_share.values[:4] == pytest.approx(peer.explained_variance_ratio_)
    assert result.loading.values == pytest.approx(peer.components_.T, abs=1e-8)
    assert result.score.values == pytest.approx(peer.transform(seen), abs=1e-7)
    assert list(result.score.to_pandas().index) == list(table.index)
    assert list(result.loading.to_pandas().index) == list(table.columns)


def test_components_stop_at_the_rank_and_at_the_budget():
    rng = np.random.default_rng(0)
    flat = rng.random((20, 3)) @ rng.random((3, 50))
    assert rd.spectrum(flat, components=10).sizes["leading"] == 3
    assert rd.spectrum(flat, components=0).sizes["leading"] == 0
    huge = np.broadcast_to(rng.random(100), (10**7, 100))
    with pytest.raises(rd.InputError, match="scores of 100 components"):
        rd.spectrum(huge, components=100, memory="4GB")


def test_sizes_and_markers_are_those_of_pandas():
    table = named(make_blobs([50, 100, 200], 14, random_state=0)[0]).assign(flat=1.0)
    result = rd.cluster(table, 3)
    for cluster in range(3):
        own = result.label.values == cluster
        effects = ((table[own].mean() - table[~own].mean()) / table.std(ddof=0)).dropna()
        top = effects[effects.abs().nlargest(10).index]
        assert result.cluster_size[cluster] == own.sum()
        assert list(result.marker.values[cluster]) == list(top.index)
        assert result.marker_effect.values[cluster] == pytest.approx(top.to_numpy())


@pytest.mark.parametrize("kernel", ["rbf", "knn"])
def test_low_confidence_picks_out_the_misplaced(kernel):
    data, truth = make_blobs(1500, centers=3 * np.eye(3, 6), random_state=0)
    result = rd.cluster(data, 3, kernel=kernel)
    labels = result.label.values
    misplaced = pd.crosstab(labels, truth).idxmax(axis=1).to_numpy()[labels] != truth
    assert roc_auc_score(misplaced, -result.confidence) > 0.9


def test_tables_keep_the_ids_and_stay_text(tmp_path):
    table = named(make_blobs(40, 3, centers=2, random_state=0)[0]).rename({"row 0": "=1+1"})
    clusters, spectrum = rd.cluster(table, 2), rd.spectrum(table)
    for result, column, expected in [
        (clusters, "confidence", clusters.confidence),
        (spectrum, "score 2", spectrum.score[:, 1]),
    ]:
        rd.save_results(result, tmp_path / "out.csv", overwrite=True)
        rd.save_results(result, tmp_path / "out.csv", overwrite=True)
        written = pd.read_csv(tmp_path / "out.csv")
        assert list(written["sample"][:2]) == ["'=1+1", "row 1"]
        assert written[column].to_numpy() == pytest.approx(expected.values, abs=1e-4)
