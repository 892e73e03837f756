import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.datasets import make_blobs

import rmtdist as rd

RMTDIST = [sys.executable, "-m", "rmtdist"]


@pytest.fixture
def iris(command):
    assert command("example", "iris", "iris.csv").exit_code == 0
    return "iris.csv"


def test_from_a_file_to_labels_a_store_and_a_figure(command, iris):
    common = "cluster", iris, "-k", 3, "--labels", "species"
    done = command(*common, "--out", "a.zarr", "--plot", "a.png")
    assert done.exit_code == 0
    assert "150 samples of 4 features, in 3 clusters" in done.stdout
    assert "Set aside: species" in done.stdout
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    stored = rd.open_results("a.zarr")
    assert stored.nmi > 0.75
    printed = json.loads(command(*common, "--json", "--out", "a.csv").stdout)
    assert printed["label"] == stored.label.values.tolist() == pd.read_csv("a.csv").label.tolist()
    assert printed["predicted_error"] is None


def test_spectrum_prints_the_covariance_eigenvalues(command, iris):
    printed = json.loads(command("spectrum", iris, "--json", "--limit", 100).stdout)
    expected = np.linalg.eigvalsh(pd.read_csv(iris).iloc[:100, :4].cov())[::-1]
    assert printed["eigenvalue"] == pytest.approx(expected)
    assert command("spectrum", iris, "--kernel", "rbf", "--plot", "k.svg").exit_code == 0


def test_classes_and_local_workers(command, iris):
    line = "cluster", iris, "-k", 2, "--labels", "species", "--classes", "setosa, virginica"
    done = command(*line, "--kernel", "rbf", "--scheduler", 2, "--json")
    assert json.loads(done.stdout)["error"] == 0


@pytest.mark.parametrize("words", [("cluster", "-k", 3), ("spectrum",), ("spectrum", "--gamma", 1)])
def test_a_dry_run_prints_the_plan_and_writes_nothing(command, iris, words):
    done = command(*words, iris, "--dry-run", "--out", "a.zarr")
    assert all(f"\n{row} " in done.stdout for row in ("Form", "Memory", "Disk", "Time"))
    assert os.listdir() == [iris]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--out", "mine.zarr", "--overwrite"), "not an rmtdist result"),
        (("--out", "iris.csv", "--overwrite"), "not an rmtdist result"),
        (("--plot", "a.doc"), "End the name in .png"),
        (("--memory", "50MB"), "too small"),
        (("--scheduler", "many"), "Unknown scheduler"),
        (("--kernel", "cosine"), "kernel must be one of"),
        (("--labels", "colour"), "colour"),
    ],
)
def test_bad_input_gives_one_message_and_touches_nothing(command, iris, words, message):
    Path("mine.zarr").mkdir()
    Path("mine.zarr/notes.txt").write_text("keep")
    before = {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    done = command("cluster", iris, "-k", 3, *words)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}


def test_example_never_replaces_another_file(command, iris):
    assert command("example", "iris", iris).exit_code == 0
    assert command("example", "wine", iris).exit_code == 2


def test_help_loads_no_numerical_library():
    code = "import sys, rmtdist.cli; print(*{'numpy', 'dask', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


@pytest.mark.full
def test_the_peak_stays_within_the_budget(measured_command, tmp_path):
    data, truth = make_blobs(20_000, 64, centers=2, random_state=0)
    np.savez(tmp_path / "blobs.npz", data=data, truth=truth)
    line = "cluster", "blobs.npz", "--variable", "data", "--labels", "truth", "-k", 2
    done = measured_command(*line, "--kernel", "rbf", "--memory", "800MB", "--json")
    assert json.loads(done.stdout)["error"] == 0
    assert done.peak < 800e6


@pytest.mark.full
@pytest.mark.parametrize("fault", ["interrupt", "full disk"])
def test_a_fault_leaves_one_message_no_panels_and_the_earlier_result(tmp_path, fault):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((25_000, 300), np.float32))
    earlier = rd.cluster(np.eye(4), 2)
    rd.save_results(earlier, tmp_path / "out.zarr")
    line = "cluster x.npy -k 5 --kernel rbf --form on-disk --out out.zarr --overwrite"
    limit = 30_000_000 if fault == "full disk" else resource.RLIM_INFINITY
    process = psutil.Popen(
        RMTDIST + line.split(),
        cwd=tmp_path,
        env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    if fault == "interrupt":
        while process.poll() is None and process.io_counters().write_chars < 30_000_000:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    message = process.communicate()[1]
    status, words = (130, "Interrupted.") if fault == "interrupt" else (1, "scratch disk")
    assert (process.returncode, message.count("\n")) == (status, 1), message
    assert words in message
    assert not list(scratch.iterdir())
    assert np.array_equal(rd.open_results(tmp_path / "out.zarr").label, earlier.label)
