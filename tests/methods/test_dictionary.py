import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LassoLars

import rmtdist as rd
from rmtdist.errors import ConvergenceError
from rmtdist.figures.dictionary import draw
from rmtdist.methods.dictionary import sparse_codes
from rmtdist.tiles.proximal import GroupNorm

PARENTS = np.arange(-1, 6) // 2


@pytest.fixture(scope="module")
def planted():
    """Rows that each mix about two of 20 atoms in 16 dimensions, and the dictionary found."""
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((20, 16))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.standard_normal((1500, 20)) * (rng.random((1500, 20)) < 0.1)
    rows = codes @ atoms + 0.01 * rng.standard_normal((1500, 16))
    return rows, atoms, rd.learn_dictionary(rows, 20, alpha=0.15)


def test_planted_atoms_are_found(planted):
    _, atoms, found = planted
    assert (abs(atoms @ found.atom.values.T).max(axis=1) > 0.99).sum() >= 18
    np.testing.assert_allclose(np.linalg.norm(found.atom, axis=1), 1)


def test_the_result_describes_the_codes_of_its_atoms(planted):
    rows, _, found = planted
    codes = sparse_codes(found, rows).toarray()
    squares = np.square(rows - codes @ found.atom.values).sum()
    assert found.objective[-1] == pytest.approx((squares / 2 + 0.15 * abs(codes).sum()) / 1500)
    assert found.explained == pytest.approx(1 - squares / np.square(rows).sum())
    np.testing.assert_allclose(found.usage, (codes != 0).mean(axis=0))
    assert (found.usage.diff("component") <= 0).all()
    assert draw(found).axes[0].images


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("alpha", [0.5, 1e-3])
def test_codes_are_the_lassos_even_when_they_fill_the_space(planted, alpha, positive):
    found = planted[2].assign_attrs(parameters={"positive": positive})
    rows, atoms = np.random.default_rng(1).standard_normal((30, 16)), found.atom.values
    codes = sparse_codes(found, rows, alpha=alpha).toarray()
    pull = (rows - codes @ atoms) @ atoms.T / alpha
    np.testing.assert_allclose(pull[codes != 0], np.sign(codes[codes != 0]), atol=1e-6)
    assert (pull if positive else abs(pull)).max() < 1 + 1e-6
    if positive:
        assert codes.min() == 0
    else:
        peer = LassoLars(alpha / 16, fit_intercept=False).fit(atoms.T, rows[:3].T)
        np.testing.assert_allclose(codes[:3], peer.coef_, atol=1e-4)


def test_refitting_is_least_squares_on_the_same_atoms(planted):
    rows, _, found = planted
    shrunk, refitted = (sparse_codes(found, rows, refit=r).toarray() for r in (False, True))
    np.testing.assert_array_equal(shrunk != 0, refitted != 0)
    pull = (rows - refitted @ found.atom.values) @ found.atom.values.T
    np.testing.assert_allclose(pull[shrunk != 0], 0, atol=1e-10)


@pytest.mark.parametrize("positive", [False, True])
def test_tree_codes_are_optimal_and_keep_their_ancestors(positive, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(2).random((100, 5)) ** 4, columns=list("abcd$"))
    found = rd.learn_dictionary(rows, parents=PARENTS, alpha=0.03, positive=positive)
    assert (found.objective.diff("step") < 1e-6).all()
    rd.save_results(found, tmp_path / "tree.zarr")
    found = rd.open_results(tmp_path / "tree.zarr")
    codes, atoms = sparse_codes(found, rows.iloc[:, ::-1]).toarray(), found.atom.values
    tree, best = GroupNorm.from_parents(PARENTS), np.zeros_like(codes)
    for _ in range(1500):
        moved = best + (rows.values - best @ atoms) @ atoms.T / 7
        best = tree.prox(moved.clip(0) if positive else moved, 0.03 / 7)
    ours, plain = (
        np.square(rows.values - each @ atoms).sum(1) / 2 + 0.03 * tree.value(each)
        for each in (codes, best)
    )
    np.testing.assert_allclose(ours, plain, atol=2e-5)
    assert 0 < (codes == 0).mean() < 1
    if positive:
        assert min(codes.min(), atoms.min()) == 0
    else:
        assert ((codes[:, 1:] != 0) <= (codes[:, PARENTS[1:]] != 0)).all()
    assert len(draw(found).axes[0].texts) == 7


def test_chunks_and_sparse_rows_give_the_dictionary_of_an_array():
    rows = sparse.random_array((200, 30), density=0.1, rng=0, format="csr")
    dense = rd.learn_dictionary(rows.toarray(), 4, positive=True)
    for same in (rows, da.from_array(rows.toarray(), (70, 11))):
        found = rd.learn_dictionary(same, 4, positive=True)
        np.testing.assert_allclose(found.atom, dense.atom, atol=1e-8)
        assert abs(sparse_codes(found, same) - sparse_codes(dense, rows.toarray())).max() < 1e-7


def test_more_atoms_than_distinct_rows_and_any_units():
    rows = np.repeat([[3, 4, 0], [0, 0, 0]], 2, axis=0)
    for unit in (1e-30, 1e30):
        found = rd.learn_dictionary(rows * unit, 6)
        np.testing.assert_allclose(abs(found.atom[0]), [0.6, 0.8, 0], atol=1e-9)
        assert "No sample uses" in found.summary


def test_running_out_of_passes_leaves_a_descent(planted):
    with pytest.raises(ConvergenceError, match="Raise max_passes") as stopped:
        rd.learn_dictionary(planted[0], 6, tol=1e-12, max_passes=4)
    assert (np.diff(stopped.value.partial.objective) < 0).sum() == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": None}, "k must be"),
        ({"parents": PARENTS}, "Leave k out"),
        ({"alpha": 100}, "Lower alpha"),
        ({"data": np.zeros((5, 3))}, "other than 0"),
        ({"data": -np.ones((5, 3)), "positive": True}, "above 0"),
        ({"k": 10**6}, "1,000,000 atoms"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.learn_dictionary(**{"data": np.eye(3), "k": 2} | options)


def test_rows_that_do_not_fit_the_dictionary_are_refused(planted):
    with pytest.raises(rd.InputError, match="same columns"):
        sparse_codes(planted[2], np.eye(3))
    with pytest.raises(rd.InputError, match="missing"):
        sparse_codes(planted[2], np.full((2, 16), np.nan))


@pytest.mark.full
def test_workers_give_the_dictionary_of_threads(planted, workers):
    rows, _, found = planted
    again = rd.learn_dictionary(da.from_array(rows, (500, -1)), 20, alpha=0.15)
    np.testing.assert_allclose(again.atom, found.atom, atol=1e-8)
