import itertools

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from scipy.sparse.csgraph import maximum_flow

import rmtdist as rd
from rmtdist.methods.set_functions import GraphCut, lovasz_extension
from rmtdist.solvers.total_variation import total_variation_prox

N = 9


def random_function(kind, rng):
    """One of the usual families, less a modular term that puts the minimum inside."""
    table = rng.random((N, N))
    covariance, covers = table @ table.T + 0.1 * np.eye(N), table < 0.3
    family = {
        "cut": lambda s: (table * covers)[s][:, ~s].sum(),
        "entropy": lambda s: np.linalg.slogdet(covariance[s][:, s])[1],
        "coverage": lambda s: covers[s].any(axis=0).sum(),
        "concave": lambda s: np.sqrt(s @ table).sum(),
        "facility": lambda s: table[s].max(axis=0, initial=0).sum(),
    }[kind]
    prices = family(np.ones(N, bool)) / N + 1.5 * rng.standard_normal(N)
    return lambda s: 7 + family(s) - prices @ s


def random_cut(n, rng):
    upper = scipy.sparse.triu(scipy.sparse.random_array((n, n), density=5 / n, rng=rng), 1).tocsr()
    upper.data = np.ceil(6 * upper.data)
    return upper + upper.T, rng.integers(-20, 21, n)


def by_maximum_flow(matrix, costs):
    supply, demand = (-costs).clip(0), costs.clip(0)
    network = scipy.sparse.block_array(
        [
            [matrix, np.zeros((len(costs), 1)), demand[:, None]],
            [supply[None], None, None],
            [None, None, [[0]]],
        ]
    )
    flow = maximum_flow(network.tocsr().astype(np.int32), len(costs), len(costs) + 1)
    return flow.flow_value - supply.sum()


@pytest.mark.parametrize("kind", ["cut", "entropy", "coverage", "concave", "facility"])
def test_the_minimum_equals_brute_force(kind):
    sets = np.array([*itertools.product([False, True], repeat=N)])
    for seed in range(8):
        function = random_function(kind, np.random.default_rng(seed))
        values = np.array([function(each) for each in sets])
        result = rd.minimize_submodular(function, N)
        assert function(result.member.values) == result.minimum == pytest.approx(values.min())
        assert result.lower_bound.item() == pytest.approx(values.min())
        assert (7 + sets @ result.base.values <= values + 1e-9).all()


def test_a_large_cut_equals_the_maximum_flow():
    matrix, costs = random_cut(10_000, np.random.default_rng(0))
    result = rd.minimize_submodular(GraphCut(matrix, costs))
    assert result.minimum == by_maximum_flow(matrix, costs)
    assert result.gap == 0
    assert 500 < result.member.sum() < 9500


def test_wolfe_on_a_cut_equals_the_maximum_flow():
    matrix, costs = random_cut(500, np.random.default_rng(1))
    cut = GraphCut(matrix, costs)

    def oracle(members):
        return cut(members)

    oracle.gains = cut.gains
    assert rd.minimize_submodular(oracle, 500).minimum == by_maximum_flow(matrix, costs)


def test_the_unit_path(tmp_path):
    path, values = nx.path_graph("abcd"), np.array([3, 1, -2, -1])
    for graph in (None, path):
        np.testing.assert_allclose(
            total_variation_prox(values, 1, graph), [2, 1, -1, -1], atol=1e-4
        )
    cut = GraphCut(path, {"d": 1, "c": 2, "b": -1, "a": -3})
    for result in (rd.minimize_submodular(cut), rd.minimize_submodular(cut.__call__, [*"abcd"])):
        assert result.minimum == -3
        assert result.element[result.member].values.tolist() == ["a", "b"]
    rd.save_results(result, tmp_path / "set.zarr")
    assert rd.open_results(tmp_path / "set.zarr").member.sel(element="b")


@pytest.mark.parametrize("alpha", [0.05, 0.4, 50])
def test_total_variation_equals_bounded_least_squares(alpha):
    image = np.random.default_rng(0).standard_normal((5, 7))
    incidence = nx.incidence_matrix(nx.grid_2d_graph(5, 7), oriented=True).toarray()
    flows = lsq_linear(incidence, image.ravel(), (-alpha, alpha), method="bvls", tol=1e-14).x
    expected = image - (incidence @ flows).reshape(image.shape)
    np.testing.assert_allclose(total_variation_prox(image + 1e6, alpha) - 1e6, expected, atol=1e-6)


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=60), st.floats(0.01, 100))
def test_total_variation_along_one_axis_is_exact(values, alpha):
    # The flows are the running sums of what moved. They are within alpha, and full at each step.
    levels = total_variation_prox(values, alpha)
    flows, steps = np.cumsum(levels - values), np.diff(levels)
    assert abs(flows[-1]) < 1e-10
    assert abs(flows).max() < alpha + 1e-10
    np.testing.assert_allclose(flows[:-1] * steps, alpha * abs(steps), atol=1e-9)


@pytest.mark.parametrize("graph", [None, nx.path_graph(4)])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_total_variation_in_extreme_units(graph, unit):
    values = np.array([3, 1, -2, -1]) * unit
    smoothed = total_variation_prox(values, unit, graph)
    np.testing.assert_allclose(smoothed / unit, [2, 1, -1, -1], atol=1e-4)
    np.testing.assert_allclose(total_variation_prox(values, 1e300, graph), values.mean())


def test_the_lovasz_extension_of_a_cut_is_total_variation():
    rng = np.random.default_rng(0)
    matrix, costs = random_cut(30, rng)
    cut, (point, other) = GraphCut(matrix, costs), rng.standard_normal((2, 30))
    variation = (matrix.toarray() * abs(point - point[:, None])).sum() / 2
    for function in (cut, cut.__call__):
        value, subgradient = lovasz_extension(function, point)
        assert value == pytest.approx(variation + costs @ point)
        assert lovasz_extension(function, other).value >= subgradient @ other
        assert lovasz_extension(function, point > 0).value == pytest.approx(cut(point > 0))


def test_similarities_that_underflow_are_no_edges():
    points = np.array([0, 0.5, 14, 14.5])
    similarity = np.exp(-((points - points[:, None]) ** 2))
    assert rd.open_graph(similarity).cleaning["zero_weights"] == 4
    result = rd.minimize_submodular(GraphCut(similarity, [-0.5, 0.1, 0.5, -0.1]))
    assert result.member.values.tolist() == [True, True, False, False]


def test_degenerate_functions():
    assert rd.minimize_submodular(lambda s: 3.0, 5).minimum == 3
    assert rd.minimize_submodular(lambda s: -float(s[0]), 1).minimum == -1
    assert rd.minimize_submodular(GraphCut(nx.empty_graph(3), [1, -2, 0])).minimum == -2
    np.testing.assert_array_equal(total_variation_prox([4.0], 1), [4])
    np.testing.assert_array_equal(total_variation_prox(np.ones((3, 3)), 1), np.ones((3, 3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.minimize_submodular(lambda s: s.sum() ** 2 - 9 * s.sum(), 8), "not submodular"),
        (lambda: rd.minimize_submodular(lambda s: np.nan, 3), "missing"),
        (lambda: rd.minimize_submodular(lambda s: 0), "elements must be"),
        (lambda: GraphCut(nx.path_graph(3), {0: 1, 1: 2}), "node 2 has no cost"),
        (lambda: total_variation_prox([1, 2], 1, nx.path_graph(3)), "must be 3 numbers"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(rd.InputError, match=message):
        call()
