import numpy as np
import pytest

from rmtdist.experiments import separation


def test_two_hummed_notes_are_parted():
    time = np.arange(separation.RATE // 2) / separation.RATE
    harmonics = np.arange(1, 9)[:, None]
    voices = np.array(
        [(np.sin(2 * np.pi * pitch * harmonics * time) / harmonics).sum(0) for pitch in (110, 260)]
    )
    mixture = voices.sum(axis=0)
    heard = separation.magnitudes(mixture)
    np.testing.assert_allclose(
        separation.parted(mixture, np.ones(heard.shape))[0], mixture, atol=1e-12
    )
    parts = separation.parted(mixture, separation.by_segmentation(heard))
    assert np.corrcoef(parts, voices)[:2, 2:].max(axis=0).min() > 0.9


def test_the_shared_colour_is_found_on_different_backgrounds():
    pytest.importorskip("skimage")
    from rmtdist.experiments.cosegmentation import cosegment

    rng, masks = np.random.default_rng(0), np.zeros((3, 16, 16), bool)
    for mask, start in zip(masks, (2, 4, 6), strict=True):
        mask[start : start + 8, 3:12] = True
    grounds = np.array([[0.1, 0.6, 0.2], [0.2, 0.3, 0.8], [0.9, 0.9, 0.9]])[:, None, None]
    images = np.where(masks[..., None], [0.8, 0.1, 0.2], grounds)
    images += rng.uniform(-0.05, 0.05, images.shape)
    for found in cosegment(images):
        np.testing.assert_array_equal(found, masks)
