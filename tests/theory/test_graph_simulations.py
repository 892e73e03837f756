"""The graph predictions against dense NumPy graphs."""

import re

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

from rmtdist import theory

pytestmark = pytest.mark.full

TWO_WEIGHTS = [0.2, 0.2, 0.2, 0.8]


@pytest.fixture
def rng():
    with threadpool_limits(1):
        yield np.random.default_rng(0)


def planted(rng, q, inside=1.0, across=1.0, k=2):
    """A graph whose k equal classes are runs of nodes."""
    classes = np.arange(len(q)) * k // len(q)
    chances = np.outer(q, q) * np.where(classes[:, None] == classes, inside, across)
    upper = np.triu(rng.random(chances.shape) < chances, 1)
    return (upper | upper.T).astype(float)


def pareto(rng, n, mean_degree):
    theta = rng.uniform(20**-1.5, 1, n) ** (-1 / 1.5)
    return theta / theta.mean() * np.sqrt(mean_degree / n)


def centred(A, scale):
    d = A.sum(axis=1)
    return np.outer(scale, scale) * (A - np.outer(d, d) / d.sum())


def l_alpha(A, alpha):
    d = A.sum(axis=1)
    return centred(A, (d / d.sum() ** 0.5) ** -alpha) / len(A) ** 0.5


def regularized_eigenvalues(A, gamma):
    """All but the trivial one at the top."""
    scale = (A.sum(axis=1) + gamma) ** -0.5
    return np.linalg.eigvalsh(np.outer(scale, scale) * A)[:-1]


def misfit(law, values):
    """The largest gap between the CDFs, and the largest modulus as a share of the edge."""
    x = law.edge * np.linspace(-1, 1, 100)
    gap = np.abs(np.searchsorted(values, x) / len(values) - law.cdf(x)).max()
    return gap, np.abs(values).max() / law.edge


def assert_fits(law, values):
    # The edge fluctuates, and falls short on average, by about n^(-2/3), which is 1% here.
    gap, reach = misfit(law, values)
    assert gap < 0.01
    assert reach == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("alpha", [0, 0.25, 0.5])
def test_the_bulk_of_l_alpha(rng, alpha):
    A = planted(rng, np.resize(TWO_WEIGHTS, 1200))
    values = np.linalg.eigvalsh(l_alpha(A, alpha))
    assert_fits(theory.LAlphaLaw(TWO_WEIGHTS, alpha), values)
    assert_fits(theory.l_alpha_bulk(A.sum(axis=1), alpha=alpha), values)


