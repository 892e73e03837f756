import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel

import rmtdist as rd
from rmtdist.methods import kernel_path

RNG = np.random.default_rng(0)
X, NEW = RNG.standard_normal((2, 640, 6))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * RNG.standard_normal(640)
ALPHAS = [0.01, 0.1, 1.0]
ITERATED = {"form": "resident"}  # a chosen form is never factorised


def bordered(kernel, alpha):
    """The inverse of the textbook system for the coefficients and the intercept."""
    ones = np.ones((len(kernel), 1))
    return np.linalg.inv(np.block([[kernel + alpha * np.eye(len(kernel)), ones], [ones.T, 0]]))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(200, 30), (40, 90)])
def test_ridge_is_scikit_learns_with_its_leave_one_out_error(shape, intercept):
    rng = np.random.default_rng(1)
    rows = rng.standard_t(2, shape) + 3  # very uneven leverages
    targets = rows[:, :2] + rng.standard_normal((shape[0], 2))
    result = rd.ridge(rows, targets, alpha=[0.1, 10, 1000], intercept=intercept)
    theirs = RidgeCV([0.1, 10, 1000], fit_intercept=intercept, store_cv_results=True)
    theirs.fit(rows, targets)
    assert result.best_alpha == theirs.alpha_
    np.testing.assert_allclose(result.predicted_error.T, theirs.cv_results_.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(rd.predict(result, rows[:5] + 1), theirs.predict(rows[:5] + 1))


def test_ridge_keeps_a_quiet_column_beside_a_loud_one():
    units = np.array([1e9, 1, 1e-6, 1, 1, 1])
    target = X @ np.ones(6) + 0.1 * np.random.default_rng(1).standard_normal(640)
    result = rd.ridge(X * units, target)
    best = result.sel(alpha=result.best_alpha)
    np.testing.assert_allclose(best.coefficient * units, 1, atol=0.02)
    assert best.predicted_error == pytest.approx(0.01, rel=0.2)


def test_ridge_scales_and_names_a_tables_columns():
    table = pd.DataFrame(X * [1, 10, 100, 1, 1, 1], columns=list("abcdef")).assign(y=Y)
    result = rd.ridge(table, "y", alpha=50, scale=True)
    expected = Ridge(50).fit(X / X.std(axis=0), Y).coef_[2] / table["c"].std(ddof=0)
    assert result.coefficient.sel(feature="c").item() == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(300, 40), (60, 200)])
def test_ridge_takes_sparse_rows(shape):
    rows = sparse.random_array(shape, density=0.05, rng=1, format="csr")
    target = Y[: shape[0]]
    expected = Ridge(0.5).fit(rows.toarray(), target).predict(rows.toarray())
    np.testing.assert_allclose(rd.predict(rd.ridge(rows, target, alpha=0.5), rows), expected)


def test_wide_sparse_rows_are_solved_by_products(monkeypatch):
    rows = sparse.random_array((400, 3000), density=0.01, rng=1, format="csr")
    exact = rd.ridge(rows, Y[:400], alpha=[1, 10])
    monkeypatch.setattr(kernel_path, "_MOST_ROWS_TO_DIAGONALISE", 0)
    early = rd.ridge(rows, Y[:400], alpha=[1, 10])
    np.testing.assert_allclose(early.predicted_error, exact.predicted_error, rtol=0.1)
    assert (
        0
        < np.linalg.norm(early.coefficient - exact.coefficient)
        < 0.05 * np.linalg.norm(exact.coefficient)
    )


@pytest.mark.parametrize("options", [{}, ITERATED | {"tol": 1e-9}], ids=["whole", "iterated"])
def test_kernel_ridge_solves_the_bordered_system(options):
    rows, target = X[:300], Y[:300] + 100
    result = rd.kernel_ridge(rows, target, alpha=ALPHAS, gamma=0.1, **options)
    for alpha in ALPHAS:
        *weights, intercept = bordered(rbf_kernel(rows, gamma=0.1), alpha)[:, :-1] @ target
        expected = rbf_kernel(NEW, rows, gamma=0.1) @ weights + intercept
        np.testing.assert_allclose(rd.predict(result, NEW, alpha=alpha), expected, atol=1e-6)


@pytest.mark.parametrize("alpha", [0.1, [0.1, 1.0]], ids=["factorised", "diagonalised"])
def test_predicted_error_is_that_of_refitting_without_each_row(alpha):
    kernel, target, errors = rbf_kernel(X[:40], gamma=0.1), Y[:40], []
    for others in ~np.eye(40, dtype=bool):
        *weights, intercept = bordered(kernel[others][:, others], 0.1)[:, :-1] @ target[others]
        errors.append(target[~others] - kernel[~others][:, others] @ weights - intercept)
    result = rd.kernel_ridge(X[:40], target, alpha=alpha, gamma=0.1)
    assert result.predicted_error[0] == pytest.approx(np.mean(np.square(errors)))


def test_stopping_early_costs_no_accuracy_and_the_error_is_still_known():
    exact, early = (rd.kernel_ridge(X, Y, alpha=ALPHAS, **each) for each in ({}, ITERATED))
    tight = rd.kernel_ridge(X, Y, alpha=ALPHAS, tol=1e-6, **ITERATED)
    assert early.passes < 0.7 * tight.passes
    moved = rd.predict(early, NEW, alpha=ALPHAS) - rd.predict(exact, NEW, alpha=ALPHAS)
    assert ((moved**2).mean("sample") < 0.01 * exact.predicted_error).all()
    np.testing.assert_allclose(early.predicted_error, exact.predicted_error, rtol=0.2)
    np.testing.assert_allclose(early.degrees_of_freedom, exact.degrees_of_freedom, rtol=0.15)


