"""The graph predictions against reference values, closed forms and plain iteration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_trapezoid

from rmtdist import InputError
from rmtdist.theory import (
    GraphLaw,
    LAlphaLaw,
    Semicircle,
    block_model_spectrum,
    estimate_alpha,
    graph_laws,
    l_alpha_bulk,
    regularized_bulk,
    scaled_bulk,
    sparse_threshold,
)

groups = st.lists(st.tuples(st.floats(1e-4, 0.999), st.integers(1, 10**6)), min_size=1, max_size=6)


def expected_degrees(q, counts):
    return np.multiply(q, np.dot(q, counts))


@pytest.mark.parametrize(
    ("q", "counts", "alpha", "edge", "threshold"),
    [
        ([0.2, 0.8], [3, 1], 0, 0.6840, 1.5317),
        ([0.2, 0.8], [3, 1], 0.5, 1.8893, 2.9154),
        ([0.2, 0.8], [3, 1], 1, 8.6555, 4.7900),
        ([0.1, 0.5], [3, 1], 0, 0.5135, 3.3451),
        ([0.1, 0.5], [3, 1], 0.5, 1.9619, 5.0620),
        ([0.1, 0.5], [3, 1], 1, 17.534, 9.7401),
        ([0.4, 0.9], [1, 1], 0, 0.8659, 0.8809),
        ([0.4, 0.9], [1, 1], 0.5, 1.6026, 1.4308),
    ],
)
def test_reference_edges_and_thresholds(q, counts, alpha, edge, threshold):
    degrees = np.repeat(expected_degrees(q, 100 * np.array(counts)), 100 * np.array(counts))
    for law in (LAlphaLaw(q, alpha, counts), l_alpha_bulk(degrees, alpha=alpha)):
        assert (law.edge, law.threshold) == pytest.approx((edge, threshold), rel=1e-4)
        assert law.edges == (-law.edge, law.edge)


@pytest.mark.parametrize(
    ("strength", "alpha", "location", "alignment", "error"),
    [
        (4, 0, 0.9385, 0.471, 0.136),
        (4, 0.5, 2.0075, 0.486, 0.167),
        (4, 1, 8.6555, 0, 0.5),
        (8, 0, 1.6128, 0.594, 0.018),
        (8, 0.5, 3.0929, 0.805, 0.013),
        (8, 1, 10.097, 0.702, 0.056),
    ],
)
def test_reference_outliers(strength, alpha, location, alignment, error):
    law, both_signs = LAlphaLaw([0.2, 0.8], alpha, [3, 1]), [strength, -strength]
    assert_allclose(law.outlier_location(both_signs), [location, -location], rtol=1e-4)
    assert_allclose(law.outlier_alignment(both_signs), alignment, atol=1e-3)
    assert_allclose(law.outlier_error(both_signs), error, atol=1e-3)


def test_reference_masses():
    # The reference was smoothed at a height of edge/1000, which moves about 0.001 outwards.
    law = LAlphaLaw([0.2, 0.8], 0, [3, 1])
    x = law.edge * np.linspace(0, 0.75, 601)
    smoothed = law.stieltjes(x + 1e-3j * law.edge).imag / np.pi
    masses = 2 * cumulative_trapezoid(smoothed, x)[199::200]
    assert_allclose(masses, [0.430, 0.729, 0.907], atol=5e-4)


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize("q", [1e-4, 0.3, 0.99])
def test_equal_weights_give_a_spiked_semicircle(q, alpha):
    law, sigma = LAlphaLaw(q, alpha), q ** (1 - 2 * alpha) * np.sqrt(1 - q * q)
    circle, x = Semicircle(sigma**2), sigma * np.linspace(-2.5, 2.5, 30)
    assert (law.edge, law.threshold) == pytest.approx((2 * sigma, np.sqrt(1 - q * q) / q))
    assert_allclose(law.cdf(x), circle.cdf(x), atol=1e-9)
    assert_allclose(law.pdf(x), circle.pdf(x), rtol=1e-8)
    assert_allclose(law.stieltjes(x), circle.stieltjes(x), rtol=1e-8)
    w = np.array([1.001, 2, 1e6])
    assert_allclose(law.outlier_location(w * law.threshold), sigma * (w + 1 / w))
    assert_allclose(law.outlier_alignment(w * law.threshold), 1 - w**-2, rtol=1e-6)


@pytest.mark.parametrize(
    "law",
    [LAlphaLaw([0.2, 0.8], 1, [3, 1]), GraphLaw([0.01, 0.999], [0.5, 2], [900, 100])],
    ids=["one piece", "islands"],
)
def test_cdf_moments_and_quantiles_follow_from_the_density(law):
    x = law.edge * np.sin(np.linspace(-np.pi / 2, np.pi / 2, 20001))
    density = law.pdf(x)
    assert_allclose(cumulative_trapezoid(density, x, initial=0), law.cdf(x), atol=2e-4)
    assert np.trapezoid(x * x * density, x) == pytest.approx(law.var(), rel=1e-4)
    levels = np.linspace(0.01, 0.99, 12)
    assert_allclose(law.cdf(law.ppf(levels)), levels, atol=1e-9)


def test_the_transform_solves_the_equation_of_the_whole_variance_matrix():
    q, s = np.array([0.05, 0.3, 0.3, 0.6, 0.95]), np.array([2, 0.5, 1.5, 1, 0.7])
    variances = np.outer(s * s, s * s) * np.outer(q, q) * (1 - np.outer(q, q))
    law = GraphLaw(q, s)
    for z in law.edge * np.array([0.05j, 0.5 + 0.05j, -0.9 - 0.05j, 1.02]):
        r = np.full(5, 1 / z)
        for _ in range(2000):
            r = (r + 1 / (z - variances @ r)) / 2
        assert law.stieltjes(z) == pytest.approx(-r.mean())


@given(groups, st.floats(0, 1))
def test_the_edge_is_where_the_density_ends(groups, alpha):
    q, counts = np.transpose(groups)
    law = LAlphaLaw(q, alpha, counts)
    inside, outside = law.stieltjes(law.edge * np.array([1 - 1e-7, 1 + 1e-3])).imag
    assert inside > 100 * outside >= 0
    mass = law.cdf(law.edge * np.linspace(-1, 1, 41))
    assert np.diff(mass).min() > -1e-9
    assert_allclose(mass + mass[::-1], 1, atol=1e-8)
    assert np.diff(law.outlier_error(law.threshold * np.array([1, 1.001, 2, 10]))).max() <= 0


def test_shapes():
    law = LAlphaLaw([0.2, 0.8], 0.5)
    for method in (law.pdf, law.cdf, law.outlier_location, law.outlier_error):
        assert isinstance(method(7), float)
        assert method([[0, 0.5, 7]] * 2).shape == (2, 3)
        assert method([]).shape == (0,)


@pytest.mark.parametrize(
    ("q", "counts", "alpha"),
    [([0.2, 0.8], [1500, 500], 0), ([0.1, 0.5], [1500, 500], 0.05), ([0.3], [2000], 0)],
)
def test_reference_alphas(q, counts, alpha):
    estimate = estimate_alpha(expected_degrees(q, counts), counts=counts)
    assert estimate.alpha == alpha
    assert estimate.threshold == pytest.approx(LAlphaLaw(q, alpha, counts).threshold)
    assert_allclose(
        estimate.thresholds, [LAlphaLaw(q, a, counts).threshold for a in estimate.alphas]
    )


def test_counts_isolated_nodes_and_the_unit_of_weight_change_nothing():
    degrees = np.floor(3 + 3 * np.random.default_rng(0).pareto(1.2, 2000))
    assert degrees.max() ** 2 > degrees.sum()  # some hubs are capped
    distinct, counts = np.unique(degrees, return_counts=True)
    for summary in (
        lambda *d, **options: estimate_alpha(*d, **options).thresholds,
        lambda *d, **options: l_alpha_bulk(*d, alpha=1, **options).edge,
        lambda *d, **options: regularized_bulk(*d, **options).edge,
    ):
        expected = summary(degrees)
        assert_allclose(summary(distinct, counts=counts), expected)
        assert_allclose(summary(np.append(degrees, np.zeros(500))), expected)
        assert_allclose(summary(1000 * degrees, edge_weight=1000), expected, rtol=1e-4)


def test_the_three_bulks_agree_where_their_matrices_do():
    degrees = np.array([0.0, 30, 100, 300])
    options = {"counts": [7, 500, 300, 200]}
    with np.errstate(divide="ignore"):
        scaled = scaled_bulk(degrees, scale=degrees**-0.5, **options)
    assert scaled.edge == pytest.approx(regularized_bulk(degrees, gamma=0, **options).edge)
    assert scaled.edge * 105**0.5 == pytest.approx(l_alpha_bulk(degrees, alpha=0.5, **options).edge)


def test_binning_many_distinct_degrees_costs_little_accuracy(monkeypatch):
    degrees = 5 + 5 * np.random.default_rng(0).pareto(1.5, 5000)
    thresholds, edge = estimate_alpha(degrees).thresholds, regularized_bulk(degrees).edge
    monkeypatch.setattr(graph_laws, "_BIN_WIDTH", 1e-7)
    assert_allclose(thresholds, estimate_alpha(degrees).thresholds, rtol=1e-4)
    assert edge == pytest.approx(regularized_bulk(degrees).edge, rel=1e-4)


@pytest.mark.parametrize(
    ("p_in", "p_out", "strength", "outlier", "edge"),
    [(0.7, 0.3, 3.09, 0.724, 0.838), (0.6, 0.4, 1.44, 0.836, 0.846)],
)
def test_reference_block_models(p_in, p_out, strength, outlier, edge):
    spectrum = block_model_spectrum(n_nodes=200, n_classes=4, p_in=p_in, p_out=p_out)
    assert spectrum.strength == pytest.approx(strength, abs=5e-3)
    assert (spectrum.outlier, spectrum.edges[0]) == pytest.approx((outlier, edge), abs=5e-4)
    assert_allclose(1 + np.array(spectrum.bulk.edges), spectrum.edges)
    gap, mean = spectrum.threshold, (p_in + 3 * p_out) / 4
    critical = block_model_spectrum(
        n_nodes=200, n_classes=4, p_in=mean + 3 * gap / 4, p_out=mean - gap / 4
    )
    assert (critical.strength, critical.outlier) == pytest.approx((1, critical.edges[0]))


def test_the_sparse_threshold_is_the_limit_of_the_dense_one():
    assert_allclose(sparse_threshold([4, 25], heterogeneity=[1, 4]), [0.5, 0.1])
    n, q = 10**8, 1e-3
    contrast = LAlphaLaw(q, 0.5).threshold / n**0.5
    assert sparse_threshold(n * q * q) == pytest.approx(contrast, rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LAlphaLaw([0.2, 1], 0), "weights must be strictly between 0 and 1"),
        (lambda: LAlphaLaw([0.2, 0.5], [0, 1]), "alpha must be one number"),
        (lambda: LAlphaLaw([0.2, 0.5], 0, [1]), "each of the 2 weights"),
        (lambda: LAlphaLaw(0.2, 0).outlier_error(np.nan), "strength must be finite"),
        (lambda: GraphLaw([0.2, 0.5], [1, 2, 3]), "scale must be one number or 2"),
        (lambda: scaled_bulk([2, 3], scale=[1, 0]), "scale must be positive"),
        (lambda: estimate_alpha(np.ones((3, 3))), "a number for each node"),
        (lambda: estimate_alpha([]), "a number for each node"),
        (lambda: estimate_alpha([0, 0]), "Every degree is 0"),
        (lambda: estimate_alpha([3, -1]), "degrees must be finite and at least 0"),
        (lambda: regularized_bulk([3, 1], gamma=-1), "gamma must be"),
        (lambda: block_model_spectrum(n_nodes=9, n_classes=3, p_in=1, p_out=0), "not random"),
        (lambda: block_model_spectrum(n_nodes=2, n_classes=3, p_in=1, p_out=0), "n_nodes"),
        (lambda: sparse_threshold(4, heterogeneity=0.5), "heterogeneity must be at least 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
