"""Real clusters on this machine: Slurm, and hosts in network namespaces of their own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager

import pytest


def require(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    if missing or os.geteuid() != 0:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs {', '.join(missing) or 'root'}")


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


@pytest.fixture
def until():
    return wait_until


@contextmanager
def running(command, log):
    with open(log, "ab") as out:
        process = subprocess.Popen(command, stdout=out, stderr=out, start_new_session=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """One node with two cores, on loopback."""
    require("slurmctld", "slurmd", "sbatch", "munged", "mungekey")
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().split(".")[0]
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser=root
        AuthType=auth/munge
        AuthInfo=socket={folder}/munge.sock
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        SelectType=select/cons_tres
        SelectTypeParameters=CR_Core
        SchedulerParameters=batch_sched_delay=0,sched_interval=1
        SlurmdParameters=config_overrides
        ReturnToService=2
        KillWait=2
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
        PartitionName=debug Nodes=ALL Default=YES State=UP
        """.replace("        ", "")
    )
    subprocess.run(["mungekey", "-c", "-k", folder / "munge.key"], check=True)
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]

    def ask(*command):
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "SLURM_CONF", str(folder / "slurm.conf")
        )
        # Forced, since pytest's folders are private and munged wants its socket open to all.
        munged = ["munged", "-F", "--force", f"--socket={folder}/munge.sock", *files]
        stack.enter_context(running(munged, folder / "log"))
        wait_until((folder / "munge.sock").exists, "munged")
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(running([daemon, "-D"], folder / "log"))
        wait_until(lambda: ask("sinfo", "-h", "-o", "%t") == ["idle"], "an idle node", 40)
        yield ask
        ask("scancel", "--partition=debug")
        wait_until(lambda: not ask("squeue", "-h"), "the jobs to end")


class Hosts:
    """A scheduler's host and two workers' hosts, joined by a bridge and to nothing else.

    The driver runs beside the scheduler. Each worker sees its own folder in place of ``private``,
    which hides the driver's files and the other worker's, and sees no other host's processes.
    """

    scheduler = "tcp://10.77.0.1:8786"

    def __init__(self, folder, stack):
        self.folder, self.private, self._stack = folder, folder / "private", stack
        self.private.mkdir()
        self.names = [f"rmtdist-{uuid.uuid4().hex[:8]}-{index}" for index in range(3)]
        hub = self.names[0]
        for name in self.names:
            self._ip(f"netns add {name}")
            stack.callback(self._ip, f"netns delete {name}")
            self._ip(f"-n {name} link set lo up")
        self._ip(f"-n {hub} link add hub up type bridge")
        self._ip(f"-n {hub} address add 10.77.0.1/24 dev hub")
        for index, name in enumerate(self.names[1:], 2):
            self._ip(f"-n {hub} link add to{index} type veth peer name wire netns {name}")
            self._ip(f"-n {hub} link set to{index} master hub up")
            self._ip(f"-n {name} address add 10.77.0.{index}/24 dev wire")
            self._ip(f"-n {name} link set wire up")
        self._start(0, *self._dask("scheduler"), "--host", "10.77.0.1")

    def start_worker(self, index, memory):
        own = self.folder / f"worker-{index}"
        own.mkdir()
        hide = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c"]
        hide += ['mount --bind "$1" "$2" && shift 2 && exec "$@"', "-", own, self.private]
        options = f"--interface wire --nthreads 1 --memory-limit {memory} --name {index}".split()
        worker = [*self._dask("worker"), self.scheduler, "--local-directory", self.private]
        self._start(index, *hide, *worker, *options)

    def on_hub(self, *command):
        return ["ip", "netns", "exec", self.names[0], *map(str, command)]

    def _start(self, index, *command):
        inside = ["ip", "netns", "exec", self.names[index], *command]
        self._stack.enter_context(running(inside, self.folder / f"log-{index}"))

    @staticmethod
    def _dask(role):
        module = f"distributed.cli.dask_{role}"
        return [sys.executable, "-m", module, "--dashboard-address", "127.0.0.1:0"]

    @staticmethod
    def _ip(arguments):
        subprocess.run(["ip", *arguments.split()], check=True)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    require("ip", "unshare", "mount")
    folder = tmp_path_factory.mktemp("hosts")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder / "private", ignore_errors=True)
        yield Hosts(folder, stack)
