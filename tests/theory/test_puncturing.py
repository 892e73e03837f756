import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rmtdist import InputError, theory

RATES = {"ratio": 0.5, "keep_data": 0.5, "keep_kernel": 0.2}

# ratio, strength, keep_data, keep_kernel, diagonal; threshold, edge, eigenvalue, alignment, error
REFERENCE = [
    (0.5, 3, 1, 1, 1, 0.707107, 5.828427, 9.333333, 0.708333, 0.059571),
    (0.5, 4, 1, 0.1, 0, 1.436835, 0.926296, 1.205, 0.631, 0.095491),
    (0.5, 6, 0.5, 0.2, 0, 2, 0.7, 0.933333, 0.614583, 0.103336),
    (0.5, 6, 0.5, 0.2, 1, 2, 1.2, 1.433333, 0.614583, 0.103336),
    (0.5, 1, 0.5, 0.2, 0, 2, 0.7, 0.7, 0, 0.5),
    (0.5, 0, 0.5, 0.2, 0, 2, 0.7, 0.7, 0, 0.5),
    (0.5, 10, 0.2, 1, 0, 3.535534, 0.965685, 1.3, 0.583333, 0.118362),
    (2, 20, 0.3, 0.3, 0, 6.740711, 0.249991, 0.36, 0.727891, 0.050968),
    (1, 40, 0.2, 0.05, 0, 17.71786, 0.090075, 0.112361, 0.666495, 0.078730),
]


@pytest.mark.parametrize("row", [*REFERENCE, np.array(REFERENCE).T])
def test_reference_values_singly_and_as_arrays(row):
    ratio, strength, keep_data, keep_kernel, diagonal, *expected = row
    rates = {"ratio": ratio, "keep_data": keep_data, "keep_kernel": keep_kernel}
    found = [
        theory.punctured_threshold(**rates),
        theory.punctured_edge(**rates, diagonal=diagonal),
        theory.punctured_eigenvalue(strength, **rates, diagonal=diagonal),
        theory.punctured_alignment(strength, **rates),
        theory.punctured_error(strength, **rates),
    ]
    assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    recovered = theory.punctured_strength(found[2], **rates, diagonal=diagonal)
    assert_allclose(recovered, np.where(strength > found[0], strength, 0))


def test_few_features_put_the_threshold_far_below_the_small_rate_approximation():
    rates = {"ratio": 0.01, "keep_kernel": 0.02}
    assert theory.punctured_threshold(**rates) == pytest.approx(0.127558, abs=1e-6)
    assert theory.punctured_alignment(0.5, **rates) == pytest.approx(0.247407, abs=1e-6)


@pytest.mark.parametrize(
    ("ratio", "keep_data", "keep_kernel", "edges", "at_zero"),
    [
        (0.5, 0.5, 0.2, [-0.606590, 0.7], (1.032806, 0.511752)),
        (2, 0.3, 0.3, [-0.221963, 0.249991], (2.777629, 0.511902)),
        (0.05, 0.5, 0.6, [-2.44422, 1.822261, 3.575393, 8.846565], None),
    ],
)
def test_law_reference_values(ratio, keep_data, keep_kernel, edges, at_zero):
    law = theory.PuncturedLaw(ratio=ratio, keep_data=keep_data, keep_kernel=keep_kernel)
    assert_allclose(law.intervals.ravel(), edges, rtol=2e-6, atol=1e-6)
    if at_zero:
        assert (law.pdf(0), law.cdf(0)) == pytest.approx(at_zero, abs=1e-6)


@given(st.floats(-3, 2), st.floats(0.01, 1), st.floats(1e-4, 0.9999), st.sampled_from([0, 1]))
def test_the_density_solves_the_cubic(log_ratio, keep_data, keep, diagonal):
    c = 10**log_ratio
    options = {"ratio": c, "keep_data": keep_data, "keep_kernel": keep, "diagonal": diagonal}
    law, k = theory.PuncturedLaw(**options), keep / c
    assert law.edges[1] == pytest.approx(theory.punctured_edge(**options))
    for x in (law.intervals[:, :1] + np.diff(law.intervals) * [-0.01, 0.01, 0.5, 1.01]).flat:
        t = x / keep_data - diagonal
        height = np.roots([k**2 * (1 - keep), k * (t + 1), t + k, 1]).imag.max()
        assert law.pdf(x) == pytest.approx(height / (np.pi * keep_data), rel=1e-6)


@pytest.mark.parametrize("ratio", [0.25, 1, 3])
def test_a_whole_kernel_has_the_marchenko_pastur_spectrum(ratio):
    law = theory.PuncturedLaw(ratio=ratio, keep_data=0.5, diagonal=1)
    white, x = theory.MarchenkoPastur(1 / ratio, 0.5), np.linspace(-1, 5, 61) + 1e-3
    assert law.atom == pytest.approx(white.atom)
    assert_allclose([law.pdf(x), law.cdf(x)], [white.pdf(x), white.cdf(x)], atol=1e-8)


@pytest.mark.parametrize("strength", [6, 300, 1e5])
def test_the_estimate_separates_signal_from_noise_variance(strength):
    eigenvalue = 7 * theory.punctured_eigenvalue(strength, **RATES)
    found = theory.punctured_estimate(
        eigenvalue, mean_square=7 * (1 + strength / 100), n_features=100, **RATES
    )
    alignment = theory.punctured_alignment(strength, **RATES)
    assert found == pytest.approx(
        (strength, 7, alignment, theory.punctured_error(strength, **RATES))
    )


