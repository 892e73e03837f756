"""Workers as Slurm jobs, for the length of one run, with TLS credentials made for that run."""

import logging
import os
import shlex
import shutil
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import Annotated, Any

import dask
from pydantic import Field, field_validator

from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime import tls
from rmtdist.runtime.memory import parse_size
from rmtdist.runtime.scheduler import current_crew
from rmtdist.schema import Table

_SECONDS_BETWEEN_LOOKS = (1.0, 30.0)
_SECONDS_FOR_A_COMMAND = 60
_SECONDS_FOR_THE_OTHER_JOBS = 30
_FAILED_STARTS_A_JOB = 2
_UNTRIMMED_BYTES = 32_000_000  # the nanny's 64 kB makes each temporary array a round of page faults

Name = Annotated[str, Field(pattern=r"^[\w.,:@+-]+$")]
Line = Annotated[str, Field(pattern=r"^[^\r\n]+$")]


class SlurmJobs(Table):
    """A workflow's ``[cluster]`` table. Each job is one worker process."""

    jobs: int = Field(default=1, ge=1)
    cores: int = Field(default=1, ge=1)
    memory: str
    walltime: Annotated[str, Field(pattern=r"^(\d+-)?\d+(:\d+){0,2}$")] = "01:00:00"
    queue: Name | None = None
    account: Name | None = None
    interface: Name | None = None
    scratch: Line | None = None
    directives: list[Line] = Field(default_factory=list)
    setup: list[str] = Field(default_factory=list)
    wait: float = Field(default=3600, gt=0)

    @field_validator("memory")
    @classmethod
    def _is_a_size(cls, memory: str) -> str:
        parse_size(memory)
        return memory


@contextmanager
def slurm_workers(wanted: SlurmJobs) -> Iterator[Any]:
    """Make a client of these jobs current. Jobs that end early are replaced, and all are ended."""
    if not (find_spec("dask_jobqueue") and find_spec("cryptography")):
        raise InputError("[cluster] needs the slurm extra. Install it: pip install '.[slurm]'.")
    if not shutil.which("sbatch"):
        raise InputError(
            "[cluster] needs Slurm, and there is no sbatch here. Run on a machine that can submit "
            "jobs, or give --scheduler threads."
        )
    from distributed import Client

    name = f"rmtdist-{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"rmtdist.wait": wanted.wait}))
        stack.callback(_cancel, name)  # also a job that was being submitted as the run ended
        cluster = stack.enter_context(_cluster(wanted, name))
        if (trial := _slurm("sbatch", "--test-only", script=cluster.job_script())).returncode:
            reason = " ".join(trial.stderr.split())
            raise InputError(f"Slurm refuses these jobs ({reason}). Correct [cluster].")
        client = stack.enter_context(Client(cluster))
        keeper = _Keeper(cluster, wanted.jobs, name)
        stack.callback(keeper.stop)
        keeper.wait_for_workers(wanted.wait)
        current_crew()  # refuses other versions
        yield client


def _cluster(wanted: SlurmJobs, name: str) -> Any:
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob
    from distributed import Security

    tls.dask_setup()
    security = Security.temporary()
    # Left to itself, dask-jobqueue writes the key to a folder that it takes to be shared.
    settings = {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": security.tls_ca_file,
        "distributed.comm.tls.worker.cert": security.tls_worker_cert,
        "distributed.comm.tls.worker.key": security.tls_worker_key,
        "rmtdist.wait": wanted.wait,
    }
    environment = os.environ | {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): str(value)
        for key, value in settings.items()
    }
    environment |= {"MALLOC_TRIM_THRESHOLD_": str(_UNTRIMMED_BYTES)}

    class Job(SLURMJob):
        async def _submit_job(self, script_filename: str) -> str:
            return await self._call(["sbatch", "--export=ALL", script_filename], env=environment)

    class Cluster(SLURMCluster):
        job_cls = Job

        def _get_worker_security(self, security: Any) -> None:
            return None

    loopback = "127.0.0.1:0"  # status pages have no TLS
    try:
        return Cluster(
            job_name=name,
            cores=wanted.cores,
            processes=1,
            memory=wanted.memory,
            walltime=wanted.walltime,
            queue=wanted.queue,
            account=wanted.account,
            interface=wanted.interface,
            local_directory=wanted.scratch and shlex.quote(wanted.scratch),
            job_extra_directives=wanted.directives,
            job_script_prologue=wanted.setup,
            protocol="tls://",
            security=security,
            scheduler_options={"dashboard_address": loopback},
            worker_extra_args=["--dashboard-address", loopback, "--preload", tls.__name__],
            silence_logs=logging.CRITICAL,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"Cannot start the scheduler ({error}). Correct [cluster].") from None


class _Keeper:
    """Replaces jobs that have ended. Dask's ``adapt`` misses those that end while queued."""

    def __init__(self, cluster: Any, jobs: int, name: str) -> None:
        self._cluster, self._jobs, self._name = cluster, jobs, name
        self._ended: list[str] = []
        self._stopping = threading.Event()
        cluster.scale(jobs=jobs)
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_SECONDS_FOR_A_COMMAND)

    def wait_for_workers(self, seconds: float) -> None:
        """Until one has come, and a little longer for the rest, as work is shared out only once."""
        deadline = time.monotonic() + seconds
        while not self._present:
            if len(self._ended) >= _FAILED_STARTS_A_JOB * self._jobs:
                raise ComputationError(
                    f"{len(self._ended)} Slurm jobs ended before their workers joined. The log of "
                    f"one, by default slurm-{self._ended[0]}.out, says why."
                )
            if time.monotonic() > deadline:
                raise ComputationError(
                    f"No Slurm job started in {seconds:.0f} s. Raise wait in [cluster], or ask "
                    "for smaller jobs."
                )
            time.sleep(0.1)
        deadline = time.monotonic() + _SECONDS_FOR_THE_OTHER_JOBS
        while self._present < self._jobs and time.monotonic() < deadline:
            time.sleep(0.1)

    @property
    def _present(self) -> int:
        return len(self._cluster.scheduler.workers)

    def _watch(self) -> None:
        shortest, longest = _SECONDS_BETWEEN_LOOKS
        pause = shortest
        while not self._stopping.wait(pause):
            if self._present >= self._jobs:
                pause = shortest
            else:  # Slurm is asked only while workers are missing, and ever less often
                pause = min(1.3 * pause, longest)
                with suppress(ComputationError, OSError, RuntimeError):  # it may answer next time
                    self._replace_ended()

    def _replace_ended(self) -> None:
        cluster = self._cluster
        submitted = {name: job.job_id for name, job in dict(cluster.workers).items() if job.job_id}
        listed = _slurm("squeue", "--noheader", "--format=%i", f"--name={self._name}")
        if listed.returncode == 0:
            ended = {
                name: job for name, job in submitted.items() if job not in listed.stdout.split()
            }
            self._ended += ended.values()
            cluster.sync(cluster.scale_down, list(ended))
            cluster.scale(jobs=self._jobs)


def _cancel(name: str) -> None:
    with suppress(ComputationError):  # workers end by themselves once the scheduler has gone
        _slurm("scancel", f"--name={name}")


def _slurm(*command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_SECONDS_FOR_A_COMMAND
        )
    except subprocess.TimeoutExpired:
        raise ComputationError(
            f"{command[0]} gave no answer in {_SECONDS_FOR_A_COMMAND} s. Check that Slurm is up."
        ) from None
