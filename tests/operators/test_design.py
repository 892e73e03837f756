import numpy as np
import pytest
import scipy.sparse

import rmtdist as rd
from rmtdist.data.samples import Samples
from rmtdist.operators.design import DesignMatrix
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scheduler import current_crew
from rmtdist.tiles.rectangles import gradient_and_loss
from rmtdist.tiles.sparse_block import SparseBlock

X = np.random.default_rng(0).normal(3, 2, (3000, 40))


def design_of(data, spare=10**9, **options):
    budget = Budget(10**10, 0, spare, spare, current_crew())
    return DesignMatrix(Samples(rd.open_samples(data)), budget, **options)


def assert_products(design, dense, tol=1e-11):
    rng = np.random.default_rng(1)
    W, R = rng.normal(size=(40, 3)), rng.normal(size=(3000, 2))
    gram, moments = design.gram(R)
    for found, expected in [
        (design @ W, dense @ W),
        (design @ W[:, 0], dense @ W[:, 0]),
        (design.transposed_times(R), dense.T @ R),
        (design.transposed_times(R[:, 0]), dense.T @ R[:, 0]),
        (design.normal() @ W, dense.T @ dense @ W),
        (gram, dense.T @ dense),
        (moments, dense.T @ R),
        (design.columns([7, 2]), dense[:, [7, 2]]),
    ]:
        np.testing.assert_allclose(found, expected, atol=tol * abs(expected).max(), rtol=0)
    assert design.passes == 7


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_used_in_place(order):
    data = np.asarray(X, order=order)
    design = design_of(data, spare=2_000_000)
    assert design.plan.form == "in place"
    assert all(shared for _, shared in design.map(lambda b: np.shares_memory(b, data), title=""))
    design.passes = 0
    assert_products(design, X)


@pytest.mark.parametrize(
    ("source", "spare", "form"),
    [("array", 10**9, "resident"), ("array", 10**6, "streamed"), ("dask", 10**6, "on disk")],
)
def test_centred_and_scaled_in_every_form(source, spare, form):
    import dask.array as da

    data = X if source == "array" else da.from_array(X, chunks=(200, 40))
    design = design_of(data, spare, center=True, scale=True, dtype=np.float32)
    assert design.plan.form == form
    standard = (X - X.mean(0)) / X.std(0)
    assert_products(design, standard, tol=1e-5)
    np.testing.assert_allclose(design.normal().to_dask(), standard.T @ standard, atol=0.05)


def test_a_plain_file_is_read_again_and_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr("rmtdist.data.chunks.CHUNK_BYTES", 64_000)
    np.save(tmp_path / "x.npy", X)
    design = design_of(tmp_path / "x.npy", spare=1_500_000)
    assert (design.plan.form, design.plan.disk) == ("streamed", 0)
    assert_products(design, X)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(("fill", "kept"), [(0.02, True), (0.02, False), (0.1, True)])
def test_sparse_samples_stay_sparse(fill, kept, center, monkeypatch):
    monkeypatch.setattr("rmtdist.data.sparse._ENTRIES_IN_A_BLOCK", 2000)
    monkeypatch.setattr("rmtdist.operators.stored_blocks._SHARE_FOR_ENTRIES", 0.4 * kept)
    dense = X * (np.random.default_rng(2).random(X.shape) < fill)
    dense[:, 7] = 1e9 * center + X[:, 7]
    sparse = scipy.sparse.csr_array(dense)
    design = design_of(sparse, center=center, scale=center, reused=False)
    assert {kind for _, kind in design.map_stored(type, title="")} == {SparseBlock}
    design.passes = 0
    expected = (dense - dense.mean(0)) / dense.std(0) if center else dense
    assert_products(design, expected, tol=1e-5 if center else 1e-11)  # the mean's own rounding
    assert (sparse.toarray() == dense).all()


def test_a_missing_value_is_named():
    data = X.copy()
    data[5, 3] = np.nan
    with pytest.raises(rd.InputError, match="row 5, column 3"):
        design_of(data).gram()


@pytest.mark.parametrize("count", [1, 3])
def test_the_fused_products_of_a_large_block(count, monkeypatch):
    monkeypatch.setattr("rmtdist.tiles.rectangles._FUSED_FROM", 0)
    rows, vectors = X[:-1], X[:count].T  # not a multiple of the four rows taken at once
    np.testing.assert_allclose(design_of(rows).normal() @ vectors, rows.T @ (rows @ vectors))
    residual = rows @ X[0] - X[1:, 0]
    found = gradient_and_loss(X[0], X[1:, 0], rows)
    np.testing.assert_allclose(found, np.append(residual @ rows, residual @ residual))


def test_on_workers(workers):
    assert_products(design_of(X, center=True), X - X.mean(0))
    assert_products(design_of(X, reused=False), X)
