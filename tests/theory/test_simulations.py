"""The predictions against dense NumPy matrices."""

import numpy as np
import pytest
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

from rmtdist import theory

pytestmark = pytest.mark.full

RATES = {"ratio": 0.5, "keep_data": 0.5, "keep_kernel": 0.2}


@pytest.fixture
def rng():
    with threadpool_limits(1):
        yield np.random.default_rng(0)


def assert_near(runs, predicted, *, bias=None):
    """The mean is within four standard errors, plus a finite-size bias of 1% unless given."""
    runs, predicted = np.array(runs), np.array(predicted)
    bias = 0.01 * np.abs(predicted) if bias is None else bias
    allowed = 4 * runs.std(axis=0, ddof=1) / len(runs) ** 0.5 + bias
    assert np.all(np.abs(runs.mean(axis=0) - predicted) <= allowed), (runs.mean(axis=0), predicted)


def assert_spectrum_follows(law, matrices):
    x = law.ppf(law.atom + (1 - law.atom) * np.linspace(0.05, 0.95, 10))
    spectra = [np.linalg.eigvalsh(matrix) for matrix in matrices]
    assert_near([np.mean(values[:, None] <= x, axis=0) for values in spectra], law.cdf(x))
    assert_near([np.mean(1 / (values - 1 - 1j)) for values in spectra], law.stieltjes(1 + 1j))
    if law.atom:
        assert np.mean(np.abs(spectra[0] - law.atom_location) < 1e-4) == law.atom


def covariance(X):
    return X.T @ X / len(X)


def wigner(rng, n):
    G = rng.standard_normal((n, n))
    return (G + G.T) / np.sqrt(2 * n)


def top(matrix, k=1):
    values, vectors = eigsh(matrix, k, which="LA", v0=np.ones(len(matrix)), tol=1e-5)
    return values[::-1], vectors[:, ::-1]


def punctured(rng, X, keep_data, keep_kernel, diagonal=0):
    n, p = X.shape
    kept = (X * (rng.random(X.shape) < keep_data)).astype(np.float32)
    mask = np.triu(rng.random((n, n), dtype=np.float32) < keep_kernel, 1)
    mask |= mask.T
    np.fill_diagonal(mask, diagonal)
    return kept @ kept.T / p * mask


def two_classes(rng, n, p, strength):
    labels = rng.choice([-1, 1], n)
    return labels[:, None] * np.sqrt(strength / p) + rng.standard_normal((n, p)), labels


@pytest.mark.parametrize(("n", "p"), [(1600, 400), (500, 500), (300, 600)])
def test_marchenko_pastur(rng, n, p):
    matrices = (covariance(2 * rng.standard_normal((n, p))) for _ in range(8))
    assert_spectrum_follows(theory.MarchenkoPastur(p / n, 4), matrices)


def test_semicircle(rng):
    assert_spectrum_follows(theory.Semicircle(9), (3 * wigner(rng, 500) for _ in range(8)))


@pytest.mark.parametrize(("n", "p"), [(3000, 300), (300, 600)])
def test_general_covariance_and_its_outlier(rng, n, p):
    def sample(population):
        return covariance(rng.standard_normal((n, p)) * np.sqrt(population))

    for population in (rng.lognormal(size=p), np.resize([1.0, 3, 7], p)):
        law = theory.GeneralCovariance(population, p / n)
        assert_spectrum_follows(law, (sample(population) for _ in range(8)))
    pairs = [top(sample(np.append(20, population[1:]))) for _ in range(20)]
    runs = [(values[0], vectors[0, 0] ** 2) for values, vectors in pairs]
    assert_near(runs, [law.outlier_location(20), law.outlier_alignment(20)])


def test_the_pvalue_rejects_noise_at_its_level(rng):
    X = rng.standard_normal((10_000, 100, 25), dtype=np.float32)
    largest = np.linalg.eigvalsh(X.mT @ X / 100)[:, -1]
    pvalues = theory.top_eigenvalue_pvalue(largest, n_samples=100, n_features=25)
    assert_near(pvalues[:, None] < [0.05, 0.01], [0.05, 0.01])


def spiked(rng, model, n, p, strength):
    """The model's matrix with u on the first axis, and the direction its eigenvector follows."""
    if model == "wigner":
        return wigner(rng, p) + np.diag(strength * np.eye(p)[0]), np.eye(p)[0]
    X, u = rng.standard_normal((n, p)), np.eye(p)[0]
    if model == "additive":
        return covariance(X) + np.diag(strength * u), u
    if model == "signal":
        X[:, 0] += np.sqrt(strength)
    else:
        X[:, 0] *= np.sqrt(1 + strength)
    if model == "gram":
        return X @ X.T / n, X[:, 0] / np.linalg.norm(X[:, 0])
    return covariance(X), u


@pytest.mark.parametrize(
    ("model", "n", "p", "strength", "index"),
    [
        ("covariance", 1200, 300, 2, -1),
        ("covariance", 1200, 300, -0.75, 0),
        ("covariance", 200, 400, 3, -1),
        ("gram", 400, 100, -0.75, 300),
        ("gram", 300, 600, 3, -1),
        ("additive", 1200, 300, 2, -1),
        ("additive", 1200, 300, -1, 0),
        ("additive", 200, 400, 0.3, 199),  # in the gap between the zeros and the bulk
        ("additive", 200, 400, -1, 0),
        ("signal", 1200, 300, 2, -1),
        ("signal", 200, 400, 3, -1),
        ("wigner", None, 300, 2, -1),
        ("wigner", None, 300, -2, 0),
    ],
)
def test_spiked_models(rng, model, n, p, strength, index):
    options, runs = {"ratio": n and p / n, "model": model}, []
    for _ in range(20):
        matrix, direction = spiked(rng, model, n, p, strength)
        values, vectors = np.linalg.eigh(matrix)
        estimate = theory.spike_strength(values[index], **options)
        runs.append((values[index], (vectors[:, index] @ direction) ** 2, estimate))
    location = theory.spike_location(strength, **options)
    assert_near(runs, [location, theory.spike_alignment(strength, **options), strength])


