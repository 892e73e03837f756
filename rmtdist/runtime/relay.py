"""Data for workers that may share no disk with the driver.

A task carries only a `Handle`. Its worker makes the read itself if it sees the very files that the
driver sees. Otherwise it asks the driver, through the scheduler, for that one piece. A task that is
run again asks again, so a lost worker loses nothing, and the driver opens no port.
"""

import ctypes
import io
import os
import pickle
import queue
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import cloudpickle
import numpy as np

from rmtdist.errors import ComputationError, RmtdistError
from rmtdist.runtime.scheduler import current_client, seconds_to_wait

PIECES_AT_ONCE = 2
"""How many pieces the driver reads and sends at a time."""

_MOST_BYTES_OF_TABLES = 1_000_000
_BYTES_IN_A_LARGE_BLOCK = 4_000_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SECONDS_KEPT_UNUSED = 1800.0
_SECONDS_BETWEEN_CLEARINGS = 60.0

Stamps = dict[str, tuple[int, int] | None]


class Handle:
    """What a `Relay` is once it has been sent to a worker."""

    def __init__(self, topic: str, name: str) -> None:
        self.topic, self.name = topic, name

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self.topic, self.name)

    def __call__(self, *arguments: Any) -> Any:
        if (relay := _RELAYS.get(self.name)) is not None:
            return relay.read(*arguments)
        if read := self.kept("reader", self._own_reader):
            try:
                return read(*arguments)
            except Exception:  # such as a bucket without credentials; the driver has the last word
                _SHELVES[self.name].items["reader"] = None
        return self._ask(arguments)

    def kept(self, key: Any, make: Callable[[], Any]) -> Any:
        """``make()``, once in each worker. It is dropped with the relay, or when long unused."""
        _start_clearing()
        shelf = _SHELVES.setdefault(self.name, _Shelf())
        with shelf.locks.setdefault(key, threading.Lock()):
            shelf.used = time.monotonic()
            if key not in shelf.items:
                shelf.items[key] = make()
            return shelf.items[key]

    def _own_reader(self) -> Callable[..., Any] | None:
        stamps, pickled = self._ask(None) or ({}, None)
        if pickled and all(stamp_of(path) == stamp for path, stamp in stamps.items()):
            with suppress(Exception):
                return pickle.loads(pickled)
        return None

    def _ask(self, arguments: tuple[Any, ...] | None) -> Any:
        from distributed import get_worker

        worker, ticket = get_worker(), uuid.uuid4().hex
        answers = _WAITING[ticket] = queue.Queue()
        request = {"name": self.name, "ticket": ticket, "arguments": pickle.dumps(arguments)}
        try:
            worker.log_event(self.topic, request | {"asker": worker.address})
            answer = answers.get(timeout=seconds_to_wait())
        except queue.Empty:
            raise ComputationError(
                f"A worker waited {seconds_to_wait():.0f} s for data from the driver. Put the data "
                "where the workers can read them, or raise DASK_RMTDIST__WAIT on the workers."
            ) from None
        finally:
            del _WAITING[ticket]
        if isinstance(answer, RmtdistError):
            raise answer
        return answer


class Relay(Handle):
    """``read``, for the current client's workers to call for as long as this object lives.

    ``held`` says that ``read`` takes from this process's memory, so it is never sent to a worker.
    """

    def __init__(self, read: Callable[..., Any], *, held: bool = False) -> None:
        client = current_client()
        server = _SERVERS.get(client) or _SERVERS.setdefault(client, _Server(client))
        super().__init__(server.topic, uuid.uuid4().hex)
        self.read, self.portable = read, None if held else _portable(read)
        _RELAYS[self.name] = self
        weakref.finalize(self, server.orders.put, (self.name, None))


