"""Workflows on a real Slurm, which the tests start."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, Security

import rmtdist as rd
from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime.slurm import SlurmJobs, slurm_workers
from rmtdist.sweeps.workflow import load_workflows, run_workflow

CLUSTER = '[cluster]\njobs = 2\nmemory = "1GB"\ninterface = "lo"\nwait = 120\n'
CELL = """
import os, pathlib, time

def cell(rng, c, gate):
    job = os.environ.get("SLURM_JOB_ID")
    if job and c > 2:
        pathlib.Path(gate, job).touch()
        while not pathlib.Path(gate, "open").exists():
            time.sleep(0.05)
    return {"value": rng.standard_normal() * c}
"""


@pytest.fixture(autouse=True)
def _logs_go_to_the_test_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.full
def test_a_sweep_outlives_its_cancelled_jobs_and_equals_the_local_one(slurm, tmp_path, until):
    gate = tmp_path / "gate"
    gate.mkdir()
    Path("cell.py").write_text(CELL)
    Path("sweep.toml").write_text(
        f'cell = "cell.py:cell"\nstore = "slurm.zarr"\nrepeats = 5\nfixed.gate = "{gate}"\n'
        f"grid.c = [1, 2, 3, 4]\n{CLUSTER}"
    )
    command = [sys.executable, "-m", "rmtdist", "run", "sweep.toml", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        try:
            until(lambda: any(gate.iterdir()), "a job to be midway")
            first = set(slurm("squeue", "-h", "-o", "%i"))
            slurm("scancel", *first)
            until(lambda: {job.name for job in gate.iterdir()} - first, "another job")
            (gate / "open").touch()
            printed = run.communicate(timeout=120)[0]
        finally:
            run.kill()
    assert run.returncode == 0, printed
    assert len(first) == 2
    until(lambda: not slurm("squeue", "-h"), "the jobs to be ended")

    local = [*command, "--scheduler", "threads", "--set", "store=local.zarr"]
    assert json.loads(subprocess.check_output(local))[0]["computed"] == 20
    found, expected = rd.open_results("slurm.zarr"), rd.open_results("local.zarr")
    np.testing.assert_array_equal(found.value, expected.value)

    assert list(tmp_path.glob("slurm-*.out"))
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"PRIVATE KEY" in content for content in [printed, *written])


@pytest.mark.full
def test_out_of_core_clustering_on_a_cluster_that_strangers_cannot_join(slurm, monkeypatch):
    rng = np.random.default_rng(0)
    np.save("X.npy", rng.standard_normal((3000, 40)) + 1.5 * rng.integers(0, 3, (3000, 1)))
    Path("cluster.toml").write_text(
        'method = "cluster"\nstore = "out.zarr"\ninputs.data = "X.npy"\n'
        f'options = {{ k = 3, form = "on disk" }}\n{CLUSTER}'
    )
    expected = rd.cluster("X.npy", 3, kernel="rbf")
    (job,) = load_workflows(["cluster.toml"])
    with job.own_workers() as client:
        found, address = job.compute(), client.scheduler.address
        workers = client.run(lambda: psutil.Process().net_connections("inet"))
        assert len(workers) == 2
        assert all(name.startswith("tls://") for name in [address, *workers])
        assert {each.laddr.ip for sockets in workers.values() for each in sockets} == {"127.0.0.1"}

        # This one trusts the scheduler, so it is the scheduler that turns it away.
        own = client.security
        stranger = Security.temporary()
        stranger.tls_ca_file = own.tls_ca_file
        for where, security in [(address, stranger), (address.replace("tls", "tcp"), None)]:
            with pytest.raises(OSError, match=r"Timed out|closed|SSL"):
                Client(where, security=security, timeout=1, set_as_default=False)

        status = [sys.executable, "-m", "rmtdist", "spectrum", "X.npy", "--scheduler", address]
        refused = subprocess.run(status, capture_output=True, text=True)
        assert refused.returncode == 2
        assert "distributed.comm.tls" in refused.stderr
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", own.tls_ca_file)
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT", own.tls_client_cert)
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY", own.tls_client_key)
        subprocess.run(status, check=True)
    assert found.attrs["form"] == "on disk"
    np.testing.assert_array_equal(found.label, expected.label)
    np.testing.assert_allclose(found.eigenvalue, expected.eigenvalue, rtol=1e-5)
    assert run_workflow("cluster.toml").computed == 0


@pytest.mark.full
def test_jobs_that_cannot_run_end_the_wait(slurm):
    unknown = SlurmJobs(memory="1GB", interface="lo", queue="nowhere")
    with pytest.raises(InputError, match=r"Slurm refuses.*partition"), slurm_workers(unknown):
        pass
    broken = SlurmJobs(memory="1GB", interface="lo", setup=["exit 1"])
    with pytest.raises(ComputationError, match="ended before"), slurm_workers(broken):
        pass


@pytest.mark.parametrize(
    ("line", "blamed"),
    [('queue = "a b"', "queue"), ('walltime = "soon"', "walltime"), ("job = 2", "job")],
)
def test_a_bad_cluster_table_is_refused_on_reading(line, blamed):
    Path("bad.toml").write_text(f'method = "spectrum"\nstore = "a.zarr"\n{CLUSTER}{line}\n')
    with pytest.raises(InputError, match=blamed):
        load_workflows(["bad.toml"])
