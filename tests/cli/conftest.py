import subprocess
import sys
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from rmtdist.cli.app import app

# The peak is read inside the process: a child's ru_maxrss would include the parent it forked from.
MEASURED = """
import atexit, pathlib, sys
from rmtdist.cli import main
peak = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: peak.write_text(pathlib.Path("/proc/self/status").read_text()))
main()
"""


class Finished(NamedTuple):
    stdout: str
    peak: int


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(
        app, [str(word) for word in words], catch_exceptions=False
    )


@pytest.fixture
def measured_command(tmp_path):
    """Run the command in its own process, which must succeed, and read its peak resident size."""
    if sys.platform != "linux":
        pytest.skip("the peak is read from /proc")

    def run(*words):
        status = tmp_path / "status"
        line = [sys.executable, "-c", MEASURED, status, *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return Finished(done.stdout, 1024 * int(status.read_text().split("VmHWM:")[1].split()[0]))

    return run