def test_the_estimate_with_no_spike_and_with_no_noise():
    found = theory.punctured_estimate([-1, 0.69, 1e3], mean_square=1, n_features=100, **RATES)
    assert_allclose(found, [[0, 0, np.inf], [1, 1, 0], [0, 0, 1], [0.5, 0.5, 0]])


def test_equal_cost_reference_values():
    found = theory.equal_cost_alignments(3, ratio=0.25, cost=0.05)
    assert found == pytest.approx(
        (0.506510, 0.178441, 0.333333, 0.057971, 0.656831, 0.729167), abs=1e-6
    )


def test_a_weak_signal_splits_the_budget_and_a_strong_one_keeps_the_data():
    weak = theory.best_split(0.01, ratio=0.5, strength=8)
    assert weak.keep_data**2 * weak.keep_kernel == pytest.approx(0.01)
    assert 0.1 < weak.keep_data < 1
    assert weak.alignment >= 0.402818  # at keep_data = 0.35
    assert theory.best_split(0.01, ratio=0.5, strength=100)[:2] == pytest.approx((1, 0.01))


@pytest.mark.parametrize("strength", [None, 0.1, 8, 100])
@pytest.mark.parametrize("caps", [(1, 1), (0.3, 1), (1, 0.08), (0.2, 0.1)])
def test_no_allowed_pair_of_rates_beats_the_best_split(strength, caps):
    best = theory.best_split(
        0.01,
        ratio=0.5,
        n_samples=3000,
        strength=strength,
        max_keep_data=caps[0],
        max_keep_kernel=caps[1],
    )
    assert best.keep_data**2 * best.keep_kernel <= 0.01 * (1 + 1e-12)
    assert best.keep_data <= caps[0]
    assert 200 / 3000 <= best.keep_kernel <= caps[1]
    data, kernel = np.meshgrid(np.linspace(0.01, caps[0], 80), np.linspace(1 / 15, caps[1], 80))
    allowed = data**2 * kernel <= 0.01
    rates = {"ratio": 0.5, "keep_data": data[allowed], "keep_kernel": kernel[allowed]}
    if best.alignment > 0:
        assert best.alignment >= theory.punctured_alignment(strength, **rates).max() - 1e-6
    else:
        assert best.threshold <= theory.punctured_threshold(**rates).min() + 1e-6


def test_three_classes_reference_values():
    means = np.linalg.cholesky([[32, 0, 0], [0, 24, 12], [0, 12, 24]])
    strengths, _ = theory.class_spikes(means, proportions=[5, 3, 2])
    assert_allclose(strengths, [16, 9.174902, 2.825098], atol=1e-6)
    eigenvalues = theory.punctured_eigenvalue(strengths, **RATES)
    assert_allclose(eigenvalues, [1.856944, 1.210878, 0.719104], atol=1e-6)
    alignments = theory.punctured_alignment(strengths, **RATES)
    assert_allclose(alignments, [0.859997, 0.748924, 0.237591], atol=1e-6)


def test_unbalanced_classes_reference_values():
    means = 1000 + np.array([[4, 0, 0], [0, 4, 0]])
    strengths, positions = theory.class_spikes(means, proportions=[0.25, 0.75], center=True)
    assert_allclose(strengths, [6])
    alignment = theory.punctured_alignment(strengths[0], **RATES)
    centres = alignment**0.5 * positions[:, 0] * np.sign(positions[0, 0])
    assert_allclose(centres, [1.357848, -0.452616], atol=1e-6)
    errors = theory.two_class_error([alignment, alignment, 0, 1], proportion=[0.25, 0.75] * 2)
    assert_allclose(errors, [0.059888, 0.059888, 0.25, 0], atol=1e-6)


def test_required_alignment_inverts_the_error():
    alignment = np.linspace(0, 1, 11)
    assert_allclose(theory.required_alignment(theory.two_class_error(alignment)), alignment)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.punctured_threshold(ratio=1, keep_data=0), "keep_data must be above 0"),
        (lambda: theory.PuncturedLaw(ratio=1, keep_kernel=10), "keep_kernel .* at most 1"),
        (lambda: theory.punctured_edge(ratio=1, diagonal=0.5), "diagonal must be 0 or 1"),
        (lambda: theory.punctured_error(-1, ratio=1), "strength must be finite and at least 0"),
        (lambda: theory.best_split(2, ratio=1), "cost must be above 0"),
        (lambda: theory.best_split(0.1, ratio=1, n_samples=1000, max_keep_kernel=0.01), "to 0.2"),
        (lambda: theory.class_spikes([1, 2]), "one row for each class"),
        (lambda: theory.class_spikes(np.eye(2), proportions=[1]), "each of the 2 classes"),
        (lambda: theory.two_class_error(1.1), "alignment must be between 0 and 1"),
        (lambda: theory.two_class_error(0.5, proportion=1), "proportion must be strictly"),
        (lambda: theory.required_alignment(0.6), "between 0 and 0.5"),
    ],
)
def test_invalid_parameters_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
