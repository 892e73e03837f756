"""Progress on stderr. Short work shows nothing; long work shows a bar, or lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import dask

from rmtdist.runtime.threads import tasks_sharing_process

_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BETWEEN_LINES = 30.0
_busy: ContextVar[bool] = ContextVar("busy", default=False)

Advance = Callable[..., None]


@contextmanager
def stage(title: str, total: float | None = None) -> Iterator[Advance]:
    """Report one stage of the work. Yields ``advance(amount=1, note="")``.

    Only the outermost stage shows. ``dask.config.set({"rmtdist.progress": False})`` hides all.
    """
    if _busy.get() or tasks_sharing_process() or not dask.config.get("rmtdist.progress", True):
        yield lambda amount=1, note="": None
        return
    token = _busy.set(True)
    try:
        with ExitStack() as stack:
            yield _Stage(title, total, stack).advance
    finally:
        _busy.reset(token)


class _Stage:
    def __init__(self, title: str, total: float | None, stack: ExitStack) -> None:
        self.title, self.total, self.stack = title, total, stack
        self.done = 0.0
        self.began = self.last_line = time.monotonic()
        self.interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.bar: Any = None

    def advance(self, amount: float = 1, note: str = "") -> None:
        self.done += amount
        now = time.monotonic()
        if self.interactive and now - self.began > _SECONDS_BEFORE_BAR:
            self.bar = self.bar or self._open_bar()
            self.bar.update(0, completed=self.done, status=self._status(now, note))
        elif not self.interactive and now - self.last_line > _SECONDS_BETWEEN_LINES:
            self.last_line = now
            print(f"{self.title}: {self._status(now, note)}", file=sys.stderr, flush=True)

    def _status(self, now: float, note: str) -> str:
        if not self.total or not self.done:
            return note
        left = timedelta(seconds=round((now - self.began) * max(self.total / self.done - 1, 0)))
        return f"{self.done / self.total:.0%}, {left} left" + (f", {note}" if note else "")

    def _open_bar(self) -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(self.title, total=self.total, status="")
        return self.stack.enter_context(bar)
