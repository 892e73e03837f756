import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import load_digits

import rmtdist as rd
from rmtdist.methods.forecast import plan_forecast

FORMS = ["gram", "lanczos"]
PIXELS, DIGITS = load_digits(return_X_y=True)
PIXELS = PIXELS / 16
rng = np.random.default_rng(0)
SQUARE, NOISE = rng.standard_normal((300, 300)), rng.standard_normal(300)


def run(A, b, step, steps, method="gd", momentum=0.9):
    """The losses and the gradients' lengths, by the textbook's updates."""
    x = previous = np.zeros(A.shape[1])
    losses, gradients = [], []
    for _ in range(steps + 1):
        residual = A @ x - b
        gradient = residual @ A / len(b)
        losses.append(np.mean(residual**2) / 2)
        gradients.append(np.linalg.norm(gradient))
        ahead = x + (method != "gd") * momentum * (x - previous)
        if method == "nesterov":
            gradient = (A @ ahead - b) @ A / len(b)
        x, previous = ahead - step * gradient, x
    return np.array(losses), np.array(gradients)


def mean_sgd_loss(A, b, step, size, steps):
    """Exactly, from the second moment of (x, -1)."""
    rows, n = np.column_stack([A, b]), len(b)
    pulled, share = np.column_stack([A, 0 * b]), (n - size) / (size * (n - 1))
    moment, losses = np.diag(np.append(0 * A[0], 1)), []
    drift = step * pulled.T @ rows / n
    for _ in range(steps + 1):
        squares = np.vecdot(rows @ moment, rows)
        losses.append(squares.mean() / 2)
        both = (1 - share) * drift @ moment @ drift.T
        both += share * step**2 * (pulled.T * squares) @ pulled / n
        moment = moment - drift @ moment - moment @ drift.T + both
    return np.array(losses)


@pytest.mark.parametrize("form", FORMS)
def test_reference_values_on_the_digits(form):
    options = {"step": 0.0956453, "form": form}
    result = rd.forecast(PIXELS, DIGITS, **options)
    assert result.largest_step == pytest.approx(2 * 0.0956453, rel=1e-6)
    expected = [3.476580, 2.097983, 1.746485]
    assert result.predicted_loss.values[[10, 100, 1000]] == pytest.approx(expected, rel=1e-6)
    sgd = rd.forecast(PIXELS, DIGITS, method="sgd", batch_size=10, steps=500, **options)
    assert sgd.predicted_loss[500] == pytest.approx(2.032686, rel=1e-6 if form == "gram" else 0.003)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["gd", "heavy-ball", "nesterov"])
@pytest.mark.parametrize("p", [100, 300])
def test_against_the_real_run(p, method, form):
    A = SQUARE[:, :p]
    result = rd.forecast(A, NOISE, method=method, form=form, steps=400, tol=0.02, verify=True)
    losses, gradients = run(A, NOISE, result.step_size.item(), 400, method)
    assert result.loss.values == pytest.approx(losses, rel=1e-9)
    assert result.predicted_loss.values == pytest.approx(losses, rel=0.005)
    assert result.steps_needed == pytest.approx(
        (gradients < 0.02 * gradients[0]).argmax(), rel=0.02
    )
    assert result.stable
    assert ("lower_bound" in result.withheld) == (method != "gd")


@pytest.mark.parametrize("step", [0.1, 0.45])
def test_too_few_passes_shorten_the_horizon_and_the_bounds_still_hold(step):
    result = rd.forecast(SQUARE, NOISE, step=step, steps=3000, form="lanczos", max_passes=26)
    losses, last = run(SQUARE, NOISE, step, 3000)[0], result.vouched_steps.item()
    assert result.passes <= 26 < last < 3000
    assert result.predicted_loss.values[: last + 1] == pytest.approx(losses[: last + 1], rel=0.005)
    assert result.predicted_loss[last + 1 :].isnull().all()
    assert ((result.lower_bound <= losses) & (losses <= result.upper_bound)).all()
    assert "max_passes" in result.withheld["predicted_loss"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["gd", "heavy-ball", "nesterov"])
def test_divergence_is_reported(method, form):
    options = {"method": method, "form": form, "steps": 500}
    limit = rd.forecast(SQUARE, NOISE, **options).largest_step.item()
    under = rd.forecast(SQUARE, NOISE, step=0.98 * limit, verify=True, **options)
    over = rd.forecast(SQUARE, NOISE, step=1.02 * limit, verify=True, **options)
    assert (under.stable, over.stable) == (True, False)
    assert under.loss[-1] < under.loss[0]
    assert over.loss.max() > 1e6
    assert "will diverge" in over.summary


def test_a_top_eigenvector_that_the_target_misses_still_limits_the_step():
    A = SQUARE * np.append(3, np.ones(299))
    left, values, _ = np.linalg.svd(A)
    result = rd.forecast(A, NOISE - left[:, 0] * (left[:, 0] @ NOISE), form="lanczos", steps=20)
    assert result.largest_step == pytest.approx(2 * 300 / values[0] ** 2, rel=1e-6)


def test_no_trial_step_ends_lower_than_the_recommended_one():
    result = rd.forecast(PIXELS, DIGITS, steps=15)
    finals = [run(PIXELS, DIGITS, step, 15)[0][-1] for step in result.trial_step.values]
    assert result.predicted_final_loss.values == pytest.approx(finals)
    assert result.recommended_step == result.trial_step[np.argmin(finals)]
    assert result.recommended_step < 0.9 * result.largest_step


