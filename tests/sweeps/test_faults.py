"""Real kills, full disks and memory, mostly on drivers in processes of their own."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import dask
import numpy as np
import psutil
import pytest
import xarray as xr
from zarr.storage import LocalStore

import rmtdist as rd
from rmtdist.errors import ComputationError, InputError
from rmtdist.sweeps import DONE, FAILED, FailedCellsWarning, sweep_status

pytestmark = pytest.mark.full

DRIVER = """
import json, os, re, resource, signal, sys, time
import numpy as np, scipy.linalg, xarray as xr
from rmtdist import RmtdistError
from rmtdist.sweeps import sweep

def cell(rng, a, size=3, bad=()):
    with open(os.environ["LOG"], "a") as log:
        print(a, file=log)
    time.sleep(float(os.environ["PAUSE"]))
    if a in bad:
        raise ValueError(f"bad {a}")
    return {"u": rng.random(), "v": rng.random(size), "w": xr.DataArray([a], {"k": [int(a) // 3]})}

def trivial(rng, a):
    return {"u": a + rng.random()}

def large(rng, a):
    return {"v": np.full(500_000, a + rng.random())}

name, options, file_limit = json.loads(sys.argv[1])
signal.signal(signal.SIGINT, signal.default_int_handler)
if file_limit:
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
print("ready", flush=True)
try:
    sweep(globals()[name], **options)
except RmtdistError as error:
    sys.exit(str(error))
if sys.platform == "linux":
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


class Drivers:
    def __init__(self, folder):
        self.folder, self.log, self.started = folder, folder / "log", []
        (folder / "driver.py").write_text(DRIVER)
        (folder / "scratch").mkdir()

    def start(self, store, *, cell="cell", pause=0, file_limit=0, **options):
        self.log.write_text("")
        request = json.dumps([cell, options | {"store": str(store)}, file_limit])
        settings = {"LOG": self.log, "PAUSE": pause, "DASK_TEMPORARY_DIRECTORY": "scratch"}
        process = subprocess.Popen(
            [sys.executable, "driver.py", request],
            cwd=self.folder,
            env=os.environ | {name: str(value) for name, value in settings.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        return process

    def run(self, store, *, exits=0, **options):
        process = self.start(store, **options)
        output, errors = process.communicate()
        assert process.returncode == exits, errors
        return output + errors

    def computed(self):
        return Counter(map(float, self.log.read_text().split()))


@pytest.fixture
def drivers(tmp_path):
    drivers = Drivers(tmp_path)
    yield drivers
    for process in drivers.started:
        process.kill()
        process.communicate()


def wait_for(process, store, *, done):
    while not ((store / "zarr.json").exists() and sweep_status(store).done >= done):
        assert process.poll() is None
        time.sleep(0.02)


def assert_done_cells_are_right(store, clean):
    seen = xr.open_zarr(store).load()
    if "u" in seen:
        done = seen.status == DONE
        expected = clean.sel({name: seen[name].values for name in seen.indexes})
        for name in seen.keys() & {"u", "v", "w"}:
            np.testing.assert_array_equal(seen[name].where(done), expected[name].where(done))


def test_a_killed_driver_resumes_with_only_the_unfinished_cells(drivers, tmp_path):
    store, options = tmp_path / "s", {"grid": {"a": list(range(60))}, "fixed": {"bad": [3, 50]}}
    first = drivers.start(store, pause=0.1, **options)
    wait_for(first, store, done=10)
    first.kill()
    first.wait()
    status = rd.open_results(store).status.isel(repeat=0)
    unfinished = status.a[status != DONE].values.tolist()
    assert 2 < len(unfinished) <= 50
    assert "2 of 60 cells failed" in drivers.run(store, **options)
    assert drivers.computed() == Counter(unfinished)
    drivers.run(tmp_path / "clean", **options)
    xr.testing.assert_equal(rd.open_results(store), rd.open_results(tmp_path / "clean"))
    reasons = sorted(text.splitlines()[0] for text in sweep_status(store).failures)
    assert reasons == ["ValueError: bad 3", "ValueError: bad 50"]


def test_twenty_kills_while_the_grid_grows_change_nothing(drivers, tmp_path):
    def options(step):
        values = [*range(2 * step + 2, 0, -1), *([0.5] if step > 8 else [])]
        return {"grid": {"a": values}, "repeats": 2 + step // 3}

    drivers.run(tmp_path / "clean", **options(19))
    store, clean, rng = (
        tmp_path / "s",
        rd.open_results(tmp_path / "clean"),
        np.random.default_rng(0),
    )
    done = 0
    for step in range(20):
        process = drivers.start(store, pause=0.1, **options(step))
        if step % 2:
            wait_for(process, store, done=done + 1)
        time.sleep(rng.uniform(0, 0.1))  # even steps die while the store is being extended
        process.kill()
        assert process.wait() == -signal.SIGKILL
        if (store / "zarr.json").exists():
            assert_done_cells_are_right(store, clean)
            status = sweep_status(store)
            assert status.done >= done
            assert not status.running
            done = status.done
    drivers.run(store, **options(19))
    assert drivers.computed().total() == clean.status.size - done
    xr.testing.assert_equal(rd.open_results(store), clean)
    assert not list(store.rglob("*.partial"))


def test_a_run_may_stop_at_any_write_of_an_extension(tmp_path, monkeypatch):
    def cell(rng, a):
        labelled = xr.DataArray([a], {"k": [a]})
        return {"u": rng.random() * (1 if a == 1 else 1j), "w": labelled} | {f"new{a}": 1}

    class Stop(BaseException):
        pass

    rd.sweep(cell, grid={"a": [1]}, store=tmp_path / "base")
    options = {"grid": {"a": [0.5, 1]}, "repeats": 2}
    clean, write = rd.sweep(cell, **options), LocalStore.set
    for allowed in itertools.count():
        store, writes = (
            shutil.copytree(tmp_path / "base", tmp_path / str(allowed)),
            itertools.count(),
        )

        async def dying(self, key, value, writes=writes, allowed=allowed):
            if next(writes) >= allowed:
                raise Stop
            await write(self, key, value)

        with monkeypatch.context() as patch, suppress(Stop):
            patch.setattr(LocalStore, "set", dying)
            rd.sweep(cell, **options, store=store)
            break
        assert_done_cells_are_right(store, clean)
        rd.sweep(cell, grid={"a": [1]}, store=store)  # the extension may also be given up
        assert xr.open_zarr(store, consolidated=False).u.sel(a=1, repeat=0) == clean.u[1, 0]
        xr.testing.assert_equal(rd.sweep(cell, **options, store=store), clean)
    assert allowed > 15


def test_a_second_writer_is_refused_and_ctrl_c_stops_the_first(drivers, tmp_path):
    store, grid = tmp_path / "s", {"a": list(range(5000))}
    both = [drivers.start(store, pause=0.2, grid=grid) for _ in range(2)]
    while all(process.poll() is None for process in both):
        time.sleep(0.05)
    winner, loser = sorted(both, key=lambda process: process.poll() is not None)
    assert "Another run is writing" in loser.stderr.read()
    wait_for(winner, store, done=1)
    assert sweep_status(store).running
    winner.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in winner.communicate(timeout=60)[1]
    assert 0 < sweep_status(store).done < 5000


def test_a_file_size_limit_leaves_the_store_sound(drivers, tmp_path):
    store, options = tmp_path / "s", {"fixed": {"size": 1000}}
    drivers.run(store, grid={"a": [0, 1]}, **options)
    options["grid"] = {"a": list(range(40))}
    assert "the disk is full" in drivers.run(store, file_limit=60_000, exits=1, **options)
    drivers.run(tmp_path / "clean", **options)
    assert_done_cells_are_right(store, rd.open_results(tmp_path / "clean"))
    assert 2 <= sweep_status(store).done < 40
    drivers.run(store, **options)
    xr.testing.assert_equal(rd.open_results(store), rd.open_results(tmp_path / "clean"))


@contextmanager
def tiny_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tiny disk needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def test_a_full_disk_loses_no_finished_cell(tmp_path):
    calls = []

    def cell(rng, a):
        calls.append(a)
        time.sleep(0.11)  # longer than a batch, so each cell is one
        if a == 3:
            while sweep_status(disk / "s").done < 3:
                time.sleep(0.01)
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                (disk / "other").write_bytes(bytes(4_000_000))
        return {"v": rng.random(10_000)}

    settings = {"num_workers": 1, "temporary-directory": str(tmp_path)}
    with tiny_disk(tmp_path / "disk") as disk, dask.config.set(settings):
        options = {"grid": {"a": range(4)}, "store": disk / "s"}
        with pytest.raises(ComputationError, match=r"disk is full.*kept in"):
            rd.sweep(cell, **options)
        with pytest.raises((ComputationError, InputError), match="disk is full"):
            rd.sweep(cell, **options)
        (disk / "other").unlink()
        result = rd.sweep(cell, **options)
    assert calls == [0, 1, 2, 3]
    clean = rd.sweep(lambda rng, a: {"v": rng.random(10_000)}, grid={"a": range(4)})
    xr.testing.assert_equal(result, clean)
    assert not list(tmp_path.glob("rmtdist-unsaved-*"))


@pytest.fixture
def doomed_workers():
    from distributed import Client, LocalCluster

    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),  # every death is seen
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **place) as cluster,
        Client(cluster),
    ):
        yield cluster


def test_a_lost_worker_is_not_a_failed_cell(doomed_workers, tmp_path):
    def cell(rng, a, pause):
        time.sleep(pause)
        return {"u": rng.random()}

    store, kills = tmp_path / "s", []

    def kill_workers():
        for nanny, done in zip(itertools.cycle(doomed_workers.workers.values()), (10, 60, 120)):
            while not ((store / "zarr.json").exists() and sweep_status(store).done >= done):
                time.sleep(0.05)
            kills.append(sweep_status(store).done)
            psutil.Process(nanny.pid).kill()

    killer = threading.Thread(target=kill_workers, daemon=True)
    killer.start()
    result = rd.sweep(cell, grid={"a": range(200)}, fixed={"pause": 0.06}, store=store)
    killer.join()
    assert len(kills) == 3
    assert max(kills) < 200
    xr.testing.assert_equal(result, rd.sweep(cell, grid={"a": range(200)}, fixed={"pause": 0}))


def test_only_the_cell_that_kills_its_worker_fails(doomed_workers):
    def cell(rng, a):
        if a == 77:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"y": a}

    with pytest.warns(FailedCellsWarning, match=r"(?s)1 of 100 cells.*KilledWorker"):
        result = rd.sweep(cell, grid={"a": range(100)}).isel(repeat=0)
    assert result.status[77] == FAILED
    np.testing.assert_array_equal(result.y, [np.nan if a == 77 else a for a in range(100)])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak size from /proc")
def test_the_driver_stays_small(drivers, tmp_path):
    def peak(store, **options):
        return int(drivers.run(store, **options).split()[0])  # progress may follow

    grid = {"a": list(range(1000))}
    kilobytes = peak(tmp_path / "many", cell="trivial", grid=grid, repeats=1000)
    assert kilobytes < 1e6
    many = rd.open_results(tmp_path / "many")
    assert (np.floor(many.u) == many.a).sum() == 10**6

    kilobytes = peak(tmp_path / "large", cell="large", grid={"a": grid["a"][:300]})
    large = rd.open_results(tmp_path / "large")
    assert 1000 * kilobytes < large.v.nbytes / 2
    assert large.v.chunks is not None
    np.testing.assert_array_equal(np.floor(large.v.isel(repeat=0, v_dim_0=-1)), range(300))
