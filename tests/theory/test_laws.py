import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rmtdist import InputError
from rmtdist.theory import (
    GeneralCovariance,
    MarchenkoPastur,
    PuncturedLaw,
    Semicircle,
    TracyWidom,
    top_eigenvalue_pvalue,
    top_eigenvalue_scaling,
)

SPECTRAL = {
    "tall": MarchenkoPastur(0.25, 3),
    "square": MarchenkoPastur(1),
    "wide": MarchenkoPastur(2, 0.5),
    "semicircle": Semicircle(2),
    "three pieces": GeneralCovariance([1, 3, 7], 0.1),
    "wide with a gap": GeneralCovariance([1, 100], 2, [9, 1]),
    "punctured": PuncturedLaw(ratio=0.5, keep_data=0.5, keep_kernel=0.2, variance=3),
    "punctured with a gap": PuncturedLaw(ratio=0.05, keep_data=0.5, keep_kernel=0.6, diagonal=1),
    "punctured with an atom": PuncturedLaw(ratio=0.5, keep_data=0.5),
}
LAWS = {**SPECTRAL, "Tracy-Widom": TracyWidom(1, 2)}
each_law = pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)


def expectation(law, function, upto=np.inf):
    """Integrate against the pdf and the atom; x = cos(angle) tames the square-root edges."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    angle = np.pi / 2 * (nodes + 1)
    total = law.atom * function(law.atom_location)
    for low, high in np.minimum(law.intervals, upto):
        x = low + (high - low) * (1 - np.cos(angle)) / 2
        total += np.pi / 4 * (high - low) * (weights * np.sin(angle)) @ (law.pdf(x) * function(x))
    return total


@each_law
def test_moments_and_cdf_are_integrals_of_the_density(law):
    assert expectation(law, np.ones_like) == pytest.approx(1, abs=1e-7)
    assert expectation(law, lambda x: x) == pytest.approx(law.mean(), abs=1e-6)
    assert expectation(law, lambda x: (x - law.mean()) ** 2) == pytest.approx(law.var(), rel=1e-6)
    for x in law.ppf([0.6, 0.8, 0.97]):
        assert expectation(law, np.ones_like, upto=x) == pytest.approx(law.cdf(x), abs=1e-7)


@each_law
def test_quantiles_invert_the_cdf(law):
    q = np.linspace(0.01, 0.99, 99)
    assert_allclose(law.cdf(law.ppf(q)), np.maximum(q, law.atom), atol=1e-9)
    assert_allclose(law.sf(law.ppf(q)), 1 - np.maximum(q, law.atom), atol=1e-9)
    assert tuple(law.ppf([0, 1])) == law.support()


@each_law
def test_shapes_and_special_values(law):
    for method in (law.pdf, law.cdf, law.sf, law.ppf):
        assert isinstance(method(0.7), float)
        assert method(np.full((2, 3), 0.7)).shape == (2, 3)
        assert method([]).shape == (0,)
        assert np.isnan(method(np.nan))
    ends = [-np.inf, np.inf]
    assert [list(f(ends)) for f in (law.pdf, law.cdf, law.sf)] == [[0, 0], [0, 1], [1, 0]]
    assert isinstance(law.rvs(random_state=0), float)


@each_law
def test_samples_are_seeded_and_follow_the_law(law):
    draws = law.rvs(2000, random_state=0)
    assert np.array_equal(draws, law.rvs(2000, random_state=np.random.default_rng(0)))
    assert draws.mean() == pytest.approx(law.mean(), abs=4 * law.std() / 2000**0.5)


@pytest.mark.parametrize("law", SPECTRAL.values(), ids=SPECTRAL)
def test_stieltjes_transform_on_every_side_of_the_support(law):
    low, high = law.support()
    gaps = (law.intervals[1:, 0] + law.intervals[:-1, 1]) / 2
    for z in (1 + 1j, 1 - 1j, -2 + 0.5j, low - 1, high + 1, 1e9, *gaps):
        assert law.stieltjes(z) == pytest.approx(
            expectation(law, lambda x, z=z: 1 / (x - z)), rel=1e-6
        )
    x = law.ppf(0.8)
    assert law.stieltjes(x).imag == pytest.approx(np.pi * law.pdf(x))


@pytest.mark.parametrize(
    ("ratio", "values", "transform"),
    [
        (0.25, (0.616404, 0.553390, 0.916004), (0.531129, -0.024857 + 0.831448j)),
        (1, (0.275664, 0.608998, 0.652776), (0.618034, -0.106924 + 0.636010j)),
        (2, (0.159155, 0.659155, 1.660932), (0.707107, -0.181225 + 0.528173j)),
    ],
)
def test_marchenko_pastur_reference_values(ratio, values, transform):
    law = MarchenkoPastur(ratio)
    assert (law.pdf(1), law.cdf(1), law.ppf((1 + law.atom) / 2)) == pytest.approx(values, abs=1e-6)
    assert_allclose(law.stieltjes([-1, 1 + 1j]), transform, atol=1e-6)


@pytest.mark.parametrize("law", [MarchenkoPastur(2), GeneralCovariance([1, 3, 7], 2)])
def test_half_the_mass_is_at_zero_when_features_are_twice_the_samples(law):
    assert law.atom == 0.5
    assert list(law.cdf([-1e-12, 0, 0.1])) == [0, 0.5, 0.5]
    assert law.support()[0] == 0 < law.edges[0]
    assert np.mean(law.rvs(4000, random_state=1) == 0) == pytest.approx(
        0.5, abs=4 * 0.5 / 4000**0.5
    )


def test_semicircle_reference_values():
    assert Semicircle().cdf(1) == pytest.approx(0.804499, abs=1e-6)
    assert Semicircle().support() == (-2, 2)


@pytest.mark.parametrize(
    ("ratio", "edges", "values"),
    [
        (
            0.1,
            [0.600418, 1.285018, 1.936307, 3.999019, 4.928488, 9.984083],
            (0.196439, 0.531434, 20.51171, 0.964527),
        ),
        (2, [0.419578, 26.43211], (0.0459865, 0.665923, 30.23418, 0.518683)),
    ],
)
def test_general_covariance_reference_values(ratio, edges, values):
    law = GeneralCovariance([7, 1, 3, 3, 1, 7], ratio)
    assert_allclose(law.intervals.ravel(), edges, rtol=2e-6)
    found = law.pdf(3), law.cdf(3), law.outlier_location(20), law.outlier_alignment(20)
    assert found == pytest.approx(values, rel=2e-6)


def test_a_population_value_inside_the_bulk_is_no_outlier():
    law = GeneralCovariance([1, 3, 7], 0.1)
    assert np.isnan(law.outlier_location([3, 7.1])).all()
    assert list(law.outlier_alignment([3, 7.1])) == [0, 0]
    assert law.intervals[0, 1] < law.outlier_location(1.6) < law.intervals[1, 0]


@pytest.mark.parametrize("ratio", [1e-5, 0.25, 1, 2, 300])
@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_one_population_value_gives_marchenko_pastur(ratio, unit):
    general, white = GeneralCovariance([unit], ratio), MarchenkoPastur(ratio, unit)
    assert_allclose(general.intervals, white.intervals, rtol=1e-10)
    x = np.linspace(*white.edges, 50)[1:-1]
    for method in ("pdf", "cdf", "stieltjes"):
        assert_allclose(getattr(general, method)(x), getattr(white, method)(x), rtol=1e-7)
    if ratio < 1:
        assert general.stieltjes(0) == pytest.approx(1 / (unit * (1 - ratio)), rel=1e-9, abs=0)


@given(
    st.lists(st.floats(-6, 6), min_size=1, max_size=30),
    st.one_of(st.just(0), st.floats(-5, 3)),
)
def test_the_cdf_is_continuous_across_every_edge(exponents, log_ratio):
    law = GeneralCovariance(10 ** np.array(exponents), 10**log_ratio)
    x = law.intervals[:, :1] + np.diff(law.intervals) * [0, 1e-30, 1e-12, 0.3, 0.7, 1 - 1e-12, 1]
    mass = law.cdf(x)
    assert_allclose(mass[:, [0, -1]], mass[:, [1, -2]], atol=1e-7)
    assert np.diff(mass.ravel()).min() > -1e-7


def test_thousands_of_population_values_solve_the_defining_equation():
    population, c = np.random.default_rng(0).lognormal(size=5000), 0.3
    law = GeneralCovariance(population, c)
    x = law.ppf(np.linspace(0.05, 0.95, 10))
    companion = c * law.stieltjes(x) - (1 - c) / x
    shift = c * np.mean(population / (1 + population * companion[:, None]), axis=1)
    assert_allclose(companion, -1 / (x - shift), rtol=1e-9)
    assert_allclose((law.cdf(x + 1e-5) - law.cdf(x - 1e-5)) / 2e-5, law.pdf(x), rtol=1e-5)


def test_tracy_widom_reference_values():
    law = TracyWidom()
    assert_allclose(law.cdf([-3, 0, 2]), [0.0696001189, 0.8319080662, 0.9895975711], atol=1e-10)
    assert law.sf(8) == pytest.approx(8.045425e-9, rel=1e-6, abs=0)
    assert (law.mean(), law.var()) == pytest.approx((-1.2065336, 1.6077810), abs=1e-7)
    quantiles = [-3.180380, -1.268575, 0.979316, 2.023449, 3.272196]
    assert_allclose(law.ppf([0.05, 0.5, 0.95, 0.99, 0.999]), quantiles, atol=1e-6)


def test_tracy_widom_far_tail_follows_its_expansion():
    t = np.array([30.0, 60, 99])
    tail = np.exp(-2 / 3 * t**1.5) / (4 * np.pi**0.5 * t**0.75) * (1 - 41 / 48 / t**1.5)
    assert_allclose(TracyWidom().sf(t), tail, rtol=1e-4)


def test_top_eigenvalue_scaling_and_pvalue():
    center, scale = top_eigenvalue_scaling(100, 25)
    assert (center, scale) == pytest.approx((2.227472, 0.100164), abs=1e-6)
    observed = 4 * (center + scale * np.array([0.979316, 2.023449, -50, 500]))
    found = top_eigenvalue_pvalue(observed, n_samples=100, n_features=25, variance=4)
    assert_allclose(found, [0.05, 0.01, 1, 0], atol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarchenkoPastur(0), "ratio must be positive"),
        (lambda: MarchenkoPastur(np.nan), "ratio must be positive"),
        (lambda: MarchenkoPastur("half"), "ratio must be a real number"),
        (lambda: MarchenkoPastur([1, 2]), "ratio must be one number"),
        (lambda: MarchenkoPastur(2).stieltjes(0), "infinite at 0"),
        (lambda: MarchenkoPastur(1).ppf(95), "q must be between 0 and 1"),
        (lambda: Semicircle(-1), "variance must be positive"),
        (lambda: Semicircle().pdf(1j), "x must be a real number"),
        (lambda: GeneralCovariance([1, 0], 1), "population must be positive"),
        (lambda: GeneralCovariance([], 1), "must list the covariance's eigenvalues"),
        (lambda: GeneralCovariance(np.eye(2) + 1, 1), "eigvalsh"),
        (lambda: GeneralCovariance([1, 2], 1, [1]), "one number for each"),
        (lambda: GeneralCovariance([1, 2], 1, [0, 0]), "not all of them 0"),
        (lambda: TracyWidom(scale=0), "scale must be positive"),
        (lambda: top_eigenvalue_scaling(0, 5), "n_samples must be at least 1"),
    ],
)
def test_invalid_parameters_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_laws_load_no_slow_module():
    script = """
import sys
from rmtdist import theory
for law in theory.GeneralCovariance([1, 3], 0.5), theory.MarchenkoPastur(2):
    law.pdf(1), law.cdf(1)
assert "scipy" not in sys.modules
theory.TracyWidom().ppf(0.5), theory.punctured_error(3, ratio=1)
assert "scipy.stats" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
