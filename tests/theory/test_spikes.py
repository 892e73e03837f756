import numpy as np
import pytest
from numpy.testing import assert_allclose

from rmtdist import InputError, theory


@pytest.mark.parametrize(
    ("model", "ratio", "strength", "location", "alignment"),
    [
        ("covariance", 0.25, 2, 3.375, 0.833333),
        ("covariance", 0.25, -0.75, 0.166667, 0.833333),
        ("covariance", 2, 3, 6.666667, 0.466667),
        ("gram", 0.25, 2, 3.375, 0.9375),
        ("gram", 0.25, -0.75, 0.166667, 0.555556),
        ("gram", 2, 3, 6.666667, 0.777778),
        ("additive", 0.25, 2, 3.142857, 0.918367),
        ("additive", 0.25, -1, -0.2, 0.84),
        ("additive", 2, 0.3, 0.123529, 0.307958),
        ("signal", 0.25, 2, 3.375, 0.833333),
        ("signal", 2, 3, 6.666667, 0.466667),
        ("wigner", None, 2, 2.5, 0.75),
        ("wigner", None, -2, -2.5, 0.75),
    ],
)
def test_reference_values_and_inverse(model, ratio, strength, location, alignment):
    options = {"ratio": ratio, "model": model}
    found = theory.spike_location(strength, **options)
    assert found == pytest.approx(location, abs=1e-6)
    assert theory.spike_alignment(strength, **options) == pytest.approx(alignment, abs=1e-6)
    assert theory.spike_strength(found, **options) == pytest.approx(strength)


def test_the_sample_side_aligns_differently():
    found = theory.spike_sample_alignment([2, 3, 0.4, 0], ratio=[0.25, 2, 0.25, 1])
    assert_allclose(found, [0.625, 0.583333, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("model", "ratio", "above", "below"),
    [
        ("covariance", 0.25, 0.5, -0.5),
        ("covariance", 1, 1, np.nan),
        ("gram", 4, 2, np.nan),
        ("signal", 0.25, 0.5, np.nan),
        ("additive", 0.25, 0.75, -0.25),
        ("additive", 4, 6, 2),
        ("wigner", None, 1, -1),
    ],
)
def test_a_spike_separates_at_its_threshold(model, ratio, above, below):
    options = {"ratio": ratio, "model": model}
    assert theory.spike_threshold(**options) == above
    assert_allclose(theory.spike_threshold(**options, below=True), below)
    edge = (theory.MarchenkoPastur(ratio) if ratio else theory.Semicircle()).edges[1]
    assert_allclose(theory.spike_location([0, above - 0.1, above + 1e-6], **options), edge)
    assert list(theory.spike_alignment([0, above - 0.1, above], **options)) == [0, 0, 0]
    assert 0 < theory.spike_alignment(above + 1e-6, **options) < 1e-4
    assert theory.spike_strength(edge - 0.1, **options) == 0


def test_a_hidden_negative_spike_gives_the_lower_edge():
    assert_allclose(theory.spike_location([-0.2, -0.9, -0.9], ratio=[0.25, 1, 4]), [0.25, 0, 1])
    assert not theory.spike_alignment([-0.2, -0.9, -0.9], ratio=[0.25, 1, 4]).any()


def test_an_eigenvalue_that_the_model_cannot_produce_has_no_strength():
    assert np.isnan(theory.spike_strength([-0.1, 0.5], ratio=[0.25, 4])).all()
    assert np.isnan(theory.spike_strength(0.1, ratio=0.25, model="signal"))


def test_the_general_law_has_the_same_outliers_in_white_noise():
    law, strength = theory.GeneralCovariance([1], 0.25), np.array([-0.75, 0.6, 30])
    assert_allclose(law.outlier_location(1 + strength), theory.spike_location(strength, ratio=0.25))
    assert_allclose(
        law.outlier_alignment(1 + strength), theory.spike_alignment(strength, ratio=0.25)
    )


@pytest.mark.parametrize(
    ("strength", "options", "message"),
    [
        (1, {"ratio": 1, "model": "wishart"}, "Choose from covariance"),
        (1, {}, "needs ratio"),
        (1, {"ratio": 1, "model": "wigner"}, "Leave ratio out"),
        (1, {"ratio": [1, -2]}, "ratio must be positive and finite, but got -2"),
        (-2, {"ratio": 1}, "at least -1 in the covariance model"),
        (-0.5, {"ratio": 1, "model": "signal"}, "at least 0 in the signal model"),
        (np.nan, {"ratio": 1}, "strength must be finite"),
    ],
)
def test_invalid_parameters_are_named(strength, options, message):
    with pytest.raises(InputError, match=message):
        theory.spike_location(strength, **options)
