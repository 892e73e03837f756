"""Echo-state predictions, against reference values and simulated reservoirs."""

import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov, toeplitz

from rmtdist import InputError
from rmtdist.theory.echo_state import EchoStateNetwork, memory_curve, recall_errors

BLOCKS = [0.95, 0.5, 0.5, 0.5]


def recall(rng, n, delay):
    u, new = rng.standard_normal((2, n + 100))
    return u, u[100 - delay : n + 100 - delay], new, new[100 - delay : n + 100 - delay]


def sine(_rng, n, _delay):
    u, new = np.sqrt(2) * np.sin(np.arange(2 * n + 200) / 10).reshape(2, -1)
    return u, u[100:], new, new[100:]


def assert_near_mean(predicted, runs):
    error = np.std(runs, axis=0, ddof=1) / np.sqrt(len(runs))
    room = 3 * error + 0.03 * np.array(predicted) + 1e-20
    np.testing.assert_array_less(np.abs(np.mean(runs, axis=0) - predicted), room)


def dense_errors(network, task, noise):
    """The two fixed points with every n × n matrix written out."""
    w, n = network.weights, len(task[1])
    states, new = network.states(task[0])[-n:], network.states(task[2])[-n:]
    s = np.array([np.linalg.matrix_power(w, q) for q in range(n)])
    s = s @ solve_discrete_lyapunov(w, np.eye(len(w)))

    def across_time(m):
        return toeplitz(np.einsum("qij,ji->q", s, m) / n)

    def across_neurons(p):
        half = np.tensordot([p.trace(q) for q in range(n)], s, 1)
        return (half + half.T - p.trace() * s[0]) / n

    a, r, g = float(n > len(w)), np.eye(n), np.zeros((n, n))
    for _ in range(60):
        p = np.linalg.inv(a * np.eye(n) + r)
        dual = np.linalg.inv((1 - a) * np.eye(len(w)) + across_neurons(p))
        r = across_time(dual)
    for _ in range(60):
        spread = s[0] + across_neurons(p @ g @ p)
        g = across_time(dual @ spread @ dual)
    v = np.linalg.solve(a * np.eye(n) + r + states @ dual @ states.T / (n * noise), task[1])
    readout = dual @ states.T @ v / (n * noise)
    test = np.mean((task[3] - new @ readout) ** 2) + v @ g @ v / n
    return a * task[1] @ v / n, test + noise * readout @ spread @ readout


@pytest.mark.parametrize(
    ("scale", "delay", "train", "test"),
    [(0.9, 2, 0.22256, 0.89024), (0.9, 5, 0.30075, 1.20302), (BLOCKS, 0, 0.07279, 0.29117)],
)
def test_recall_has_its_reference_values(scale, delay, train, test):
    found = recall_errors(memory_curve(delay, scale), noise=0.1, ratio=0.5)
    assert found == pytest.approx((train, test), abs=1e-5)


@pytest.mark.parametrize("scale", [0.9, BLOCKS])
def test_memory_curve_is_that_of_a_large_reservoir(scale):
    curve = EchoStateNetwork.random(240, scale).memory_curve(200)
    assert curve.sum() == pytest.approx(1)
    np.testing.assert_allclose(curve, memory_curve(np.arange(200), scale), atol=0.04)


@pytest.mark.parametrize("n", [12, 70])
@pytest.mark.parametrize(("kind", "scale"), [("gaussian", 0.9), ("symmetric", 0.6), ("line", 0)])
def test_banded_solution_equals_the_dense_one(kind, scale, n):
    if kind == "line":  # a delay line, which has no eigenvectors to work in
        network = EchoStateNetwork(0.9 * np.eye(24, k=-1), np.eye(24)[0])
    else:
        network = EchoStateNetwork.random(24, scale, kind=kind)
    task = recall(np.random.default_rng(0), n, 1)
    found = network.predicted_errors(*task, noise=0.05)
    assert found == pytest.approx(dense_errors(network, task, 0.05), rel=1e-4)


def test_states_follow_the_recursion_with_stationary_noise():
    network = EchoStateNetwork.random(20, 0.8, kind="gaussian")
    u = np.random.default_rng(0).standard_normal(3000)
    x = network.states(u, noise=0.25)
    kicks = x[1:] - x[:-1] @ network.weights.T - np.outer(u[1:], network.input_weights)
    np.testing.assert_allclose(np.cov(kicks.T), 0.25 * np.eye(20), atol=0.025)
    first = [network.states([0], noise=1, seed=seed)[0] for seed in range(300)]
    assert np.mean(np.square(first)) == pytest.approx(network.covariance.trace() / 20, rel=0.1)


@pytest.mark.parametrize(
    ("kind", "scale", "size", "n", "signal", "noise"),
    [
        ("gaussian", 0.7, 60, 150, recall, 0.1),
        pytest.param("gaussian", 0.9, 200, 400, recall, 0.1, marks=pytest.mark.full),
        pytest.param("symmetric", 0.9, 200, 400, sine, 0.01, marks=pytest.mark.full),
        pytest.param("orthogonal", 0.9, 300, 150, recall, 0.1, marks=pytest.mark.full),
    ],
)
def test_prediction_is_the_mean_over_the_noise(kind, scale, size, n, signal, noise):
    rng = np.random.default_rng(1)
    network, task = EchoStateNetwork.random(size, scale, kind=kind), signal(rng, n, 2)
    runs = [network.simulated_errors(*task, noise=noise, seed=rng) for _ in range(20)]
    assert_near_mean(network.predicted_errors(*task, noise=noise), runs)


def test_errors_have_an_axis_for_the_noise_and_one_for_the_targets():
    network = EchoStateNetwork.random(10, 0.5)
    u, y, new, wanted = recall(np.random.default_rng(0), 40, 1)
    for errors in (network.predicted_errors, network.simulated_errors):
        both = errors(u, np.c_[y, 2 * y], new, np.c_[wanted, 2 * wanted], noise=[0.1, 1, 2])
        one = errors(u, y, new, wanted, noise=1)
        assert both.test_error.shape == (3, 2)
        assert both.test_error[1] == pytest.approx(one.test_error * np.array([1, 4]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: EchoStateNetwork(np.eye(2), [1, 0]), "never forgets"),
        (lambda _: EchoStateNetwork(3 * np.eye(2), [1, 0]), "never forgets"),
        (lambda _: EchoStateNetwork(np.eye(2) / 2, [1, 0, 0]), "N × N"),
        (lambda _: EchoStateNetwork.random(5, 1.0), "below 1"),
        (lambda net: net.predicted_errors(*np.ones((4, 5)), noise=1), "diverges"),
        (lambda net: net.predicted_errors(*np.ones((4, 9)), noise=0), "noise"),
        (lambda net: net.simulated_errors([1], [1, 2], [1], [1], noise=1), "targets must have"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(EchoStateNetwork.random(5))
