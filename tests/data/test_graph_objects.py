import dataclasses
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dask import delayed
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rmtdist.data import open_graph
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.errors import InputError
from rmtdist.runtime.tasks import Task, compute


def symmetric(n=40, seed=0):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(1, 9, (n, n)) * (rng.random((n, n)) < 0.2), 1)
    return (upper + upper.T).astype(float)


def squeeze(monkeypatch):
    """Make a graph of a few hundred edges go through scratch space, in many runs and strips."""
    of = Workspace.of
    monkeypatch.setattr(
        Workspace, "of", lambda memory: dataclasses.replace(of(memory), held=100, batch=64)
    )
    monkeypatch.setattr("rmtdist.data.graphs.adjacency.STRIP_ENTRIES", 30)
    monkeypatch.setattr("rmtdist.data.graphs.edge_tables._BLOCK_ROWS", 50)


@pytest.mark.parametrize(
    "convert",
    [
        *(sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array),
        *(sparse.lil_array, sparse.dok_array, sparse.bsr_array),
        *(np.array, np.ndarray.tolist, pd.DataFrame, nx.from_numpy_array),
        lambda dense: dense.astype(np.float16),
        lambda dense: sparse.csr_array(dense.astype(np.uint8)),
        lambda dense: pd.DataFrame(dense).iloc[:, ::-1],
        lambda dense: nx.to_pandas_edgelist(nx.from_numpy_array(dense)),
        lambda dense: nx.to_pandas_edgelist(nx.from_numpy_array(dense)).to_numpy(),
        lambda dense: list(nx.from_numpy_array(dense).edges(data="weight")),
    ],
)
def test_every_object_gives_the_same_graph(convert):
    dense = symmetric()
    graph = open_graph(convert(dense))
    np.testing.assert_array_equal(graph.to_scipy().toarray(), dense)
    np.testing.assert_array_equal(graph.degrees, dense.sum(axis=1))
    assert graph.nodes.tolist() == list(range(40))
    assert not any(graph.cleaning.values())
    assert open_graph(graph) is graph
    for source in (graph, convert(dense)):
        plain = open_graph(source, weight=None)
        assert not plain.weighted
        np.testing.assert_array_equal(plain.to_scipy().toarray(), dense > 0)


def test_a_clean_csr_matrix_is_not_copied():
    matrix = sparse.csr_array(symmetric().astype(np.float32))
    strip = open_graph(matrix).adjacency.read(range(2))
    assert np.shares_memory(strip.columns, matrix.indices)
    assert np.shares_memory(strip.weights, matrix.data)
    assert open_graph(matrix > 0).adjacency.read(range(2)).weights is None
    assert not np.shares_memory(open_graph(matrix).to_scipy().indices, matrix.indices)


def test_any_one_changed_entry_is_seen_as_asymmetry():
    for i, j in np.ndindex(8, 8):
        dense = symmetric(8)
        dense[i, j] += 1
        graph = open_graph(sparse.csr_array(dense))
        expected = np.maximum(dense, dense.T) * (1 - np.eye(8))
        np.testing.assert_array_equal(graph.to_scipy().toarray(), expected)
        assert graph.cleaning["loops"] == (i == j)
    assert open_graph(np.roll(np.eye(5), 1, axis=1)).cleaning["one_way_arcs"] == 5


def test_an_untidy_csr_matrix_is_cleaned_and_left_unchanged():
    matrix = sparse.csr_array(([0.0, 1, 2, 3, 0], [2, 1, 1, 0, 0], [0, 3, 4, 5]), shape=(3, 3))
    graph = open_graph(matrix)
    assert graph.to_scipy().toarray().tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]
    assert (graph.n_edges, graph.cleaning["zero_weights"]) == (1, 1)
    assert matrix.indices.tolist() == [2, 1, 1, 0, 0]
    assert open_graph(np.zeros((3, 3))).component.tolist() == [0, 1, 2]


