import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer

from rmtdist.cli.app import app

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def deploy():
    return ROOT / "deploy"


@pytest.fixture(scope="session")
def program():
    """Find a program, or skip the test. `.ci/run` puts Kubernetes in .tools/kubernetes."""
    folders = [Path(sys.executable).parent, ROOT / ".tools/kubernetes/bin", os.environ["PATH"]]

    def find(name):
        found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
        return found or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def parse():
    """Parse a command with the real command line of rmtdist or Dask, without running it."""

    def parsed(name, command, *arguments):
        if name == "dask":
            from distributed.cli import dask_scheduler, dask_worker

            commands = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
        else:
            assert Path(name).name == "rmtdist"
            commands = typer.main.get_command(app).commands
        return commands[command].make_context(command, list(arguments)).params

    return parsed


class Servers(ExitStack):
    """Processes on loopback, each killed on the way out."""

    def __init__(self, folder):
        super().__init__()
        self.log = folder / "servers.log"
        self.processes = []

    def start(self, *words, **options):
        log = self.enter_context(self.log.open("ab"))
        process = subprocess.Popen(list(map(str, words)), stdout=log, stderr=log, **options)
        self.callback(process.wait)
        self.callback(process.kill)
        self.processes.append(process)

    def wait_until(self, ready):
        deadline = time.monotonic() + 120
        while not ready():
            alive = all(process.poll() is None for process in self.processes)
            assert alive, self.log.read_text()[-3000:]
            assert time.monotonic() < deadline, self.log.read_text()[-3000:]
            time.sleep(0.2)

    @staticmethod
    def free_ports(count):
        with ExitStack() as stack:
            held = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
            ]
            return [each.getsockname()[1] for each in held]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("servers")) as running:
        yield running
