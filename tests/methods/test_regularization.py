import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, xlogy
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, lars_path
from sklearn.svm import LinearSVC

import rmtdist as rd
from rmtdist.errors import ConvergenceError

LOSSES = {
    "squared": lambda y, z: (y - z) ** 2 / 2,
    "logistic": lambda y, z: np.logaddexp(0, -y * z),
    "squared-hinge": lambda y, z: np.maximum(1 - y * z, 0) ** 2 / 2,
}


def problem(n, p, loss="squared"):
    """Correlated columns away from 0, of which five matter."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    y = x[:, :5] @ [2, -2, 1, -1, 0.5] + rng.standard_normal(n) + 0.7
    return x + rng.uniform(-1, 1, p), y if loss == "squared" else np.sign(y)


def lasso_objective(x, y, weights, intercept, alpha, loss="squared"):
    return LOSSES[loss](y, x @ weights + intercept).mean() + alpha * abs(weights).sum()


def assert_within_gaps(path, best):
    excess = path.objective.values - best.objective.values
    assert (excess <= path.gap + 1e-12).all()
    assert (excess >= -best.gap - 1e-12).all()


@pytest.mark.parametrize(
    ("solver", "shape"),
    [("newton", (400, 150)), ("newton", (60, 1500)), ("proximal", (400, 150)), ("sgd", (200, 20))],
)
def test_the_lasso_equals_scikit_learns(solver, shape):
    x, y = problem(*shape)
    path = rd.regularization_path(x, y, alphas=6, alpha_ratio=0.03, solver=solver, tol=1e-12)
    assert path.n_nonzero[0] == 0
    assert path.alpha[0] == pytest.approx(abs((y - y.mean()) @ x).max() / len(y))
    for alpha in path.alpha.values[1::2]:
        peer, fit = Lasso(alpha, tol=1e-13, max_iter=10**5).fit(x, y), path.sel(alpha=alpha)
        np.testing.assert_allclose(fit.coefficient, peer.coef_, atol=1e-6)
        assert fit.intercept == pytest.approx(peer.intercept_, abs=1e-6)
        assert fit.n_nonzero == np.count_nonzero(peer.coef_)
        assert fit.objective == pytest.approx(
            lasso_objective(x, y, peer.coef_, peer.intercept_, alpha)
        )


@pytest.mark.parametrize("solver", ["newton", "proximal"])
@pytest.mark.parametrize(
    ("loss", "penalty", "intercept", "peer"),
    [
        ("logistic", "l1", False, LogisticRegression(l1_ratio=1, solver="saga", tol=1e-10)),
        ("logistic", "l1", True, LogisticRegression(l1_ratio=1, solver="saga", tol=1e-10)),
        ("logistic", "l2", True, LogisticRegression(solver="newton-cholesky", tol=1e-10)),
        ("squared-hinge", "l1", False, LinearSVC(penalty="l1", tol=1e-10)),
        ("squared-hinge", "l2", False, LinearSVC(tol=1e-10)),
    ],
)
def test_classifiers_equal_scikit_learns(loss, penalty, intercept, peer, solver):
    x, y = problem(200, 15, loss)
    settings = {"loss": loss, "penalty": penalty, "intercept": intercept, "solver": solver}
    fit = rd.regularization_path(x, y, alphas=[0.02], tol=1e-13, **settings).isel(alpha=0)
    strength = {"alpha": 200 * 0.02} if loss == "logistic" else {"C": 0.5 / (200 * 0.02)}
    peer.set_params(**strength, fit_intercept=intercept, max_iter=10**4, random_state=0).fit(x, y)
    np.testing.assert_allclose(fit.coefficient, peer.coef_[0], atol=1e-5)
    np.testing.assert_allclose(fit.intercept, peer.intercept_, atol=1e-5)


def test_ridge_of_scaled_features_equals_scikit_learns():
    x, y = problem(100, 12)
    x *= np.geomspace(1e-4, 1e4, 12)
    fit = rd.regularization_path(x, y, penalty="l2", alphas=[0.3], scale=True, tol=1e-14)
    peer = Ridge(100 * 0.3).fit(x / x.std(0), y)
    np.testing.assert_allclose(fit.coefficient[0] * x.std(0), peer.coef_, atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["l1", "l2", "group", "tree"])
def test_every_solvers_gap_bounds_its_error(loss, penalty):
    x, y = problem(120, 12, loss)
    structure = {
        "group": {"groups": np.arange(12) // 3},
        "tree": {"parents": np.arange(-1, 11) // 2},
    }
    settings = {"loss": loss, "penalty": penalty, "alphas": 4, "alpha_ratio": 0.02}
    settings |= structure.get(penalty, {})
    best = rd.regularization_path(x, y, tol=1e-11, **settings)
    for solver in ("newton", "proximal", "sgd"):
        path = rd.regularization_path(x, y, solver=solver, tol=0.02, **settings)
        assert_within_gaps(path, best)
        scores = path.coefficient.values @ x.T + path.intercept.values[:, None]
        np.testing.assert_allclose(path.loss, LOSSES[loss](y, scores).mean(1))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_gap_is_no_less_than_primal_minus_dual(loss):
    x, y = problem(400, 150, loss)
    settings = {"loss": loss, "intercept": False, "solver": "proximal", "alphas": [0.05]}
    fit = rd.regularization_path(x, y, tol=1e-3, **settings).isel(alpha=0)
    z = x @ fit.coefficient.values
    pull = y - z if loss == "squared" else y * expit(-y * z)
    pull *= min(1, 400 * 0.05 / abs(pull @ x).max())
    a = y * pull
    dual = a - pull**2 / 2 if loss == "squared" else -xlogy(a, a) - xlogy(1 - a, 1 - a)
    assert 1 - 1e-6 < fit.gap / (fit.objective - dual.mean()) < 1.5


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_acceleration_reaches_a_gap_of_a_billionth_in_under_a_hundred_passes(loss):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 150))
    y = np.sign(x[:, :10].sum(axis=1) + rng.standard_normal(400))
    path = rd.regularization_path(x, y, loss=loss, solver="proximal", alphas=[0.03], tol=1e-9)
    assert path.passes < 100


def test_the_group_lasso_meets_the_conditions_of_optimality_on_wide_data():
    x, y = problem(60, 1200)
    groups = np.arange(1200) // 3
    path = rd.regularization_path(
        x, y, penalty="group", groups=groups, alphas=4, alpha_ratio=0.2, tol=1e-11
    )
    fit = path.isel(alpha=-1)
    weights = fit.coefficient.values
    pull = ((y - x @ weights - fit.intercept.item()) @ x).reshape(-1, 3) / (60 * fit.alpha.item())
    weights = weights.reshape(-1, 3)
    used = weights.any(1)
    assert 1 < used.sum() < 60
    assert weights[used].all()
    directions = weights[used] / np.linalg.norm(weights[used], axis=1, keepdims=True)
    np.testing.assert_allclose(pull[used], 3**0.5 * directions, atol=1e-4)
    assert np.linalg.norm(pull[~used], axis=1).max() < 3**0.5


def test_a_tree_of_named_columns_keeps_ancestors(tmp_path):
    x, y = problem(150, 5)
    table = pd.DataFrame(x, columns=["a", "b", "c", "_d", "$e^$"]).assign(price=y)
    parents = {"a": "$e^$", "b": "a"}
    path = rd.regularization_path(table, "price", penalty="tree", parents=parents, alphas=30)
    used = path.coefficient != 0
    for child, parent in parents.items():
        assert (used.sel(feature=child) <= used.sel(feature=parent)).all()
    assert used[-1].all()
    rd.save_results(path, tmp_path / "path.zarr")
    figure = rd.plot(tmp_path / "path.zarr")
    figure.draw_without_rendering()
    assert {text.get_text() for text in figure.legends[0].get_texts()} == set(table.columns[:5])


def test_the_exact_path_has_the_knots_of_least_angle_regression():
    x, y = problem(80, 10)
    path = rd.regularization_path(1e-6 * x, y, solver="lars")
    knots, _, weights = lars_path(x - x.mean(0), y - y.mean(), method="lasso")
    inner = path.isel(alpha=slice(-1))
    assert inner.sizes["alpha"] >= 9
    np.testing.assert_allclose(1e6 * inner.alpha, knots[: inner.sizes["alpha"]])
    np.testing.assert_allclose(
        1e-6 * inner.coefficient, weights.T[: inner.sizes["alpha"]], atol=1e-9
    )


def test_stopping_at_statistical_precision_saves_passes_and_costs_no_accuracy():
    x, y = problem(1500, 30)
    truth = np.append([2, -2, 1, -1, 0.5], np.zeros(25))
    settings = {"alphas": [0.03], "solver": "proximal"}
    fits = [rd.regularization_path(x, y, tol=tol, **settings) for tol in (None, 1e-12)]
    rough, exact = (np.var(x @ (fit.coefficient.values[0] - truth)) for fit in fits)
    assert rough < 1.1 * exact
    assert fits[0].passes < 0.7 * fits[1].passes


def test_averaged_sgd_closes_the_gap_as_epochs_pass():
    x, y = problem(1500, 30, "logistic")
    settings = {"loss": "logistic", "penalty": "l2", "alphas": [0.01], "solver": "sgd"}
    gaps = []
    for passes in (4, 9, 24):
        with pytest.raises(ConvergenceError, match="Raise max_passes") as stopped:
            rd.regularization_path(x, y, tol=1e-12, max_passes=passes, **settings)
        gaps.append(stopped.value.partial.gap.item())
    assert gaps[0] > 2 * gaps[1] > 4 * gaps[2]
    assert gaps[2] < 1e-3


def test_a_gram_matrix_in_single_precision_keeps_the_gaps_true():
    x, y = problem(2500, 200)
    x += 30 * x[:, -1:] + 1000
    best = rd.regularization_path(x, y, alphas=8, alpha_ratio=1e-4, tol=1e-10)
    path = rd.regularization_path(x, y, alphas=8, alpha_ratio=1e-4)
    for at in range(8):
        fit = path.isel(alpha=at)
        value = lasso_objective(
            x, y, fit.coefficient.values, fit.intercept.item(), fit.alpha.item()
        )
        assert value - best.objective[at] <= fit.gap + 1e-10


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_constant_and_repeated_columns_change_no_objective(loss):
    x, y = problem(90, 8, loss)
    plain = rd.regularization_path(x, y, loss=loss, alphas=8, tol=1e-9)
    padded = np.column_stack([x, x[:, :3], np.full(90, 7.0)])
    assert_within_gaps(rd.regularization_path(padded, y, loss=loss, alphas=8, tol=1e-9), plain)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("density", [0.03, 0.3])
def test_sparse_samples_give_the_path_of_dense_ones(loss, density):
    x = sparse.random_array((200, 400), density=density, rng=0, format="csr")
    y = x[:, :40].sum(axis=1) - x[:, 40:80].sum(axis=1)
    y = y if loss == "squared" else y > 0
    settings = {"loss": loss, "alphas": 5, "alpha_ratio": 0.2, "scale": True, "tol": 1e-10}
    path, dense = (rd.regularization_path(each, y, **settings) for each in (x, x.toarray()))
    np.testing.assert_allclose(path.coefficient, dense.coefficient, atol=1e-5)
    assert path.passes < 100


@pytest.mark.parametrize("solver", ["newton", "sgd"])
def test_chunks_give_the_path_of_an_array_in_few_passes(solver):
    x, y = problem(300, 20)
    path = rd.regularization_path(da.from_array(x, (70, 8)), y, alphas=10, solver=solver)
    assert_within_gaps(path, rd.regularization_path(x, y, alphas=10, tol=1e-12))
    assert path.passes <= (3 if solver == "newton" else 100)


@pytest.mark.full
def test_workers_give_the_path_of_threads(tmp_path, request):
    x, y = problem(200, 10, "logistic")
    np.save(tmp_path / "x.npy", x)
    settings = {"loss": "logistic", "alphas": 3, "alpha_ratio": 0.1}
    best = rd.regularization_path(x, y, tol=1e-12, **settings)
    request.getfixturevalue("workers")
    assert_within_gaps(rd.regularization_path(tmp_path / "x.npy", y, **settings), best)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "logistic"}, "tells two classes apart"),
        ({"penalty": "group"}, "needs groups"),
        ({"groups": [0, 0, 1, 1, 1]}, "goes with penalty"),
        ({"penalty": "group", "groups": [[0, 9]]}, "no features '9'"),
        ({"penalty": "l2", "solver": "lars"}, "squared loss and the l1"),
        ({"alphas": [1, 0]}, "above 0"),
        ({"alpha": 1}, "no option"),
        ({"memory": "100MB"}, "too small"),
        ({"target": np.ones(30)}, "No feature varies"),
        ({"data": np.full((30, 5), np.nan)}, "missing"),
    ],
)
def test_bad_input_is_refused(options, message):
    x, y = problem(30, 5)
    with pytest.raises(rd.InputError, match=message):
        rd.regularization_path(**{"data": x, "target": y} | options)
