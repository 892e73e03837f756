"""Which scheduler runs the work: the current ``distributed.Client``, or else Dask's threads."""

import logging
import multiprocessing
import os
import signal
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
from dask.system import CPU_COUNT

from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime.threads import tasks_sharing_process

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_WITHOUT_WORKERS = 600
_SECONDS_TO_CONNECT = 10
_vetted: weakref.WeakKeyDictionary[Client, set[str]] = weakref.WeakKeyDictionary()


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


def current_client() -> Client | None:
    """The client to submit to. Inside a task there is none: waiting on it could deadlock."""
    # Without the import there can be no client, and the import is slow.
    distributed = sys.modules.get("distributed")
    if distributed is not None and not tasks_sharing_process() and current_worker() is None:
        with suppress(ValueError):
            return distributed.default_client()
    return None


def local_threads() -> int:
    """How many threads this process may keep busy. Dask's ``num_workers`` setting limits it."""
    return 1 if tasks_sharing_process() else dask.config.get("num_workers", None) or CPU_COUNT


def seconds_to_wait() -> float:
    """How long a cluster may make no headway possible: Dask's setting ``rmtdist.wait``."""
    return float(dask.config.get("rmtdist.wait", _SECONDS_WITHOUT_WORKERS))


class RollCall:
    """Lists a cluster's workers. Ends a wait that has no hope, and refuses other versions."""

    def __init__(self, client: Client) -> None:
        self._client, self._staffed = client, time.monotonic()

    def call(self) -> dict[str, dict[str, Any]]:
        try:
            workers = self._client.sync(
                self._client.scheduler.identity, n_workers=-1, callback_timeout=seconds_to_wait()
            )["workers"]
        except (OSError, RuntimeError, AttributeError) as error:
            raise lost_scheduler(error) from error
        vetted = _vetted.setdefault(self._client, set())
        if not vetted.issuperset(workers):
            vetted |= _refuse_other_versions(self._client)
            self._client.run(_die_quietly_on_interrupt, os.getpid(), on_error="ignore")
        if any(worker["status"] != "paused" for worker in workers.values()):
            self._staffed = time.monotonic()
        elif time.monotonic() - self._staffed > seconds_to_wait():
            state, cure = (
                ("with memory to spare ", "Give them more") if workers else ("", "Start some")
            )
            raise ComputationError(
                f"The cluster has had no worker {state}for {seconds_to_wait():.0f} s. "
                f"{cure}, then run again."
            )
        return workers


def _die_quietly_on_interrupt(driver: int) -> None:
    """Ctrl-C reaches the driver's own workers too, and each would print two tracebacks."""
    if getattr(multiprocessing.parent_process(), "pid", None) == driver:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def lost_scheduler(error: BaseException) -> ComputationError:
    return ComputationError(
        f"Lost the connection to the scheduler ({error}). Start it again, then the run."
    )


def _refuse_other_versions(client: Client) -> set[str]:
    """Returns the workers that were checked. The scheduler counts too: it unpickles the tasks."""
    found: Any = client.get_versions(packages=["rmtdist"])
    own = found["client"]["packages"]["rmtdist"]
    for name, other in {"the scheduler": found["scheduler"], **found["workers"]}.items():
        if (version := other["packages"].get("rmtdist")) != own:
            raise InputError(
                f"This is rmtdist {own}, but {name} has {version or 'none'}. "
                "Install the same version everywhere."
            )
    return set(found["workers"])


def current_worker() -> Any:
    """The Dask worker whose task this thread is running, if any."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def on_a_cluster(array: Any) -> bool:
    """Whether a Dask array is made of results that workers hold."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and bool(distributed.futures_of(array))


def current_crew() -> Crew:
    """The threads at hand now. A cluster with no worker yet is waited for."""
    client = current_client()
    if client is None:
        return Crew((None,) * local_threads())
    roll = RollCall(client)
    while not (workers := roll.call()):
        time.sleep(0.2)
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
            RollCall(stack.enter_context(_connect(name))).call()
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
    RollCall(stack.enter_context(Client(stack.enter_context(cluster)))).call()


def _connect(name: str) -> Client:
    from distributed import Client

    from rmtdist.runtime import tls

    tls.dask_setup()
    is_file = Path(name).is_file()
    if not is_file and ":" not in name:
        raise InputError(
            f"Unknown scheduler {name!r}. Give 'threads', a number of local workers, "
            "an address such as tcp://host:8786, or a scheduler file."
        )
    try:
        where = {"scheduler_file": name} if is_file else {"address": name}
        return Client(**where, timeout=_SECONDS_TO_CONNECT)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot reach the scheduler {name}: {str(error).rstrip('.')}. Check the address and, "
            "for TLS, Dask's settings under distributed.comm.tls."
        ) from error
