"""The memory budget: a cap on the peak resident size of each process."""

import math
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import dask
import psutil
from dask.utils import parse_bytes

from rmtdist.errors import InputError
from rmtdist.runtime.scheduler import Crew, current_crew
from rmtdist.runtime.threads import tasks_sharing_process

_IMPORTS = 400_000_000  # the libraries, once all are loaded and the loops compiled
_MARGIN = 80_000_000  # BLAS buffers, the compiler, and memory that the allocator keeps
_SHARE_OF_AVAILABLE = 0.8
_SHARE_OF_WORKER_LIMIT = 0.5  # Dask starts to spill at 0.6, and a cyclic scan then thrashes
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

Memory = str | int | float | None


def format_size(size: float) -> str:
    """A size in decimal units, as budgets are given."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= 0.9995 * scale:
            return f"{size / scale:.3g} {unit}" if size < 1e15 else f"{size / scale:,.0f} {unit}"
    return f"{size / 1e3:.3g} kB"


def parse_size(memory: str | int | float) -> int:
    try:
        size = parse_bytes(memory)
    except ValueError, AttributeError, OverflowError:
        size = 0
    if size <= 0:
        raise InputError(f"Cannot read {memory!r} as an amount of memory. Write it like '2GB'.")
    return size


@dataclass(frozen=True)
class Budget:
    """What a job may add to this process (``spare``), and to each that runs its tasks."""

    limit: int
    in_use: int
    spare: int
    worker_spare: int
    crew: Crew

    @classmethod
    def of(cls, memory: Memory = None) -> Budget:
        """The budget for a cap such as ``"2GB"``, or else for what the machine has available."""
        if memory is None:
            memory = dask.config.get("rmtdist.memory", None)
        resident = _process(os.getpid()).memory_info().rss
        in_use = max(resident + _MARGIN, _IMPORTS)
        limit = _default_limit(resident) if memory is None else parse_size(memory)
        spare = (limit - in_use) // max(tasks_sharing_process(), 1)
        crew = current_crew()
        worker_spare = spare
        if crew.remote:
            caps = [] if memory is None and crew.worker_memory else [limit - _IMPORTS]
            if crew.worker_memory:
                caps.append(int((crew.worker_memory - _IMPORTS) * _SHARE_OF_WORKER_LIMIT))
            worker_spare = min(caps)
        return cls(limit, in_use, spare, worker_spare, crew)

    def require(self, size: float, purpose: str, *, on_workers: bool = False) -> None:
        """Refuse a job that needs ``size`` more bytes than there are, before it starts."""
        if on_workers and self.crew.remote:
            if size > self.worker_spare:
                raise InputError(
                    f"Each worker can spare {format_size(max(self.worker_spare, 0))}, but "
                    f"{purpose} needs {format_size(size)}. Raise the memory budget, or the "
                    "workers' memory limit."
                )
        elif size > self.spare:
            enough = 1.05 * (self.in_use + size * max(tasks_sharing_process(), 1))
            raise InputError(
                f"A memory budget of {format_size(self.limit)} is too small: this process takes "
                f"about {format_size(self.in_use)} with its libraries, and {purpose} needs "
                f"{format_size(size)} more. Allow at least {format_size(enough)}."
            )


def _default_limit(resident: int) -> int:
    available = psutil.virtual_memory().available
    available = min(available, _container_limit() - resident)
    process = _process(os.getpid())
    if psutil.LINUX and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        available = min(available, cap - process.memory_info().vms)  # ulimit -v
    return resident + int(_SHARE_OF_AVAILABLE * available)


@cache
def _container_limit() -> float:
    # distributed.system knows these limits too, but takes longer to import than a small job runs.
    texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min((int(text) for text in texts if text.isdecimal()), default=math.inf)


@cache
def _process(pid: int) -> psutil.Process:
    return psutil.Process(pid)
