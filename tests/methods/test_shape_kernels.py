"""Kernels that are set by their derivatives: their entries, what they find, and their choice."""

import numpy as np
import pytest
import xarray as xr
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

import rmtdist as rd
from rmtdist.experiments.kernel_spectra import two_gaussians
from rmtdist.methods.kernel_choice import choose_kernel
from rmtdist.methods.predicting import predict
from rmtdist.theory.kernel_clustering import shape_spike
from rmtdist.theory.kernel_expansion import QuadraticKernel
from rmtdist.theory.kernel_mixture import Mixture


def mistakes(found, truth):
    wrong = np.mean(np.asarray(found) != truth)
    return min(wrong, 1 - wrong)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_entries_do_not_depend_on_the_unit(unit):
    rows = np.random.default_rng(0).normal(5, 2, (50, 7))
    distances = pdist(rows, "sqeuclidean")
    gap = squareform(2 * distances / distances.mean()) - 2
    cosines = 1 - squareform(pdist(rows - rows.mean(axis=0), "cosine"))
    for kernel, expected in {"shape": 4 * cosines**2, "quadratic:4,-1,2": 4 - gap + gap**2}.items():
        found = rd.kernel_matrix(rows * unit, kernel) @ np.eye(50)
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_a_row_at_the_mean_has_no_shape():
    rows = np.array([[1.0, 0], [-1, 0], [0, 0], [0, 2], [0, -2]])
    expected = 4 * np.array([[1, 1, 0, 0, 0]] * 2 + [[0] * 5] + [[0, 0, 0, 1, 1]] * 2)
    for given in (rows, csr_array(rows)):
        assert rd.kernel_matrix(given, "shape") @ np.eye(5) == pytest.approx(expected, abs=1e-6)


def test_a_quadratic_kernel_is_its_name():
    for kernel in (QuadraticKernel(4, -0.0, 2), QuadraticKernel(0.1, -1 / 3, 1e-9, tau=3)):
        assert QuadraticKernel.named(str(kernel)) == kernel
    with pytest.raises(rd.InputError, match="value, slope and curvature"):
        rd.kernel_matrix(np.eye(3), "quadratic:1,x")


def test_a_function_far_above_zero_keeps_its_differences_in_float32():
    rows = two_gaussians(256, (300, 300), 4).draw(0)
    found = [
        rd.cluster(rows, 2, kernel=lambda d: 30 - d / 256, normalize="degree", dtype=dtype)
        for dtype in ("float32", "float64")
    ]
    assert found[0].eigenvalue.item() == pytest.approx(found[1].eigenvalue.item(), rel=1e-4)


def test_shape_separates_what_rbf_cannot():
    mixture = two_gaussians(128, (500, 500), correlation=0.55)
    rows, truth = mixture.draw(0), mixture.labels
    result = rd.cluster(rows, 2, kernel="shape")
    assert mistakes(result.label, truth) < 0.07
    assert result.eigenvalue.item() - 4 == pytest.approx(
        shape_spike(mixture).eigenvalue - 4, rel=0.15
    )
    assert mistakes(rd.cluster(rows, 2, kernel="rbf").label, truth) > 0.4


@pytest.mark.parametrize(
    ("kernel", "normalize"),
    [("shape", "center"), ("shape", "degree"), (QuadraticKernel(4, -0.25, 0), "center")],
)
def test_new_rows_join_unequal_clusters(kernel, normalize, tmp_path):
    loud = 1 + 2 * (np.arange(240) % 3 == np.arange(3)[:, None])
    mixture = Mixture((400, 250, 150), np.eye(3, 240) * (0 if kernel == "shape" else 8), loud)
    rows, truth = mixture.draw(0), mixture.labels
    result = rd.cluster(rows, 3, kernel=kernel, normalize=normalize)
    rd.save_results(result, tmp_path / "out.zarr")
    placed = rd.assign(tmp_path / "out.zarr", rows, mixture.draw(1))
    assert adjusted_rand_score([*result.label.values, *placed.label.values], [*truth] * 2) > 0.92


def test_shapes_are_not_counted_by_their_means():
    with pytest.raises(rd.InputError, match="Give k"):
        rd.cluster(np.eye(9), kernel="shape")


@pytest.mark.parametrize(
    ("gap", "correlation", "flat"), [(0, 0.45, True), (2, 0, False)], ids=["shapes", "means"]
)
def test_the_chosen_kernel_has_its_predicted_error(gap, correlation, flat, tmp_path):
    mixture = two_gaussians(128, (200, 300), gap, 0, correlation)
    truth, misses = mixture.labels, []
    for seed in range(3):
        choice = choose_kernel(rows := mixture.draw(seed), truth)
        chosen = choice.sel(candidate=choice.kernel)
        assert (-chosen.slope < chosen.curvature / 8) == flat
        model = rd.lssvm(rows, truth, kernel=choice.kernel, alpha=500)
        error = (predict(model, mixture.draw(seed + 9)) != truth).mean()
        misses.append(error - chosen.predicted_error.item())
    assert abs(np.mean(misses)) < 0.045  # three standard errors
    rd.save_results(choice, tmp_path / "out.zarr")
    xr.testing.assert_equal(rd.open_results(tmp_path / "out.zarr"), choice)


def test_outside_the_theory_leave_one_out_chooses():
    rows, truth = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    noise = np.random.default_rng(0).normal(0, 0.01, (200, 40))
    for given, reason in ((rows, "30 features"), (np.hstack([rows, noise]), "leave-one-out finds")):
        choice = choose_kernel(given, truth)
        assert reason in choice.withheld["predicted_error"]
        assert choice.predicted_error.isnull().all()
        assert choice.left_out_error.sel(candidate=choice.kernel) < 0.02 < choice.left_out_error[0]


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (None, {}, "Give the labels"),
        ([0] * 90, {}, "have 1"),
        (range(90), {}, "have 90"),
        ([0, 1] * 45, {"gamma": 1}, "no option 'gamma'"),
        ([0, 1] * 45, {"memory": "1MB"}, "too small"),
    ],
)
def test_refusals(labels, options, cause):
    with pytest.raises(rd.InputError, match=cause):
        choose_kernel(np.eye(90), labels, **options)
