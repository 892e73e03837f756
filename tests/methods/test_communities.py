import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import adjusted_rand_score as ari

import rmtdist as rd
from rmtdist.data import planted_partition

METHODS = ["auto", "laplacian", "modularity", "l-alpha", "regularized", "bethe-hessian"]
THREE = planted_partition(600, 3, mean_degree=40, epsilon=0.6, seed=0)


def dense_matrix(method, adjacency):
    degrees = adjacency.sum(axis=1)
    n, volume, outer = len(degrees), degrees.sum(), np.outer(degrees, degrees)
    if method == "bethe-hessian":
        r = np.sqrt(degrees @ degrees / volume - 1)
        return np.eye(n) - (np.diag(r**2 - 1 + degrees) - r * adjacency) / r**2
    if method in ("modularity", "l-alpha"):
        alpha = 0.4 * (method == "l-alpha")
        return (volume / outer) ** alpha * (adjacency - outer / volume) / np.sqrt(n)
    shifted = degrees + degrees.mean() * (method == "regularized")
    return adjacency / np.sqrt(np.outer(shifted, shifted))


@pytest.mark.parametrize("method", METHODS[1:])
def test_eigenvalues_and_modularity_are_those_of_dense_numpy_and_networkx(method):
    result = rd.communities(THREE, 3, method=method, alpha=0.4 if method == "l-alpha" else None)
    values = np.linalg.eigvalsh(dense_matrix(method, THREE.to_scipy().toarray()))[::-1]
    count = result.sizes["component"]
    assert result.eigenvalue.values == pytest.approx(values[:count], rel=1e-4)
    if method == "bethe-hessian":  # its edge is a bound, and is tight only on sparse graphs
        assert values[count] < result.noise_edge < values[count - 1]
    else:
        assert values[count] == pytest.approx(float(result.noise_edge), rel=0.06)
    assert result.error == 0
    groups = [np.flatnonzero(result.label == label) for label in range(3)]
    expected = nx.community.modularity(nx.from_scipy_sparse_array(THREE.to_scipy()), groups)
    assert float(result.modularity) == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "k", "epsilon"), [(500, 2, -1), (2400, 3, -0.45)])
def test_classes_that_avoid_themselves(method, n, k, epsilon):
    graph = planted_partition(n, k, mean_degree=30, epsilon=epsilon, seed=1)
    assert rd.communities(graph, k, method=method).error < 0.01


def test_classes_of_both_kinds_at_once():
    rates = np.array([[1, 12, 1], [12, 1, 1], [1, 1, 12]]) / 600
    result = rd.communities(rd.data.block_model(3000, rates, seed=0))
    assert (int(result.n_communities), float(result.error) < 0.01) == (3, True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [2, None])
def test_two_cliques_and_three_isolated_nodes(method, k):
    graph = nx.disjoint_union_all([nx.complete_graph(50), nx.empty_graph(3), nx.complete_graph(50)])
    result = rd.communities(graph, k, method=method)
    assert result.label.values.tolist() == [0] * 50 + [-1] * 3 + [1] * 50
    assert result.attrs["cleaning"]["isolated_nodes"] == result.attrs["unassigned"] == 3


@pytest.mark.parametrize("k", [4, None])
def test_each_large_component_gets_the_communities_that_it_has(k):
    plain = planted_partition(900, 1, mean_degree=20, epsilon=0, seed=2)
    matrix = scipy.sparse.block_diag([plain.to_scipy(), THREE.to_scipy(), 1 - np.eye(4)])
    truth = np.concatenate([np.full(900, 3), THREE.truth, np.full(4, 4)])
    result = rd.communities(matrix, k)
    assert ari(truth, result.label) == 1
    assert (result.label[-4:] == -1).all()


def test_structure_in_the_weights_alone_is_found_in_any_unit():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    upper = np.triu(rng.exponential(1 + (truth[:, None] == truth), (300, 300)), 1)
    for unit in (1e-6, 1e6):
        assert ari(truth, rd.communities(unit * (upper + upper.T)).label) == 1


