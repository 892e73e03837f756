"""What a sweep would cost, found without writing anything."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtdist.results.sweep_folder import sweep_folder
from rmtdist.results.sweep_layout import DONE, FAILED, MISSING, check_size
from rmtdist.results.sweep_reading import open_arrays, reading, recorded_cost, status_of
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.scheduler import current_crew
from rmtdist.runtime.streaming import memory_cap
from rmtdist.runtime.threads import inside_task
from rmtdist.storage import Place
from rmtdist.sweeps.batch import Batch, run_batch
from rmtdist.sweeps.identity import Identity
from rmtdist.sweeps.running import memory_in_bytes
from rmtdist.sweeps.study import Cell, Grid, Study

_SAMPLES = 16
_SECONDS_OF_SAMPLING = 2.0
_SECONDS_WORTH_RETIMING = 10.0


@dataclass(frozen=True)
class SweepPlan:
    cells: int
    left: int
    """The cells that a run would compute: those missing, and those that failed."""
    threads: int
    seconds_per_cell: float
    sampled: int
    """How many cells were timed just now. Zero if the store's record served, or none is left."""
    failures: tuple[str, ...] = ()
    """Why any of those cells failed. A cost timed on failures means little."""

    @property
    def seconds(self) -> float:
        """The expected length of the run, if every thread is kept busy."""
        return self.seconds_per_cell * -(-self.left // self.threads)


def plan_sweep(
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
    timed: bool = True,
) -> SweepPlan:
    """Count and cost what `sweep` would do with the same arguments, and refuse what it would.

    The cost is the store's record if it has one. Otherwise a few cells run here, to be timed,
    unless ``timed`` is false.
    """
    study = Study.of(cell, grid, fixed, repeats, seed)
    path = None if store is None else sweep_folder(store)
    identity, cap = Identity(study, path, inputs, attrs, ignore_globals), memory_in_bytes(memory)
    status, cost = np.full(study.cells, MISSING, np.int8), None
    if path is not None and path.exists():
        with reading(path):
            stored = open_arrays(path)
            identity.attributes(stored.attrs)
            if stored.arrays:
                layout = stored.layout(list(study.axes))
                places = {name: layout.labels[name].find(axis) for name, axis in study.axes.items()}
                check_size(
                    {k: len(layout.labels[k]) + int((at < 0).sum()) for k, at in places.items()}
                )
                status, cost = status_of(stored, layout, places), recorded_cost(stored.attrs)
    left, threads = np.flatnonzero(status != DONE), current_crew().threads
    if cost is not None or not len(left) or not timed:
        return SweepPlan(study.cells, len(left), threads, cost or 0.0, 0)
    with inside_task(sharing=1), memory_cap(cap):
        times, failures = _sample(study, left)
    return SweepPlan(study.cells, len(left), threads, float(np.mean(times)), len(times), failures)


def _sample(study: Study, cells: np.ndarray) -> tuple[list[float], tuple[str, ...]]:
    chosen = np.random.default_rng(0).choice(cells, min(_SAMPLES, len(cells)), replace=False)
    times: list[float] = []
    failures: list[str] = []
    for cell in chosen:
        batch = Batch(np.array([cell]), 0.0)
        outcome = run_batch(study, batch)
        if not times and not outcome.interrupted and outcome.seconds < _SECONDS_WORTH_RETIMING:
            outcome = run_batch(study, batch)  # the first call also paid to import and compile
        if outcome.interrupted:
            raise KeyboardInterrupt
        times.append(outcome.seconds)
        failures += [p.columns["failure"].values[0] for p in outcome.pieces if p.status == FAILED]
        if sum(times) > _SECONDS_OF_SAMPLING:
            break
    return times, tuple(dict.fromkeys(failures))
