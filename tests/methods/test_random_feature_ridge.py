"""Streamed random-feature ridge regression, against scikit-learn on features held whole."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Ridge, RidgeCV

import rmtdist as rd
from rmtdist.methods import hidden_layer, left_out_path, random_features
from rmtdist.methods.random_feature_errors import random_feature_errors
from rmtdist.methods.random_features import predict_random_features
from rmtdist.runtime.threads import inside_task
from rmtdist.theory.activations import ACTIVATIONS


def curved(n, p=12, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    return 5 + 3 * x, 10 + np.abs(x[:, 0]) + x[:, 1] + noise * rng.standard_normal(n)


def features(result, training, rows, activation="relu", gain=1.0):
    z = (rows - training.mean(axis=0)) / np.sqrt(training.var(axis=0).sum())
    return ACTIVATIONS[activation].apply(gain * (z @ result.weight.values.T + result.bias.values))


@pytest.fixture
def small_batches(monkeypatch):
    for name, value in {"_BATCH": 37, "_STRIP": 16, "_FLOPS_WORTH_A_TASK": 1}.items():
        monkeypatch.setattr(hidden_layer, name, value)


@pytest.fixture
def float32_first(monkeypatch):
    monkeypatch.setattr(random_features, "_FLOPS_WORTH_FLOAT32", 0)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("activation", "width"),
    [*((name, 50) for name in ACTIVATIONS), ("relu", 119), ("relu", 120), ("cos", 300)],
)
def test_fit_equals_ridge_on_the_whole_features(activation, width):
    (x, y), (new, _) = curved(120), curved(30, seed=1)
    result = rd.random_feature_ridge(x, y, width=width, activation=activation, gain=1.5)
    s, alpha = features(result, x, x, activation, 1.5), result.best_alpha.item()
    peer = Ridge(alpha).fit(s, y)
    expected = peer.predict(features(result, x, new, activation, 1.5))
    np.testing.assert_allclose(predict_random_features(result, new), expected, rtol=1e-8)
    values = np.linalg.svd(s - s.mean(axis=0), compute_uv=False) ** 2
    error = np.mean((y - peer.predict(s)) ** 2)
    best = result.sel(alpha=alpha)
    assert best.training_error.item() == pytest.approx(error, rel=1e-6)
    assert best.degrees_of_freedom.item() == pytest.approx(1 + np.sum(values / (values + alpha)))
    assert best.predicted_error.item() == pytest.approx(-RidgeCV([alpha]).fit(s, y).best_score_)


@pytest.mark.parametrize("width", [70, 300])
def test_a_large_matrix_gives_the_same_path_by_its_band(width, monkeypatch):
    x, y = curved(125)
    whole = rd.random_feature_ridge(x, np.c_[y, x[:, 0]], width=width, alpha=[0.01, 1, 100])
    monkeypatch.setattr(left_out_path, "_LARGEST_TO_DIAGONALISE", 0)
    banded = rd.random_feature_ridge(x, np.c_[y, x[:, 0]], width=width, alpha=[0.01, 1, 100])
    xr.testing.assert_allclose(banded, whole, rtol=1e-5)


@pytest.mark.parametrize("left_out", [60, 300])
def test_skewed_data_are_not_interpolated(left_out, monkeypatch):
    """Generalised cross-validation chooses a penalty with over ten times the error here."""
    monkeypatch.setattr(random_features, "rows_to_leave_out", lambda *_: left_out)
    x, y = load_breast_cancer(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(x)), [300])
    result = rd.random_feature_ridge(x[train], y[train])
    assert np.mean((predict_random_features(result, x[test]).values - y[test]) ** 2) < y.var() / 3


@pytest.mark.parametrize("width", [100, 299, 300, 900])
def test_chosen_penalty_is_nearly_the_best_on_new_rows(width):
    (x, y), (new, wanted) = curved(300), curved(1500, seed=1)
    result = rd.random_feature_ridge(x, y, width=width)
    s, t = features(result, x, x), features(result, x, new)
    best = min(
        np.mean((Ridge(alpha).fit(s, y).predict(t) - wanted) ** 2)
        for alpha in 3.0 ** np.arange(-2, 5)
    )
    error = np.mean((predict_random_features(result, new).values - wanted) ** 2)
    assert error < 1.1 * best
    assert result.predicted_error.min().item() == pytest.approx(error, rel=0.25)


@pytest.mark.usefixtures("float32_first")
@pytest.mark.parametrize("width", [150, 600])
@pytest.mark.parametrize(("p", "noise", "dtype"), [(40, 0.3, "float32"), (2, 1e-4, "float64")])
def test_float32_is_kept_only_where_it_gives_the_same_fit(p, noise, dtype, width, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, p))
    y = 1e30 * (10 + np.sin(x[:, 0]) + noise * rng.standard_normal(400))
    quick = rd.random_feature_ridge(x, y, width=width, activation="cos")
    monkeypatch.undo()
    exact = rd.random_feature_ridge(x, y, width=width, activation="cos")
    assert (quick.dtype, exact.dtype) == (dtype, "float64")
    np.testing.assert_allclose(
        predict_random_features(quick, x), predict_random_features(exact, x), rtol=1e-5
    )


def test_features_are_never_held_whole():
    x, y = curved(60_000, 4)
    rd.random_feature_ridge(x[:100], y[:100], width=10)
    tracemalloc.start()
    with inside_task(sharing=1):  # one batch at a time on any machine
        predict_random_features(rd.random_feature_ridge(x, y, width=200), x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60_000 * 200 * 8 / 5


@pytest.mark.full
@pytest.mark.usefixtures("small_batches")
def test_workers_and_chunks_give_the_same_fit(workers):
    x, y = curved(150)
    for width in (40, 200):
        result = rd.random_feature_ridge(da.from_array(x, chunks=(45, -1)), y, width=width, alpha=2)
        peer = Ridge(2).fit(s := features(result, x, x), y)
        np.testing.assert_allclose(predict_random_features(result, x), peer.predict(s), rtol=1e-9)


def test_a_named_table_is_fitted_saved_and_applied(tmp_path):
    x, y = curved(200, 3)
    frame = pd.DataFrame(x * [1, 1e6, 0], columns=list("abc")).assign(price=y)
    frame.insert(0, "id", [f"row{i}" for i in range(200)])
    frame.to_csv(tmp_path / "table.csv", index=False)
    result = rd.random_feature_ridge(tmp_path / "table.csv", "price", width=40, scale=True)
    assert result.feature.values.tolist() == list("abc")
    rd.save_results(result, tmp_path / "fit.zarr")
    shuffled = frame.set_index("id")[["c", "price", "b", "a"]]
    predicted = predict_random_features(rd.open_results(tmp_path / "fit.zarr"), shuffled)
    assert predicted["sample"].values.tolist() == frame["id"].tolist()
    assert np.mean((predicted.values - y) ** 2) == pytest.approx(0.3**2, rel=0.3)


def test_several_targets_keep_their_names():
    x, y = curved(80)
    both = rd.random_feature_ridge(x, pd.DataFrame({"up": y, "down": -y}), width=30)
    predicted = predict_random_features(both, x)
    alone = predict_random_features(rd.random_feature_ridge(x, y, width=30), x)
    np.testing.assert_allclose(predicted.sel(target="down"), -alone)


@pytest.mark.parametrize("width", [5, 50])
def test_constant_data_or_targets_give_the_mean(width):
    x, y = curved(20)
    for rows, target in ((np.ones_like(x), y), (x, np.full(20, 3.0))):
        result = rd.random_feature_ridge(rows, target, width=width)
        np.testing.assert_allclose(predict_random_features(result, x), target.mean())


def test_errors_are_predicted_without_training():
    (x, y), (new, wanted) = curved(300, 60), curved(300, 60, seed=1)
    frame, test = (pd.DataFrame(a).add_prefix("x").assign(y=b) for a, b in ((x, y), (new, wanted)))
    predicted = random_feature_errors(frame, "y", width=[100, 600], alpha=[3, 30], test=test)
    by_array = random_feature_errors(x, y, test=new, test_target=wanted, width=100, alpha=30)
    assert by_array.predicted_test_error.item() == pytest.approx(
        predicted.predicted_test_error[0, 1].item()
    )
    for width in (100, 600):
        runs = []
        for seed in range(12):
            fit = rd.random_feature_ridge(x, y, width=width, alpha=30, seed=seed)
            error = np.mean((predict_random_features(fit, new).values - wanted) ** 2)
            runs.append([fit.training_error.item(), fit.predicted_error.item(), error])
        names = ["predicted_training_error", "predicted_error", "predicted_test_error"]
        expected = predicted.sel(width=width, alpha=30)[names].to_dataarray().values
        room = 3 * np.std(runs, axis=0, ddof=1) / np.sqrt(12) + 0.03 * expected
        np.testing.assert_array_less(np.abs(np.mean(runs, axis=0) - expected), room)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 0}, "width must"),
        ({"activation": "tanh"}, "activation must"),
        ({"alpha": -1}, "alpha must"),
        ({"gain": 0}, "gain must"),
        ({"width": 10**6, "memory": "1GB"}, "too small"),
        ({"limit": 1}, "at least 2"),
    ],
)
@pytest.mark.parametrize("method", [rd.random_feature_ridge, random_feature_errors])
def test_bad_options_are_named(method, options, message):
    with pytest.raises(rd.InputError, match=message):
        method(*curved(20_000 if "memory" in options else 20, 2), **options)


def test_missing_values_in_new_rows_are_refused():
    x, y = curved(20)
    result = rd.random_feature_ridge(x, y, width=5, activation="step")
    x[3, 2] = np.nan
    with pytest.raises(rd.InputError, match="row 3, column 2"):
        predict_random_features(result, x)
