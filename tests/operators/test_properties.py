"""Operators and masks at sizes, chunkings and settings that Hypothesis draws."""

import dask.array as da
import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import rmtdist as rd
from rmtdist.operators import banded, diagonal, low_rank

FORMS = st.sampled_from(["resident", "on disk", "recomputed"])
DTYPES = st.sampled_from(["float32", "float64"])
SEEDS = st.integers(0, 2**40)
KERNELS = {
    "linear": lambda x: x @ x.T / x.shape[1],
    "rbf": lambda x: np.exp(-0.05 * cdist(x, x, "sqeuclidean")),
    "polynomial": lambda x: (0.05 * x @ x.T + 1) ** 3,
}


def chunked(array, rng):
    """In up to three ragged chunks along each axis."""
    cuts = (np.unique([0, *rng.integers(size, size=2), size]) for size in array.shape)
    return da.from_array(array, tuple(tuple(np.diff(each).tolist()) for each in cuts))


SOURCES = st.sampled_from([lambda x, _: x, lambda x, _: scipy.sparse.csr_array(x), chunked])


def assert_is(operator, expected, rng):
    rounding = 100 * np.finfo(operator.dtype).eps * max(abs(expected).max(), 1)
    vectors = rng.standard_normal((len(expected), rng.integers(1, 20)))
    vectors /= abs(vectors).sum(axis=0)
    np.testing.assert_allclose(operator @ vectors, expected @ vectors, atol=rounding, rtol=0)
    np.testing.assert_allclose(operator.to_dask().compute(), expected, atol=rounding, rtol=0)


@given(st.integers(1, 600), st.integers(1, 20), st.sampled_from([*KERNELS]), FORMS, DTYPES, SOURCES)
def test_a_kernel_in_any_form_is_its_formula(n, p, kernel, form, dtype, source):
    rng = np.random.default_rng([n, p])
    data = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.4)
    options = {} if kernel == "linear" else {"gamma": 0.05}
    operator = rd.kernel_matrix(source(data, rng), kernel, form=form, dtype=dtype, **options)
    assert_is(operator, KERNELS[kernel](data), rng)


@given(st.integers(1, 600), st.integers(1, 60), DTYPES, SOURCES)
def test_a_factored_kernel_is_its_formula(n, p, dtype, source):
    rng = np.random.default_rng([n, p])
    data = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.1)
    operator = rd.kernel_matrix(source(data, rng), "linear", form="factored", dtype=dtype)
    assert_is(operator, KERNELS["linear"](data), rng)


@given(st.integers(1, 400), FORMS, DTYPES, SOURCES)
def test_a_matrix_in_any_form_is_itself(n, form, dtype, source):
    rng = np.random.default_rng(n)
    matrix = rng.standard_normal((n, n)) * (rng.random((n, n)) < 0.1)
    matrix += matrix.T
    stored = source(matrix, rng)
    form = None if scipy.sparse.issparse(stored) else form
    assert_is(rd.as_operator(stored, form=form, dtype=dtype), matrix, rng)


def term(kind, n, rng):
    values, factor = rng.standard_normal(n), rng.standard_normal((n, 2))
    if kind == "diagonal":
        return diagonal(values), np.diag(values)
    if kind == "low rank":
        return low_rank(factor, [1, -2]), factor * [1, -2] @ factor.T
    offset = int(rng.integers(1, n))
    matrix = np.diag(values[offset:], offset) + np.diag(values[offset:], -offset)
    if kind == "banded":
        return banded({offset: values[offset:]}), matrix
    return rd.as_operator(scipy.sparse.csr_array(matrix) if kind == "sparse" else matrix), matrix


TERMS = st.sampled_from(["diagonal", "low rank", "banded", "sparse", "dense"])
STEPS = TERMS | st.sampled_from(["scaled", "centered", "multiple"])


@given(st.integers(2, 90), TERMS, st.lists(STEPS, max_size=5))
def test_any_composition_is_that_of_the_matrices(n, first, steps):
    rng = np.random.default_rng(n)
    operator, matrix = term(first, n, rng)
    for step in steps:
        if step == "scaled":
            weights = rng.uniform(-1, 1, n)
            operator, matrix = operator.scaled(weights), matrix * np.outer(weights, weights)
        elif step == "centered":
            centre = np.eye(n) - 1 / n
            operator, matrix = operator.centered(), centre @ matrix @ centre
        elif step == "multiple":
            operator, matrix = -0.7 * operator, -0.7 * matrix
        else:
            other, dense = term(step, n, rng)
            operator, matrix = operator - other, matrix - dense
    assert_is(operator, matrix, rng)


@given(
    st.integers(2, 500),
    st.floats(0.02, 0.98),
    st.sampled_from(["tiles", "bernoulli"]),
    FORMS,
    SEEDS,
)
def test_a_kernel_mask_is_symmetric_keeps_its_share_and_ignores_chunks(n, keep, mask, form, seed):
    options, ones = {"keep_kernel": keep, "mask": mask, "seed": seed}, np.ones((n, 2))
    kept = (rd.kernel_matrix(ones, "linear", **options) @ np.eye(n)).round(5)
    assert np.array_equal(kept, kept.T)
    assert set(np.unique(kept)) <= {0, 1}
    assert not kept.diagonal().any()
    # Entries vary as a binomial. Tiles round a row's count to a few of them, of at most n/50 each.
    allowed = 5 * np.sqrt(2 * keep * (1 - keep)) if mask == "bernoulli" else 2 + keep * n / 25
    assert abs(kept.sum() / n - keep * (n - 1)) <= allowed
    rng = np.random.default_rng(seed)
    assert_is(rd.kernel_matrix(chunked(ones, rng), "linear", form=form, **options), kept, rng)


@given(st.integers(2, 300), st.integers(1, 70), st.floats(0.05, 0.95), FORMS, SEEDS)
def test_a_data_mask_keeps_its_share_and_ignores_chunks(n, p, keep, form, seed):
    options, ones = {"keep_data": keep, "seed": seed}, np.ones((n, p))
    shared = rd.kernel_matrix(ones, "linear", dtype="float64", **options) @ np.eye(n)
    deviation = np.sqrt(keep**2 * (1 - keep**2) * 2 / (n * p))  # at most, for a U-statistic
    assert abs(shared.sum() / (n * (n - 1)) - keep**2) <= 5 * deviation
    rng = np.random.default_rng(seed)
    assert_is(rd.kernel_matrix(chunked(ones, rng), "linear", form=form, **options), shared, rng)


@given(st.integers(3, 200), st.floats(0.05, 0.95), SEEDS)
def test_kept_edges_are_symmetric_and_their_share(n, keep, seed):
    complete = scipy.sparse.csr_array(1 - np.eye(n))
    kept = rd.adjacency_matrix(complete, keep_edges=keep, seed=seed) @ np.eye(n) != 0
    assert np.array_equal(kept, kept.T)
    assert not kept.diagonal().any()
    assert abs(kept.sum() / n - keep * (n - 1)) <= 5 * np.sqrt(2 * keep * (1 - keep))
