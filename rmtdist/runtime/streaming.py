"""A feed of delayed tasks, added while earlier ones run, whose results arrive as they complete."""

import contextvars
import queue
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import dask

from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime.scheduler import RollCall, current_client, local_threads
from rmtdist.runtime.threads import inside_task, single_threaded_blas, tasks_sharing_process

_SECONDS_BETWEEN_COUNTS = 1.0
_MEMORY = "rmtdist.memory"

_cap_lock = threading.Lock()
_caps: list[Any] = []


@dataclass(frozen=True)
class Arrival:
    """What became of one task. ``lost``: every worker that was given it died first."""

    argument: Any
    result: Any = None
    lost: bool = False


class Feed:
    """Calls ``function(argument)`` for each argument, on the current client or on threads.

    Each call runs under `inside_task`, with ``memory`` as the budget of its process.
    """

    def __init__(self, function: Callable[[Any], Any], *, memory: int | None = None) -> None:
        self._client = current_client()
        self._memory, self._limits = memory, ExitStack()
        # Not SimpleQueue: a signal that arrives near its timeout can leave it waiting for good.
        self._arrivals: queue.Queue[tuple[str, Any, BaseException | None]] = queue.Queue()
        self._running: dict[str, tuple[Any, Any]] = {}
        self._counted = time.monotonic()
        self.threads = self._threads_a_process = local_threads()
        self._function: Any = function
        self._original = function  # the relays in it serve only while it lives
        if self._client is not None:
            self._roll = RollCall(self._client)
            self._count_threads()
            self._function = self._ship(self._client, function)

    def __enter__(self) -> Feed:
        if self._client is None:
            # Held by this thread, not by the tasks: threadpoolctl lets only the thread that set
            # a limit lift it, and a task may be abandoned.
            self._limits.enter_context(single_threaded_blas())
            self._limits.enter_context(memory_cap(self._memory))
        return self

    def __exit__(self, *error: object) -> None:
        for _, future in self._running.values():
            if future is not None:
                future.release()
        self._running.clear()
        self._limits.close()

    def __len__(self) -> int:
        return len(self._running)

    @property
    def remote(self) -> bool:
        return self._client is not None

    def submit(self, argument: Any, *, among: int) -> None:
        """Start a call, one of at most ``among`` that will run at once."""
        key = f"rmtdist-feed-{uuid.uuid4().hex}"
        sharing = min(among, self._threads_a_process) * max(tasks_sharing_process(), 1)
        # The argument is bound, not passed: Dask would search it for lazy values.
        if self._client is None:
            task = dask.delayed(partial(self._function, argument), name="rmtdist")(
                dask_key_name=key
            )
            self._running[key] = argument, None
            with inside_task(sharing=sharing):  # the task's thread inherits this context
                self._collect(key, partial(task.compute, scheduler="synchronous", callbacks=()))
        else:
            call = partial(_call_on_worker, argument, sharing, self._memory)
            task = dask.delayed(call, name="rmtdist")(self._function, dask_key_name=key)
            future = self._client.compute(task)
            self._running[key] = argument, future
            future.add_done_callback(lambda done: self._collect(key, done.result))

    def take(self, *, timeout: float) -> Arrival | None:
        """The next task to end, or None if none does in ``timeout`` seconds."""
        if self._client is not None and time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
            self._count_threads()
        try:
            key, result, error = self._arrivals.get(timeout=timeout)
        except queue.Empty:
            return None
        argument, future = self._running.pop(key)
        if future is None:
            if error is not None:
                raise error
            return Arrival(argument, result)
        from distributed import KilledWorker

        future.release()
        if error is None or isinstance(error, KilledWorker):
            return Arrival(argument, result, lost=error is not None)
        raise ComputationError(
            f"The cluster could not run a task ({type(error).__name__}: {error}). Check that it "
            "is up, and that its workers can import the same code as this process."
        ) from error

    def _collect(self, key: str, wait: Callable[[], Any]) -> None:
        def deliver() -> None:
            try:
                self._arrivals.put((key, wait(), None))
            except BaseException as error:
                self._arrivals.put((key, None, error))

        # A pool's threads are joined at exit, so Ctrl-C would wait for the slowest task.
        threading.Thread(target=contextvars.copy_context().run, args=[deliver], daemon=True).start()

    def _count_threads(self) -> None:
        counts = [worker["nthreads"] for worker in self._roll.call().values()]
        self._counted = time.monotonic()
        self.threads, self._threads_a_process = max(sum(counts), 1), max(counts, default=1)

    @staticmethod
    def _ship(client: Any, function: Callable[[Any], Any]) -> Any:
        """Send the function once. As a task's result it outlives any worker that holds it."""
        try:
            pickled = cloudpickle.dumps(function)
        except Exception as error:
            raise InputError(
                f"The function or its arguments cannot be sent to workers ({error}). "
                "Open files and connections inside the function, or run on threads."
            ) from error
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            return client.submit(cloudpickle.loads, pickled, pure=False)


def _call_on_worker(
    argument: Any, sharing: int, memory: int | None, function: Callable[[Any], Any]
) -> Any:
    with inside_task(sharing=sharing), memory_cap(memory):
        return function(argument)


@contextmanager
def memory_cap(memory: int | None) -> Iterator[None]:
    """Set the default budget. Dask's settings are process-wide, and tasks end in any order."""
    if memory is None:
        yield
        return
    with _cap_lock:
        _caps.append(dask.config.set({_MEMORY: memory}))
    try:
        yield
    finally:
        with _cap_lock:
            _caps.pop().__exit__(None, None, None)  # the newest, so the oldest restores last
