"""A sweep from start to end: feed batches to the scheduler, and store them as they come back."""

import signal
import threading
import time
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dask
import numpy as np
import xarray as xr

from rmtdist.results.sweep_folder import sweep_folder
from rmtdist.results.sweep_layout import DONE, Piece
from rmtdist.results.sweep_writer import SweepWriter, writing_sweep
from rmtdist.runtime.memory import Budget, Memory, parse_size
from rmtdist.runtime.progress import stage
from rmtdist.runtime.streaming import Feed
from rmtdist.storage import Place
from rmtdist.sweeps.batch import batch_runner
from rmtdist.sweeps.identity import Identity
from rmtdist.sweeps.pacing import Pacer
from rmtdist.sweeps.study import Cell, Grid, Study

_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_OF_GRACE = 0.5
_SECONDS_BETWEEN_FLUSHES = (0.1, 2.0)
_WORK_PER_FLUSH = 20
_MOST_UNFLUSHED_BYTES = 16_000_000
_KILLED = (
    "KilledWorker: Every worker that ran this cell died, even when it ran alone. "
    "It may need more memory than a worker has."
)


class FailedCellsWarning(UserWarning):
    """Some cells of a sweep failed. Its ``status`` and ``failure`` say which, and why."""


def sweep(
    cell: Cell,
    *,
    grid: Grid,
    fixed: Mapping[str, Any] | None = None,
    repeats: int = 1,
    seed: int = 0,
    store: Place | None = None,
    memory: Memory = None,
    inputs: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    ignore_globals: Collection[str] = (),
) -> xr.Dataset:
    """Call ``cell(rng, **parameters)`` at every point of ``grid``, ``repeats`` times.

    The cell returns a dict of numbers, strings or arrays. The result has a dimension for each key
    of ``grid``, then ``repeat``. Its ``status`` is 1 where a cell is done and 2 where it failed,
    with the reason in ``failure``. A cell's ``rng`` depends on ``seed``, its grid values and its
    repeat alone.

    With ``store``, results go to that Zarr folder or URL as they come, and a later call computes
    only what is missing or failed. A store made with another function, seed, ``fixed`` or
    ``inputs`` (fingerprints of whatever else the cells read) is refused. So is a change in a global
    that the cell reads, unless ``ignore_globals`` names it. ``attrs`` are recorded and may change.
    The cells that run at once in a process share ``memory``.
    """
    study = Study.of(cell, grid, fixed, repeats, seed)
    path = None if store is None else sweep_folder(store)
    identity = Identity(study, path, inputs, attrs, ignore_globals)
    cap = memory_in_bytes(memory)
    if cap is not None:
        Budget.of(cap).require(2 * _MOST_UNFLUSHED_BYTES + 10 * study.cells, "the sweep")
    with (
        _deferred_interrupt() as stop,
        writing_sweep(path, study.axes, identity.attributes) as writer,
    ):
        if path is None:
            writer.room = Budget.of(cap).spare / 2  # the dataset is a second copy
        if len(cells := np.flatnonzero(writer.status() != DONE)):
            with Feed(batch_runner(study, inputs or {}), memory=cap) as feed:
                _drive(feed, cells, writer, stop)
        if stop.is_set():
            done = f"{np.count_nonzero(writer.status() == DONE):,} of {study.cells:,} cells"
            raise KeyboardInterrupt(
                f"{done} are stored. Run it again to resume."
                if path is not None
                else f"{done} were done. With store=, they would have been kept."
            )
        result = writer.dataset()
    if writer.failures:
        warnings.warn(
            f"{writer.failures.total():,} of {study.cells:,} cells failed. The result's `failure` "
            f"has each reason. The commonest is:\n{writer.failures.most_common(1)[0][0]}",
            FailedCellsWarning,
            stacklevel=2,
        )
    return result


def memory_in_bytes(memory: Memory) -> int | None:
    memory = dask.config.get("rmtdist.memory", None) if memory is None else memory
    return None if memory is None else parse_size(memory)


def _drive(feed: Feed, cells: np.ndarray, writer: SweepWriter, stop: threading.Event) -> None:
    pacer, buffer = Pacer(cells, remote=feed.remote), _Buffer(writer)

    def receive(timeout: float) -> int:
        if (arrival := feed.take(timeout=timeout)) is None:
            return 0
        batch, outcome = arrival.argument, arrival.result
        if not arrival.lost:
            pacer.finished(batch, outcome)
            buffer.add(outcome.pieces, outcome.seconds)
            if outcome.interrupted:
                stop.set()
            return outcome.count
        if guilty := pacer.lost(batch):
            buffer.add([Piece.failed(batch.cells, _KILLED)], 0.0)
        return int(guilty)

    try:
        with stage("Sweeping", len(cells)) as advance:
            while not stop.is_set() and writer.fault is None:
                while batch := pacer.next_batch(running=len(feed), threads=feed.threads):
                    feed.submit(batch, among=len(cells))
                if not len(feed):
                    break
                if buffer.is_due():
                    buffer.flush()
                failed = writer.failures.total()
                advance(receive(_SECONDS_BETWEEN_LOOKS), f"{failed:,} failed" if failed else "")
        deadline = time.monotonic() + _SECONDS_OF_GRACE
        while len(feed) and time.monotonic() < deadline:
            receive(_SECONDS_BETWEEN_LOOKS)
    finally:
        buffer.flush()
        writer.finish()


class _Buffer:
    """Holds finished cells just long enough that writing stays a small share of the time."""

    def __init__(self, writer: SweepWriter) -> None:
        self._writer = writer
        self._pieces: list[Piece] = []
        self._bytes, self._seconds, self._due = 0, 0.0, 0.0

    def add(self, pieces: list[Piece], seconds: float) -> None:
        self._pieces += pieces
        self._bytes += sum(piece.nbytes for piece in pieces)
        self._seconds += seconds

    def is_due(self) -> bool:
        return self._bytes > _MOST_UNFLUSHED_BYTES or time.monotonic() > self._due

    def flush(self) -> None:
        if not self._pieces:
            return
        pieces, seconds, began = self._pieces, self._seconds, time.monotonic()
        self._pieces, self._bytes, self._seconds = [], 0, 0.0
        self._writer.write(pieces, seconds=seconds)
        now = time.monotonic()
        self._due = now + float(np.clip(_WORK_PER_FLUSH * (now - began), *_SECONDS_BETWEEN_FLUSHES))


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag, so that it cannot cut a write short. A second one acts at once."""
    stop = threading.Event()
    usual = signal.default_int_handler
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not usual:
        yield stop
        return

    def note(*_: Any) -> None:
        signal.signal(signal.SIGINT, usual)
        stop.set()

    signal.signal(signal.SIGINT, note)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, usual)
    if stop.is_set():
        raise KeyboardInterrupt