@pytest.mark.parametrize(
    ("noise", "n", "p", "keep_data", "keep_kernel", "diagonal"),
    [
        ("normal", 1500, 750, 0.5, 0.2, 0),
        ("normal", 1000, 2000, 0.3, 0.3, 0),
        ("normal", 800, 400, 1, 1, 1),
        # Rows of unequal norm bias the bulk by O(1/p), which shows with few features or a kept
        # diagonal. Signs give every row the same norm.
        ("signs", 1000, 500, 1, 0.3, 1),
        ("signs", 1500, 75, 1, 0.6, 0),  # two intervals
    ],
)
def test_punctured_bulk(rng, noise, n, p, keep_data, keep_kernel, diagonal):
    options = {"keep_data": keep_data, "keep_kernel": keep_kernel, "diagonal": diagonal}
    draw = rng.standard_normal if noise == "normal" else lambda size: rng.choice([-1, 1], size)
    matrices = (punctured(rng, draw((n, p)), **options) for _ in range(5))
    assert_spectrum_follows(theory.PuncturedLaw(ratio=p / n, **options), matrices)


@pytest.mark.parametrize(
    ("n", "p", "strength", "keep_data", "keep_kernel", "diagonal"),
    [
        (2000, 1000, 3, 1, 1, 1),
        (2000, 1000, 4, 1, 0.1, 0),
        (2000, 1000, 6, 0.5, 0.2, 0),
        (2000, 1000, 6, 0.5, 0.2, 1),
        (2000, 1000, 10, 0.2, 1, 0),
        (1000, 2000, 20, 0.3, 0.3, 0),
    ],
)
def test_punctured_spike_and_its_estimate(rng, n, p, strength, keep_data, keep_kernel, diagonal):
    rates = {"ratio": p / n, "keep_data": keep_data, "keep_kernel": keep_kernel}
    runs = []
    for _ in range(8):
        X, labels = two_classes(rng, n, p, strength)
        (value,), vectors = top(punctured(rng, 3 * X, keep_data, keep_kernel, diagonal))
        wrong = np.mean(np.sign(vectors[:, 0]) != labels)
        estimate = theory.punctured_estimate(
            value, mean_square=9 * np.mean(X**2), n_features=p, diagonal=diagonal, **rates
        )
        overlap = (vectors[:, 0] @ labels) ** 2 / n
        runs.append((value / 9, overlap, min(wrong, 1 - wrong), estimate.alignment))
    values, overlaps, errors, estimates = np.transpose(runs)
    alignment = theory.punctured_alignment(strength, **rates)
    error = theory.punctured_error(strength, **rates)
    assert_near(values, theory.punctured_eigenvalue(strength, diagonal=diagonal, **rates))
    assert_near(overlaps, alignment, bias=0.02)
    assert_near(estimates, alignment, bias=0.02)
    assert_near(errors, error, bias=theory.two_class_error(alignment - 0.02) - error)


def test_a_signal_below_the_threshold_is_lost(rng):
    runs = []
    for _ in range(6):
        X, labels = two_classes(rng, 2000, 1000, 1)
        (value,), vectors = top(punctured(rng, X, 0.5, 0.2))
        runs.append((value, (vectors[:, 0] @ labels) ** 2 / 2000))
    assert_near(runs, [theory.punctured_edge(**RATES), 0], bias=[0.007, 0.02])


def test_unbalanced_classes(rng):
    labels, runs = (np.arange(2000) >= 500).astype(int), []
    means = np.outer([1, 0], np.full(1000, np.sqrt(32 / 1000)))
    (strength,), positions = theory.class_spikes(means, proportions=[1, 3], center=True)
    alignment = theory.punctured_alignment(strength, **RATES)
    centres = alignment**0.5 * positions[:, 0]
    for _ in range(8):
        X = means[labels] + rng.standard_normal((2000, 1000))
        vector = top(punctured(rng, X - X.mean(axis=0), 0.5, 0.2))[1][:, 0]
        scores = 2000**0.5 * vector * np.sign(vector @ centres[labels])
        odds = np.log([1, 3]) - (scores[:, None] - centres) ** 2 / (2 * (1 - alignment))
        runs.append((scores[:500].mean(), scores[500:].mean(), np.mean(odds.argmax(1) != labels)))
    assert_near(runs, [*centres, theory.two_class_error(alignment, proportion=0.25)])


def test_equal_cost_baselines(rng):
    n, p, runs = 2000, 1000, []
    for _ in range(8):
        X, labels = two_classes(rng, n, p, 10)
        block, columns = X[: n // 4], X[:, : p // 4]
        scores = [
            top(block @ block.T)[1][:, 0],
            columns @ top(covariance(columns))[1][:, 0],
            X @ top(covariance(X[: n // 2]))[1][:, 0],
            X @ top(covariance(X))[1][:, 0],
        ]
        runs.append([(s @ labels[: len(s)]) ** 2 / (s @ s * len(s)) for s in scores])
    assert_near(runs, theory.equal_cost_alignments(10, ratio=0.5, cost=0.25)[2:])
