"""Run tasks through ``dask.delayed``, on the current client or on Dask's threads."""

import itertools
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.threaded
from dask.callbacks import Callback
from dask.delayed import Delayed

from rmtdist.errors import ComputationError
from rmtdist.runtime.progress import Advance, stage
from rmtdist.runtime.scheduler import RollCall, current_client, local_threads, lost_scheduler
from rmtdist.runtime.threads import single_threaded_blas

_TASKS_PER_THREAD_IN_A_WAVE = 8
_FUTURES_AWAITED_AT_ONCE = 5000
_SECONDS_BETWEEN_LOOKS = 1.0


@dataclass(frozen=True)
class Task:
    """A pure call. ``inputs`` may be ``Delayed``, or values that `persist` returned.

    Bind every other argument into ``function`` (``functools.partial``): Dask searches the inputs
    for lazy values, which is slow for anything but arrays.
    """

    function: Callable[..., Any]
    inputs: tuple[Any, ...] = ()
    place: str | None = None
    """The worker that should run it. Another one does if that worker is lost."""


def compute(tasks: Sequence[Task], *, title: str = "Working", local: bool = False) -> list[Any]:
    """Every task's result, in order. ``local`` keeps tasks on this process's data off a cluster."""
    with stage(title, len(tasks)) as advance:
        return _run(tasks, advance, local=local, fetch=True)


def stream(
    tasks: Sequence[Task], *, title: str, wave: int | None = None, local: bool = False
) -> Iterator[Any]:
    """Results in order, with at most ``wave`` of them in memory at once."""
    client = None if local else current_client()
    threads = sum(client.nthreads().values()) if client else local_threads()
    wave = wave or _TASKS_PER_THREAD_IN_A_WAVE * max(threads, 1)
    with stage(title, len(tasks)) as advance:
        for start in range(0, len(tasks), wave):
            yield from _run(tasks[start : start + wave], advance, local=local, fetch=True)


def persist(tasks: Sequence[Task], *, title: str, wave: int | None = None) -> list[Any]:
    """Run tasks and leave the results where they are, to be the inputs of later tasks.

    On a cluster these are futures, which Dask computes again if their worker is lost.
    """
    if current_client() is None:
        return list(stream(tasks, title=title, wave=wave or max(len(tasks), 1)))
    with stage(title, len(tasks)) as advance:
        return _run(tasks, advance, local=False, fetch=False)


def places_of(persisted: Sequence[Any]) -> list[str | None]:
    """The worker that holds each persisted result, or None if it is here or being rebuilt."""
    client = current_client()
    if client is None or not persisted:
        return [None] * len(persisted)
    holders = client.who_has(list(persisted))
    return [min(holders.get(future.key) or [], default=None) for future in persisted]


def _run(tasks: Sequence[Task], advance: Advance, *, local: bool, fetch: bool) -> list[Any]:
    client = None if local else current_client()
    if client is not None:
        return _run_on_cluster(client, tasks, advance, fetch=fetch)
    threads = local_threads()
    lazy = any(isinstance(value, Delayed) for task in tasks for value in task.inputs)
    with single_threaded_blas():
        if not lazy and (threads == 1 or len(tasks) == 1):
            results = []
            for task in tasks:
                results.append(task.function(*task.inputs))
                advance()
            return results
        graph = _as_delayed(tasks, here=True)
        keys = {node.key for node in graph}
        report = Callback(posttask=lambda key, *_: advance() if key in keys else None)
        # Given a scheduler's name, Dask imports distributed, which outlasts a small job.
        scheduler = dask.threaded.get if threads > 1 else dask.get
        return list(dask.compute(*graph, scheduler=scheduler, callbacks=[report._callback]))


def _run_on_cluster(
    client: Any, tasks: Sequence[Task], advance: Advance, *, fetch: bool
) -> list[Any]:
    from distributed import KilledWorker

    graph = _as_delayed(tasks, here=False)
    futures: list[Any] = [None] * len(tasks)
    order = sorted(range(len(tasks)), key=lambda index: tasks[index].place or "")
    with warnings.catch_warnings():
        # Data sent inside the graph outlives a lost worker, which scattered data does not.
        warnings.filterwarnings("ignore", message="Sending large graph")
        for place, group in itertools.groupby(order, lambda index: tasks[index].place):
            indices = list(group)
            pin = {"workers": [place], "allow_other_workers": True} if place else {}
            submitted = client.compute([graph[index] for index in indices], **pin)
            for index, future in zip(indices, submitted, strict=True):
                futures[index] = future
    try:
        _await(client, futures, advance)
        return client.gather(futures) if fetch else futures
    except KilledWorker as error:
        raise ComputationError(
            "One task killed every worker that ran it, most likely by exceeding the worker's "
            "memory limit. Give the workers more memory, or set a smaller memory budget."
        ) from error
    except CancelledError as error:
        raise lost_scheduler(error) from error


def _await(client: Any, futures: list[Any], advance: Advance) -> None:
    """Wait for all, but not past a failure, nor for a cluster that has no one left to work."""
    from distributed import wait

    roll = RollCall(client)
    while futures:
        try:
            wait(futures[:_FUTURES_AWAITED_AT_ONCE], timeout=_SECONDS_BETWEEN_LOOKS)
        except TimeoutError:
            roll.call()
        for future in futures:
            if future.status in ("error", "cancelled"):
                future.result()
        left = [future for future in futures if future.status != "finished"]
        advance(len(futures) - len(left))
        futures = left


def _as_delayed(tasks: Sequence[Task], *, here: bool) -> list[Delayed]:
    batch = uuid.uuid4().hex
    graph = []
    for index, task in enumerate(tasks):
        function, inputs = task.function, task.inputs
        if not here:
            function = partial(_on_worker, task.function)
        elif not any(isinstance(value, Delayed) for value in inputs):
            function, inputs = partial(function, *inputs), ()
        # Of equal tasks Dask starts the highest key first. Callers put their long tasks first.
        key = f"rmtdist-{batch}-{len(tasks) - index:08d}"
        graph.append(dask.delayed(function, name="rmtdist")(*inputs, dask_key_name=key))
    return graph


def _on_worker(function: Callable[..., Any], *inputs: Any) -> Any:
    with single_threaded_blas():
        return function(*inputs)