def test_isolated_rows_do_not_hide_from_the_estimated_error():
    rows = np.exp(X)
    options = {"kernel": "polynomial", "alpha": 0.3}
    exact, early = (rd.kernel_ridge(rows, Y, **options, **each) for each in ({}, ITERATED))
    assert exact.predicted_error > 1.5 * exact.training_error  # the mean leverage would give 1.25
    np.testing.assert_allclose(early.predicted_error, exact.predicted_error, rtol=0.1)


def test_a_target_without_noise_gets_the_precision_that_it_needs():
    target, truth = (np.sin(rows[:, 0]) for rows in (X, NEW / 2))
    result = rd.kernel_ridge(X[:, :2], target, **ITERATED)
    assert result.attrs["dtype"] == "float64"
    np.testing.assert_allclose(rd.predict(result, NEW[:, :2] / 2), truth, atol=1e-4)


@pytest.mark.full
def test_workers_give_scikit_learns_fit(workers):
    result = rd.kernel_ridge(
        da.from_array(X, chunks=(200, -1)),
        Y,
        alpha=1,
        gamma=0.1,
        intercept=False,
        tol=1e-4,
        **ITERATED,
    )
    expected = KernelRidge(1, kernel="rbf", gamma=0.1).fit(X, Y).predict(NEW)
    np.testing.assert_allclose(rd.predict(result, NEW), expected, atol=1e-3)


def test_stored_results_predict_as_fresh_ones(tmp_path):
    table = pd.DataFrame(X[:60], columns=list("abcdef"))
    targets = pd.DataFrame({"u": Y[:60], "v": X[:60, 0]})
    names = np.where(Y[:60] > 0, "up", "down")
    for method, target in ((rd.ridge, targets), (rd.kernel_ridge, targets), (rd.lssvm, names)):
        result, place = method(table, target), tmp_path / f"{method.__name__}.zarr"
        rd.save_results(result, place)
        stored, fresh = rd.predict(place, table[list("fedcba")]), rd.predict(result, table)
        assert stored.values.tolist() == fresh.values.tolist()
    assert set(fresh.values) == {"up", "down"}


@pytest.mark.parametrize("options", [{}, ITERATED], ids=["whole", "iterated"])
def test_lssvm_corrects_the_threshold_between_unequal_classes(options):
    rng, p = np.random.default_rng(0), 512
    truth = np.arange(2560) % 4 > 0
    rows = rng.standard_normal((2560, p))
    rows[truth, 0] += 3
    result = rd.lssvm(rows[:512], truth[:512], gamma=0.5 / p, alpha=512, **options)
    # The large-dimensional limit is 0.096, and the sign of the score loses the smaller class.
    assert (rd.predict(result, rows[512:]) != truth[512:]).mean() == pytest.approx(0.096, abs=0.025)
    assert result.predicted_error == pytest.approx(0.096, abs=0.04)
    assert result.predicted_plain_error == 0.25


def test_lssvm_claims_nothing_of_a_kernel_that_links_no_rows():
    result = rd.lssvm(X, np.arange(640) % 2, gamma=1e3, dtype="float32", **ITERATED)
    assert result.predicted_error == 0.5
    assert "check the data and gamma" in result.attrs["summary"]


def test_lssvm_separates_several_classes_and_knows_its_error():
    truth, new_truth = (np.digitize(rows[:, 0] * rows[:, 1], [-0.3, 0.3, 1]) for rows in (X, NEW))
    result = rd.lssvm(X, truth)
    error = (rd.predict(result, NEW) != new_truth).mean().item()
    assert error < 0.3
    assert result.predicted_error == pytest.approx(error, abs=0.06)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.ridge(X, Y, alpha=[1, 0]), "alpha must be a number above 0"),
        (lambda: rd.ridge(X), "Give the target"),
        (lambda: rd.kernel_ridge(X, np.where(Y > 2, np.nan, Y)), "target is missing"),
        (lambda: rd.kernel_ridge(X, Y, kernel="knn"), "whole kernel"),
        (lambda: rd.kernel_ridge(X[:1], Y[:1]), "at least 2"),
        (lambda: rd.kernel_ridge(X, Y, memory="100MB"), "too small"),
        (lambda: rd.kernel_ridge(X[:50] > 1, Y[:50], alpha=1e-20), "singular to rounding"),
        (lambda: rd.lssvm(X, np.zeros(640)), "one class"),
        (lambda: rd.lssvm(X, Y), "use kernel_ridge"),
        (lambda: rd.predict(rd.ridge(X, Y, alpha=1), NEW, alpha=2), "no fit at alpha=2"),
        (lambda: rd.predict(rd.kernel_ridge(X[:9], Y[:9], kernel=np.cos), NEW), "Pass it again"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(rd.InputError, match=message):
        call()


def test_lssvm_learns_nothing_from_classes_with_equal_means():
    from sklearn.datasets import make_circles

    rows, classes = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    result = rd.lssvm(rows, classes, kernel="linear")
    assert result.predicted_error == result.predicted_plain_error == 0.5
