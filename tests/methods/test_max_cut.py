import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import rmtdist as rd
from rmtdist.data.graphs import adjacency
from rmtdist.operators import diagonal
from rmtdist.solvers.eigenvalue_floor import eigenvalue_floor


def signed_matrix(n, density, rng):
    upper = np.triu(rng.standard_normal((n, n)) * (rng.random((n, n)) < density), 1)
    return (upper + upper.T).astype(np.float32).astype(float)


def cut_of(matrix, sides):
    return np.sum(sides @ matrix * (1 - sides), axis=-1)


def assert_certified(matrix, result):
    """The bound follows from its dual, and the cut and the flips are as stated."""
    dual, side = result.dual.values, result.side.values.astype(float)
    assert np.linalg.eigvalsh(matrix + np.diag(dual))[0] >= -1e-12 * abs(matrix).max()
    assert result.upper_bound.item() == pytest.approx((matrix.sum() + dual.sum()) / 4)
    assert result.cut.item() == pytest.approx(cut_of(matrix, side))
    losses = result.cut.item() - cut_of(matrix, abs(side - np.eye(len(side))))
    np.testing.assert_allclose(result.flip_loss, losses, atol=1e-9 * abs(matrix).max())
    assert losses.min() >= -1e-9 * abs(matrix).max()


@pytest.mark.parametrize(
    ("graph", "relaxed", "cut"),
    [(nx.cycle_graph(5), 4.522542, 4), (nx.petersen_graph(), 12.5, 12), (nx.path_graph(2), 1, 1)],
)
def test_known_graphs(graph, relaxed, cut):
    result = rd.max_cut(graph, tol=1e-5)
    assert result.cut == cut
    assert result.relaxed_cut - 1e-6 <= relaxed <= result.upper_bound <= relaxed * (1 + 1e-5)
    assert "It is the largest" in result.summary


def test_rounding_has_its_expected_weight():
    results = [rd.max_cut(nx.petersen_graph(), seed=seed) for seed in range(10)]
    cuts = np.concatenate([result.rounded_cut for result in results])
    assert abs(cuts.mean() - 10.984) < 4 * cuts.std() / len(cuts) ** 0.5


@pytest.mark.parametrize("seed", range(6))
def test_signed_graphs_against_brute_force(seed):
    matrix = signed_matrix(13, 0.4, np.random.default_rng(seed))
    result = rd.max_cut(matrix, seed=seed)
    every_side = (np.arange(2**12)[:, None] >> np.arange(13)) & 1
    assert result.cut.item() == pytest.approx(cut_of(matrix, every_side).max())
    assert_certified(matrix, result)


@pytest.mark.parametrize("unit", [1, 2.0**-100, 2.0**100])
def test_hubs_stray_nodes_and_any_unit(unit, monkeypatch):
    monkeypatch.setattr(adjacency, "STRIP_ENTRIES", 500)
    graph = nx.barabasi_albert_graph(300, 3, seed=0)
    graph.add_nodes_from([300, 301])
    matrix = unit * nx.to_numpy_array(graph)
    result = rd.max_cut(matrix)
    assert_certified(matrix, result)
    assert result.upper_bound <= 1.001 * result.relaxed_cut
    assert result.cut >= result.rounded_cut.max() >= 0.87856 * result.relaxed_cut


def test_nothing_is_cut_if_every_edge_is_negative():
    result = rd.max_cut(-nx.to_numpy_array(nx.petersen_graph()))
    assert result.cut == result.upper_bound == 0


def test_the_floor_finds_one_low_eigenvalue_beside_many_close_ones():
    rng = np.random.default_rng(0)
    values = np.concatenate([np.zeros(500), 2 * rng.random(500)])
    assert -1e-3 < eigenvalue_floor(diagonal(values), 2, 1e-3, rng)[0] < 0
    for lowest in (-1e-4, -2e-3, -1):
        floor, _ = eigenvalue_floor(diagonal([*values, lowest]), 2, 1e-3, rng)
        assert 2 * lowest - 1e-3 < floor < lowest


def test_signed_graphs_open_from_every_source(tmp_path):
    matrix = signed_matrix(12, 0.6, np.random.default_rng(0))
    network = nx.from_numpy_array(matrix)
    edges = nx.to_pandas_edgelist(network)
    lines = [f"{i + 1} {j + 1} {w!r}" for i, j, w in network.edges(data="weight")]
    (tmp_path / "gset.txt").write_text("\n".join([f"12 {len(lines)} ", *lines]))
    upper = scipy.sparse.coo_array(np.triu(matrix))
    for source in (tmp_path / "gset.txt", edges, network, upper, matrix):
        graph = rd.open_graph(source, signed=True)
        np.testing.assert_array_equal(graph.to_scipy().toarray(), matrix)
        with pytest.raises(rd.InputError, match="negative"):
            rd.open_graph(source)
    with pytest.raises(rd.InputError, match="negative"):
        rd.communities(graph)


def test_signed_repeats_cancel_and_the_stronger_direction_wins():
    arcs = [(0, 1, 2.0), (0, 1, -2.0), (1, 2, -3.0), (2, 1, 1.0), (2, 3, 3.0)]
    graph = rd.open_graph(arcs, signed=True)
    assert (graph.n_edges, graph.cleaning["isolated_nodes"]) == (2, 1)
    assert graph.to_scipy().toarray()[2].tolist() == [0, -3, 0, 3]


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (nx.empty_graph(3), {}, "no edges"),
        (nx.path_graph(3), {"tol": 1e-9}, "lost in rounding"),
        (nx.path_graph(3), {"memory": "100MB"}, "memory budget"),
    ],
)
def test_bad_input_is_refused(graph, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.max_cut(graph, **options)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "relaxed", "best"), [("G1", 12083.198, 11624), ("G14", 3191.567, 3064)]
)
def test_gset(name, relaxed, best, real_data):
    path = real_data(f"gset/{name}.txt")
    result = rd.max_cut(path)
    assert result.relaxed_cut <= relaxed <= result.upper_bound <= 1.001 * relaxed
    assert 0.98 * best <= result.cut <= best
    assert_certified(rd.open_graph(path).to_scipy().toarray(), result)