@pytest.mark.parametrize(("strength", "alpha"), [(4, 0), (8, 0.5), (-8, 0.5)])
def test_the_outlier_of_l_alpha(rng, strength, alpha):
    n, runs = 2000, []
    labels, contrast = np.repeat([1, -1], n // 2), strength / n**0.5
    for _ in range(6):
        A = planted(rng, np.resize(TWO_WEIGHTS, n), 1 + contrast, 1 - contrast)
        (value,), vector = eigsh(l_alpha(A, alpha), 1, v0=rng.standard_normal(n), tol=1e-4)
        wrong = np.mean(np.sign(vector[:, 0]) != labels)
        runs.append([value, (labels @ vector[:, 0]) ** 2 / n, min(wrong, 1 - wrong)])
    law = theory.LAlphaLaw(TWO_WEIGHTS, alpha)
    predicted = np.array(
        [f(strength) for f in (law.outlier_location, law.outlier_alignment, law.outlier_error)]
    )
    allowed = 4 * np.std(runs, axis=0, ddof=1) / len(runs) ** 0.5 + 0.01 * np.abs(predicted)
    np.testing.assert_array_less(np.abs(np.mean(runs, axis=0) - predicted), allowed)


def test_any_scaling(rng):
    A, scale = planted(rng, rng.uniform(0.2, 0.9, 1200)), rng.choice([0.5, 1, 1.5], 1200)
    assert_fits(
        theory.scaled_bulk(A.sum(axis=1), scale=scale), np.linalg.eigvalsh(centred(A, scale))
    )


def test_weighted_edges(rng):
    A = np.triu(planted(rng, rng.uniform(0.3, 0.9, 1200)) * rng.exponential(40, (1200, 1200)))
    A += A.T
    d, unit = A.sum(axis=1), np.sum(A * A) / A.sum()
    law = theory.l_alpha_bulk(d, alpha=0.25, edge_weight=unit)
    assert_fits(law, np.linalg.eigvalsh(l_alpha(A, 0.25)))
    assert_fits(theory.regularized_bulk(d, edge_weight=unit), regularized_eigenvalues(A, d.mean()))


def test_the_regularized_bulk_holds_for_heavy_tails_and_fails_when_sparse(rng):
    A = planted(rng, pareto(rng, 1500, 30))
    d = A.sum(axis=1)
    assert_fits(theory.regularized_bulk(d), regularized_eigenvalues(A, d.mean()))
    A = planted(rng, np.full(1500, (3 / 1500) ** 0.5))
    A = A[np.ix_(A.any(axis=1), A.any(axis=1))]
    d = A.sum(axis=1)
    gap, reach = misfit(theory.regularized_bulk(d), regularized_eigenvalues(A, d.mean()))
    assert gap > 0.02
    assert reach < 0.97


@pytest.mark.parametrize(("q", "alpha"), [([0.2, 0.8], 0), ([0.1, 0.5], 0.07)])
def test_alpha_from_sampled_degrees(rng, q, alpha):
    degrees = planted(rng, np.repeat(q, [1500, 500])).sum(axis=1)
    assert theory.estimate_alpha(degrees).alpha == pytest.approx(alpha, abs=0.03)


@pytest.mark.parametrize(("p_in", "p_out"), [(0.5, 0.4), (0.3, 0.4)])
def test_the_block_model(rng, p_in, p_out):
    n, k = 1200, 3
    spectrum = theory.block_model_spectrum(n_nodes=n, n_classes=k, p_in=p_in, p_out=p_out)
    A = planted(rng, np.ones(n), p_in, p_out, k)
    scale = A.sum(axis=1) ** -0.5
    values, vectors = np.linalg.eigh(np.eye(n) - np.outer(scale, scale) * A)
    values -= p_in / A.sum(axis=1).mean()  # the finite-size shift that the empty diagonal causes
    apart = [1, 2] if p_in > p_out else [n - 2, n - 1]
    bulk, radius = np.delete(values, [0, *apart]), spectrum.bulk.edges[1]
    assert values[apart].mean() == pytest.approx(spectrum.outlier, abs=0.04 * radius)
    assert (bulk[0], bulk[-1]) == pytest.approx(spectrum.edges, abs=0.04 * radius)
    assert np.abs(spectrum.bulk.sf(1 - bulk) - np.linspace(0, 1, len(bulk))).max() < 0.005
    in_span = np.sum(vectors[:, apart].reshape(k, n // k, -1).sum(axis=1) ** 2, axis=0) * k / n
    assert in_span.mean() == pytest.approx(spectrum.alignment, abs=0.03)


@pytest.mark.parametrize("factor", [0.6, 1.4])
def test_the_bethe_hessian_finds_classes_only_above_the_sparse_threshold(rng, factor):
    n = 3000
    q = rng.choice([0.4, 1.6], n) * (6 / n) ** 0.5
    contrast = factor * theory.sparse_threshold(6, heterogeneity=1.36)
    A = csr_array(planted(rng, q, 1 + contrast, 1 - contrast))
    d = A.sum(axis=1)
    scale = (d + d @ d / d.sum() - 2) ** -0.5
    _, vectors = eigsh(A * scale * scale[:, None], 2, which="LA", v0=np.ones(n))
    overlap = abs(np.mean(np.sign(vectors[:, 0]) * np.repeat([1, -1], n // 2)))
    assert overlap > 0.3 if factor > 1 else overlap < 0.1


def test_the_political_blogs(real_data):
    text = real_data("graphs/polblogs.gml").read_text()
    ends = np.array(re.findall(r"source (\d+)\s+target (\d+)", text), dtype=int).T
    A = coo_array((np.ones(ends.shape[1]), ends), shape=(ends.max() + 1,) * 2).toarray() > 0
    A = (A | A.T) & ~np.eye(len(A), dtype=bool)
    component = connected_components(A)[1]
    degrees = A.sum(axis=1)[component == np.bincount(component).argmax()]
    assert (len(degrees), degrees.sum()) == (1222, 2 * 16714)
    assert theory.estimate_alpha(degrees).alpha == 0
    assert theory.l_alpha_bulk(degrees, alpha=0).edge == pytest.approx(0.441, abs=5e-4)
