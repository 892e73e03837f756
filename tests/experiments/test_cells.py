import numpy as np
import pytest
from scipy.stats import kstest

from rmtdist import InputError
from rmtdist.experiments.images import punctured_images
from rmtdist.experiments.puncturing import equal_cost
from rmtdist.experiments.two_classes import draw_classes, linear_kernel, top_pair


def test_the_quick_draw_is_independent_normal_noise_about_opposite_means():
    n, p, strength = 1001, 333, 40
    samples, signs = draw_classes(np.random.default_rng(0), n, p, strength)
    noise = samples - signs[:, None] * np.sqrt(strength / p)
    assert samples.dtype == np.float32
    assert signs.sum() == 1
    assert kstest(noise.ravel(), "norm").pvalue > 1e-3
    edges = (1 + np.array([1, -1]) * np.sqrt(p / n)) ** 2
    assert np.linalg.svdvals(noise)[[0, -1]] ** 2 / n == pytest.approx(edges, rel=0.06)


def test_the_loose_tolerance_finds_the_top_pair():
    rng = np.random.default_rng(0)
    kernel = linear_kernel(rng, draw_classes(rng, 600, 150, 4)[0], keep_data=0.5, keep_kernel=0.3)
    values, vectors = np.linalg.eigh(kernel.to_dask().compute())
    value, vector = top_pair(kernel)
    assert value == pytest.approx(values[-1], rel=1e-3)
    assert (vector @ vectors[:, -1]) ** 2 > 0.998


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="method must be one of"):
        equal_cost(np.random.default_rng(0), "nystrom", 0.5, 2, n=20, p=5)


@pytest.fixture
def files(tmp_path):
    samples, signs = draw_classes(np.random.default_rng(0), 400, 200, 200)
    np.save(tmp_path / "images.npy", samples + 7)
    np.save(tmp_path / "labels.npy", (signs > 0) + 1)
    return {name: str(tmp_path / f"{name}.npy") for name in ("images", "labels")}


@pytest.mark.parametrize(("keep_data", "keep_kernel"), [(1, 1), (0.2, 1), (1, 0.1), (0.3, 0.2)])
def test_the_prediction_from_the_images_themselves(files, keep_data, keep_kernel):
    rng = np.random.default_rng(0)
    cell = punctured_images(rng, keep_data, keep_kernel, 400, [1, 2], **files)
    assert 1 - cell["overlap"] == pytest.approx(1 - cell["predicted_overlap"], rel=0.25, abs=1e-3)


def test_too_few_images_are_refused(files):
    with pytest.raises(InputError, match="lower n"):
        punctured_images(np.random.default_rng(0), 1, 1, 500, [1, 2], **files)
