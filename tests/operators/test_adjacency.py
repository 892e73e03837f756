from dataclasses import replace

import dask
import numpy as np
import pandas as pd
import pytest

import rmtdist as rd
from rmtdist.data.graphs import adjacency
from rmtdist.data.graphs.workspace import VectorWriter
from rmtdist.operators import sparse
from rmtdist.runtime.memory import Budget


@pytest.fixture(scope="module")
def matrix():
    graph = rd.data.planted_partition(3000, 2, mean_degree=900, epsilon=0.3, weights="pareto")
    return graph.to_scipy(dtype=np.float32)


@pytest.mark.parametrize("form", ["resident", "on disk"])
@pytest.mark.parametrize("weighted", [False, True])
def test_products_match_scipy_in_each_form(matrix, weighted, form, scheduler, monkeypatch):
    monkeypatch.setattr(sparse, "_ENTRIES_WORTH_A_CLUSTER", 0)
    scale = np.random.default_rng(0).uniform(1, 2, 3000).astype(np.float32)
    matrix = (matrix * (scale[:, None] + scale)).tocsr() if weighted else matrix
    arrays = [matrix.indptr, matrix.indices, matrix.data]
    writers = [VectorWriter(array.dtype, len(array), in_memory=False) for array in arrays]
    for writer, array in zip(writers, arrays, strict=True):
        writer.add(array)
    offsets, columns, weights = (writer.finish() for writer in writers)
    stored = adjacency.Adjacency(offsets, columns, weights if weighted else None, [range(3000)])
    monkeypatch.setattr("rmtdist.operators.adjacency.STRIP_ENTRIES", 100_000)
    spare = 4e6 if form == "on disk" else 1e9
    tight = replace(Budget.of(), spare=spare, worker_spare=spare)
    monkeypatch.setattr(Budget, "of", lambda memory: tight)
    operator = rd.adjacency_matrix(rd.data.Graph(pd.RangeIndex(3000), stored))
    assert operator.plan.form == form
    vectors = np.random.default_rng(1).random((3000, 5))
    expected = scale[:, None] * (matrix @ (scale[:, None] * vectors))
    assert operator.scaled(scale) @ vectors == pytest.approx(expected, rel=1e-5)
    assert np.array_equal(operator.to_dask()[2000:2100].compute(), matrix[2000:2100].toarray())


def test_kept_edges_depend_on_the_seed_alone(matrix, monkeypatch):
    def kept(seed):
        return rd.adjacency_matrix(matrix, keep_edges=0.25, seed=seed).to_scipy()

    reference = kept(1)
    assert (reference != reference.T).nnz == (reference > matrix).nnz == 0
    assert reference.nnz == pytest.approx(matrix.nnz / 4, abs=4 * np.sqrt(matrix.nnz * 3 / 8))
    assert reference.multiply(kept(2)).nnz == pytest.approx(matrix.nnz / 16, rel=0.02)
    monkeypatch.setattr(adjacency, "STRIP_ENTRIES", 70_001)
    with dask.config.set(num_workers=1):
        assert (kept(1) != reference).nnz == 0


def test_communities_are_the_same_on_workers(request, monkeypatch):
    monkeypatch.setattr(sparse, "_ENTRIES_WORTH_A_CLUSTER", 0)
    graph = rd.data.planted_partition(1500, 3, mean_degree=20, epsilon=0.6, weights="pareto")
    here = rd.communities(graph, 3)
    request.getfixturevalue("workers")
    assert np.array_equal(rd.communities(graph, 3).label, here.label)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [4, 12, 32])
def test_a_recurrence_in_place_matches_dense_steps(dtype, width, monkeypatch):
    monkeypatch.setattr(sparse, "STRIP_ENTRIES", 500)
    rng = np.random.default_rng(0)
    upper = np.triu(rng.integers(1, 4, (120, 120)) * (rng.random((120, 120)) < 0.1), 1)
    scale = rng.uniform(0.1, 0.3, 120) * rng.choice([-1, 1], 120)
    matrix = rd.adjacency_matrix(upper + upper.T, dtype=dtype).scaled(scale)
    dense = (upper + upper.T) * scale * scale[:, None]
    previous, current = blocks = rng.standard_normal((2, 120, width))
    found = matrix.recur(*blocks.astype(dtype), 5, 1.5, 0.2)
    for _ in range(5):
        previous, current = current, 1.5 * (dense @ current - 0.2 * current) - previous
    assert np.abs(found - current).max() < 100 * np.finfo(dtype).eps * np.abs(current).max()
    assert matrix.recurs_in_place
    assert not matrix.scaled(np.arange(120)).recurs_in_place
