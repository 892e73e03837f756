"""What holds on every cluster: loopback, versions, deadlines and the relay."""

import gc
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
import scipy.sparse
from distributed import Client, LocalCluster

import rmtdist as rd
from rmtdist.data import stored
from rmtdist.errors import ComputationError
from rmtdist.runtime import relay
from rmtdist.runtime.relay import Relay
from rmtdist.runtime.scheduler import using_scheduler
from rmtdist.runtime.tasks import Task, compute


def listening(process):
    sockets = [s for each in [process, *process.children(True)] for s in each.net_connections()]
    return {s.laddr for s in sockets if s.status == "LISTEN" or s.type == socket.SOCK_DGRAM}


@pytest.mark.full
def test_local_runs_listen_on_loopback_alone():
    X, process = np.random.default_rng(0).standard_normal((200, 5)), psutil.Process()
    before = listening(process)
    with using_scheduler():
        rd.spectrum(X)
        assert listening(process) == before
    with using_scheduler(2):
        rd.kernel_matrix(X) @ np.ones(200)
        opened = listening(process) - before
    assert len(opened) >= 6  # the scheduler and each worker, each with its status page
    assert {address.ip for address in opened} == {"127.0.0.1"}


def test_another_version_is_refused_at_the_start(workers, tmp_path):
    (tmp_path / "rmtdist-0.0.1.dist-info").mkdir()
    (tmp_path / "rmtdist-0.0.1.dist-info/METADATA").write_text("Name: rmtdist\nVersion: 0.0.1\n")
    np.save(tmp_path / "X.npy", np.eye(5))
    command = ["-m", "rmtdist", "spectrum", "X.npy", "--scheduler", workers.scheduler.address]
    run = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2
    assert "This is rmtdist 0.0.1" in run.stderr


def test_a_wait_for_a_cluster_without_workers_ends():
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
        dask.config.set({"rmtdist.wait": 0.5}),
        pytest.raises(ComputationError, match="no worker"),
    ):
        compute([Task(int)])


def test_a_worker_reads_only_the_very_file_that_the_driver_saw(workers, tmp_path):
    def reader(_):
        return os.getpid()

    path = tmp_path / "data"
    path.write_text("first")
    shared, stale = (Relay(partial(reader, path)) for _ in range(2))
    assert compute([Task(shared)]) != [os.getpid()]
    path.write_text("another")
    assert compute([Task(stale)]) == [os.getpid()]


def test_a_failed_read_on_the_driver_is_reported(workers, tmp_path):
    with pytest.raises(ComputationError, match="FileNotFoundError"):
        compute([Task(Relay(Path(tmp_path, "gone").read_bytes))])


def test_workers_let_go_of_the_samples_with_the_operator(workers, until):
    def kept():
        return {
            name for names in workers.run(lambda: list(relay._SHELVES)).values() for name in names
        }

    before, X = kept(), np.random.default_rng(0).standard_normal((900, 4))
    lazy = rd.kernel_matrix(X, "linear", form="factored").to_dask()
    np.testing.assert_allclose(lazy.compute(), X @ X.T / 4, atol=1e-5)
    assert kept() - before
    del lazy
    until(lambda: gc.collect() >= 0 and not kept() - before, "the release", 20)


def test_a_spool_and_a_graph_reach_workers_through_the_driver(workers, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 1000)
    monkeypatch.setattr(relay, "_portable", lambda read: None)
    monkeypatch.setattr("rmtdist.operators.sparse._ENTRIES_WORTH_A_CLUSTER", 0)
    X = np.random.default_rng(0).standard_normal((800, 5))
    np.savetxt(tmp_path / "X.csv.gz", X, delimiter=",")
    for options in ({}, {"keep_kernel": 0.5}):
        found = rd.kernel_matrix(tmp_path / "X.csv.gz", **options) @ X
        with dask.config.set(scheduler="threads"), monkeypatch.context() as patch:
            patch.setattr("distributed.default_client", lambda: None)
            np.testing.assert_allclose(found, rd.kernel_matrix(X, **options) @ X, atol=1e-3)
    A = scipy.sparse.random_array((800, 800), density=0.01, rng=0)
    np.testing.assert_allclose(rd.as_operator(A + A.T) @ X, (A + A.T) @ X)
