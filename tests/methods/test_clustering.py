import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

import rmtdist as rd
from rmtdist.methods.kmeans import kmeans

BLOBS, CLASSES = make_blobs(300, 12, centers=3, cluster_std=3, random_state=0)
KERNELS = ["auto", "rbf", "linear", "polynomial"]


@pytest.mark.parametrize("normalize", ["center", "degree"])
def test_the_embedding_is_that_of_dense_numpy(normalize):
    kernel = np.exp(-cdist(BLOBS, BLOBS, "sqeuclidean") / (2 * BLOBS.var(axis=0).sum()))
    if normalize == "center":
        centre = np.eye(300) - 1 / 300
        values, vectors = np.linalg.eigh(centre @ kernel @ centre)
        values, following = values[:-3:-1], values[-3]
        expected = vectors[:, :-3:-1] * np.sqrt(values)
    else:
        roots = np.sqrt(kernel.sum(axis=1))[:, None]
        values, vectors = np.linalg.eigh(kernel / roots / roots.T)
        values, following, expected = values[-2:-4:-1], values[-4], vectors[:, -2:-4:-1] / roots
    result = rd.cluster(BLOBS, 3, kernel="rbf", normalize=normalize)
    assert result.eigenvalue.values == pytest.approx(values, rel=1e-5)
    assert abs(result.embedding.values) == pytest.approx(abs(expected), abs=1e-4 * expected.max())
    assert 0.7 * following < result.next_eigenvalue < 1.0001 * following


def test_ten_blobs_in_high_dimension_and_a_gamma_that_underflows():
    data, truth = make_blobs(1000, 2000, centers=10, random_state=0)
    assert ari(truth, rd.cluster(data, 10).label) == 1
    usual = f"{0.5 / data.var(axis=0).sum():.3g}"
    with pytest.raises(rd.InputError, match=f"underflowed.*Leave gamma out to use {usual}"):
        rd.cluster(data, 10, gamma=1)


@pytest.mark.parametrize("shape", [make_moons, make_circles])
def test_shapes_follow_the_neighbour_graph(shape):
    data, truth = shape(1000, noise=0.02, random_state=0)
    result = rd.cluster(data, 2)
    assert (result.attrs["kernel"], ari(truth, result.label)) == ("knn", 1)


def test_a_weak_mixture_falls_back_to_the_rbf_kernel():
    result = rd.cluster(rd.data.gaussian_mixture(1000, 500, strength=4, seed=0), 2)
    assert result.attrs["kernel"] == "rbf"
    assert "does not separate" in result.attrs["summary"]
    assert result.error < 0.06


def test_a_graph_in_pieces():
    centres = np.array([[0, 0], [0, 5.5], [100, 0], [100, 100]])
    data, truth = make_blobs(800, centers=centres, random_state=0)
    assert ari(truth, rd.cluster(data, 4, kernel="knn").label) > 0.98
    assert ari(np.maximum(truth, 1), rd.cluster(data, 3, kernel="knn").label) == 1
    with pytest.raises(rd.InputError, match="3 separate pieces"):
        rd.cluster(data, 2, kernel="knn")
    assert "falls into 3 pieces" in rd.cluster(data, 2).attrs["kernel_reason"]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("unit", "offset"), [(1, 1.7e9), (1e-30, 0), (1e30, 1e33)])
def test_offsets_and_units_change_nothing(kernel, unit, offset):
    plain = rd.cluster(BLOBS, 3, kernel=kernel)
    assert ari(CLASSES, plain.label) > 0.95
    assert np.array_equal(rd.cluster(BLOBS * unit + offset, 3, kernel=kernel).label, plain.label)


@pytest.mark.parametrize("kernel", KERNELS)
def test_constant_columns_and_duplicate_rows_change_nothing(kernel):
    data = np.column_stack([BLOBS, np.full(300, 7)])
    doubled = rd.cluster(np.vstack([data, data]), 3, kernel=kernel, scale=True).label.values
    assert np.array_equal(doubled[:300], doubled[300:])
    assert ari(CLASSES, doubled[:300]) > 0.95


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("mask", ["tiles", "bernoulli"])
def test_sorted_classes_survive_puncturing(kernel, mask):
    data = rd.data.gaussian_mixture(4000, 100, n_classes=10, strength=40, shuffle=False, seed=0)
    data = data.compute()
    shuffled = data[np.random.default_rng(0).permutation(4000)]
    options = {"kernel": kernel, "keep_kernel": 0.1, "mask": mask}
    in_order, mixed = (float(rd.cluster(each, 10, **options).ari) for each in (data, shuffled))
    assert in_order > max(mixed - 0.02, 0.9)


@pytest.mark.parametrize("normalize", ["center", "degree"])
@pytest.mark.parametrize("rates", [{"keep_kernel": 0.05}, {"keep_kernel": 0.2, "keep_data": 0.7}])
def test_a_punctured_rbf_kernel_stays_near_the_whole_one(normalize, rates):
    data = rd.data.gaussian_mixture(4000, 300, strength=6, seed=1).compute()
    whole = rd.cluster(data, 2, kernel="rbf", normalize=normalize)
    punctured = rd.cluster(data, 2, normalize=normalize, **rates)
    assert punctured.attrs["kernel"] == "rbf"
    assert punctured.error < whole.error + (0.02 if "keep_data" in rates else 0.002)
    if "keep_data" not in rates:
        assert punctured.eigenvalue.values == pytest.approx(whole.eigenvalue.values, rel=0.01)


