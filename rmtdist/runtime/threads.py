"""Thread limits. Dask supplies the parallelism, so BLAS gets one thread a task."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_holders = 0
_neighbours: ContextVar[int] = ContextVar("neighbours", default=0)


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be seen)

    return ThreadpoolController().select(user_api="blas")


def _change(limit: Callable[[], object]) -> None:
    """threadpoolctl obeys only the thread that set a limit, while it lives: use one that ends."""
    if threading.current_thread() is threading.main_thread():
        limit()
    else:
        with ThreadPoolExecutor(1) as passing:
            passing.submit(limit).result()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last holder out restores it."""
    global _holders
    with _lock:
        if _holders == 0:
            _change(lambda: _limits.enter_context(_controller().limit(limits=1)))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _change(_limits.close)


@contextmanager
def inside_task(*, sharing: int) -> Iterator[None]:
    """Mark the body as one of ``sharing`` tasks that run at once in this process.

    rmtdist calls made there run on the calling thread, with their share of the memory budget,
    so they can neither deadlock the scheduler nor oversubscribe the cores.
    """
    token = _neighbours.set(sharing)
    try:
        with single_threaded_blas():
            yield
    finally:
        _neighbours.reset(token)


def tasks_sharing_process() -> int:
    """How many tasks share this process with the caller, or 0 if the caller is not a task."""
    return _neighbours.get()
