"""Choosing a matrix's form from its size and the memory budget, before anything is built."""

import math
from dataclasses import dataclass

from rmtdist.checks import one_of
from rmtdist.errors import InputError
from rmtdist.operators.layout import Layout
from rmtdist.runtime.memory import Budget, format_size
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.scratch import free_scratch_bytes
from rmtdist.runtime.tasks import Task, compute

FACTORED, RESIDENT, ON_DISK, RECOMPUTED = FORMS = "factored", "resident", "on disk", "recomputed"

USUAL_VECTORS = 200
"""Float64 vectors set aside for a solver when the caller does not say: enough for k near 20."""

_MOST_BLOCKS = 2_000_000
_USUAL_PASSES = 8
_FLOPS_PER_ENTRY_IN_A_PASS = 64
_DISK_BYTES_PER_SECOND = 2e9
_FLOPS_WORTH_A_DISK_READ = 200  # what one thread computes while an entry is read back


@dataclass(frozen=True)
class Demand:
    """What a matrix needs. Sizes are in bytes."""

    description: str
    layout: Layout
    bytes_per_entry: float
    flops_per_entry: float
    """To build one entry of the upper triangle, on average over those kept and those dropped."""
    kept: float = 1.0
    """The share of entries that are stored."""
    held: float = 0
    """Inputs that stay in each working process."""
    per_thread: float = 0
    on_disk: float = 0
    """Inputs that are kept in scratch space."""
    vectors: int = USUAL_VECTORS


@dataclass(frozen=True)
class Storage:
    """The plan, and the shares of the panels that it keeps in memory and on disk."""

    plan: Plan
    resident: float
    on_disk: float


def checked_form(form: str | None) -> str | None:
    return None if form is None else one_of("form", str(form).replace("-", " "), FORMS)


def working_memory(demand: Demand, budget: Budget) -> tuple[float, float]:
    """Bytes for a process's tasks and for the solver. Refuses a budget without room for both."""
    crew, n = budget.crew, demand.layout.n
    groups = len(demand.layout.groups)
    if groups**2 / 2 > _MOST_BLOCKS:
        raise InputError(
            f"A {demand.description} would take {groups**2 // 2:,} tasks a pass, and the limit is "
            f"{_MOST_BLOCKS:,}. Use fewer samples."
        )
    tasks = demand.held + demand.per_thread * math.ceil(crew.threads / crew.processes)
    least, usual = 8 * n * demand.vectors / 3, 8 * n * demand.vectors
    beside = 0 if crew.remote else tasks
    budget.require(beside + least, f"a {demand.description}")
    budget.require(tasks, f"a {demand.description}", on_workers=True)
    return tasks, min(usual, budget.spare - beside)


def plan_without_panels(
    demand: Demand, budget: Budget, form: str, reason: str, flops: float
) -> Plan:
    tasks, solver = working_memory(demand, budget)
    return _plan(demand, budget, form, reason, tasks, solver, 0, flops, 0)


def plan_panels(demand: Demand, budget: Budget, form: str | None) -> Storage:
    """Keep what fits in memory. Put the rest on disk, unless building it again is as quick."""
    crew, entries = budget.crew, demand.layout.entries
    tasks, solver = working_memory(demand, budget)
    size = entries * demand.bytes_per_entry
    room = (budget.worker_spare - tasks - (0 if crew.remote else solver)) * crew.processes
    opening = f"its upper triangle takes {format_size(size)}"
    if form == FACTORED:
        raise InputError("Only a linear kernel with keep_kernel=1 has a factored form.")
    if form == RESIDENT and size > room:
        raise InputError(
            f"The {demand.description} cannot be resident: {opening}, and the budget leaves "
            f"{format_size(room)}. Raise the budget, or leave the form out."
        )
    if form is not None:
        resident, on_disk, reason = float(form == RESIDENT), float(form == ON_DISK), "as asked"
    elif size <= room:
        form, resident, on_disk, reason = RESIDENT, 1.0, 0.0, f"{opening}, which fits in memory"
    else:
        # Stop short of the cap: a larger k than was planned for then still finds room.
        resident, on_disk = 0.7 * room / size, 0.0
        reason = f"{opening}, of which {format_size(resident * size)} fits in memory"
        if demand.flops_per_entry / demand.kept < _FLOPS_WORTH_A_DISK_READ * crew.threads:
            form, reason = RECOMPUTED, f"{reason}; the rest is as quick to compute as to read"
        else:
            free = 0.9 * _free_disk(budget) - demand.on_disk
            form, on_disk = ON_DISK, min(1 - resident, max(free, 0) / size)
            if on_disk < 1 - resident:
                form, reason = RECOMPUTED, f"{reason} and {format_size(on_disk * size)} on disk"
    builds = 1 + (_USUAL_PASSES - 1) * (1 - resident - on_disk)
    passes = _USUAL_PASSES * _FLOPS_PER_ENTRY_IN_A_PASS * demand.kept
    flops = entries * (builds * demand.flops_per_entry + passes)
    held = tasks + resident * size / crew.processes
    plan = _plan(
        demand, budget, form, reason, held, solver, on_disk * size, flops, _USUAL_PASSES / 2
    )
    return Storage(plan, resident, on_disk)


def _plan(
    demand: Demand,
    budget: Budget,
    form: str,
    reason: str,
    held: float,
    solver: float,
    panel_files: float,
    flops: float,
    disk_sweeps: float,
) -> Plan:
    remote = budget.crew.remote
    return Plan(
        demand.description,
        form,
        reason,
        budget,
        memory=int(budget.in_use + (max(held, solver) if remote else held + solver)),
        disk=int(panel_files + demand.on_disk),
        flops=flops,
        waiting=disk_sweeps * panel_files / _DISK_BYTES_PER_SECOND / budget.crew.processes,
        workspace=int(budget.spare - (0 if remote else held)),
    )


def _free_disk(budget: Budget) -> int:
    """Workers may share one disk, so count the smallest once."""
    places = set(budget.crew.places)
    return min(compute([Task(free_scratch_bytes, place=place) for place in places]))
