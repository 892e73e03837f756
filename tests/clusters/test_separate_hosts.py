"""Workers that share no disk, memory or network stack with the driver or each other."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import rmtdist as rd

pytestmark = pytest.mark.full

LIMIT = 640_000_000
ROWS, COLUMNS = 3000, 27_000  # 648 MB in float64


def drive(address, folder):
    """The driver's side. Its source is run in the scheduler's namespace."""
    import os
    import pickle
    from pathlib import Path

    import numpy as np
    from distributed import Client, WorkerPlugin

    import rmtdist as rd

    class Killer(WorkerPlugin):
        """Kills worker 2 as a task starts: once among the builds, once in the second pass."""

        def setup(self, worker):
            self.worker, self.seen = worker, {"_build_panel": 0, "_multiply_panels": 0}

        def transition(self, key, start, finish, **_):
            if finish == "executing" and str(self.worker.name) == "2":
                task = pickle.dumps(self.worker.state.tasks[key].run_spec)
                for name, count in (("_build_panel", 5), ("_multiply_panels", 2)):
                    self.seen[name] += name.encode() in task
                    if self.seen[name] == count and not os.path.exists(f"{folder}/{name}"):
                        open(f"{folder}/{name}", "w").close()
                        os.kill(os.getpid(), 9)

    def survey():
        paths = [link.readlink() for link in Path("/proc/self/fd").iterdir() if link.exists()]
        return {
            "peak": 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]),
            "sees": os.listdir(folder),
            "scratch": [str(path) for path in paths if str(path).endswith("(deleted)")],
        }

    def cell(rng, row, data):
        return {"value": np.load(data)[row].sum() + rng.standard_normal()}

    found, big, small = {}, f"{folder}/X.npy", f"{folder}/small.npy"
    with Client(address, timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
        found["spectrum"] = rd.spectrum(small).eigenvalue.values
        swept = rd.sweep(cell, grid={"row": [0, 7]}, fixed={"data": small}, inputs={"data": "1"})
        found["sweep"] = swept.value.values
        kernel = rd.kernel_matrix(small, form="on disk")
        found["product"] = kernel @ np.ones(kernel.shape[0])
        found["with panels"] = client.run(survey)
        del kernel
        found["libraries"] = client.run_on_scheduler(survey)
        found["calm"] = rd.cluster(big, 3, form="on disk", memory="600MB")
        found["after"] = client.run(survey)
        found["driver"] = survey()
        client.register_plugin(Killer())
        found["killed"] = rd.cluster(big, 3, form="on disk", memory="600MB")
        found["scheduler"] = client.run_on_scheduler(survey)
    with open(f"{folder}/found", "wb") as file:
        pickle.dump(found, file)


@pytest.fixture(scope="module")
def found(hosts):
    for index in (1, 2):
        hosts.start_worker(index, LIMIT)
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(hosts.private / "X.npy", "w+", np.float64, (ROWS, COLUMNS))
    means = rng.standard_normal((3, COLUMNS)) * [[0.1], [0.15], [0.2]]
    for block in np.split(X, 20):
        block[:] = rng.random(block.shape, np.float32) + means[rng.integers(0, 3, len(block))]
    np.save(hosts.private / "small.npy", X[:, :100])
    assert X.nbytes > LIMIT
    del X, block
    script = f"{inspect.getsource(drive)}\ndrive({hosts.scheduler!r}, {str(hosts.private)!r})"
    subprocess.run(hosts.on_hub(sys.executable, "-c", script), check=True, timeout=500)
    return pickle.loads((hosts.private / "found").read_bytes())


def test_clustering_gives_the_local_answer_whoever_is_killed(hosts, found):
    expected = rd.cluster(hosts.private / "X.npy", 3, kernel="rbf")
    for result in (found["calm"], found["killed"]):
        assert result.attrs["form"] == "on disk"
        np.testing.assert_array_equal(result.label, expected.label)
        np.testing.assert_allclose(result.eigenvalue, expected.eigenvalue, rtol=1e-5)
    assert (hosts.folder / "worker-2/_build_panel").exists()
    assert (hosts.folder / "worker-2/_multiply_panels").exists()


def test_no_process_holds_the_data(hosts, found):
    assert len(found["after"]) == 2
    for worker in found["after"].values():
        assert "X.npy" not in worker["sees"]
        assert worker["peak"] < LIMIT
    assert found["driver"]["peak"] < 600e6
    assert found["scheduler"]["peak"] - found["libraries"]["peak"] < LIMIT / 3
    assert "exceeded" not in (hosts.folder / "log-1").read_text()


def test_panels_lie_in_each_workers_own_folder(hosts, found):
    for worker in found["with panels"].values():
        assert any(path.startswith(str(hosts.private)) for path in worker["scratch"])
    small = hosts.private / "small.npy"
    np.testing.assert_allclose(found["product"], rd.kernel_matrix(small) @ np.ones(3000), rtol=1e-5)


def test_spectra_and_sweeps_read_the_drivers_files(hosts, found):
    X = np.load(hosts.private / "small.npy")
    np.testing.assert_allclose(found["spectrum"], np.linalg.eigvalsh(np.cov(X.T))[::-1])

    def cell(rng, row):
        return {"value": X[row].sum() + rng.standard_normal()}

    np.testing.assert_array_equal(found["sweep"], rd.sweep(cell, grid={"row": [0, 7]}).value)
