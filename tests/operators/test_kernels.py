import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator, eigsh
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import rmtdist as rd

X = np.random.default_rng(0).standard_normal((200, 12))


@given(
    n=st.integers(1, 800),
    p=st.integers(1, 40),
    count=st.integers(1, 37),
    dtype=st.sampled_from(["uint8", "int64", "float16", "float32", ">f8"]),
    order=st.sampled_from("CF"),
)
def test_rbf_products_at_any_size(n, p, count, dtype, order):
    rng = np.random.default_rng(n)
    data, vectors = rng.integers(0, 9, (n, p)).astype(dtype, order=order), rng.random((n, count))
    expected = np.exp(-cdist(data, data, "sqeuclidean") / (10 * p)) @ vectors
    assert rd.kernel_matrix(data, gamma=1 / (10 * p)) @ vectors == pytest.approx(expected, rel=1e-5)


def test_default_gamma_is_half_the_inverse_variance():
    expected = np.exp(-cdist(X, X, "sqeuclidean") / (2 * X.var(axis=0).sum()))
    assert rd.kernel_matrix(X).to_dask().compute() == pytest.approx(expected, abs=1e-6)


def test_scipy_and_numpy_accept_the_operator():
    kernel, expected = rd.kernel_matrix(X, "linear", dtype="float64"), X @ X.T / 12
    assert eigsh(aslinearoperator(kernel), 3)[0] == pytest.approx(np.linalg.eigvalsh(expected)[-3:])
    assert X.T @ kernel == pytest.approx(X.T @ expected)
    assert (np.float64(2) * kernel) @ X[:, 0] == pytest.approx(2 * expected @ X[:, 0])


@pytest.mark.parametrize("p", [3, 30])
@pytest.mark.parametrize("apart", [0, 1e5])
def test_the_neighbour_graph_is_exact_even_between_distant_groups(p, apart):
    data = (
        np.random.default_rng(p).standard_normal((1500, p)) + apart * (np.arange(1500) % 2)[:, None]
    )
    distances = cdist(data, data)
    marks = (
        kneighbors_graph(data, 7, include_self=True)
        if not apart
        else scipy.sparse.csr_array((distances <= np.sort(distances, axis=1)[:, [6]]).astype(float))
    )
    graph = rd.kernel_matrix(data, "knn", neighbors=7).to_scipy()
    assert abs(graph - (marks + marks.T) / 2).sum() == 0


@pytest.mark.parametrize("p", [2, 20])
def test_duplicate_rows_keep_themselves_as_neighbours(p):
    graph = rd.kernel_matrix(np.repeat(np.eye(p)[:2], 30, axis=0), "knn").to_scipy()
    assert graph.sum() == 60 * 10
    assert (graph.diagonal() == 1).all()
    assert graph[:30, 30:].nnz == 0


@pytest.mark.parametrize(
    ("data", "options", "dtype"),
    [
        (X, {}, "float32"),
        (X + 1.7e9, {}, "float32"),
        (X * 1e30, {}, "float32"),
        (X * 1e30, {"kernel": "linear"}, "float64"),
        (X + 1e5 * (np.arange(200) % 2)[:, None], {"gamma": 0.1}, "float64"),
        (X, {"gamma": 1e-7}, "float64"),
        (X, {"kernel": lambda d: np.exp(-d / 24)}, "float32"),
        (X, {"kernel": lambda d: np.exp(-np.sqrt(d))}, "float64"),
    ],
)
def test_float64_is_used_only_where_float32_would_be_wrong(data, options, dtype):
    assert rd.kernel_matrix(data, **options).dtype == dtype


def test_a_ragged_dask_matrix_agrees_with_eigh_and_an_asymmetric_one_is_refused(scheduler):
    matrix = np.random.default_rng(0).standard_normal((500, 500))
    chunks = ((7, 293, 200), (450, 50))
    symmetric = matrix + matrix.T
    pairs = rd.eigenpairs(da.from_array(symmetric, chunks), 4)
    assert pairs.values == pytest.approx(np.linalg.eigvalsh(symmetric)[:-5:-1], rel=1e-10)
    symmetric[17, 480] += 1e-6
    for form in (da.from_array(symmetric, chunks), symmetric, scipy.sparse.csr_array(symmetric)):
        with pytest.raises(rd.InputError, match=r"not symmetric.*\(17, 480\)"):
            rd.as_operator(form)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.kernel_matrix(X, "gauss"), "kernel must be one of rbf"),
        (lambda: rd.kernel_matrix(X, gamma=-1), "gamma must be a number above 0"),
        (lambda: rd.kernel_matrix(X, "linear", gamma=1), "has no gamma"),
        (lambda: rd.kernel_matrix(X, keep_kernel=0), "keep_kernel must be"),
        (lambda: rd.kernel_matrix(X, keep_data=50), "at most 1"),
        (lambda: rd.kernel_matrix(X, "knn", keep_kernel=0.5), "already sparse"),
        (lambda: rd.kernel_matrix(X, "knn", neighbors=201), "more than the 200 samples"),
        (lambda: rd.kernel_matrix(X, form="factored"), "Only a linear kernel"),
        (lambda: rd.kernel_matrix(X, dtype="int8"), "dtype must be one of"),
        (lambda: rd.kernel_matrix(X, memory="lots"), "amount of memory"),
        (lambda: rd.kernel_matrix(X, memory="100MB"), "too small.*Allow at least"),
        (lambda: rd.kernel_matrix(X * 1e200), "Change the units"),
        (lambda: rd.kernel_matrix(X, np.sum).persist(), "entry by entry"),
        (lambda: rd.kernel_matrix(X) @ np.ones(3), "vectors of length 200"),
        (lambda: rd.as_operator(X), "square matrix"),
        (lambda: rd.as_operator(np.full((3, 3), np.nan)), "missing or infinite"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(rd.InputError, match=message):
        call()
