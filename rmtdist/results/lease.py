"""The right to write one store on object storage, where nothing notices that a process has died.

A lease is a numbered series of objects, each made by a create-only put, and the highest is in
force. To take it, renew it or give it back is to create the next one, so of two runs that try at
once only one succeeds. It has lapsed when a run has watched it stand still for its whole term,
so clocks need not agree.
"""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask

from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime.progress import stage
from rmtdist.storage import RemotePath

_SECONDS = 30
_RENEWALS_A_TERM = 6


def workshop(store: RemotePath) -> RemotePath:
    """Where the lease and a draft lie: beside the store, as Zarr warns of unknown keys in it."""
    return store.with_name(f".rmtdist-{store.name}")


def busy(store: object) -> InputError:
    return InputError(
        f"Another run is writing to {store}. Wait for it to end, or use another store."
    )


@contextmanager
def leased(store: RemotePath) -> Iterator[Lease]:
    """Hold the store's lease, and renew it in the background."""
    lease, done = Lease(store), threading.Event()

    def keep() -> None:
        while not done.wait(lease.term / _RENEWALS_A_TERM):
            with suppress(OSError, ComputationError):  # the writer meets it at its next check
                lease.renew()

    lease.take()
    keeper = threading.Thread(target=keep, name="rmtdist-lease", daemon=True)
    keeper.start()
    try:
        yield lease
    finally:
        done.set()
        keeper.join()
        lease.give_back()


def is_leased(store: RemotePath) -> bool:
    """Whether a run seems to be writing. This alone compares clocks, and it decides nothing."""
    _, record = Lease(store).latest()
    return time.time() < record["time"] + record["term"]


class Lease:
    def __init__(self, store: RemotePath) -> None:
        self.store, self._folder = store, workshop(store) / "lease"
        self.term = dask.config.get("rmtdist.lease-seconds", _SECONDS)
        if not isinstance(self.term, int | float) or not 0 < self.term <= 86_400:
            raise InputError(
                f"rmtdist.lease-seconds must be above 0 and at most 86400, not {self.term!r}."
            )
        self._owner, self._lock = uuid.uuid4().hex, threading.Lock()
        self._number, self._held, self._renewed = 0, False, (0.0, 0.0)

    def latest(self) -> tuple[int, dict[str, Any]]:
        """The number and the record in force. A term of 0 means that the lease is free."""
        while numbers := self._numbers():
            if record := self._record(max(numbers)):  # or it was renewed just now
                return max(numbers), record
        return 0, {"time": 0, "term": 0}

    def take(self) -> None:
        """Take a lease that is free, or wait for one to lapse. One that is renewed is refused."""
        self._number, record = self.latest()
        if term := record["term"]:
            deadline = time.monotonic() + term
            with stage("Waiting for an earlier run's lease", term) as advance:
                while (left := deadline - time.monotonic()) > 0:
                    time.sleep(min(left, term / 30))
                    advance(term / 30)
                    number, record = self.latest()
                    if number != self._number:
                        if record["term"]:
                            raise busy(self.store)
                        self._number = number
                        break
        if not self._advance(self.term):
            raise busy(self.store)
        if (self._folder / str(self._number)).create(self._content(0)):
            raise InputError(
                f"The server of {self.store} ignores create-only puts (If-None-Match), so two "
                "runs could damage the store. Upgrade it, or use another place."
            )

    def renew(self) -> None:
        """Raises if another run has taken the lease."""
        with self._lock:
            if not (self._held and self._advance(self.term)):
                raise ComputationError(
                    f"This run lost its lease on {self.store} to another, and stopped without "
                    "writing more. What it had stored is safe. Run again when the other has ended."
                )

    def check(self) -> None:
        """Raises unless half a term is left for a write to arrive in. It seldom asks the server."""
        # The monotonic clock stops while a machine sleeps, and the other can be set back.
        age = max(time.monotonic() - self._renewed[0], time.time() - self._renewed[1])
        if not self._held or age > self.term / 2:
            self.renew()

    def give_back(self) -> None:
        with self._lock, suppress(OSError):  # then it lapses
            if self._held:
                self._advance(0)
            self._held = False

    def _advance(self, term: float) -> bool:
        began, number = (time.monotonic(), time.time()), self._number + 1
        if not (self._folder / str(number)).create(self._content(term)):
            self._held = self._record(number).get("owner") == self._owner
            if not self._held:
                return False
            self._number = number  # an earlier put did arrive, though its answer was lost
            return self._advance(term)
        # Old numbers are deleted, so a run that slept can create one again. It is not the highest.
        numbers = self._numbers()
        self._held = max(numbers, default=0) == number
        if self._held:
            self._number, self._renewed = number, began
            for old in numbers - {number}:
                (self._folder / str(old)).delete()
        return self._held

    def _content(self, term: float) -> bytes:
        return json.dumps({"owner": self._owner, "term": term, "time": time.time()}).encode()

    def _numbers(self) -> set[int]:
        return {int(name) for name in self._folder.names() if name.isdecimal()}

    def _record(self, number: int) -> dict[str, Any]:
        try:
            return json.loads((self._folder / str(number)).read_bytes())
        except FileNotFoundError:
            return {}
