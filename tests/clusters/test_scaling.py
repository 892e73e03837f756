"""The formulas of docs/scaling.md against counts taken on the workers."""

import gc
import math
import pickle
import sys
from collections import defaultdict

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import rmtdist as rd
from rmtdist.data.samples import Samples
from rmtdist.operators.groups import Groups
from rmtdist.operators.layout import Layout, homes_of
from rmtdist.operators.planning import Demand, plan_panels
from rmtdist.runtime import relay
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scheduler import Crew
from rmtdist.tiles.rows import Preparation

N, P, VECTORS = 8192, 32, 16


def rows_needed(layout, workers):
    """For each worker, the rows in the groups that its blocks touch."""
    groups = defaultdict(set)
    for block, place in homes_of(layout, [f"worker-{index}" for index in range(workers)]).items():
        groups[place].update([block.rows, block.columns])
    return [sum(map(len, own)) for own in groups.values()]


@pytest.mark.full
def test_measured_counts_follow_the_formulas(until):
    class Meter(WorkerPlugin):
        name = "meter"

        def setup(self, worker):
            self.worker, self.tasks, self.traffic = worker, 0, 0

        def transition(self, key, start, finish, **_):
            if finish == "executing":
                self.tasks += 1
                self.traffic += len(pickle.dumps(self.worker.state.tasks[key].run_spec))
            elif finish == "memory":
                self.traffic += len(pickle.dumps(self.worker.data[key]))

    def counts(dask_worker):
        meter = dask_worker.plugins["meter"]
        kept = [item for shelf in relay._SHELVES.values() for item in shelf.items.values()]
        panels = [item for item in dask_worker.data.values() if hasattr(item, "tiles")]
        relay._SHELVES.clear()
        samples = sum(group.values.nbytes for group in kept if group)
        return meter.tasks, meter.traffic, samples, sum(map(sys.getsizeof, panels))

    rng = np.random.default_rng(0)
    X, V = rng.standard_normal((N, P)), rng.standard_normal((N, VECTORS))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=8, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        for workers in (8, 4, 2, 1):
            cluster.sync(cluster.scale_down, list(cluster.workers)[workers:])
            kernel = rd.kernel_matrix(X).persist()
            client.register_plugin(Meter())
            kernel @ V
            tasks, traffic, samples, panels = np.array([*client.run(counts).values()]).T
            client.unregister_worker_plugin("meter")
            del kernel
            gc.collect()
            until(lambda: not cluster.scheduler.tasks, "the panels to be released")
            layout = Layout.of(N, multiple=16, span=1024, threads=workers)
            rows = rows_needed(layout, workers)
            print(workers, len(layout.groups), tasks.sum(), sum(rows) / N, traffic.sum(), end=" ")
            print(samples.max(), panels.max(), panels.sum())
            assert tasks.tolist() == [1] * workers
            assert traffic.sum() == pytest.approx(12 * VECTORS * sum(rows), rel=0.01)
            assert sum(rows) <= 1.25 * N * math.sqrt(2 * workers)
            assert sorted(samples) == sorted(4 * P * own for own in rows)
            assert panels.sum() == pytest.approx(2 * N * (N + layout.span), rel=0.001)
            assert panels.max() <= panels.sum() / workers + 4 * layout.group_rows**2


def plan_for_ten_million(monkeypatch):
    monkeypatch.setattr("rmtdist.operators.planning._free_disk", lambda budget: 4e12)
    places = tuple(f"worker-{index:03d}" for index in range(100) for _ in range(16))
    budget = Budget(64 * 10**9, 10**9, 63 * 10**9, 31 * 10**9, Crew(places, 64 * 10**9))
    samples = Samples(rd.open_samples(da.zeros((10**7, 784), "f4", chunks=(5000, -1))))
    preparation = Preparation(np.zeros(784), np.ones(784), np.dtype("f4"))
    layout = Groups(samples, preparation, budget, multiple=16, span=1024).layout
    return layout, plan_panels(Demand("kernel", layout, 4, 2 * 784 + 120), budget, None)


def test_planning_ten_million_samples_lists_no_blocks(monkeypatch):
    layout, storage = plan_for_ten_million(monkeypatch)
    assert len(layout.groups) == 1221
    assert storage.plan.form == "recomputed"
    assert "blocks" not in vars(layout)


@pytest.mark.full
def test_the_projected_share_of_rows(monkeypatch):
    layout, _ = plan_for_ten_million(monkeypatch)
    rows = rows_needed(layout, 100)
    print(len(layout.blocks), sum(rows), max(rows))
    assert sum(rows) == pytest.approx(layout.n * math.sqrt(200), rel=0.15)
