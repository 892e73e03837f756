import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

import rmtdist as rd


def noise(rng, n):
    return rng.standard_normal((n, rng.choice([3, 40, 300]))), np.zeros(n)


def correlated(rng, n):
    p = rng.choice([4, 15, 60])
    return rng.standard_normal((n, p)) @ (rng.standard_normal((p, p)) + 1), np.zeros(n)


def uniform(rng, n):
    p = rng.choice([1, 2, 3, 7, 25])
    return rng.random((n, p)) * rng.uniform(1, 4, p), np.zeros(n)


def blobs(rng, n):
    return make_blobs(n, rng.choice([9, 16, 120]), centers=10, random_state=rng.integers(10**6))


def moons(rng, n):
    return make_moons(n, noise=rng.uniform(0.03, 0.08), random_state=rng.integers(10**6))


def circles(rng, n):
    spread, inner = rng.uniform(0.02, 0.06), rng.uniform(0.3, 0.5)
    return make_circles(n, noise=spread, factor=inner, random_state=rng.integers(10**6))


def weak_mixture(rng, n):
    p, seed = int(rng.choice([100, 250, 400])), int(rng.integers(10**6))
    data = rd.data.gaussian_mixture(n, p, strength=5, seed=seed).compute()
    return data.values, data.truth.values


CASES = [noise, correlated, uniform, blobs, moons, circles, weak_mixture]


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
def test_the_count_and_the_groups_are_right_in_18_runs_of_20(case):
    rng, right = np.random.default_rng(2027), 0
    for _ in range(20):
        data, truth = case(rng, int(rng.integers(450, 1400)))
        result = rd.cluster(data)
        right += result.attrs["k"] == len(set(truth)) and ari(truth, result.label) > 0.85
    assert right >= 18


@pytest.mark.parametrize(
    ("case", "reason", "words"),
    [
        (noise, "noise", "nothing stands out"),
        (correlated, "no separate groups", "but there are no"),
    ],
)
def test_one_cluster_has_two_different_answers(case, reason, words, tmp_path):
    result = rd.cluster(case(np.random.default_rng(0), 400)[0])
    assert (result.attrs["k"], result.attrs["k_reason"]) == (1, reason)
    assert words in result.attrs["summary"]
    rd.save_results(result, tmp_path / "one.zarr")
    assert not rd.open_results(tmp_path / "one.zarr").label.any()
    assert "Gaussian mixtures" in [axes.get_title("left") for axes in rd.plot(result).axes]


def test_one_cluster_may_be_asked_for():
    data = make_blobs(60, random_state=0)[0]
    result = rd.cluster(data, 1)
    assert result.cluster_size.values.tolist() == [60]
    assert not rd.assign(result, data, data + 1).label.any()


@pytest.mark.parametrize("case", [blobs, moons, weak_mixture])
def test_a_large_file_is_counted_on_a_sample(case, tmp_path):
    data, truth = case(np.random.default_rng(1), 5000)
    np.save(tmp_path / "x.npy", data)
    result = rd.cluster(tmp_path / "x.npy")
    assert (result.attrs["k"], result.count_rows) == (len(set(truth)), 3000)
    assert ari(truth, result.label) > 0.9
    assert result.count_match > 0.95


def test_a_kernel_that_misses_the_counted_groups_is_reported():
    result = rd.cluster(circles(np.random.default_rng(0), 600)[0], kernel="linear")
    assert result.attrs["k"] == 2
    assert "match those groups on only" in result.attrs["summary"]


@pytest.mark.parametrize("shape", [(1000, 1), (1000, 3), (2, 5), (7, 1), (5, 400)])
def test_ratings_and_tiny_tables_are_one_cluster(shape):
    assert rd.cluster(np.random.default_rng(3).integers(1, 6, shape)).attrs["k"] == 1


def test_unequal_groups_are_returned_as_they_were_counted():
    data, truth = make_blobs([1500, 40], centers=[[0], [7]], random_state=0)
    assert ari(truth, rd.cluster(data).label) > 0.9
    # Under the linear kernel k-means alone would cut the large group in half.
    assert ari(truth, rd.cluster(data, kernel="linear").label) > 0.9
