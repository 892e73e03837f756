import signal
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_info, threadpool_limits

import rmtdist as rd
from rmtdist.errors import InputError
from rmtdist.methods.spectrum import spectrum
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.threads import tasks_sharing_process
from rmtdist.sweeps import DONE, sweep_status
from rmtdist.sweeps.batch import Outcome
from rmtdist.sweeps.pacing import Pacer


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_eigensolves_get_one_blas_thread_and_the_limits_come_back(scheduler):
    def cell(rng):
        noise = rng.standard_normal((40, 40))
        return {"top": np.linalg.eigvalsh(noise + noise.T)[-1], "threads": blas_threads()}

    with threadpool_limits(2):
        before = blas_threads()
        assert (rd.sweep(cell, grid={}, repeats=32).threads == 1).all()
        assert blas_threads() == before


def test_cells_that_run_at_once_share_the_memory(scheduler):
    def cell(rng):
        return {"limit": Budget.of().limit, "sharing": tasks_sharing_process()}

    with dask.config.set(num_workers=3):
        result = rd.sweep(cell, grid={}, repeats=20, memory="7GB")
    assert (result.limit == 7e9).all()
    assert (result.sharing == (3 if scheduler == "threads" else 1)).all()
    after = rd.sweep(lambda rng: {"cap": dask.config.get("rmtdist.memory", 0)}, grid={}, repeats=8)
    assert (after.cap == 0).all()


def test_a_cell_may_use_the_scheduler_itself(scheduler):
    def cell(rng, a):
        inner = rd.sweep(lambda rng, b: {"y": a * b}, grid={"b": [1, 2]})
        return {"total": inner.y.sum()}

    assert rd.sweep(cell, grid={"a": [1, 2, 3]}).total.values.ravel().tolist() == [3, 6, 9]


@pytest.mark.full
def test_a_cell_may_call_a_method_that_runs_tasks(scheduler):
    def cell(rng):
        X = rng.standard_normal((300, 20))
        ours = spectrum(da.from_array(X, chunks=(50, 20))).eigenvalue.values
        return {"ours": ours, "dense": np.linalg.eigvalsh(np.cov(X.T))[::-1]}

    result = rd.sweep(cell, grid={}, repeats=6)
    np.testing.assert_allclose(result.ours, result.dense, rtol=1e-4, equal_nan=False)


@pytest.mark.full
@pytest.mark.timeout(120)  # a deadlock would otherwise hold the suite for long
def test_cells_may_cluster_and_solve_with_one_blas_thread_each(scheduler):
    def cell(rng):
        truth = np.arange(240) % 2
        X = da.from_array(rng.standard_normal((240, 8)) + 6 * truth[:, None], chunks=(60, 8))
        labels = rd.cluster(X, 2).label.values
        K = rd.kernel_matrix(X, "rbf", gamma=0.01, dtype="float64")
        dense = np.exp(-0.01 * squareform(pdist(X.compute(scheduler="sync"), "sqeuclidean")))
        return {
            "right": np.mean(labels == truth),
            "ours": rd.eigenpairs(K, 3).values,
            "dense": np.linalg.eigvalsh(dense)[:-4:-1],
            "threads": blas_threads(),
        }

    with threadpool_limits(2), dask.config.set(num_workers=2):
        before = blas_threads()
        result = rd.sweep(cell, grid={}, repeats=32)
        assert blas_threads() == before
    assert (result.status == DONE).all(), result.failure.values
    assert (result.threads == 1).all()
    assert (result.right == 1).all()
    np.testing.assert_allclose(result.ours, result.dense, rtol=1e-8)


def test_a_cell_that_cannot_be_sent_is_explained(workers):
    with pytest.raises(InputError, match="cannot be sent"):
        rd.sweep(lambda rng, lock: {}, grid={}, fixed={"lock": threading.Lock()})


def test_ctrl_c_keeps_what_is_done_and_does_not_wait_for_the_rest(tmp_path):
    release, ran = threading.Event(), []

    def cell(rng, a):
        if a == 5 and not release.is_set():
            signal.raise_signal(signal.SIGINT)
            release.wait(60)
        time.sleep(0.11)  # longer than a batch, so each cell is one
        ran.append(a)
        return {"y": a}

    limit = blas_threads()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        stopped = pytest.raises(KeyboardInterrupt, match="5 of 7 cells are stored")
        with dask.config.set(num_workers=1), stopped:
            rd.sweep(cell, grid={"a": range(7)}, store=tmp_path / "s")
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert (ran, blas_threads()) == ([0, 1, 2, 3, 4], limit)
    finally:
        release.set()
        signal.signal(signal.SIGINT, usual)
    status = sweep_status(tmp_path / "s")
    assert (status.done, status.failed, status.running) == (5, 0, False)
    assert (rd.sweep(cell, grid={"a": range(7)}, store=tmp_path / "s").status == DONE).all()


def simulate(costs, *, threads, slowdown=lambda width: 1):
    """Play a sweep on a pretend clock. Returns its length and its batches."""
    pacer, now, running, batches = Pacer(np.arange(len(costs)), remote=False), 0.0, [], []
    while True:
        while batch := pacer.next_batch(running=len(running), threads=threads):
            spent = np.cumsum(costs[batch.cells]) * slowdown(batch.width)
            count = min(np.searchsorted(spent, batch.seconds) + 1, len(spent))
            running.append(
                (now + spent[count - 1], batch, Outcome([], count, spent[count - 1], False))
            )
            batches.append(batch.cells[:count])
        if not running:
            assert np.array_equal(np.sort(np.concatenate(batches)), range(len(costs)))
            return now, batches
        running.sort(key=lambda item: item[0])
        now, batch, outcome = running.pop(0)
        pacer.finished(batch, outcome)


def test_local_workers_meet_ctrl_c_without_a_traceback(workers):
    rd.sweep(lambda rng: {}, grid={})
    assert set(workers.run(lambda: signal.getsignal(signal.SIGINT)).values()) == {signal.SIG_DFL}


def test_cheap_cells_travel_in_few_batches():
    assert len(simulate(np.full(100_000, 3e-6), threads=2)[1]) < 20


def test_dear_cells_hidden_behind_cheap_ones_are_still_shared_out():
    costs = np.concatenate([np.full(5000, 1e-5), np.full(40, 60.0)])
    assert simulate(costs, threads=4)[0] < costs.sum() / 4 + 2 * 60


def test_threads_are_used_only_where_they_help():
    costs = np.full(100_000, 3e-4)
    assert simulate(costs, threads=2)[0] < 0.55 * costs.sum()
    fighting = simulate(costs, threads=2, slowdown=lambda width: 1 if width == 1 else 5)
    assert fighting[0] < 1.05 * costs.sum()


def test_a_cell_is_blamed_for_lost_workers_only_once_it_ran_alone():
    pacer, running, blamed, done = Pacer(np.arange(5000), remote=True), [], [], []
    while True:
        while batch := pacer.next_batch(running=len(running), threads=2):
            running.append(batch)
        if not running:
            break
        fatal = any(3333 in batch.cells for batch in running)
        while running:
            batch = running.pop()
            if not fatal:
                pacer.finished(batch, Outcome([], len(batch.cells), 1e-5 * len(batch.cells), False))
                done += batch.cells.tolist()
            elif pacer.lost(batch):
                blamed += batch.cells.tolist()
    assert blamed == [3333]
    assert sorted(done + blamed) == list(range(5000))
