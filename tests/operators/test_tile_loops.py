import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from rmtdist.tiles.building import Rows, row_products
from rmtdist.tiles.lloyd import lloyd
from rmtdist.tiles.products import thin_product
from rmtdist.tiles.rows import column_sums

sides = st.integers(1, 70)


@given(sides, sides, st.integers(1, 18), st.sampled_from(["float32", "float64"]), st.booleans())
def test_thin_products_of_any_shape(height, length, count, dtype, transposed):
    rng = np.random.default_rng(height)
    matrix = rng.random((height, length), dtype)
    wide = matrix.astype(float).T if transposed else matrix.astype(float)
    vectors = rng.random((wide.shape[1], count))
    product = thin_product(matrix, vectors, transposed=transposed)
    assert product == pytest.approx(wide @ vectors, rel=20 * float(np.finfo(dtype).eps))


@given(sides, sides, st.sampled_from([32, 96, 8192]), st.booleans())
def test_products_of_whole_numbers_are_exact(height, length, p, same):
    values = np.random.default_rng(p).integers(-500, 500, (height + length, p), np.int16)
    every = Rows(values, np.zeros(len(values), np.float32), range(len(values)), step=0.5)
    rows = every.at(range(height))
    columns = rows if same else every.at(range(height, len(values)))
    out = np.full((height, len(columns.norms)), np.nan, np.float32)
    row_products(rows, columns, out)
    assert np.array_equal(out, np.float32(rows.values.astype(float) @ columns.values.T / 4))


@given(st.integers(1, 11), sides, st.sampled_from(["uint8", "float32", "float64"]))
def test_column_sums_of_any_shape(n, p, dtype):
    block = np.random.default_rng(n).integers(0, 256, (n, p)).astype(dtype)
    rest = block - block[0].astype(float)
    expected = block[0], rest.sum(0), (rest**2).sum(0), block.min(0), block.max(0)
    assert np.array_equal(column_sums(block), expected)


@given(st.integers(20, 700), st.integers(1, 8), st.integers(1, 9))
def test_skipping_settled_points_changes_no_round_of_k_means(n, axes, k):
    points = np.random.default_rng(n).standard_normal((n, axes))
    centres, expected = points[:k].copy(), points[:k].copy()
    for _ in range(12):
        nearest = cdist(points, expected).argmin(axis=1)
        for cluster in np.unique(nearest):
            expected[cluster] = points[nearest == cluster].mean(axis=0)
    labels, cost = lloyd(points.T.copy(), np.ones(n), centres, 12, 0)
    assert np.array_equal(labels, nearest)
    assert cost == pytest.approx(((points - expected[nearest]) ** 2).sum())