def test_an_exact_fit_is_followed_down_to_rounding_though_the_data_are_float32(monkeypatch):
    monkeypatch.setattr("rmtdist.methods.forecast._FLOAT32_FROM", 0)
    single = SQUARE.astype(np.float32)
    assert rd.forecast(single[:, :100], NOISE).parameters["dtype"] == "float32"
    result = rd.forecast(single[:100], NOISE[:100], step=0.1, steps=150)
    losses = run(single[:100], NOISE[:100], 0.1, 150)[0]
    assert losses[-1] < 1e-8
    assert result.predicted_loss.values == pytest.approx(losses, rel=0.005)


ROWS = {
    "even": SQUARE[:, :20],
    "offset": SQUARE[:, :20] + 3,
    "heavy-tailed": SQUARE[:, :20] * rng.standard_t(3, (300, 1)),
}


@pytest.mark.parametrize("size", [1, 16])
@pytest.mark.parametrize("rows", ROWS)
def test_sgd_against_its_exact_mean(rows, size):
    A, options = ROWS[rows], {"method": "sgd", "batch_size": size, "steps": 200}
    b = NOISE + A[:, 0]
    result = rd.forecast(A, b, **options)
    exact = mean_sgd_loss(A, b, result.step_size.item(), size, 200)
    # The equation overstates the noise along an offset, until the first few steps have fitted it.
    first = 10 * (rows == "offset")
    assert result.predicted_loss.values[first:] == pytest.approx(exact[first:], rel=0.1)
    safe, largest = result.safe_step.item(), result.largest_step.item()
    under, over = (mean_sgd_loss(A, b, step, size, 400) for step in (0.95 * safe, 1.05 * largest))
    assert under[-1] < 1.01 * under[300]
    assert over[-1] > 2 * over[300]
    between = rd.forecast(A, b, step=(safe + largest) / 2, **options)
    assert "may diverge" in between.summary
    assert between.predicted_loss[1:].isnull().all()


def test_a_real_run_of_sgd_follows_the_forecast():
    result = rd.forecast(PIXELS, DIGITS, method="sgd", steps=300, verify=True)
    assert (result.loss / result.predicted_loss).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scale", [False, True])
def test_sparse_samples(scale, form):
    dense = SQUARE[:, :60] * (abs(SQUARE[:, 60:120]) > 2)
    sparse, options = scipy.sparse.csr_array(dense), {"scale": scale, "form": form, "steps": 100}
    result = rd.forecast(sparse, NOISE, verify=True, **options)
    prepared = (dense - dense.mean(0)) / dense.std(0) if scale else dense
    losses = run(prepared, NOISE, result.step_size.item(), 100)[0]
    assert result.loss.values == pytest.approx(losses)
    assert result.predicted_loss.values == pytest.approx(losses, rel=0.005)
    sgd = [rd.forecast(A, NOISE, method="sgd", verify=True, **options) for A in (sparse, dense)]
    assert sgd[0].loss.values == pytest.approx(sgd[1].loss.values, rel=0.01)


def test_lanczos_on_a_gram_matrix_too_large_to_diagonalise(monkeypatch):
    monkeypatch.setattr("rmtdist.methods.forecast_routes._LARGEST_DIAGONALISED", 10)
    result = rd.forecast(SQUARE, NOISE, step=0.3, form="gram")
    assert result.passes == 1
    assert result.predicted_loss.values == pytest.approx(
        run(SQUARE, NOISE, 0.3, 1000)[0], rel=0.005
    )


@pytest.mark.parametrize(
    ("n", "p", "steps", "form"),
    [(60_000, 784, 5000, "gram"), (20_000, 20_000, 5000, "lanczos"), (10**5, 3000, 10, "lanczos")],
)
def test_the_plan_takes_the_cheaper_route(n, p, steps, form):
    unread = np.broadcast_to(np.float32(1), (n, p))
    assert plan_forecast(unread, np.ones(n), steps=steps, memory="20GB").form == form


def test_a_file_on_workers(workers, tmp_path):
    table = pd.DataFrame(SQUARE[:, :8]).add_prefix("x").assign(price=NOISE)
    table.to_parquet(tmp_path / "table.parquet")
    losses = run(SQUARE[:, :8], NOISE, 0.5, 30)[0]
    for form in FORMS:
        result = rd.forecast(tmp_path / "table.parquet", "price", step=0.5, steps=30, form=form)
        assert result.predicted_loss.values == pytest.approx(losses)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["gd", "sgd"])
def test_a_target_of_zeros_and_features_of_zeros(method, form):
    result = rd.forecast(SQUARE[:, :5], 0 * NOISE, method=method, form=form, verify=True, steps=9)
    assert (result.predicted_loss == 0).all()
    with pytest.raises(rd.InputError, match="Every feature is zero"):
        rd.forecast(0 * SQUARE, NOISE, method=method, form=form)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "adam"}, "nesterov"),
        ({"step": -1}, "step"),
        ({"momentum": 0.5}, "no momentum"),
        ({"method": "nesterov", "momentum": 1}, "under 1"),
        ({"batch_size": 8}, "every row"),
        ({"steps": 10**12}, "memory budget"),
        ({"stepsize": 1}, "no option named 'stepsize'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.forecast(SQUARE, NOISE, **options)
