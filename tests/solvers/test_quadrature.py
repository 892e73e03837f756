import numpy as np
import pytest

from rmtdist.solvers.quadrature import Recurrences


def _problem(values, count=3):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((len(values), len(values))))[0]
    start = rng.standard_normal((len(values), count))
    return (rotation * values) @ rotation.T, start, (rotation.T @ start) ** 2


@pytest.mark.parametrize("remembered", [0, 3, 50])
def test_gauss_rules_are_exact_to_twice_their_length_also_when_resumed(remembered):
    values = np.linspace(-1, 2, 80)
    matrix, start, masses = _problem(values)
    lanczos = Recurrences(matrix.__matmul__, start, remembered=remembered, dtype=np.float64)
    lanczos.extend(2)
    lanczos.extend(4)
    for column in range(3):
        nodes, weights = lanczos.gauss(column)
        assert len(nodes) == 6
        for degree in range(12):
            assert weights @ nodes**degree == pytest.approx(masses[:, column] @ values**degree)


def test_a_recurrence_that_runs_out_of_directions_ends_with_the_exact_measure():
    values = np.repeat([0.0, 1, 5], 20)
    matrix, start, masses = _problem(values)
    start[:, 1] = 0
    lanczos = Recurrences(matrix.__matmul__, start, remembered=10, dtype=np.float64)
    lanczos.extend(10)
    assert lanczos.steps == 3
    assert lanczos.gauss(1).nodes.size == 0
    nodes, weights = lanczos.gauss(2)
    np.testing.assert_allclose(nodes, [0, 1, 5], atol=1e-12)
    np.testing.assert_allclose(weights, masses[:, 2].reshape(3, 20).sum(axis=1))


def test_remembered_vectors_keep_an_outlier_from_being_found_twice():
    matrix, start, _ = _problem(np.append(np.linspace(0, 1, 99), 1e4), count=1)
    copies = []
    for remembered in (0, 30):
        lanczos = Recurrences(matrix.__matmul__, start, remembered=remembered, dtype=np.float64)
        lanczos.extend(30)
        copies.append((lanczos.gauss().nodes > 2).sum())
    assert copies[0] > 1
    assert copies[1] == 1
