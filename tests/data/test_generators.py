import numpy as np
import pytest

from rmtdist.data import example_table, gaussian_mixture, open_samples, spiked_model
from rmtdist.errors import InputError

MODELS = ["covariance", "additive", "gram", "signal"]


def test_mixture_ignores_chunks_and_workers(scheduler):
    expected = gaussian_mixture(700, 300, seed=3).compute(scheduler="sync")
    for chunks in (97, 219, 700):
        drawn = gaussian_mixture(700, 300, seed=3, chunks=chunks)
        assert drawn.chunks[0][0] == chunks
        assert drawn.compute().identical(expected)


def test_mixture_is_plus_or_minus_mu_in_standard_noise():
    drawn = gaussian_mixture(20_000, 16, strength=9.0)
    values, signs = drawn.values, 1 - 2 * drawn.truth.values
    mu = signs @ values / len(values)
    np.testing.assert_allclose(abs(mu), 0.75, atol=0.03)
    np.testing.assert_allclose(np.cov((values - np.outer(signs, mu)).T), np.eye(16), atol=0.04)
    assert signs.sum() == 0
    assert len(np.unique(values[:, 0])) == len(values)  # no tile repeats another
    assert open_samples(drawn) is drawn


def test_more_classes_sit_on_a_simplex():
    drawn = gaussian_mixture(400, 5, n_classes=4, strength=1e8)
    means = drawn.compute().groupby("truth").mean().values
    np.testing.assert_allclose(means @ means.T / 1e8, (4 * np.eye(4) - 1) / 3, atol=1e-3)


def test_given_means_proportions_order_and_type():
    means = [[0, 0], [100, 0], [0, 100]]
    drawn = gaussian_mixture(10, 2, means=means, proportions=[5, 3, 2], shuffle=False, dtype="f4")
    assert drawn.truth.values.tolist() == [0] * 5 + [1] * 3 + [2] * 2
    assert drawn.values.dtype == np.float32
    np.testing.assert_allclose(drawn.values, np.take(means, drawn.truth, axis=0), atol=5)


def test_a_generator_seeds_and_advances():
    rng = np.random.default_rng(1)
    first, second = (gaussian_mixture(9, 3, seed=rng).values for _ in range(2))
    assert not np.array_equal(first, second)
    assert np.array_equal(first, gaussian_mixture(9, 3, seed=np.random.default_rng(1)).values)


@pytest.mark.parametrize("model", MODELS)
def test_spiked_model_ignores_chunks_and_workers(model, scheduler):
    expected = spiked_model(model, 500, 300, strength=[3, 2]).compute(scheduler="sync")
    drawn = spiked_model(model, 500, 300, strength=[3, 2], chunks=130)
    assert drawn.matrix.chunks[0][0] == 130
    assert drawn.compute().identical(expected)


@pytest.mark.parametrize("model", MODELS)
def test_spiked_model_follows_its_formula(model, monkeypatch):
    monkeypatch.setattr("rmtdist.data.generators._BLOCK_SIDE", 16)
    n, w = 50, np.array([3.0, 0.5])
    drawn = spiked_model(model, n, 40, strength=w).compute()
    z, u = spiked_model("additive", n, 40, strength=w).samples.values, drawn.u.values
    spike = (u * w) @ u.T
    x = drawn.samples.values
    if model == "gram":
        expected = z @ (np.eye(40) + spike) @ z.T / n
        np.testing.assert_allclose(drawn.planted, z @ u / np.linalg.norm(z @ u, axis=0))
    else:
        expected = x.T @ x / n + (spike if model == "additive" else 0)
    if model == "signal":
        np.testing.assert_allclose(x, z + (drawn.v.values * np.sqrt(n * w)) @ u.T)
    np.testing.assert_allclose(drawn.matrix, expected, atol=1e-12)
    assert np.array_equal(drawn.matrix, drawn.matrix.T)


@pytest.mark.full
@pytest.mark.parametrize(
    ("model", "location", "alignment"),
    [
        ("covariance", 3.375, 0.833333),
        ("additive", 3.142857, 0.918367),
        ("gram", 3.375, 0.9375),
        ("signal", 3.375, 0.833333),
    ],
)
def test_outlier_is_where_theory_puts_it(model, location, alignment):
    runs = []
    for seed in range(10):
        drawn = spiked_model(model, 800, 200, strength=2, seed=seed).compute()
        values, vectors = np.linalg.eigh(drawn.matrix.values)
        runs.append((values[-1], (vectors[:, -1] @ drawn.planted.values[:, 0]) ** 2))
    expected = np.array([location, alignment])
    error = np.std(runs, axis=0, ddof=1) / np.sqrt(len(runs))
    assert (abs(np.mean(runs, axis=0) - expected) < 4 * error + 0.01 * expected).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gaussian_mixture(0, 3), "n must be"),
        (lambda: gaussian_mixture(9, 3, strength=-1), "squared length"),
        (lambda: gaussian_mixture(9, 3, means=[[1, 2]]), "p=3 columns"),
        (lambda: gaussian_mixture(9, 3, proportions=[1]), "2 numbers"),
        (lambda: gaussian_mixture(9, 3, n_classes=5), "at least 4"),
        (lambda: gaussian_mixture(9, 3, seed=-1), "seed"),
        (lambda: spiked_model("wigner", 9, 3, strength=1), "'covariance'"),
        (lambda: spiked_model("gram", 9, 3, strength=-2), "at least -1"),
        (lambda: spiked_model("gram", 9, 2, strength=[1, 2, 3]), "between 1 and 2"),
        (lambda: example_table("mnist"), "digits"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "label", "shape", "classes"),
    [
        ("digits", "digit", (1797, 64), 10),
        ("iris", "species", (150, 4), 3),
        ("wine", "cultivar", (178, 13), 3),
    ],
)
def test_examples_open_from_csv(tmp_path, name, label, shape, classes):
    example_table(name).to_csv(tmp_path / "example.csv", index=False)
    samples = open_samples(tmp_path / "example.csv", labels=label)
    assert samples.shape == shape
    assert len(np.unique(samples.truth)) == classes
    assert samples.equals(open_samples(example_table(name), labels=label))
