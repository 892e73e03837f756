import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import rmtdist as rd
from rmtdist.data import sparse
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError


def counts(n=700, p=900, topics=3, words=25):
    """Word counts with Zipf's frequencies. Each topic has its own share of the rarer words."""
    rng = np.random.default_rng(0)
    topic = np.arange(n) % topics
    drawn = (p ** rng.random((n, words))).astype(int) - 1
    own = np.minimum(drawn - drawn % topics + topic[:, None], p - 1)
    drawn = np.where(drawn > 10, own, drawn).ravel()
    return sp.coo_array((np.ones(drawn.size, int), (np.arange(n).repeat(words), drawn)), (n, p))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sparse, "_ENTRIES_IN_A_BLOCK", 3000)


def write_market(path, matrix):
    with gzip.open(path, "wb") as file:
        scipy.io.mmwrite(file, matrix)


def write_anndata(path, matrix):
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(sp.csr_array(matrix)).write_h5ad(path)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("name", "write"),
    [("a.npz", sp.save_npz), ("a.mtx.gz", write_market), ("a.h5ad", write_anndata)],
)
def test_files_stay_sparse_through_selection_and_shaping(tmp_path, name, write):
    matrix = counts(300, 200)
    write(tmp_path / name, matrix)
    shaping = {"labels": np.arange(300) % 3, "classes": [0, 2], "limit": 150, "drop": ["7"]}
    for options in (shaping | {"transform": "unit-rows"}, {"transpose": True, "limit": 90}):
        table = rd.open_samples(tmp_path / name, **options)
        expected = rd.open_samples(matrix.toarray(), **options).values
        samples = Samples(table)
        assert_allclose(table, expected)
        assert_allclose(samples.sparse.whole().toarray(), expected)
        assert_allclose(samples.read(np.array([3, 40, 88])), expected[[3, 40, 88]])
        assert_allclose(samples.moments.variance, expected.var(axis=0), atol=1e-14)
        assert_allclose(samples.moments.minimum, expected.min(axis=0))


def test_an_array_derived_from_sparse_samples_is_not_mistaken_for_them():
    table = rd.open_samples(counts(50, 40))
    assert_allclose(Samples(table + 1).moments.mean, counts(50, 40).mean(axis=0) + 1)


def test_the_callers_matrix_is_left_as_it_was():
    matrix = sp.csr_array(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 4]), (2, 3))
    assert_array_equal(rd.open_samples(matrix), [[2, 0, 4], [0, 4, 0]])
    assert matrix.indices.tolist() == [2, 0, 2, 1]


def test_bad_entries_are_named():
    matrix = counts(50, 40).astype(float).tolil()
    matrix[31, 35] = np.nan
    with pytest.raises(InputError, match="row 31, column 35"):
        rd.spectrum(matrix)
    matrix[31] = 0
    with pytest.raises(InputError, match="all zeros, first row '31'"):
        rd.open_samples(matrix, transform="unit-rows")
    with pytest.raises(InputError, match="complex"):
        rd.open_samples(matrix * 1j)
    damaged = counts(50, 40).tocsr()
    damaged.indices[-1] = 40
    with pytest.raises(InputError, match="damaged"):
        rd.open_samples(damaged)


@pytest.mark.parametrize("shape", [(900, 400), (200, 500), (100, 60)])
def test_the_spectrum_is_that_of_the_dense_table(shape):
    times = 1e9 + np.random.default_rng(0).random((shape[0], 1))
    matrix = sp.hstack([counts(*shape, words=12), times])
    found, expected = rd.spectrum(matrix), rd.spectrum(matrix.toarray())
    xr.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "rbf", "scale": True},
        {"kernel": "polynomial", "dtype": "float64"},
        {"kernel": "linear", "form": "factored"},
        {"kernel": "rbf", "keep_kernel": 0.5},
    ],
)
def test_kernels_are_those_of_the_dense_table(options):
    matrix = sp.hstack([counts(), 50 + np.random.default_rng(0).random((700, 1))])
    vectors = np.random.default_rng(1).standard_normal((700, 4))
    expected = rd.kernel_matrix(matrix.toarray(), **options) @ vectors
    kernel, tol = rd.kernel_matrix(matrix, **options), 1e-5 * abs(expected).max()
    assert_allclose(kernel @ vectors, expected, atol=tol)
    assert_allclose(np.asarray(kernel.to_dask()) @ vectors, expected, atol=tol)


@pytest.mark.parametrize("kernel", ["knn", "rbf"])
def test_clusters_come_from_the_stored_entries_alone(kernel, monkeypatch):
    matrix = counts(words=60).tocsr().astype(float)
    matrix.data = np.log1p(matrix.data) + np.random.default_rng(0).random(matrix.nnz) / 10
    options = {"kernel": kernel, "transform": "unit-rows", "labels": np.arange(700) % 3}
    expected = rd.cluster(matrix.toarray(), 3, **options)
    filled_out, at = [], sparse.SparseRows.at
    monkeypatch.setattr(sparse.SparseRows, "__call__", None)
    monkeypatch.setattr(
        sparse.SparseRows, "at", lambda self, rows: filled_out.append(len(rows)) or at(self, rows)
    )
    found = rd.cluster(matrix, 3, **options)
    assert sum(filled_out) < 10
    assert found.ari > 0.9
    assert_array_equal(found.label, expected.label)
    assert_allclose(found.eigenvalue, expected.eigenvalue, rtol=1e-4)
    assert_allclose(found.marker_effect, expected.marker_effect)


def test_k_is_estimated_from_sparse_rows(monkeypatch):
    monkeypatch.setattr("rmtdist.methods.cluster_count._MOST_ROWS", 300)
    found = rd.cluster(counts(words=60), transform="unit-rows", labels=np.arange(700) % 3)
    assert (found.k, found.count_rows) == (3, 300)
    assert found.ari > 0.9


@pytest.mark.full
@pytest.mark.usefixtures("workers")
def test_workers_find_the_same_clusters():
    matrix = counts(words=60)
    found = rd.cluster(matrix, 3, kernel="rbf", transform="unit-rows", labels=np.arange(700) % 3)
    assert found.ari > 0.9
    assert_allclose(rd.spectrum(matrix).eigenvalue.sum(), matrix.toarray().var(0, ddof=1).sum())
