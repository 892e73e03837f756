import numpy as np
import pytest

from rmtdist.data import block_model, planted_partition
from rmtdist.errors import InputError


def test_certain_and_impossible_edges():
    graph = block_model(30, [[1, 0], [0, 1]], proportions=[1, 2])
    assert np.bincount(graph.truth).tolist() == [10, 20]
    expected = (graph.truth[:, None] == graph.truth) & ~np.eye(30, dtype=bool)
    np.testing.assert_array_equal(graph.to_scipy().toarray(), expected)
    np.testing.assert_array_equal(graph.component, 1 - graph.truth)
    assert block_model(5, 0.0).cleaning["isolated_nodes"] == 5


def test_every_pair_is_joined_independently_with_its_probability():
    weights = np.array([0, 0.1, 0.3, 0.5, 0.55, 0.6, 0.7, 1, 1, 1.1, 1.3, 3])
    between = np.array([[0.8, 0.15], [0.15, 0.4]])
    upper = np.triu_indices(12, 1)
    rng = np.random.default_rng(0)
    chances, edges = [], []
    for _ in range(1000):
        graph = block_model(12, between, weights=weights, seed=rng)
        chance = np.outer(weights, weights) * between[np.ix_(graph.truth, graph.truth)]
        chances.append(np.minimum(chance, 1)[upper])
        edges.append(graph.to_scipy().toarray()[upper])
    chances, edges = np.array(chances), np.array(edges)
    assert edges[chances == 1].all()
    assert not edges[chances == 0].any()
    variances = chances * (1 - chances)
    random = variances.any(axis=0)
    scores = (edges - chances)[:, random] / np.sqrt(variances.mean(axis=0)[random])
    assert np.abs(scores.mean(axis=0)).max() * np.sqrt(1000) < 4
    correlations = np.corrcoef(scores.T)[np.triu_indices(random.sum(), 1)]
    assert np.abs(correlations).max() * np.sqrt(1000) < 5


def test_a_seed_or_a_generator_fixes_the_graph():
    def draw(seed):
        return block_model(200, [[0.2, 0.1], [0.1, 0.2]], seed=seed).to_scipy().toarray()

    assert (draw(1) == draw(1)).all()
    assert (draw(1) != draw(2)).any()
    rng = np.random.default_rng(0)
    assert (draw(rng) == draw(np.random.default_rng(0))).all()
    assert (draw(rng) != draw(rng)).any()


@pytest.mark.parametrize(("k", "epsilon"), [(2, 0.6), (4, -0.2)])
def test_a_sparse_planted_partition_of_100_000_nodes(k, epsilon):
    graph = planted_partition(100_000, k, mean_degree=6, epsilon=epsilon, weights="pareto")
    assert graph.n_edges == pytest.approx(300_000, abs=4 * 300_000**0.5)
    rows, columns = graph.to_scipy().nonzero()
    inside = (graph.truth[rows] == graph.truth[columns]).mean()
    assert inside == pytest.approx((1 + (k - 1) * epsilon) / k, abs=0.004)
    weights = graph.attributes["weight"]
    assert weights.mean() == pytest.approx(1)
    above_four = (4**-1.5 - 20**-1.5) / (1 - 20**-1.5)
    assert (weights > 4 * weights.min()).mean() == pytest.approx(above_four, abs=0.004)
    assert graph.degrees[weights > 5].mean() == pytest.approx(6 * weights[weights > 5].mean(), 0.02)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: block_model(10, [[0.5, 0.1], [0.2, 0.5]]), "symmetric"),
        (lambda: block_model(10, [0.5, 0.1]), "symmetric"),
        (lambda: block_model(10, 1.5), "between 0 and 1"),
        (lambda: block_model(10, 0.5, weights=[1, 2]), "10 numbers"),
        (lambda: block_model(0, 0.5), "n must be"),
        (lambda: block_model(10**6, 0.9), "too small"),
        (lambda: planted_partition(10, 3, mean_degree=2, epsilon=-0.6), "-0.5 and 1"),
    ],
)
def test_bad_models_are_refused(draw, message):
    with pytest.raises(InputError, match=message):
        draw()