class _Server:
    """Answers one client's workers."""

    def __init__(self, client: Any) -> None:
        self.topic = f"rmtdist-relay-{uuid.uuid4().hex}"
        # Finalizers put into it at any moment, which only this kind of queue allows.
        self.orders: queue.SimpleQueue[Any] = queue.SimpleQueue()
        orders = self.orders
        client.subscribe_topic(self.topic, lambda event: orders.put((event[1]["name"], event[1])))
        for _ in range(PIECES_AT_ONCE):
            threading.Thread(target=_serve, args=(weakref.ref(client), orders), daemon=True).start()
            weakref.finalize(client, orders.put, None)


def _serve(client: Callable[[], Any], orders: queue.SimpleQueue[Any]) -> None:
    for name, request in iter(orders.get, None):
        with suppress(Exception):  # the worker or the client has gone, and no one is waiting
            if request is None:
                _forget(name)
                client().run(_forget, name, on_error="ignore")
            else:
                send = partial(client().run, _deliver, workers=[request["asker"]])
                send(request["ticket"], _answer(name, request["arguments"]))


def _answer(name: str, pickled: bytes) -> Any:
    try:
        relay, arguments = _RELAYS[name], pickle.loads(pickled)
        if arguments is None:
            return relay.portable
        _return_large_blocks()
        return relay.read(*arguments)
    except RmtdistError as error:
        return error
    except Exception as error:
        return ComputationError(
            f"The driver could not read the data for a worker ({type(error).__name__}: {error}). "
            "They must stay open and unchanged while in use."
        )


@cache
def _return_large_blocks() -> None:
    """glibc keeps what each thread has freed, so the pieces' copies would fill the budget."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, _BYTES_IN_A_LARGE_BLOCK)


class _Surveyor(cloudpickle.Pickler):
    """Pickles a reader, noting each local path in it. Gives up on one that holds its table."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.stamps: Stamps = {}
        self._table_bytes = 0

    def persistent_id(self, value: Any) -> None:
        if isinstance(value, str | os.PathLike):
            path = os.fsdecode(value).removeprefix("file://")
            if path not in self.stamps:
                self.stamps[path] = stamp_of(path) if path.strip(os.sep + ".") else None
        elif isinstance(value, np.ndarray) and value.ndim > 1:
            self._table_bytes += value.nbytes
            if self._table_bytes > _MOST_BYTES_OF_TABLES:
                raise pickle.PicklingError


def _portable(read: Callable[..., Any]) -> tuple[Stamps, bytes] | None:
    surveyor = _Surveyor(file := io.BytesIO())
    try:
        surveyor.dump(read)
    except Exception:
        return None
    return {path: stamp for path, stamp in surveyor.stamps.items() if stamp}, file.getvalue()


def stamp_of(path: str) -> tuple[int, int] | None:
    """Tells a shared file from another that a worker happens to have at the same path."""
    try:
        state = os.stat(path)
    except OSError, ValueError:
        return None
    return state.st_size, state.st_mtime_ns


@dataclass
class _Shelf:
    items: dict[Any, Any] = field(default_factory=dict)
    locks: dict[Any, threading.Lock] = field(default_factory=dict)
    used: float = field(default_factory=time.monotonic)


def _deliver(ticket: str, answer: Any) -> None:
    if (answers := _WAITING.get(ticket)) is not None:
        answers.put(answer)


def _forget(name: str) -> None:
    _SHELVES.pop(name, None)


@cache
def _start_clearing() -> None:
    """A driver that is killed cannot tell its workers to let go."""

    def clear() -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_CLEARINGS)
            oldest = time.monotonic() - _SECONDS_KEPT_UNUSED
            for name in [name for name, shelf in _SHELVES.copy().items() if shelf.used < oldest]:
                _forget(name)

    threading.Thread(target=clear, daemon=True).start()


_RELAYS: weakref.WeakValueDictionary[str, Relay] = weakref.WeakValueDictionary()
_SERVERS: weakref.WeakKeyDictionary[Any, _Server] = weakref.WeakKeyDictionary()
_SHELVES: dict[str, _Shelf] = {}
_WAITING: dict[str, queue.Queue[Any]] = {}
