import numpy as np
import pytest

from rmtdist.tiles.normals import standard_normal


@pytest.mark.parametrize("count", [1, 7, 30_000])
def test_the_series_give_box_and_mullers_transform(count):
    words = np.random.default_rng(0).bit_generator.random_raw(-(-count // 2)).view(np.uint32)
    level, turn = ((words.astype(np.float32) + 0.5).astype(float) / 2**32).reshape(2, -1)
    points = np.sqrt(-2 * np.log(level)) * np.exp(2j * np.pi * turn)
    expected = np.append(points.real, points.imag)[:count]
    assert standard_normal(np.random.default_rng(0), count) == pytest.approx(expected, abs=3e-6)
