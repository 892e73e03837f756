import numpy as np
import pytest
from scipy.spatial.distance import cdist

import rmtdist as rd
from rmtdist.solvers.linear import solve
from rmtdist.solvers.nystrom import Nystrom
from rmtdist.solvers.shifted import ShiftedSystems

N = 400
RNG = np.random.default_rng(0)
POINTS, RIGHT = RNG.standard_normal((N, 3)), RNG.standard_normal((N, 4))
KERNEL = np.exp(-cdist(POINTS, POINTS, "sqeuclidean") / 2)


def dense(shift, matrix=KERNEL):
    return np.linalg.solve(matrix + shift * np.eye(N), RIGHT)


def nystrom(matrix, count, *, centered=False):
    rng = np.random.default_rng(0)
    return Nystrom(matrix.diagonal(), lambda at: matrix[:, at], count, 1e-3, rng, centered=centered)


def systems(matrix=KERNEL, capacity=N, preconditioner=lambda rows, _: rows):
    return ShiftedSystems(rd.as_operator(matrix), RIGHT.T, capacity, preconditioner, lambda **_: 0)


def within(tol):
    return lambda *_: tol * np.linalg.norm(RIGHT, axis=0)


def test_shifts_and_columns_share_the_passes_of_the_hardest():
    together = solve(KERNEL, RIGHT, [1.0, 10.0, 100.0])
    np.testing.assert_allclose(together.values, [dense(1), dense(10), dense(100)], atol=1e-8)
    assert together.passes < 1.1 * solve(KERNEL, RIGHT, 1.0).passes


def test_one_vector_keeps_its_shape_and_zero_solves_to_zero():
    np.testing.assert_allclose(solve(KERNEL, RIGHT[:, 0], 1.0).values, dense(1)[:, 0], atol=1e-8)
    assert not solve(KERNEL, np.zeros(N), 1.0).values.any()


def test_each_column_holds_its_own_entries_at_zero():
    free = np.random.default_rng(1).random(RIGHT.shape) < [0.2, 0.7, 1, 0]
    expected = np.zeros(RIGHT.shape)
    for column, rows in enumerate(free.T):
        system = KERNEL[rows][:, rows] + np.eye(rows.sum())
        expected[rows, column] = np.linalg.solve(system, RIGHT[rows, column])
    np.testing.assert_allclose(solve(KERNEL, RIGHT, 1.0, free=free).values, expected, atol=1e-8)


def test_a_solve_that_stops_short_carries_what_it_reached():
    with pytest.raises(rd.ConvergenceError, match="After 3 passes") as caught:
        solve(KERNEL, RIGHT, 1.0, max_passes=3)
    values, reported, _ = caught.value.partial
    residuals = np.linalg.norm(KERNEL @ values + values - RIGHT, axis=0)
    np.testing.assert_allclose(reported, residuals / np.linalg.norm(RIGHT, axis=0))


def test_conjugate_gradients_refuse_an_indefinite_system():
    with pytest.raises(rd.InputError, match="not positive definite"):
        solve(-KERNEL, RIGHT)


@pytest.mark.parametrize("capacity", [N, 24])
def test_a_falling_path_is_solved_with_or_without_restarts(capacity):
    path = systems(capacity=capacity)
    for shift in (10, 1, 0.1):
        values, residuals = path.solve(shift, within(1e-8))
        np.testing.assert_allclose(values.T, dense(shift), atol=1e-5)
        np.testing.assert_allclose(residuals, RIGHT.T - values @ KERNEL - shift * values, atol=1e-9)


def test_nystrom_saves_most_passes():
    plain, helped = systems(), systems(preconditioner=nystrom(KERNEL, 150))
    for each in (plain, helped):
        np.testing.assert_allclose(each.solve(0.015, within(1e-6))[0].T, dense(0.015), atol=1e-2)
    assert helped.passes < plain.passes / 3


def test_an_indefinite_kernel_is_noticed_and_still_solved():
    matrix = KERNEL - 0.1 * np.outer(POINTS[:, 0], POINTS[:, 0]) + np.eye(N) / 2
    approximation = nystrom(matrix, 100)
    path = systems(matrix, preconditioner=approximation)
    np.testing.assert_allclose(path.solve(1, within(1e-9))[0].T, dense(1, matrix), atol=1e-6)
    assert path.indefinite


@pytest.mark.parametrize("centered", [False, True])
def test_nystrom_knows_the_leverages_of_a_low_rank_kernel(centered):
    matrix, mean = (POINTS @ POINTS.T + 1) ** 3, centered * np.ones((N, N)) / N
    inverse = np.linalg.inv((np.eye(N) - mean) @ matrix @ (np.eye(N) - mean) + np.eye(N)) - mean
    for variances in nystrom(matrix, 150, centered=centered).variances(np.ones(1)):
        np.testing.assert_allclose(variances[0], 1 / inverse.diagonal() - 1, rtol=1e-5)


def test_nystrom_bounds_the_variances_of_any_kernel():
    least, _ = nystrom(KERNEL, 40).variances(np.array([0.1]))
    assert (least[0] < 1 / np.linalg.inv(KERNEL + 0.1 * np.eye(N)).diagonal() - 0.1).all()