def test_the_predicted_error_is_given_for_white_noise_and_withheld_otherwise():
    options = {"kernel": "linear", "keep_kernel": 0.2, "keep_data": 0.5}
    data = rd.data.gaussian_mixture(2000, 1000, strength=6, seed=0).compute()
    result = rd.cluster(data, 2, **options)
    assert float(result.predicted_error) == pytest.approx(float(result.error), abs=0.025)
    noise = np.random.default_rng(0).standard_normal((2000, 1000))
    for table, reason in [
        (noise, "no eigenvalue"),
        (noise + np.roll(noise, 1, 1), "times as wide"),
    ]:
        result = rd.cluster(table, 2, **options)
        assert np.isnan(result.predicted_error)
        assert reason in result.attrs["withheld"]["predicted_error"]


def test_a_tie_is_solved_again_in_float64_and_said_to_be_one():
    angles = np.arange(120) * 2 * np.pi / 120
    result = rd.cluster(np.column_stack([np.cos(angles), np.sin(angles)]), 2, kernel="rbf")
    assert result.attrs["dtype"] == "float64"
    assert "other clusterings are as good" in result.attrs["summary"]


def test_ids_and_provenance_reach_the_result(scheduler):
    table = pd.DataFrame(BLOBS, index=[f"cell {i}" for i in range(300)]).assign(kind=CLASSES)
    result = rd.cluster(table, 3, labels="kind", seed=4)
    assert list(result["sample"].values) == list(table.index)
    assert list(pd.unique(result.label.values)) == [0, 1, 2]
    assert float(result.ari) == pytest.approx(ari(CLASSES, result.label))
    assert result.attrs["parameters"].items() >= {"k": 3, "seed": 4, "kernel": "auto"}.items()


def test_a_column_that_decides_the_distances_is_named():
    table = pd.DataFrame(BLOBS).assign(weight=np.random.default_rng(0).normal(0, 1e4, 300))
    assert "variance is in column weight" in rd.cluster(table, 3).attrs["summary"]
    assert ari(CLASSES, rd.cluster(table, 3, scale=True).label) > 0.95


@pytest.mark.parametrize(("n", "k"), [(2, 2), (5, 5), (6, 2), (12, 3)])
def test_tiny_tables(n, k):
    truth = np.arange(n) % k
    data = 50 * np.eye(k)[truth] + np.random.default_rng(0).random((n, k))
    assert np.array_equal(rd.cluster(data, k).label, truth)


def with_cell(value):
    table = pd.DataFrame(BLOBS.copy(), columns=list("abcdefghijkl"))
    table.loc[41, "c"] = value
    return table


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_cell(np.nan), {}, "nan in row 41, column 'c'"),
        (with_cell(-np.inf), {}, "-inf in row 41, column 'c'"),
        (BLOBS[:1], {}, "3 clusters of one row"),
        (BLOBS[:2], {}, "3 clusters of 2 rows"),
        (np.ones((50, 3)), {}, "rows are the same"),
        (np.repeat(BLOBS[:2], 40, axis=0), {}, "Only 2 of these rows differ"),
        (np.repeat(BLOBS[:2], 40, axis=0), {"kernel": "rbf"}, "Only 2 of these rows differ"),
        (BLOBS - BLOBS[0], {"kernel": lambda d: 900 - d, "normalize": "degree"}, "negative degree"),
        (BLOBS, {"gamma": 0.01, "keep_kernel": 0.5}, "too narrow to puncture"),
        (BLOBS, {"kernel": "polynomial", "keep_kernel": 0.5}, "rbf or the linear kernel"),
        (BLOBS, {"neighbours": 5}, "Did you mean neighbors"),
    ],
)
def test_unusable_input_is_named(data, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.cluster(data, 3, **options)


def test_kmeans_is_as_good_as_scikit_learn_and_finds_a_tiny_cluster():
    points, _ = make_blobs([3000] * 7 + [8], 5, cluster_std=2.5, random_state=1, shuffle=False)
    points[-8:] += 300
    labels = kmeans(points, 8, seed=0)
    cost = sum(points[labels == c].var(axis=0).sum() * np.sum(labels == c) for c in range(8))
    assert cost <= 1.0001 * KMeans(8, n_init=10, random_state=0).fit(points).inertia_
    assert np.bincount(labels)[-1] == 8


def test_the_spectrum_of_a_kernel_is_that_of_dense_numpy():
    expected = np.linalg.eigvalsh(np.exp(-0.002 * cdist(BLOBS, BLOBS, "sqeuclidean")))[::-1]
    result = rd.spectrum(BLOBS, kernel="rbf", gamma=0.002)
    assert result.eigenvalue.values == pytest.approx(expected, abs=1e-6 * expected[0])
    assert "predicted_density" in result.attrs["withheld"]


def test_a_punctured_spectrum_lies_under_its_law_unless_the_noise_is_correlated():
    noise = np.random.default_rng(0).standard_normal((1000, 500))
    options = {"kernel": "linear", "keep_kernel": 0.2, "keep_data": 0.5}
    result = rd.spectrum(noise, **options)
    assert abs(result.density - result.predicted_density).max() < 0.2 * result.density.max()
    assert not rd.spectrum(noise.cumsum(axis=1), **options).bulk_fits


def test_a_kernel_too_large_to_diagonalise_gives_its_leading_eigenvalues():
    data = np.random.default_rng(0).standard_normal((12_000, 60))
    result = rd.spectrum(data, kernel="linear")
    assert not result.attrs["complete"]
    expected = np.linalg.eigvalsh(data.T @ data / 60)[::-1]
    assert result.eigenvalue.values == pytest.approx(expected, rel=1e-5)
