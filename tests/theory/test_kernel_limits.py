"""The kernel limits against reference values that were worked out apart from this code."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import euclidean_distances

from rmtdist import InputError
from rmtdist.experiments.kernel_spectra import gauss, two_gaussians
from rmtdist.theory.kernel_classifiers import (
    Contrast,
    Scores,
    best_kernel,
    centered_kernel_scores,
    lssvm_scores,
    propagation_scores,
)
from rmtdist.theory.kernel_clustering import kernel_spikes, shape_spike
from rmtdist.theory.kernel_expansion import QuadraticKernel, concentration_point, expand_kernel
from rmtdist.theory.kernel_mixture import Mixture


def printed(*values):
    """Equal to three decimals."""
    return pytest.approx(values, abs=6e-4)


def test_the_concentration_point_is_the_mean_squared_distance():
    rows = np.random.default_rng(0).normal(5, 3, (40, 7))
    assert concentration_point(rows) == pytest.approx(pdist(rows, "sqeuclidean").mean() / 7)


def test_the_three_kinds_of_kernel_expand_alike():
    named = expand_kernel("rbf", tau=3, n_features=10)
    assert named == pytest.approx(expand_kernel(lambda d: np.exp(-d / 30), tau=3, n_features=10))
    quadratic = QuadraticKernel(4, -1, 2)
    assert expand_kernel(quadratic, tau=3, n_features=10) == pytest.approx(
        expand_kernel(lambda d: quadratic(d / 15), tau=3, n_features=10)
    )


@pytest.mark.parametrize(
    ("mixture", "quadratic", "normalize", "expected"),
    [
        ((1024, (512, 512), 3), None, "center", (1.991, 0.745, 0.667, 0.132)),
        ((400, (800, 800), 2), None, "center", (3.943, 0.612, 0.791, 0.219)),
        ((400, (400, 400), 4, 0, 0.4), None, "degree", (12.106, 0.877, 0.470, 0.034)),
        ((1024, (256, 768), 3, 2), (4, -1, 2), "degree", (3.670, 1.236, 0.666, 0.219)),
    ],
)
def test_spikes(mixture, quadratic, normalize, expected):
    mixture = two_gaussians(*mixture)
    kernel = QuadraticKernel(*quadratic, mixture.tau) if quadratic else gauss(mixture.p)
    spikes = kernel_spikes(mixture, kernel, normalize=normalize)
    value = spikes.eigenvalues[0] * (mixture.sizes.sum() if normalize == "degree" else 1)
    assert (value, spikes.means[0, 0], spikes.deviations[0, 0], spikes.error) == printed(*expected)


@pytest.mark.parametrize("margin", [0.9, 1.05, 3])
def test_white_classes_have_the_closed_form(margin):
    ratio, strength = 0.5, margin * np.sqrt(0.5)
    mixture = two_gaussians(500, (250, 750), np.sqrt(strength * 16 / 3))
    spikes = kernel_spikes(mixture, QuadraticKernel(1, -0.5, 0))
    found = margin > 1
    assert spikes.eigenvalues == pytest.approx(
        [(1 + strength) * (1 / ratio + 1 / strength)] * found
    )
    alignment = (strength**2 - ratio) / (strength * (strength + 1))
    assert spikes.alignments == pytest.approx([alignment] * found, abs=1e-4)
    assert (spikes.error < 0.5) == found


@pytest.mark.parametrize(
    ("correlation", "expected"),
    [(0.4, (2.78, 0.870, 0.005)), (0.3, (1.50, 0.558, 0.130)), (0.2, (0.65, 0, 0.5))],
)
def test_shape_spike(correlation, expected):
    spike = shape_spike(two_gaussians(512, (1024, 1024), correlation=correlation))
    assert (round(spike.margin, 2), spike.alignment, spike.error) == printed(*expected)


@pytest.mark.parametrize(
    ("mixture", "expected"),
    [
        (((256, 256), 3), (-0.828, 0.828, 0.664, 0.664, 0.106, 0.106)),
        (((128, 384), 3), (-0.931, 0.310, 0.523, 0.523, 0.217, 0.096)),
        (((128, 384), 2, 2, 0.4), (-0.506, 0.169, 0.408, 0.442, 0.290, 0.172)),
    ],
)
def test_lssvm_scores(mixture, expected):
    scores = lssvm_scores(two_gaussians(512, *mixture), gauss(512))
    offset = scores.shares[1] - scores.shares[0]
    moments = *512 * (scores.means - offset), *512 * scores.deviations
    assert (*moments, scores.error(offset), scores.error()) == printed(*expected)


def test_a_flat_kernel_is_best_for_classes_that_differ_in_shape():
    contrast = Contrast.of(two_gaussians(512, (1024, 1024), correlation=0.4))
    kernels = [QuadraticKernel(4, slope, 2) for slope in (-1, -0.25, 0, 1)]
    errors = [lssvm_scores(contrast, kernel).error(0) for kernel in kernels]
    assert errors == printed(0.363, 0.163, 0.093, 0.363)
    assert best_kernel(contrast).kernel.slope == 0
    assert best_kernel(two_gaussians(512, (256, 256), 3)).kernel.curvature == 0


def test_a_flat_kernel_turns_a_gap_between_means_into_noise():
    mixture, kernel = two_gaussians(256, (400, 400), 3, 0, 0.4), QuadraticKernel(4, 0, 2)
    rows, new = mixture.draw(0), mixture.draw(1)
    matrix = kernel(euclidean_distances(new, rows, squared=True) / 256)
    scores = matrix @ (2 * mixture.labels - 1) / 800  # the LS-SVM, to first order
    seen = scores.reshape(2, -1).std(axis=1)
    assert lssvm_scores(mixture, kernel).deviations == pytest.approx(seen, rel=0.25)


@pytest.mark.parametrize(
    ("labeled", "trace", "expected"),
    [((64, 64), 3, (0.089, 0.089, -1)), ((96, 32), 3, (0.149, 0.108, -0.985))],
)
def test_propagation_scores(labeled, trace, expected):
    mixture = two_gaussians(512, tuple(np.add(labeled, 448)), 4, trace)
    plain, alpha = propagation_scores(mixture, gauss(512), labeled=labeled)
    tuned = propagation_scores(mixture, gauss(512), labeled=labeled, alpha=alpha).scores
    assert (plain.error(0), tuned.error(0), alpha) == printed(*expected)


def test_no_alpha_moves_classes_of_equal_trace():
    scores, alpha = propagation_scores(two_gaussians(512, (544, 480), 4), labeled=(96, 32))
    assert (scores.error(0), scores.error()) == printed(0.141, 0.095)
    assert np.isnan(alpha)


@pytest.mark.parametrize(
    ("size", "level", "expected"),
    [(450, 4.3115, (0.404, 0.205)), (450, 5.047, (0.144, 0.216)), (150, 2.1773, (0.270, 0.252))],
)
def test_centered_kernel_scores(size, level, expected):
    mixture = two_gaussians(200, (size, size), 2)
    scores = centered_kernel_scores(mixture, labeled=(50, 50), level=level)
    assert (np.ptp(scores.means), scores.error(0)) == printed(*expected)


@pytest.mark.parametrize(
    "scores",
    [([0, 1], [1, 1], [0.2, 0.8]), ([0, 1], [0.3, 2], [0.5, 0.5]), ([1, 0], [1, 1], [0.6, 0.4])],
)
def test_no_threshold_beats_the_best(scores):
    scores = Scores(*map(np.array, scores))
    assert scores.error() == pytest.approx(scores.error(np.linspace(-9, 9, 20001)).min(), abs=1e-6)


@pytest.mark.parametrize("sizes", [(24, 40), (100, 200)])
def test_estimates_are_unbiased(sizes):
    mixture = two_gaussians(96, sizes, 3, 4, 0.5)
    found = [Contrast.estimate(mixture.draw(seed), mixture.labels) for seed in range(60)]
    found, truth = (
        np.array([[c.mean_gap, c.trace_gap**2, c.shape_gap, *c.along_means] for c in each])
        for each in (found, [Contrast.of(mixture)])
    )
    assert (abs(found.mean(axis=0) - truth) < 4 * found.std(axis=0) / np.sqrt(60)).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: QuadraticKernel(1, 0, 0), "constant"),
        (lambda m: QuadraticKernel(1, np.nan, 0), "slope must be finite"),
        (lambda m: Mixture((5, 5, 5), m.means), "for each class"),
        (lambda m: Mixture(m.sizes, m.means, [1, np.ones(3)]), "8 × 8"),
        (lambda m: Mixture(m.sizes, m.means, [1, 2 - np.eye(8)]).draw(), "eigenvalue -1"),
        (lambda m: kernel_spikes(m, QuadraticKernel(4, 0, 2)), "shape_spike"),
        (lambda m: kernel_spikes(m, QuadraticKernel(0, -1, 2), normalize="degree"), "positive"),
        (lambda m: lssvm_scores(m, "knn"), "must be one of rbf"),
        (lambda m: lssvm_scores(Mixture((5, 5, 5), np.eye(3))), "two classes"),
        (lambda m: propagation_scores(m, labeled=(30, 2)), "below the classes' sizes"),
        (lambda m: centered_kernel_scores(m, labeled=(5, 5), level=1), "must exceed"),
        (lambda m: centered_kernel_scores(m, labeled=(2, 8), level=50), "same share"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(InputError, match=cause):
        call(two_gaussians(8, (20, 20), 1))