def test_a_graph_without_structure_is_said_to_have_none():
    graph = planted_partition(2000, 1, mean_degree=12, epsilon=0, seed=0)
    assert "One community: nothing stands out" in rd.communities(graph).attrs["summary"]
    assert "may be arbitrary" in rd.communities(graph, 2).attrs["summary"]
    assert "supports only 3" in rd.communities(THREE, 5).attrs["summary"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(2),
        nx.path_graph(9),
        nx.cycle_graph(80),
        nx.star_graph(70),
        nx.complete_graph(5),
    ],
)
def test_degenerate_graphs(graph, method):
    assert rd.communities(graph, method=method).n_communities <= 1 + nx.is_bipartite(graph)
    # No split of a clique has positive modularity, and its matrix's top eigenvector is constant.
    unsplit = nx.density(graph) == 1 and method in ("modularity", "l-alpha")
    assert rd.communities(graph, 2, method=method).n_communities == 2 - unsplit


def test_ids_reach_the_labels_the_store_and_the_figure(tmp_path):
    edges = pd.DataFrame(np.transpose(THREE.to_scipy().nonzero()), columns=["source", "target"])
    result = rd.communities(edges.map("=n{}".format), density=True)
    assert ari(THREE.truth, result.label.sel(node=[f"=n{i}" for i in range(600)])) == 1
    rd.save_results(result, tmp_path / "a.zarr")
    assert rd.open_results(tmp_path / "a.zarr").equals(result)
    assert len(rd.plot(tmp_path / "a.zarr").axes) == 3
    for other in (rd.communities(THREE, 1), rd.communities(THREE, 2, method="bethe-hessian")):
        rd.plot(other, tmp_path / "b.png")


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (nx.empty_graph(5), {}, "no edges"),
        (nx.path_graph(3), {"k": 4}, "4 communities of 3"),
        (THREE, {"method": "louvain"}, "method must be one of"),
        (THREE, {"alpha": 0.5}, "l-alpha"),
        (THREE, {"keep_edges": 2}, "keep_edges must be"),
        (THREE, {"memory": "100MB"}, "too small"),
    ],
)
def test_unusable_input_is_named(graph, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.communities(graph, **options)


@pytest.mark.full
@pytest.mark.parametrize(
    ("n", "k", "mean_degree", "epsilon", "weights"),
    [
        (1500, 1, 4, 0, None),
        (1500, 1, 600, 0, None),
        (1500, 1, 4, 0, "pareto"),
        (1500, 1, 150, 0, "pareto"),
        (30_000, 1, 10, 0, "pareto"),
        (1500, 3, 10, 0.5, "pareto"),
        (1500, 2, 10, -0.5, "pareto"),
        (1500, 3, 600, 0.06, None),
        (5000, 8, 20, 0.35, "pareto"),
    ],
)
def test_the_estimated_count(n, k, mean_degree, epsilon, weights):
    model = {"mean_degree": mean_degree, "epsilon": epsilon, "weights": weights}
    graphs = (planted_partition(n, k, seed=seed, **model) for seed in range(1000, 1010))
    assert [int(rd.communities(graph).n_communities) for graph in graphs] == [k] * 10


@pytest.mark.full
def test_the_political_blogs(real_data):
    graph = rd.open_graph(real_data("graphs/polblogs.gml"), labels="value")
    wrong = {
        method: 1222 * float(rd.communities(graph, 2, method=method).error) for method in METHODS
    }
    assert wrong.pop("auto") <= 60
    assert list(wrong.values()) == pytest.approx([588, 418, 62, 64, 65], abs=3)
    by_alpha = [
        rd.communities(graph, 2, method="l-alpha", alpha=a).error for a in (0.25, 0.4, 0.5, 1)
    ]
    assert 1222 * np.array(by_alpha) == pytest.approx([60, 59, 590, 588], abs=3)
