"""Kernels that are set by their derivatives, from the command line."""

import numpy as np
import pytest

import rmtdist as rd


@pytest.mark.parametrize("kernel", ["shape", "quadratic:4,-1,2"])
def test_cluster_takes_them_by_name(kernel, command, tmp_path):
    np.save(path := tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(60, 9)))
    command("cluster", path, "-k", 2, "--kernel", kernel, "--out", tmp_path / "out.zarr")
    stored = rd.open_results(tmp_path / "out.zarr")
    assert stored.kernel == kernel
    assert (stored.label == rd.cluster(path, 2, kernel=kernel).label).all()