@given(
    st.integers(0, 2**32), st.integers(2, 120), st.integers(4, 300), st.booleans(), st.booleans()
)
def test_neither_the_budget_nor_the_order_of_edges_matters(seed, n, m, weighted, named):
    rng = np.random.default_rng(seed)
    ends = rng.integers(n, size=(m, 2))
    present, rows = np.unique(ends, return_inverse=True)
    weights = rng.lognormal(0, 8, m) if weighted else np.ones(m)
    arcs = np.zeros((len(present),) * 2)
    np.add.at(arcs, tuple(rows.T), weights)
    expected = np.maximum(arcs, arcs.T) * (1 - np.eye(len(arcs)))
    frame = pd.DataFrame(ends * 10**12, columns=["source", "target"])
    frame = (frame.map("n{:020}".format) if named else frame).assign(weight=weights)

    graph = open_graph(frame)
    with pytest.MonkeyPatch.context() as monkeypatch:
        squeeze(monkeypatch)
        other = open_graph(frame.sample(frac=1, random_state=rng))
    matrix = graph.to_scipy()
    np.testing.assert_allclose(matrix.toarray(), expected if weighted else expected > 0, rtol=2e-7)
    assert (matrix != matrix.T).nnz == (matrix != other.to_scipy()).nnz == 0
    assert other.to_scipy().has_canonical_format
    assert graph.nodes.equals(other.nodes)
    assert graph.cleaning == other.cleaning
    np.testing.assert_array_equal(graph.degrees, other.degrees)
    np.testing.assert_array_equal(graph.component, other.component)
    labels = connected_components(matrix)[1]
    assert (np.equal.outer(labels, labels) == np.equal.outer(*[other.component] * 2)).all()
    assert (np.diff(np.bincount(other.component)) <= 0).all()


@pytest.mark.parametrize("in_scratch", [False, True])
def test_strips_reach_tasks(scheduler, in_scratch, monkeypatch):
    if in_scratch:
        squeeze(monkeypatch)
    dense = symmetric()
    graph = open_graph(np.triu(dense))
    assert graph.adjacency.in_memory != in_scratch

    def densify(strip):
        assert strip.offsets.dtype == strip.columns.dtype == np.int32
        assert strip.weights.dtype == np.float32
        shape = len(strip.offsets) - 1, 40
        return sparse.csr_array((strip.weights, strip.columns, strip.offsets), shape).toarray()

    parts = compute(
        [Task(densify, (delayed(graph.adjacency.reader(rows))(),)) for rows in graph.strips]
    )
    np.testing.assert_array_equal(np.vstack(parts), dense)
    assert [len(part) for part in parts] == [len(rows) for rows in graph.strips]
    assert not in_scratch or max(map(np.count_nonzero, parts)) <= 30


def test_two_cliques_and_three_isolated_nodes():
    network = nx.disjoint_union_all([nx.empty_graph(3), *[nx.complete_graph(50)] * 2])
    graph = open_graph(network)
    assert graph.component.tolist() == [2, 3, 4] + [0] * 50 + [1] * 50
    assert graph.cleaning["isolated_nodes"] == 3


def test_networkx_keeps_its_order_ids_and_attributes():
    network = nx.MultiGraph([("z", (0, 1), {"weight": 2}), ((0, 1), "z", {"weight": 3})])
    network.add_node(5)
    sides = {5: "c", "z": "a", (0, 1): "b"}
    nx.set_node_attributes(network, sides, "side")
    graph = open_graph(network, labels="side")
    assert graph.nodes.tolist() == ["z", (0, 1), 5]
    assert graph.degrees.tolist() == [5, 5, 0]
    assert graph.truth.tolist() == open_graph(network, labels=sides).truth.tolist() == list("abc")


def test_a_series_numbered_from_zero_is_joined_by_those_numbers():
    graph = open_graph(nx.Graph([(2, 0), (0, 1)]), labels=pd.Series(["a", "b", "c"]))
    assert graph.truth.tolist() == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.ones((4, 5)), {}, "square"),
        (np.ones(4), {}, "square"),
        (np.zeros((0, 0)), {}, "0 nodes"),
        (nx.Graph(), {}, "0 nodes"),
        (np.ones((4, 4), complex), {}, "real numbers"),
        (np.array([[0, 1], [-1, 0]]), {}, "Row 1, column 0: the weight -1 is negative"),
        (np.array([[0, np.nan], [1, 0]]), {}, "Row 0, column 1: the weight is missing"),
        (np.ones((4, 4)), {"weight": "cost"}, "only its own values"),
        (np.ones((4, 4)), {"memory": "10MB"}, "too small"),
        (nx.Graph([(1, 2), (2, 3, {"weight": 2})]), {}, "from 1 to 2: the weight is missing"),
        (nx.Graph([(1, 2, {"weight": "big"})]), {}, "not a number"),
        (nx.path_graph(3), {"weight": "cost"}, "not a column or attribute"),
        (pd.DataFrame({"a": [1, 2, 3], "b": [2, None, 1]}), {}, "row 1 .*lacks one of its nodes"),
        (pd.DataFrame({"a": [1], "b": [2]}), {"columns": "a"}, "two columns"),
        ({1: 2}, {}, "cannot be read from this dict"),
    ],
)
def test_bad_objects_are_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        open_graph(source, **options)


@pytest.mark.full
def test_samples_do_not_pay_for_graphs_nor_graphs_for_networkx():
    script = """import sys, rmtdist.data as data
assert "numba" not in sys.modules
data.open_graph([(1, 2)])
assert "networkx" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
