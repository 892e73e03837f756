"""Sparse PCA, against dense NumPy, reference simulations and planted components."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import rmtdist as rd
from rmtdist.data.samples import Samples
from rmtdist.methods import column_covariance
from rmtdist.methods.sparse_search import AnyColumns
from rmtdist.operators import columns as columns_module
from rmtdist.operators import correlations
from rmtdist.operators.columns import Columns
from rmtdist.theory.thresholding import thresholded_edge
from rmtdist.tiles.correlations import Cleaning, soft_threshold


def planted(n, p, supports, strengths, seed=0):
    """Spikes with entries of one size."""
    rng = np.random.default_rng(seed)
    spikes = np.zeros((len(supports), p))
    for spike, support in zip(spikes, supports, strict=True):
        spike[support] = rng.choice([-1, 1], len(support)) / np.sqrt(len(support))
    signal = rng.standard_normal((n, len(spikes))) * np.sqrt(strengths) @ spikes
    return signal + rng.standard_normal((n, p), np.float32), spikes


def alignments(result, spikes):
    return ((spikes @ result.loading.values) ** 2).max(axis=1)


def prepared(x):
    columns = Columns(Samples(rd.open_samples(x)), None)
    return columns, Cleaning.of(np.ones(columns.n), np.empty((0, columns.n)), columns.p)


def smooth(scores):
    return scores * (1 - np.exp(-(scores**2) / 25))


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(columns_module, "_SPAN", 16)
    monkeypatch.setattr(columns_module, "VALUES_IN_A_BATCH", 1000)


@pytest.mark.usefixtures("small_tiles")
def test_both_forms_of_the_matrix_equal_the_dense_one():
    x = 1e6 + np.random.default_rng(0).uniform(size=(50, 150)) * np.geomspace(1e-3, 1e3, 150)
    expected = soft_threshold(7 * (np.corrcoef(x.T) - np.eye(150)), 1.5)
    upper = correlations.thresholded_triangle(*prepared(x), 1.5).toarray()
    panels = correlations.correlation_panels(*prepared(x), partial(soft_threshold, threshold=1.5))
    np.testing.assert_allclose(upper + upper.T, expected, atol=1e-4)
    np.testing.assert_allclose(panels @ np.eye(150), expected, atol=1e-4)


def test_shuffling_draws_every_order_equally_often():
    cleaning = Cleaning.of(np.ones(3), np.empty((0, 3)), 3000).shuffled(np.uint64(5))
    shuffled = cleaning(np.tile(np.float32([-1, 0, 1]), (3000, 1)), np.arange(3000))
    counts = np.unique(shuffled, axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("iterate", [False, True])
def test_loadings_are_pca_on_the_supports(scale, iterate, monkeypatch):
    monkeypatch.setattr(column_covariance, "_SIDE_WORTH_ITERATING", 0 if iterate else 200)
    x, _ = planted(200, 120, [range(8), range(50, 56)], [12, 6])
    x = 1e20 * (x * np.linspace(1, 2, 120) + 100)
    result = rd.sparse_pca(x, scale=scale)
    assert result.sizes["component"] == 2
    centred = (x - x.mean(axis=0)) / (x.std(axis=0, ddof=1) if scale else 1e20)
    unit, left = 1 if scale else 1e20, centred
    for index, loading in enumerate(result.loading.values.T):
        _, values, vectors = np.linalg.svd(left[:, loading != 0], full_matrices=False)
        assert abs(vectors[0] @ loading[loading != 0]) == pytest.approx(1)
        assert result.eigenvalue[index] / unit**2 == pytest.approx(values[0] ** 2 / 199, rel=1e-5)
        np.testing.assert_allclose(result.score[:, index] / unit, centred @ loading, atol=1e-4)
        score = left @ loading
        left = left - np.outer(score, score @ left) / (score @ score)
    assert (result.loading[:8, 0] != 0).all()
    assert (result.loading[50:56, 1] != 0).all()


@pytest.mark.usefixtures("small_tiles")
def test_every_route_gives_the_same_components(tmp_path, monkeypatch):
    x, spikes = planted(120, 130, [range(0, 120, 15), range(3, 120, 20)], [14, 8])
    x[:, 7] = 3
    find = partial(rd.sparse_pca, components=2, level=None)
    expected = find(x)
    assert alignments(expected, spikes).min() > 0.9
    np.save(tmp_path / "x.npy", x)
    others = [find(each) for each in (tmp_path / "x.npy", da.from_array(x, (50, 70)))]
    others.append(find(sparse.csr_array(x)))
    monkeypatch.setattr(correlations, "_BYTES_PER_ENTRY", np.inf)  # only panels are left
    for result in (*others, find(x)):
        np.testing.assert_allclose(result.loading, expected.loading, atol=1e-5)


@pytest.mark.full
@pytest.mark.usefixtures("small_tiles")
def test_workers_give_the_same_components(workers):
    x, _ = planted(120, 60, [range(10, 18)], [12])
    for rows, support in ((x, "any"), (da.from_array(x, (50, -1)), "run")):
        result = rd.sparse_pca(rows, 1, support=support, size=8)
        vector = np.linalg.eigh(np.cov(x[:, 10:18].T))[1][:, -1]
        assert abs(result.loading.values[10:18, 0] @ vector) == pytest.approx(1)
        assert result.significant.item()


def test_components_may_share_columns():
    rng, spikes = np.random.default_rng(0), np.zeros((2, 150))
    spikes[0, :10], spikes[1, 8:18], spikes[1, 8] = 1, 1, -1
    x = rng.standard_normal((400, 2)) * [1.4, 0.8] @ spikes + rng.standard_normal((400, 150))
    assert alignments(rd.sparse_pca(x), spikes / np.sqrt(10)).min() > 0.95


@pytest.mark.parametrize("size", [2, 12, 120])
def test_one_strong_component_leaves_no_echo(size):
    counts = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((200, 150))
        x[:, :size] += np.outer(rng.standard_t(4, 200), rng.uniform(1, 4, size))
        counts.append(rd.sparse_pca(x, seed=seed).significant.sum().item())
    assert sorted(counts)[:4] == [1] * 4


def test_a_thinly_spread_component_is_not_lost():
    x, spikes = planted(100, 1500, [range(500)], [14])
    result = rd.sparse_pca(x, 1)
    plain = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[2][0]
    assert result.significant.item()
    assert alignments(result, spikes) > 0.8 * (spikes @ plain) ** 2


def test_runs_and_groups_are_found_far_below_the_threshold():
    x, spikes = planted(300, 600, [range(205, 225)], [1.2])
    run = rd.sparse_pca(x, 1, support="run")
    support = np.flatnonzero(run.loading)
    assert np.abs(support[[0, -1]] - [205, 224]).max() <= 3
    assert np.ptp(support) + 1 == len(support)
    order = np.random.default_rng(0).permutation(600)
    labels = pd.Series((np.arange(600) + 15) // 20).where(lambda label: label != 3)
    grouped = rd.sparse_pca(pd.DataFrame(x)[order], 1, support=labels)
    assert sorted(grouped.feature[grouped.loading[:, 0] != 0]) == list(range(205, 225))
    assert float(grouped["group"].item()) == 11
    assert run.significant.item() & grouped.significant.item()
    expected = rd.theory.spike_alignment(1.2, ratio=20 / 300)
    assert alignments(grouped, spikes[:, order]) == pytest.approx(expected, abs=0.07)


NOISES = {
    "skewed columns": lambda rng, n, p: rng.lognormal(0, 1.5, (n, p)),
    "uneven rows": lambda rng, n, p: rng.normal(size=(n, p)) / rng.chisquare(3, (n, 1)) ** 0.5,
}


@pytest.mark.full
@pytest.mark.parametrize(
    ("noise", "support"), [*((name, "any") for name in NOISES), ("uneven rows", "run")]
)
def test_false_alarms_come_at_the_stated_rate(noise, support):
    alarms = sum(
        rd.sparse_pca(
            NOISES[noise](np.random.default_rng(seed), 50, 60),
            1,
            support=support,
            level=0.25,
            seed=seed,
        ).significant.item()
        for seed in range(60)
    )
    assert stats.binomtest(alarms, 60, 0.25).pvalue > 0.002


def test_noise_edge_has_its_reference_values():
    assert thresholded_edge([1, 2], ratio=1) == pytest.approx([1.0295, 0.2267], abs=1e-4)
    assert thresholded_edge(1e-9, ratio=0.25) == pytest.approx(1.5**2 - 1, rel=1e-4)


@pytest.mark.full
@pytest.mark.parametrize(
    ("threshold", "reference", "error"), [(1, 1.026, 0.004), (2, 0.243, 0.001)]
)
def test_noise_reaches_its_reference_eigenvalue(threshold, reference, error):
    values = []
    for seed in range(3):
        columns, cleaning = prepared(np.random.default_rng(seed).standard_normal((1000, 1000)))
        values.append(AnyColumns(columns, None, threshold).top_pair(cleaning)[0] / np.sqrt(1000))
    # The reference thresholds covariances, whose tails are slightly heavier than correlations'.
    assert np.mean(values) == pytest.approx(reference, abs=3 * error + 0.02 * reference)


@pytest.mark.full
def test_alignments_have_their_reference_values():
    runs = []
    for seed in range(12):
        x, spikes = planted(500, 1000, [range(10)], [1.2], seed)
        # The reference knows the noise's variance. This strength gives correlations of its 0.12.
        columns, cleaning = prepared(planted(500, 1000, [range(10)], [1.2 / 0.88], seed)[0])
        vectors = [AnyColumns(columns, None, f).top_pair(cleaning)[1] for f in (smooth, 2)]
        vectors.append(rd.sparse_pca(x, 1, size=10, threshold=2, level=None).loading.values[:, 0])
        runs.append((vectors @ spikes[0]) ** 2)
    error = np.hypot(stats.sem(runs), [0.02, 0.03, 0.04])
    np.testing.assert_array_less(abs(np.mean(runs, axis=0) - [0.42, 0.63, 0.83]), 3 * error)


def test_a_named_table_is_saved_and_drawn(tmp_path):
    x, _ = planted(100, 40, [range(5)], [12])
    frame = pd.DataFrame(x).add_prefix("$gene_").set_axis([f"row{i}" for i in range(100)])
    rd.save_results(rd.sparse_pca(frame, 2, size=5), tmp_path / "out.zarr")
    result = rd.open_results(tmp_path / "out.zarr")
    assert set(result.feature.values[result.loading.values[:, 0] != 0]) == set(frame.columns[:5])
    assert result["sample"].values[3] == "row3"
    assert result.significant.values.tolist() == [True, False]
    labels = rd.plot(result).axes[0].get_yticklabels()
    assert {label.get_text() for label in labels} == set(frame.columns[:5])


def test_noise_is_called_noise_and_spent_columns_are_not_tested():
    x = np.random.default_rng(1).standard_normal((200, 4))
    assert "Nothing stands out" in rd.sparse_pca(x).summary
    result = rd.sparse_pca(x[:, [0, 0, 0, 0]], 3)
    assert result.eigenvalue.values == pytest.approx([4 * x[:, 0].var(ddof=1), 0, 0], rel=1e-5)
    assert result.p_value.isnull().values.tolist() == [False, True, True]
    assert "p_value" in result.withheld


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": 9}, "at most 8"),
        ({"size": 9}, "at most 8"),
        ({"size": 1}, "size must"),
        ({"level": None}, "how many"),
        ({"level": 5}, "level must"),
        ({"support": "runs"}, "any, run"),
        ({"support": [1, 2]}, "8 labels"),
        ({"support": range(8)}, "larger groups"),
        ({"support": {"a": [0, "x"]}}, "lack: 'x'"),
        ({"support": "run", "threshold": 2}, "Leave threshold out"),
        ({"threshold": np.cos}, "0 to 0"),
        ({"threshold": np.sum}, "entry by entry"),
        ({"limit": 3}, "at least 4"),
        ({"memory": "100MB"}, "too small"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.sparse_pca(np.random.default_rng(0).standard_normal((20, 8)), **options)
