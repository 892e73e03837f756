import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import rmtdist as rd


def with_spectrum(values):
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((len(values),) * 2)).Q
    matrix = rotation * values @ rotation.T
    return (matrix + matrix.T) / 2


def cycle_laplacian(n):
    step = scipy.sparse.eye_array(n, k=1) + scipy.sparse.eye_array(n, k=1 - n)
    return (scipy.sparse.eye_array(n) - (step + step.T) / 2).tocsr()


def assert_true_pairs(matrix, pairs, values, tol, norm):
    assert pairs.values == pytest.approx(values, abs=2 * tol * norm)
    assert pairs.vectors.T @ pairs.vectors == pytest.approx(np.eye(len(values)), abs=1e-10)
    errors = np.linalg.norm(matrix @ pairs.vectors - pairs.vectors * pairs.values, axis=0)
    assert errors.max() <= 1.1 * tol * norm
    assert pairs.residuals.max() <= tol
    assert np.all(errors <= pairs.residuals * norm + 0.1 * tol * norm)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_cycle_keeps_both_copies_of_each_eigenvalue(sparse):
    matrix = cycle_laplacian(200) if sparse else cycle_laplacian(200).toarray()
    values = [2, 1.99950656, 1.99950656, 1.99802673, 1.99802673]
    assert rd.eigenpairs(matrix, 5).values == pytest.approx(values, abs=1e-8)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_all_ones_and_all_zeros(dtype):
    assert rd.eigenpairs(np.ones((100, 100), dtype), 3).values == pytest.approx(
        [100, 0, 0], abs=1e-4
    )
    zero = rd.eigenpairs(np.zeros((100, 100), dtype), 3)
    assert_true_pairs(np.zeros((100, 100)), zero, [0, 0, 0], 0, 0)


@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-5), ("float64", 1e-10)])
def test_a_graded_spectrum_converges_or_hands_over_what_it_has(dtype, tol):
    values = np.geomspace(1, 1e5, 100).astype(dtype)
    matrix = np.diag(values)
    assert_true_pairs(matrix, rd.eigenpairs(matrix, 10), values[:-11:-1], tol, 1e5)
    with pytest.raises(rd.ConvergenceError, match="raise max_passes") as caught:
        rd.eigenpairs(matrix, 10, max_passes=2)
    partial = caught.value.partial
    errors = np.linalg.norm(matrix @ partial.vectors - partial.vectors * partial.values, axis=0)
    assert partial.residuals == pytest.approx(errors / partial.values[0], rel=1e-3)


@pytest.mark.parametrize("copies", [3, 9, 20])
@pytest.mark.parametrize("spread", [0, 1e-11, 1e-7])
def test_more_copies_than_the_block_is_wide(copies, spread):
    values = np.concatenate([5 - spread * np.arange(copies), [4, 3.5], np.linspace(3, -1, 400)])
    matrix = with_spectrum(values)
    assert_true_pairs(matrix, rd.eigenpairs(matrix, copies + 2), values[: copies + 2], 1e-10, 5)


@settings(max_examples=120)
@given(
    sparse=st.booleans(),
    n=st.integers(1, 220),
    share=st.floats(0, 1),
    which=st.sampled_from(["largest", "smallest", "magnitude"]),
    levels=st.sampled_from([3, 10**6]),
    unit=st.sampled_from([1e-20, 1, 1e20]),
)
def test_any_size_end_and_unit(sparse, n, share, which, levels, unit):
    k = 1 + int(share**3 * (n - 1))
    values = (np.random.default_rng(n).integers(0, levels, n) / levels - 0.6) * unit
    order = {"largest": -values, "smallest": values, "magnitude": -abs(values)}[which].argsort()
    matrix = with_spectrum(values)
    pairs = rd.eigenpairs(scipy.sparse.csr_array(matrix) if sparse else matrix, k, which=which)
    assert_true_pairs(matrix, pairs, values[order[:k]], 1e-10, abs(values).max())


@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-5), ("float64", 1e-10)])
def test_a_long_sparse_cycle_with_tiny_gaps(dtype, tol):
    n = 3000
    matrix = cycle_laplacian(n).astype(dtype)
    values = 1 - np.cos(2 * np.pi * np.array([0, 1, 1, 2, 2]) / n)
    assert_true_pairs(matrix, rd.eigenpairs(matrix, 5, which="smallest"), values, tol, 2)


@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-5), ("float64", 1e-10)])
@pytest.mark.parametrize("k", [1, 5, 12])
@pytest.mark.parametrize(
    "values",
    [
        np.zeros(5000),
        np.ones(5000),
        np.append(np.linspace(0, 0.9, 4900), np.ones(100)),
        np.append(np.linspace(-1, 1, 4990), -np.geomspace(1.1, 1e3, 10)),
        np.append(np.linspace(-1, 1, 4990), np.geomspace(1.1, 1e3, 10)),
        np.append(np.zeros(4997), [5, 1, -7]),
        -np.geomspace(1e-3, 1, 5000),
    ],
)
def test_hard_sparse_spectra(values, k, dtype, tol):
    matrix = scipy.sparse.diags_array(values.astype(dtype))
    expected = np.sort(matrix.diagonal())[::-1][:k]
    assert_true_pairs(matrix, rd.eigenpairs(matrix, k), expected, tol, abs(values).max())


@pytest.mark.parametrize("bulk", [(-1, 1), (-0.2, 0.1), (-1, 3), (-50, 1.6)])
def test_a_wrong_guess_at_the_bulk_changes_no_answer(bulk):
    matrix = scipy.sparse.diags_array(np.append(np.linspace(-1, 1, 5000), [2, 1.5, -4]))
    assert_true_pairs(matrix, rd.eigenpairs(matrix, 3, bulk=bulk), [2, 1.5, 1], 1e-10, 4)


@pytest.mark.parametrize("top", [[3, 2, 2, 2], [3, 2, 2, 2, 1.99, 1.98], [3, 2]])
def test_a_large_matrix_with_a_known_bulk(top):
    values = np.append(top, np.linspace(1, -1, 200_000)).astype(np.float32)
    matrix = scipy.sparse.diags_array(values)
    pairs = rd.eigenpairs(matrix, 4, bulk=(-1, 1), tol=1e-3)
    assert_true_pairs(matrix, pairs, values[:4], 1e-3, 3)


def test_a_tolerance_below_rounding_is_reported_as_such():
    matrix = with_spectrum(np.geomspace(1, 1e3, 300)).astype("float32")
    with pytest.raises(rd.ConvergenceError, match=r"stopped falling.*float64") as caught:
        rd.eigenpairs(matrix, 3, tol=1e-10)
    assert caught.value.partial.passes < 200


def test_a_start_saves_passes_but_a_wrong_one_hides_nothing():
    values = np.concatenate([[3, 2.9], np.linspace(2.5, 0, 400)])
    matrix = with_spectrum(values)
    cold = rd.eigenpairs(matrix, 2)
    assert rd.eigenpairs(matrix, 2, start=cold.vectors).passes < cold.passes
    wrong = np.linalg.eigh(matrix).eigenvectors[:, -6:-2]
    assert rd.eigenpairs(matrix, 2, start=wrong).values == pytest.approx([3, 2.9])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 6}, "has no 6 eigenpairs"),
        ({"k": 0}, "k must be a whole number"),
        ({"k": 1, "which": "LA"}, "which must be one of"),
        ({"k": 1, "tol": 0}, "tol must be a number above 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.eigenpairs(np.eye(5), **options)
