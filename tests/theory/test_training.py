import numpy as np
import pytest

from rmtdist import InputError
from rmtdist.data.least_squares import spiked_least_squares
from rmtdist.theory.optimizers import Hessian, Modes, Optimizer
from rmtdist.theory.training import SpikedLeastSquares

WIDE = SpikedLeastSquares(800, 1600, strength=[3, 0.5], signal=2)
TALL = SpikedLeastSquares(1600, 800, strength=4)
SQUARE = SpikedLeastSquares(1000, 1000, strength=[1.5, 0.5], signal=4)
NEGATIVE = SpikedLeastSquares(500, 2000, strength=-0.75, signal=4)
SIX_DIGITS = 5e-6


@pytest.mark.parametrize(
    ("model", "step", "losses"),
    [
        (SpikedLeastSquares(800, 1600), 0.15, [0.5, 0.0825791, 0.0107330, 2.46179e-5]),
        (WIDE, 0.1, [1.025255, 0.148662, 0.0274761, 2.84359e-4]),
        (TALL, 0.2, [1.263932, 0.476065, 0.395291, 0.377507]),
        (SQUARE, 0.3, [0.888233, 0.208073, 0.107628, 0.0485930]),
        (NEGATIVE, 0.1, [1, 0.244664, 0.0267509, 4.23786e-7]),
    ],
)
def test_reference_losses(model, step, losses):
    assert model.loss(100, step=step)[[0, 5, 20, 100]] == pytest.approx(losses, rel=SIX_DIGITS)


def test_the_terms_of_the_loss():
    terms, mass = TALL.loss_terms(20, step=0.2), (np.sqrt(5) - 1) ** 2
    assert sum(terms.values()) == pytest.approx(TALL.loss(20, step=0.2))
    assert TALL.least_loss == terms["zero"][7] == pytest.approx(0.377322, rel=SIX_DIGITS)
    assert 2 * terms["spikes"][0] / mass == pytest.approx(0.583333, rel=SIX_DIGITS)


@pytest.mark.parametrize(
    ("method", "losses"),
    [("heavy-ball", [0.0978508, 0.00606749]), ("nesterov", [0.0855895, 0.00666924])],
)
def test_reference_losses_with_momentum(method, losses):
    found = WIDE.loss(20, step=0.1, method=method, momentum=0.5)
    assert found[[5, 20]] == pytest.approx(losses, rel=SIX_DIGITS)


@pytest.mark.parametrize(
    ("n", "p", "strength", "size", "step", "gain", "losses"),
    [
        (1000, 500, 4, 1, 0.002, 0.504011, {200: 0.943669, 6000: 0.763944}),
        (1000, 500, 4, 50, 0.1, 0.518651, {20: 0.873846, 120: 0.787169}),
        (500, 1000, (), 10, 0.012, 0.598823, {50: 0.306617, 200: 0.0676547}),
        (1000, 500, (), 50, 0.2, 1.125491, {10: 2.50446}),
    ],
)
def test_reference_losses_of_sgd(n, p, strength, size, step, gain, losses):
    model = SpikedLeastSquares(n, p, strength=strength)
    found = model.loss(max(losses), step=step, method="sgd", batch_size=size)
    assert found[list(losses)] == pytest.approx(list(losses.values()), rel=SIX_DIGITS)
    assert model.noise_gain(step=step, batch_size=size) == pytest.approx(gain, rel=SIX_DIGITS)
    assert (step < model.largest_step("sgd", batch_size=size)) == (gain < 1)


def test_the_three_final_rates():
    def ratio(model, steps, step):
        return model.loss(max(steps), step=step)[steps] / model.asymptotic_excess(steps, step=step)

    assert ratio(WIDE, [100, 1000, 10_000], 0.1) == pytest.approx([0.726, 0.958, 0.996], abs=5e-4)
    assert ratio(SQUARE, [100], 0.3) == pytest.approx(0.9976, abs=5e-5)
    assert ratio(NEGATIVE, [1000], 0.1) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("method", ["gd", "heavy-ball", "nesterov", "sgd"])
def test_the_largest_step_is_sharp(method):
    limit = WIDE.largest_step(method)
    under, over = (WIDE.loss(3000, step=share * limit, method=method) for share in (0.98, 1.02))
    assert under[-1] < 1e-3 < 1e3 < over[-1]


@pytest.mark.parametrize("method", ["gd", "heavy-ball", "nesterov", "sgd"])
def test_the_halting_time_is_the_first_step_under_the_tolerance(method):
    step = WIDE.largest_step(method) / 2
    halted = WIDE.loss(2000, step=step, method=method) < 1e-4
    assert WIDE.halting_time(1e-4, step=step, method=method) == halted.argmax() > 0
    assert WIDE.halting_time(1e-4, step=3 * step, method=method) == np.inf


def test_reference_halting_time_and_a_distant_one():
    assert WIDE.halting_time(1e-3, step=0.1) == 75
    time = SQUARE.halting_time(1e-4, step=0.3)
    assert SQUARE.asymptotic_excess(time, step=0.3) == pytest.approx(1e-4, rel=1e-4)


def test_polyaks_tuning_lowers_the_loss_by_its_momentum_at_each_step():
    best = WIDE.fastest("heavy-ball")
    loss = WIDE.loss(1000, method="heavy-ball", **best)
    assert (loss[1000] / loss[500]) ** (1 / 500) == pytest.approx(best["momentum"], rel=0.005)


@pytest.mark.parametrize("steps", [10, 64, 5000])
def test_sgds_last_loss_is_found_without_the_earlier_ones(steps):
    nodes, sgd = np.geomspace(1e-5, 1, 50), Optimizer("sgd", 1.0, batch_size=5)
    modes, hessian = Modes(nodes, np.sqrt(nodes), 0.3), Hessian(1.0, nodes, np.ones(50), 1000)
    last = sgd.loss(modes, hessian, steps)[-1]
    assert 0.3 + sgd.excess_at(modes, hessian, steps) == pytest.approx(last, rel=1e-10)


@pytest.mark.parametrize(("n", "p", "strength"), [(300, 150, 4), (100, 400, -0.75)])
def test_draws_follow_the_limit(n, p, strength):
    model, steps = {"n": n, "p": p, "strength": strength, "signal": 2}, np.array([0, 5, 20])
    losses = []
    for seed in range(20):
        draw = spiked_least_squares(**model, seed=seed)
        A, residual, run = draw.samples.values, draw.target.values, []
        for _ in range(21):
            run.append(np.mean(residual**2) / 2)
            residual = residual - 0.1 * A @ (residual @ A) / n
        losses.append(np.array(run)[steps])
    limit = SpikedLeastSquares(**model).loss(20, step=0.1)[steps]
    room = 4 * np.std(losses, axis=0) / np.sqrt(20) + 0.02 * limit
    assert (abs(np.mean(losses, axis=0) - limit) < room).all()


@pytest.mark.parametrize("entries", ["gaussian", "signs", "exponential", "student-8"])
def test_entries_are_standardised(entries):
    values = spiked_least_squares(300, 300, entries=entries).samples
    assert (values.mean(), values.var()) == pytest.approx((0, 1), abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SpikedLeastSquares(10, 10, strength=-1), "above -1"),
        (lambda: SQUARE.fastest(), "geometric rate"),
        (lambda: WIDE.asymptotic_excess(100, step=1), "top eigenvalue"),
        (lambda: spiked_least_squares(10, 10, entries="student-2"), "above 2"),
        (lambda: spiked_least_squares(10**7, 10**7), "memory budget"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
