"""Which scheduler runs the work: the current ``distributed.Client``, or else Dask's threads."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import dask
from dask.system import CPU_COUNT

from rmtdist.errors import InputError
from rmtdist.runtime.threads import tasks_sharing_process

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_FOR_FIRST_WORKER = 600
_SECONDS_TO_CONNECT = 10


@dataclass(frozen=True)
class Crew:
    """The threads that will run tasks, and the processes that hold them."""

    places: tuple[str | None, ...]
    """One entry a thread: its worker's address, or None in this process."""
    worker_memory: int | None = None
    """The smallest memory limit among the workers."""

    @property
    def threads(self) -> int:
        return len(self.places)

    @property
    def processes(self) -> int:
        return len(set(self.places))

    @property
    def remote(self) -> bool:
        return self.places[0] is not None


def current_client() -> "Client | None":
    """The client to submit to. Inside a task there is none: waiting on it could deadlock."""
    # Without the import there can be no client, and the import is slow.
    distributed = sys.modules.get("distributed")
    if distributed is None or tasks_sharing_process():
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


def local_threads() -> int:
    """How many threads this process may keep busy. Dask's ``num_workers`` setting limits it."""
    return 1 if tasks_sharing_process() else dask.config.get("num_workers", None) or CPU_COUNT


def current_crew() -> Crew:
    """The threads at hand now. A cluster with no worker yet is waited for."""
    client = current_client()
    if client is None:
        return Crew((None,) * local_threads())
    workers = client.scheduler_info(n_workers=-1)["workers"]
    if not workers:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_FIRST_WORKER)
        return current_crew()
    places = tuple(name for name in sorted(workers) for _ in range(workers[name]["nthreads"]))
    limits = [worker["memory_limit"] for worker in workers.values() if worker["memory_limit"]]
    return Crew(places, min(limits, default=None))


@contextmanager
def using_scheduler(scheduler: str | int = "threads") -> Iterator[None]:
    """Run the body on ``threads``, a number of local workers, an address or a scheduler file."""
    name = str(scheduler).strip()
    if name.lower() == "threads":
        yield
        return
    with ExitStack() as stack:
        if name.isdecimal():
            _start_local_workers(int(name), stack)
        else:
            stack.enter_context(_connect(name))
        yield


def _start_local_workers(count: int, stack: ExitStack) -> None:
    from distributed import Client, LocalCluster

    if not 1 <= count <= 8 * CPU_COUNT:
        raise InputError(
            f"Cannot start {count} local workers on {CPU_COUNT} cores. "
            f"Give a number from 1 to {8 * CPU_COUNT}."
        )
    # The nanny's default trim threshold makes every temporary array a round of page faults.
    untrimmed = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    stack.enter_context(dask.config.set(untrimmed))
    cluster = LocalCluster(
        n_workers=count,
        threads_per_worker=max(1, CPU_COUNT // count),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # left out, it listens on every interface
        silence_logs=logging.ERROR,
    )
    stack.enter_context(Client(stack.enter_context(cluster)))


def _connect(name: str) -> "Client":
    from distributed import Client

    is_file = Path(name).is_file()
    if not is_file and ":" not in name:
        raise InputError(
            f"Unknown scheduler {name!r}. Give 'threads', a number of local workers, "
            "an address such as tcp://host:8786, or a scheduler file."
        )
    try:
        where = {"scheduler_file": name} if is_file else {"address": name}
        return Client(**where, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the scheduler {name}: {error}") from error
