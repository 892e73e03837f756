"""The systemd units, the Slurm script and the Dockerfile."""

import json
import os
import re
import shlex
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

import rmtdist as rd
from rmtdist.sweeps import DONE

pytestmark = pytest.mark.full

WAITING_CELL = """
import pathlib, time

def cell(rng, x):
    pathlib.Path("started").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
    return {"square": x**2}
"""


@pytest.mark.parametrize(
    ("right", "wrong"), [("", ""), ("ProtectSystem=", "ProtectSytem="), ("02:00:00", "25:00:00")]
)
def test_systemd_accepts_the_units_but_not_a_mistake(right, wrong, deploy, program, tmp_path):
    for unit in (deploy / "systemd").iterdir():
        text = unit.read_text().replace("/opt/rmtdist/bin/rmtdist", program("rmtdist"))
        (tmp_path / unit.name).write_text(text.replace(right, wrong))
    line = [program("systemd-analyze"), "verify", "--recursive-errors=no", *tmp_path.iterdir()]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode == 0) == (right == wrong), done.stderr


def test_the_service_runs_a_real_command(deploy, parse):
    (line,) = re.findall("^ExecStart=(.*)", (deploy / "systemd/rmtdist.service").read_text(), re.M)
    assert parse(*shlex.split(line))["memory"] == "4GB"


def test_the_dockerfile_names_what_exists(deploy, program):
    text = (deploy / "Dockerfile").read_text()
    sent = (deploy / "Dockerfile.dockerignore").read_text().split()
    for sources in re.findall(r"^COPY (\w.*) \S+$", text, re.M):
        for name in sources.split():
            assert (deploy.parent / name).exists()
            assert f"!{name}" in sent
    project = tomllib.loads((deploy.parent / "pyproject.toml").read_text())["project"]
    assert set(re.findall(r"--extra (\w+)", text)) <= project["optional-dependencies"].keys()
    (name,), words = map(json.loads, re.findall("^(?:ENTRYPOINT|CMD) (.*)", text, re.M))
    assert "Usage" in subprocess.check_output([program(name), *words], text=True)


def test_the_batch_script_requeues_at_its_time_limit_and_resumes(
    deploy, program, servers, tmp_path
):
    (tmp_path / "cell.py").write_text(WAITING_CELL)
    workflow = 'cell = "cell.py:cell"\nstore = "out.zarr"\nformats = []\ngrid.x = [1, 2, 3]'
    (tmp_path / "a study.toml").write_text(workflow)
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" >> asked\n')
    (tmp_path / "scontrol").chmod(0o755)
    folders = tmp_path, Path(program("rmtdist")).parent, os.environ["PATH"]
    job = {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_NODE": "2000"}
    options = {"env": os.environ | job | {"PATH": ":".join(map(str, folders))}, "cwd": tmp_path}
    script = [program("bash"), deploy / "slurm/run.sbatch"]

    with subprocess.Popen([*script, "a study.toml"], **options) as first:
        try:
            servers.wait_until(lambda: (tmp_path / "started").exists() or first.poll() is not None)
            first.send_signal(signal.SIGUSR1)
            assert first.wait(60) == 130
        finally:
            (tmp_path / "go").touch()
    assert subprocess.run([*script, "a study.toml"], **options).returncode == 0
    assert subprocess.run([*script, "missing.toml"], **options).returncode == 2
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    result = rd.open_results(tmp_path / "out.zarr")
    assert (result.status == DONE).all()
    assert result.square.values.ravel().tolist() == [1, 4, 9]
