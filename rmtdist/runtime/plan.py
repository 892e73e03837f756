"""What a job will do and cost, known before it starts."""

import time
from dataclasses import dataclass
from functools import cache

import numpy as np

from rmtdist.runtime.memory import Budget, format_size
from rmtdist.runtime.threads import single_threaded_blas


@dataclass(frozen=True)
class Plan:
    """The form a matrix takes and why, with the bytes and the time that this should need."""

    matrix: str
    """What is built, such as "60,000 × 60,000 rbf kernel in float32"."""
    form: str
    reason: str
    budget: Budget
    memory: int
    """The projected peak of the fullest process, libraries included."""
    disk: int = 0
    flops: float = 0
    """The work in float32 operations. Count a float64 operation twice."""
    waiting: float = 0
    """Seconds of work that more cores do not shorten, such as reading a disk."""
    workspace: int = 0
    """What the budget leaves in this process for a solver."""

    @property
    def seconds(self) -> float:
        """A rough time, from this machine's speed at a small matrix product."""
        return self.flops / (_flops_per_core() * self.budget.crew.threads) + self.waiting

    def __str__(self) -> str:
        crew = self.budget.crew
        where = f" in {crew.processes} workers" if crew.remote else ""
        threads = f"{crew.threads} thread{'s' * (crew.threads > 1)}"
        rows = {
            "Matrix": self.matrix,
            "Form": f"{self.form}: {self.reason}",
            "Memory": f"{format_size(self.memory)} of {format_size(self.budget.limit)} a process",
            "Disk": format_size(self.disk) if self.disk else "none",
            "Time": f"roughly {format_duration(self.seconds)} on {threads}{where}",
        }
        return "\n".join(f"{name:<8}{text}" for name, text in rows.items())


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


@cache
def _flops_per_core() -> float:
    side = 384
    left, right = np.ones((2, side, side), np.float32)
    times = []
    with single_threaded_blas():
        for _ in range(3):
            began = time.perf_counter()
            left @ right
            times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)
