"""The accuracy dial and the approximate neighbour graph, against dense NumPy."""

import dask.array as da
import numpy as np
import pytest
from scipy.sparse.linalg import eigsh
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

import rmtdist as rd
from rmtdist.experiments.approximation import overlap
from rmtdist.methods import accuracy, approximate_graph
from rmtdist.methods.clustering import plan_cluster
from rmtdist.runtime.memory import Budget

N = 3000
BLOBS, CLASSES = make_blobs(N, 12, centers=4, cluster_std=3.0, random_state=0)
GAMMA = 1 / BLOBS.var(axis=0).sum()


def exact_pairs(rows, gamma, k, normalize):
    kernel = rbf_kernel(rows, gamma=gamma)
    if normalize == "center":
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1)[:, None]
    elif normalize == "degree":
        roots = np.sqrt(kernel.sum(axis=0))
        kernel = kernel / np.outer(roots, roots) - np.outer(roots, roots) / (roots @ roots)
    values, vectors = eigsh(kernel, k, which="LA", rng=0)
    return values[::-1], vectors[:, ::-1]


@pytest.mark.parametrize("normalize", ["center", "degree"])
def test_the_claim_holds_for_a_small_share_of_the_entries(normalize):
    result = rd.cluster(BLOBS, 4, gamma=GAMMA, accuracy=0.98, normalize=normalize, labels=CLASSES)
    values, vectors = exact_pairs(BLOBS, GAMMA, 3, normalize)
    assert 0.98 <= result.estimated_accuracy <= overlap(result.eigenvector.values, vectors)
    assert result.evaluated_share < 0.1
    assert result.eigenvalue.values == pytest.approx(values, rel=0.01)
    assert result.error < 0.01
    assert (rd.assign(result, BLOBS, BLOBS[:200] + 1e-3).label == result.label[:200]).mean() > 0.98


def test_a_higher_target_spends_more_and_gets_closer():
    vectors = exact_pairs(BLOBS, GAMMA, 3, "center")[1]
    low, high = (rd.cluster(BLOBS, 4, gamma=GAMMA, accuracy=a) for a in (0.9, 0.99999))
    assert low.evaluated_share < high.evaluated_share
    assert overlap(high.eigenvector.values, vectors) >= 0.99999


def test_chunks_and_workers_change_nothing(workers):
    lazy = rd.cluster(da.from_array(BLOBS, (700, 5)), 4, accuracy=0.98)
    held = rd.cluster(BLOBS, 4, accuracy=0.98)
    assert (lazy.label == held.label).all()
    assert lazy.estimated_accuracy.item() == pytest.approx(held.estimated_accuracy.item(), abs=1e-5)
    assert lazy.evaluated_share < 0.1


def test_columns_in_scratch_space_give_the_same_answer(monkeypatch):
    held = rd.cluster(BLOBS, 4, accuracy=0.98)
    monkeypatch.setattr("rmtdist.operators.landmarks.LandmarkFactor.most_columns", N)
    monkeypatch.setattr("rmtdist.operators.landmarks._SHARE_FOR_COLUMNS", 0)
    stored = rd.cluster(BLOBS, 4, accuracy=0.98)
    np.testing.assert_array_equal(stored.eigenvector, held.eigenvector)


def test_a_small_distant_group_is_not_missed():
    rows = np.random.default_rng(0).standard_normal((N, 40))
    rows[: N // 2, 0] += 4
    rows[:40] = 9 + 0.01 * rows[:40]  # no linear part at all, and the second eigenvalue
    result = rd.cluster(rows, 3, accuracy=0.9)
    vectors = exact_pairs(rows, result.attrs["gamma"], 2, "center")[1]
    assert overlap(result.eigenvector.values, vectors) >= 0.9


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (BLOBS, {"gamma": 30 * GAMMA}, "too narrow|not clear"),
        (np.random.default_rng(0).standard_normal((1500, 300)), {}, "not clear of the next"),
        (BLOBS[:300], {}, "too few rows"),
        (BLOBS[:300], {"kernel": "polynomial"}, "only the rbf kernel"),
    ],
)
def test_where_nothing_can_be_saved_it_says_so_and_is_exact(rows, options, cause):
    result = rd.cluster(rows, 4, accuracy=0.98, **options)
    exact = rd.cluster(rows, 4, **{"kernel": "rbf"} | options)
    np.testing.assert_array_equal(result.label, exact.label)
    assert (result.estimated_accuracy, result.evaluated_share) == (1, 1)
    assert any(part in result.attrs["summary"] for part in cause.split("|"))


