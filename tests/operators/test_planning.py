import os
import pickle
import signal

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from scipy.spatial.distance import cdist

import rmtdist as rd
from rmtdist.operators import planning
from rmtdist.runtime.memory import Budget


def sparing(size):
    """A budget that leaves this many bytes beside whatever the test process holds."""
    return Budget.of().in_use + size


def noise(n, p):
    return np.random.default_rng(0).integers(0, 255, (n, p), np.uint8)


@pytest.mark.parametrize(
    ("p", "kernel", "spare", "form"),
    [
        (400, "linear", 400e6, "factored"),
        (400, "rbf", 4e9, "resident"),
        (400, "rbf", 400e6, "on disk"),
        (8, "rbf", 400e6, "recomputed"),
    ],
)
def test_the_form_follows_the_size_and_the_budget(p, kernel, spare, form):
    with dask.config.set(num_workers=2):
        plan = rd.kernel_matrix(noise(20_000, p), kernel, memory=sparing(spare)).plan
    assert plan.form == form
    assert plan.memory <= plan.budget.limit
    assert (plan.disk > 0) == (form == "on disk")
    assert f"Form    {form}: " in str(plan)


def test_panels_split_between_memory_disk_and_recomputation_give_one_product(monkeypatch):
    monkeypatch.setattr(planning, "free_scratch_bytes", lambda: 60e6)
    data, vector = noise(9000, 400), np.random.default_rng(1).random(9000)
    kernel = rd.kernel_matrix(data, memory=sparing(170e6))
    assert kernel.plan.form == "recomputed"
    assert "on disk" in kernel.plan.reason
    expected = (
        np.exp(-cdist(data[::90], data, "sqeuclidean") / (2 * data.var(axis=0).sum())) @ vector
    )
    assert (kernel @ vector)[::90] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "spare", "entry_bytes"),
    [
        ({"kernel": "linear"}, 200e6, 4),
        ({"kernel": "rbf", "keep_kernel": 0.1, "scale": True}, 200e6, 4),
        ({"kernel": "rbf", "keep_kernel": 0.1}, 115e6, 2),  # whole numbers
        ({"kernel": "knn"}, 200e6, 4),
    ],
)
def test_samples_larger_than_the_budget_go_through_scratch_space(options, spare, entry_bytes):
    data, vector = noise(6000, 4000), np.random.default_rng(1).random(6000)
    small = rd.kernel_matrix(da.from_array(data, (500, -1)), memory=sparing(spare), **options)
    assert small.plan.disk >= entry_bytes * data.size
    expected = rd.kernel_matrix(data, **options) @ vector
    assert small @ vector == pytest.approx(expected, rel=1e-5)


def test_a_panel_that_left_its_process_is_built_again():
    kernel = rd.kernel_matrix(noise(900, 5), "linear", form="on disk")
    expected = kernel @ np.ones(900)
    panels = kernel.made._inner._panels
    for block in list(panels)[::2]:
        panels[block] = pickle.loads(pickle.dumps(panels[block]))
    for _ in range(2):
        assert kernel @ np.ones(900) == pytest.approx(expected, rel=1e-12)


def test_panel_files_go_with_their_operator():
    before = psutil.Process().num_fds()
    kernel = rd.kernel_matrix(noise(900, 5), form="on disk").persist()
    assert psutil.Process().num_fds() > before
    del kernel
    assert psutil.Process().num_fds() <= before


@pytest.mark.full
@pytest.mark.parametrize("form", ["resident", "on disk"])
def test_a_killed_worker_costs_time_but_not_the_answer(form):
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as local,
        Client(local) as client,
    ):
        kernel = rd.kernel_matrix(noise(3000, 20), form=form)
        expected = kernel @ np.ones(3000)
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        for _ in range(3):
            assert kernel @ np.ones(3000) == pytest.approx(expected, rel=1e-12)
