"""Time each side of a benchmark in a fresh process, taking turns."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

_SECONDS_WORTH_REPEATING = 12


@dataclass(frozen=True)
class Side:
    run: Callable[[Any], Any]
    """From the input to the answer. This alone is timed."""
    target: float | None = None
    """How many times longer than rmtdist this side should take."""
    setting: Callable[[], AbstractContextManager] = nullcontext
    speedup: float | None = None
    """How many times quicker than the first side this one should be."""
    gigabytes: float = 2.5
    """Roughly what it uses, page cache included."""


@dataclass(frozen=True)
class Benchmark:
    """The first side is the one that the others are compared with."""

    work: str
    load: Callable[[bool], Any]
    """The input, or a small one that loads each side's code first."""
    quality: Callable[[Any, Any], str]
    sides: dict[str, Side] = field(default_factory=dict)
    first_call: bool = False
    """Whether to time the compilation too."""


class Measurement(NamedTuple):
    seconds: float
    warm_up: float
    peak: int
    quality: str


def measure_here(benchmark: Benchmark, name: str, *, small_only: bool) -> Measurement:
    side = benchmark.sides[name]
    with side.setting():
        warm_up, _ = _timed(side.run, benchmark.load(True))
        if small_only:
            return Measurement(0, warm_up, 0, "")
        data = benchmark.load(False)
        _touch_memory(side.gigabytes)
        seconds, answer = _timed(side.run, data)
        return Measurement(seconds, warm_up, _peak(), benchmark.quality(data, answer))


def _touch_memory(gigabytes: float) -> None:
    """A virtual machine's host may take seconds to supply idle memory, which is no side's doing."""
    import numpy as np

    np.ones(int(gigabytes * 1e9), np.uint8)
    Path("/proc/self/clear_refs").write_text("5")  # forget that peak


def _timed(run: Callable[[Any], Any], data: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    answer = run(data)
    return time.perf_counter() - began, answer


def _peak() -> int:
    # ru_maxrss would include the parent that this process was forked from.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _measure_afresh(benchmark: str, side: str, *extra: str, **env: str) -> Measurement | str:
    line = [sys.executable, "-m", "benchmarks", benchmark, "--measure", side, *extra]
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | env)
    if done.returncode:
        return (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
    return Measurement(*json.loads(done.stdout.splitlines()[-1]))


def compare(name: str, benchmark: Benchmark, sides: list[str], repeats: int) -> str:
    """A Markdown table of median times. A side that takes over 12 s runs once."""
    runs: dict[str, list[Measurement]] = {side: [] for side in sides}
    failures = {}
    for _ in range(repeats):
        for side, done in runs.items():
            if side in failures or (done and done[0].seconds > _SECONDS_WORTH_REPEATING):
                continue
            result = _measure_afresh(name, side)
            if isinstance(result, str):
                failures[side] = result
            else:
                done.append(result)
                print(f"{name}, {side}: {result.seconds:.3f} s", file=sys.stderr)
    lines = [
        f"### `{name}`\n\n{benchmark.work}\n",
        "| Side | Time | Peak | Quality | Against the first row | Target |",
        "|---|---|---|---|---|---|",
    ]
    medians = {
        side: statistics.median(run.seconds for run in done) for side, done in runs.items() if done
    }
    for side, done in runs.items():
        if not done:
            lines.append(f"| {side} | not run: {failures[side]} | | | | |")
            continue
        ratio = medians[side] / medians.get(sides[0], float("nan"))
        peak = max(run.peak for run in done) / 1e9
        lines.append(
            f"| {side} | {medians[side]:.3g} s | {peak:.2f} GB | {done[0].quality} | "
            + _against_target(ratio, benchmark.sides[side])
        )
    first = [_first_call(name, sides[0], runs[sides[0]])] if benchmark.first_call else []
    return "\n".join([*lines, "", *first])


def _against_target(ratio: float, side: Side) -> str:
    def relative(ratio: float) -> str:
        return f"{ratio:.3g}× slower" if ratio > 1 else f"{1 / ratio:.3g}× faster"

    shown, goal = "" if ratio == 1 else relative(ratio), ""
    if side.speedup:
        goal = f"{side.speedup:g}×, {'met' if ratio * side.speedup <= 1 else '**missed**'}"
    elif side.target:
        bound = f"{side.target:g}×" if side.target >= 1 else f"within {1 / side.target:.3g}×"
        goal = f"{bound}, {'met' if ratio >= side.target else '**missed**'}"
    return f"{shown} | {goal} |"


def _first_call(name: str, side: str, runs: list[Measurement]) -> str:
    with tempfile.TemporaryDirectory() as empty:
        cold = _measure_afresh(name, side, "--small-only", NUMBA_CACHE_DIR=empty)
    if isinstance(cold, str) or not runs:
        return ""
    warm = statistics.median(run.warm_up for run in runs)
    return (
        f"A process's first call, on a small input, takes {warm:.1f} s with its imports, and "
        f"{cold.warm_up:.1f} s the one time that it compiles.\n"
    )