def test_with_the_exact_kernel_out_of_reach_it_reports_what_it_reached(monkeypatch):
    monkeypatch.setattr(accuracy, "_FLOPS_OUT_OF_REACH", 0)
    result = rd.cluster(BLOBS, 4, gamma=12 * GAMMA, accuracy=0.98)
    vectors = exact_pairs(BLOBS, 12 * GAMMA, 3, "center")[1]
    assert result.estimated_accuracy <= overlap(result.eigenvector.values, vectors) < 0.98
    assert "NOT reached" in result.attrs["summary"]


def test_the_operator_has_the_leading_eigenvectors():
    kernel = rd.kernel_matrix(BLOBS, gamma=GAMMA, accuracy=0.98, components=4)
    found = rd.eigenpairs(kernel, 4).vectors
    assert overlap(found, exact_pairs(BLOBS, GAMMA, 4, None)[1]) >= kernel.accuracy.estimate >= 0.98
    assert kernel.accuracy.share < 0.1
    assert kernel.to_dask()[:50].compute() @ found == pytest.approx((kernel @ found)[:50], abs=1e-3)


@pytest.mark.parametrize(
    "options", [{"accuracy": 98}, {"accuracy": 0}, {"accuracy": 0.9, "keep_kernel": 0.1}]
)
def test_a_bad_target_is_refused(options):
    with pytest.raises(rd.InputError, match="accuracy"):
        rd.cluster(BLOBS, 4, **options)


@pytest.fixture
def at_scale(monkeypatch):
    monkeypatch.setattr(approximate_graph, "_FLOPS_OF_A_FEW_MINUTES", 0)
    monkeypatch.setattr(accuracy, "_FLOPS_OUT_OF_REACH", 0)


@pytest.mark.parametrize("p", [12, 80])
def test_the_reported_recall_is_that_of_the_whole_graph(p):
    from rmtdist.operators.kernel import samples_within
    from rmtdist.operators.options import KernelOptions
    from rmtdist.operators.scaling import scaling_for

    rows = make_blobs(N, p, centers=4, cluster_std=3.0, random_state=0)[0]
    samples = samples_within(rd.open_samples(rows), None)
    preparation = scaling_for(samples, KernelOptions("knn"), center=True).preparation
    found, recall = approximate_graph._search(samples, preparation, Budget.of(), 9, 0)
    true = kneighbors_graph(rows, 9).toarray()
    assert recall == pytest.approx(np.take_along_axis(true, found, 1).mean(), abs=0.02)
    assert recall > 0.9


def test_at_scale_the_default_graph_is_approximate_and_a_named_one_is_not(at_scale):
    result = rd.cluster(BLOBS, 4, labels=CLASSES)
    assert result.error < 0.01
    assert f"{result.recall.item():.0%} of the true neighbours" in result.attrs["summary"]
    assert "recall" not in rd.cluster(BLOBS, 4, kernel="knn")
    assert all("approximate" in plan.matrix for plan in plan_cluster(BLOBS, 4))


def test_at_scale_the_default_falls_back_to_the_dial(at_scale):
    mixture = rd.data.gaussian_mixture(N, 100, strength=2, seed=0)
    result = rd.cluster(mixture, 2)
    assert result.attrs["kernel"] == "rbf"
    assert result.estimated_accuracy >= 0.98
    assert result.evaluated_share < 0.2
