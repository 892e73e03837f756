"""Short work shows nothing. Long work shows a bar, a line in a notebook, or lines in a log."""

import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from datetime import timedelta

import dask

from rmtdist.runtime.threads import tasks_sharing_process

_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BETWEEN_UPDATES = 0.2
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
        self.title, self.total = title, total
        self.done, self.note = 0.0, ""
        self.began = self.last_shown = time.monotonic()
        self.show: Callable[[], None] = self._log
        self.pause = _SECONDS_BETWEEN_LINES
        self.displays = stack.enter_context(ExitStack())
        if "ipykernel" in sys.modules or sys.stderr.isatty():
            # By a timer, so that a long first step, such as compiling, is not silent.
            timer = threading.Timer(_SECONDS_BEFORE_BAR, copy_context().run, [self._open])
            timer.daemon = True
            timer.start()
            stack.callback(timer.join)
            stack.callback(timer.cancel)

    def advance(self, amount: float = 1, note: str = "") -> None:
        self.done += amount
        self.note = note
        if (now := time.monotonic()) - self.last_shown > self.pause:
            self.last_shown = now
            self.show()

    @property
    def status(self) -> str:
        elapsed = time.monotonic() - self.began
        if self.total and self.done:
            share = min(self.done / self.total, 1)
            timing = f"{share:.0%}, {timedelta(seconds=round(elapsed * (1 / share - 1)))} left"
        else:
            timing = f"{timedelta(seconds=round(elapsed))} so far" if self.done else "started"
        return f"{timing}, {self.note}" if self.note else timing

    def _log(self) -> None:
        print(f"{self.title}: {self.status}", file=sys.stderr, flush=True)

    def _open(self) -> None:
        self.show = self._open_line() if "ipykernel" in sys.modules else self._open_bar()
        self.pause = _SECONDS_BETWEEN_UPDATES

    def _open_line(self) -> Callable[[], None]:
        """One line of a cell's output that rewrites itself. Rich's bar would need ipywidgets."""
        display = importlib.import_module("IPython.display").display
        line = display({"text/plain": f"{self.title}: {self.status}"}, raw=True, display_id=True)
        self.displays.callback(line.update, {"text/plain": ""}, raw=True)
        return lambda: line.update({"text/plain": f"{self.title}: {self.status}"}, raw=True)

    def _open_bar(self) -> Callable[[], None]:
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
        task = bar.add_task(self.title, total=self.total, status=self.status)
        self.displays.enter_context(bar)
        return lambda: bar.update(task, completed=self.done, status=self.status)
