import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import rmtdist as rd
from rmtdist.data.samples import Samples
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.scaling import scaling_for
from rmtdist.operators.whole_numbers import in_whole_steps
from rmtdist.tiles.lanes import QUICK_WHOLE_NUMBERS

pytestmark = pytest.mark.skipif(not QUICK_WHOLE_NUMBERS, reason="needs AVX2")

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (2003, 70), np.uint8)
VECTORS = RNG.standard_normal((len(PIXELS), 3))
ONE_FRACTION = PIXELS.astype(float)
ONE_FRACTION[1500, 3] = 100.25
TABLES = {
    "pixels": (PIXELS, True),
    "scaled pixels": (np.float32(PIXELS) / 255, True),
    "far from zero": (PIXELS + np.int64(10**9), True),
    "as large as fits": (PIXELS * 41.0, True),
    "too large": (PIXELS * 50.0, False),
    "one fraction": (ONE_FRACTION, False),
    "faint": (1 + 1e-10 * PIXELS, False),
}


def rbf(table):
    table = table.astype(float)
    return np.exp(-cdist(table, table, "sqeuclidean") / (2 * table.var(axis=0).sum()))


@pytest.mark.parametrize(("table", "whole"), TABLES.values(), ids=TABLES)
def test_only_tables_that_lose_nothing_become_16_bit(table, whole):
    samples = Samples(rd.open_samples(table))
    preparation = scaling_for(samples, KernelOptions("rbf"), center=True).preparation
    assert bool(in_whole_steps(samples, preparation).step) == whole
    assert rd.kernel_matrix(table) @ VECTORS == pytest.approx(rbf(table) @ VECTORS, abs=3e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"form": "on disk"},
        {"keep_kernel": 0.3},
        {"keep_kernel": 0.3, "mask": "bernoulli"},
        {"keep_kernel": 0.05, "mask": "bernoulli"},
    ],
)
def test_whole_numbers_give_the_matrix_that_fractions_do(options):
    whole = rd.kernel_matrix(da.from_array(PIXELS, 700), **options)
    fractions = rd.kernel_matrix(PIXELS * 0.37, **options)
    assert whole @ VECTORS == pytest.approx(fractions @ VECTORS, abs=3e-5)


def test_neighbours_among_whole_numbers():
    graph = rd.kernel_matrix(PIXELS, "knn", neighbors=5).to_scipy().toarray()
    distances = cdist(PIXELS, PIXELS, "sqeuclidean")
    ordered = np.sort(distances)
    assert (graph[distances < ordered[:, 5:6]] > 0).all()
    near = distances <= ordered[:, 4:5]
    assert not graph[~(near | near.T)].any()
