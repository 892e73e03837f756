import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from sklearn.metrics import adjusted_rand_score

import rmtdist as rd
from rmtdist.operators import low_rank
from rmtdist.operators.bands import banded


def dense_band(diagonals):
    upper = sum(np.diag(values, offset) for offset, values in diagonals.items())
    return upper + np.triu(upper, 1).T


def ncut(matrix, labels):
    groups = [labels == label for label in np.unique(labels)]
    return sum(matrix[own][:, ~own].sum() / matrix[own].sum() for own in groups)


def structured(n, k, rng):
    """Runs of nodes that each of the three terms tells apart a little."""
    truth = np.arange(n) * k // n
    links = scipy.sparse.random_array((n, n), density=6 / n, rng=rng)
    links = links + links.T
    diagonals = {offset: rng.random(n - offset) for offset in (1, 2, 7)}
    factor = (np.eye(k)[truth] + 0.3 * rng.random((n, k))) * (4 * k / n) ** 0.5
    operator = rd.as_operator(links) + 0.5 * banded(diagonals) + low_rank(factor)
    return operator, links.toarray() + 0.5 * dense_band(diagonals) + factor @ factor.T, truth


@pytest.mark.parametrize("count", [1, 4, 6])
def test_banded_equals_dense(count):
    rng = np.random.default_rng(0)
    diagonals = {offset: rng.standard_normal(40 - offset) for offset in (3, 0, 1, 39)}
    vectors, operator = rng.standard_normal((40, count)), banded(diagonals)
    np.testing.assert_allclose(operator @ vectors, dense_band(diagonals) @ vectors, atol=1e-12)
    np.testing.assert_allclose((2 * operator).to_dask().compute(), 2 * dense_band(diagonals))


@pytest.mark.parametrize(
    ("diagonals", "message"),
    [
        ([1.0, 2.0], "mapping"),
        ({-1: [1.0]}, "offset must be"),
        ({1: np.ones(4), 2: np.ones(4)}, "needs 3 real numbers"),
        ({1: [1.0, np.nan]}, "missing"),
    ],
)
def test_bad_diagonals_are_refused(diagonals, message):
    with pytest.raises(rd.InputError, match=message):
        banded(diagonals)


def test_two_cliques_and_a_stray_node(tmp_path):
    graph = nx.relabel_nodes(nx.barbell_graph(5, 0), dict(enumerate("abcdefghij")))
    graph.add_node("stray")
    result = rd.normalized_cut(graph)
    assert result.label.values.tolist() == [0] * 5 + [1] * 5 + [-1]
    assert result.eigenvalue.item() == pytest.approx(0.0726006, abs=1e-7)
    assert result.normalized_cut == pytest.approx(2 / 21)
    rd.save_results(result, tmp_path / "cut.zarr")
    assert rd.open_results(tmp_path / "cut.zarr").label.sel(node="j") == 1


@pytest.mark.parametrize("k", [2, 4])
def test_sum_of_three_terms_equals_the_dense_problem(k):
    operator, matrix, truth = structured(400, k, np.random.default_rng(k))
    result = rd.normalized_cut(operator, k)
    degrees = np.diag(matrix.sum(axis=1))
    exact = scipy.linalg.eigvalsh(degrees - matrix, degrees)[1:k]
    np.testing.assert_allclose(result.eigenvalue, exact, atol=1e-6)
    assert result.normalized_cut == pytest.approx(ncut(matrix, result.label.values))
    assert 0.99 * exact.sum() < result.lower_bound <= exact.sum() <= result.normalized_cut
    assert adjusted_rand_score(truth, result.label) > 0.9


def test_the_threshold_is_the_best_one():
    operator, matrix, _ = structured(300, 2, np.random.default_rng(1))
    result = rd.normalized_cut(operator)
    vector = result.embedding.values[:, 0]
    best = min(ncut(matrix, vector > level) for level in np.sort(vector)[:-1])
    assert result.normalized_cut == pytest.approx(best)


def test_a_long_chain_breaks_at_its_weak_link():
    links = np.ones(1499)
    links[599] = 0.01
    result = rd.normalized_cut(banded({1: links}))
    assert result["size"].values.tolist() == [600, 900]
    assert result.residual < 0.02 * result.eigenvalue


def test_the_trivial_vector_is_never_returned():
    result = rd.normalized_cut(np.ones((6, 6)) - np.eye(6))
    assert result.lower_bound == pytest.approx(6 / 5)
    assert result.normalized_cut == pytest.approx(6 / 5)


def test_separate_pieces_are_not_cut():
    graph = nx.disjoint_union_all([nx.cycle_graph(size) for size in (30, 40, 50, 20, 25)])
    assert rd.normalized_cut(graph).normalized_cut == 0
    assert rd.normalized_cut(graph, 5)["size"].values.tolist() == [30, 40, 50, 20, 25]


def test_what_cannot_be_cut_is_refused():
    with pytest.raises(rd.InputError, match="node 2 add up to -1"):
        rd.normalized_cut(low_rank([1.0, 1.0, -1.0]))
    with pytest.raises(rd.InputError, match="Lower k"):
        rd.normalized_cut(np.ones((3, 3)), 4)
    with pytest.raises(rd.InputError, match="memory budget"):
        rd.normalized_cut(low_rank(np.ones(1000)), memory="100MB")
