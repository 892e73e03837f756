"""How a table is cut into blocks to build or apply its smaller Gram matrix within the budget."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.spike_count import MOST_SPIKES
from rmtdist.runtime.memory import Budget, format_size
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.scratch import free_scratch_bytes, scratch_folder
from rmtdist.solvers.density import MOST_ROWS_TO_DIAGONALISE

USUAL_COMPONENTS = 10
_BLOCK_VALUES = 3_000_000
_FLOPS_WORTH_SHARING = 2e8
_VECTORS_PER_COLUMN = 32  # moments, weights, noise variances and their temporaries
_TASKS_PER_THREAD = 8  # in one wave; the last tasks of each wave leave threads idle
_DISK_BYTES_PER_SECOND = 1e9
_SPARSE_PAYS_UNDER = 0.04  # the share of entries that are stored
_USUAL_PASSES, _BLOCK_WIDTH = 200, 16
_FEWEST_VECTORS, _USUAL_VECTORS = 150, 1500

type Copy = Literal["memory", "disk", "turned"] | None


@dataclass(frozen=True)
class Layout:
    edges: np.ndarray
    """Where blocks begin and end: among the rows of a tall table, or the columns of a wide one."""
    wave: int
    """How many tasks may be running or waiting to be summed."""
    copy: Copy
    """Where a wide table that is stored by rows is first copied, to be read by columns."""
    vectors_at_once: int
    """How many eigenvectors of a wide table one pass may bring back."""
    plan: Plan
    sparse: bool = False
    """Whether work on the stored entries alone is quicker."""
    complete: bool = True
    """Whether the Gram matrix is built. If not, each product with it is a pass over the data."""


def is_tall(samples: Samples) -> bool:
    return samples.p <= samples.n


def component_bytes(samples: Samples) -> int:
    """One component's scores and loadings, and their copies on the way to the result."""
    return 16 * (samples.n + samples.p)


def plan_layout(samples: Samples, budget: Budget, leading: int) -> Layout:
    """Build the Gram matrix if it fits and is soon diagonalised. Otherwise only multiply by it."""
    side = min(samples.n, samples.p)
    if side <= MOST_ROWS_TO_DIAGONALISE:
        try:
            return plan_gram(samples, budget, leading)
        except InputError:
            if side < _USUAL_VECTORS:  # the solver's vectors would take as much
                raise
    return plan_products(samples, budget, leading)


def plan_products(samples: Samples, budget: Budget, leading: int) -> Layout:
    """A layout that never builds the Gram matrix."""
    side, length = sorted((samples.n, samples.p))
    tall, sparse, threads = is_tall(samples), samples.sparse, local_threads()
    held = 8 * _VECTORS_PER_COLUMN * samples.p + leading * component_bytes(samples)
    result, fewest = 8 * side * _BLOCK_WIDTH, 8 * side * max(_FEWEST_VECTORS, 10 * leading)
    purpose = f"finding the leading components of these {samples.n:,} × {samples.p:,} data"
    budget.require(held + fewest, purpose)  # before a vast table is cut into blocks
    copy: Copy
    if sparse:
        copy, values, size = None if tall else "turned", sparse.entries, 0
        held += 0 if tall else 2 * sparse.nbytes
        edges = sparse.edges(threads) if tall else _edges(length, -(-length // threads), None)
        largest = np.diff(sparse.offsets[edges]).max() if tall else values / threads
        task = 24 * int(largest) + 8 * _BLOCK_WIDTH * 4 * int(np.diff(edges).max()) + 3 * result
    else:
        copy = _where_to_copy(samples, budget, budget.spare - held - 8 * side * _USUAL_VECTORS)
        values, size = side * length, samples.values.nbytes
        held += size if copy == "memory" else 0
        stored = None if samples.in_memory or copy else _stored_edges(samples)
        threads = budget.crew.threads if stored is not None else threads
        step = max(_BLOCK_VALUES // side, 4 * _BLOCK_WIDTH)
        edges = _edges(length, step, stored)
        task = _task_bytes(samples, side * int(np.diff(edges).max())) + 3 * result
    remote = budget.crew.remote and not (sparse or samples.in_memory or copy)
    wave = threads if sparse else 2 * threads
    sharing = -(-threads // budget.crew.processes) if remote else threads
    here = held + 2 * wave * result + (0 if remote else sharing * task)
    budget.require(here + fewest, purpose)
    budget.require(sharing * task * remote, purpose, on_workers=True)
    on_file = not (samples.in_memory or copy == "memory")
    plan = Plan(
        matrix=f"covariance of {samples.n:,} × {samples.p:,} {'sparse ' * bool(sparse)}data",
        form="factored",
        reason=f"the smaller Gram matrix ({format_size(8 * side * side)}) is too large to "
        f"diagonalise, so about {_USUAL_PASSES} passes give its leading components and its density",
        budget=budget,
        memory=budget.in_use + min(here + 8 * side * _USUAL_VECTORS, budget.spare),
        disk=size if copy == "disk" else 0,
        flops=_USUAL_PASSES * values * _BLOCK_WIDTH * (100 if sparse else 15),
        waiting=_USUAL_PASSES * on_file * size / _DISK_BYTES_PER_SECOND,
        workspace=int(budget.spare - here),
    )
    return Layout(edges, wave, copy, 0, plan, sparse=bool(sparse), complete=False)


def plan_gram(samples: Samples, budget: Budget, leading: int) -> Layout:
    """The fastest layout that fits beside the scores and loadings of ``leading`` components.

    If none does the job is refused, with nothing read.
    """
    tall, size = is_tall(samples), samples.values.nbytes
    side, length = sorted((samples.n, samples.p))
    # A wide table needs two Gram matrices, as its columns cannot be rescaled afterwards.
    grams = 8 * side * side * (1 if tall else 2)
    held = grams + 8 * (_VECTORS_PER_COLUMN * samples.p + 6 * MOST_SPIKES * side)
    held += leading * component_bytes(samples)
    copy = _where_to_copy(samples, budget, budget.spare - held - grams)
    held += size if copy == "memory" else 0
    stored = None if samples.in_memory or copy or samples.sparse else _stored_edges(samples)
    share = samples.sparse.entries / (side * length) if samples.sparse else 1
    sparse = share < _SPARSE_PAYS_UNDER
    if samples.sparse and not tall and sparse:
        copy, held = "turned", held + 2 * samples.sparse.nbytes
    remote = budget.crew.remote and not (samples.in_memory or copy or sparse)
    threads = budget.crew.threads if remote else local_threads()

    if tall and stored is not None and len(stored) <= _TASKS_PER_THREAD * threads // 2:
        stored = None  # so few chunks share out unevenly, which costs more than splitting them

    for step, wave in _choices(side, length, threads):
        edges = _edges(length, step, stored)
        wave = min(wave, len(edges) - 1)
        task = _task_bytes(samples, side * int(np.diff(edges).max())) + 3 * grams * sparse
        if remote:  # a result exists twice while it travels
            sharing = min(wave, -(-threads // budget.crew.processes))
            here, there = held + 2 * wave * grams, sharing * (task + 2 * grams)
        else:
            here, there = held + wave * grams + min(wave, threads) * task, 0
        if here <= budget.spare and there <= max(budget.worker_spare, 0):
            break
    purpose = f"the {side:,} × {side:,} Gram matrix of these {samples.n:,} × {samples.p:,} data"
    purpose += f", with the scores of {leading:,} components," * (leading > USUAL_COMPONENTS)
    budget.require(here, purpose)
    budget.require(there, purpose, on_workers=True)

    vectors = int(np.clip((budget.spare - here) // (16 * samples.p), 1, MOST_SPIKES))
    disk = size if copy == "disk" else 0
    building = (1 if tall else 3) * length * side**2 * min(share / _SPARSE_PAYS_UNDER, 1) ** 2
    plan = Plan(
        matrix=f"{side:,} × {side:,} Gram matrix of {samples.n:,} × {samples.p:,} data in float64",
        form="factored",
        reason=f"the smaller Gram matrix ({format_size(8 * side * side)}) has the whole spectrum; "
        f"it is summed over blocks of {np.diff(edges).max():,} {'rows' if tall else 'columns'}"
        + (f", from a copy of the data {'on disk' if disk else 'in memory'}" if copy else ""),
        budget=budget,
        memory=budget.in_use + max(here + (0 if tall else 16 * samples.p * vectors), there),
        disk=disk,
        # Three reductions of 4/3·side³, half of each at the speed of memory.
        flops=2 * (building + 12 * side**3),
        waiting=0 if samples.in_memory or sparse else (size + 5 * disk) / _DISK_BYTES_PER_SECOND,
        # For finding a few eigenvectors by iteration, which comes after the summing.
        workspace=int(budget.spare - held + 8 * 6 * MOST_SPIKES * side),
    )
    return Layout(edges, wave, copy, vectors, plan, sparse)


def _choices(side: int, length: int, threads: int) -> list[tuple[int, int]]:
    """Block lengths and waves, from the fastest to the smallest."""
    # Blocks longer than the Gram matrix's side make the summing cheap beside the products.
    longest = max(_BLOCK_VALUES // side, 2 * side)
    if length * side * side > _FLOPS_WORTH_SHARING:
        rounds = -(-length // (threads * longest))
        longest = -(-length // (threads * rounds))
    shortest = min(longest, max(_BLOCK_VALUES // (8 * side), 64))
    steps = [max(longest >> halvings, shortest) for halvings in range(10)]
    narrow = [(step, wave) for wave in range(threads, 0, -1) for step in steps]
    # Long waves pay only when tasks are short, which is when their results are small.
    return [(longest, _TASKS_PER_THREAD * threads)] * (side * side < _BLOCK_VALUES // 4) + narrow


def _where_to_copy(samples: Samples, budget: Budget, room: int) -> Copy:
    if is_tall(samples) or samples.in_memory or samples.sparse:
        return None
    if samples.n * samples.values.chunksize[1] <= _BLOCK_VALUES:
        return None
    size = samples.values.nbytes
    if 2 * size < room and not budget.crew.remote:
        return "memory"
    if room > 0 and size > (free := free_scratch_bytes()):
        raise InputError(
            f"These data have more columns than rows, and arranging them by columns takes "
            f"{format_size(size)} of scratch space, but {scratch_folder()} has "
            f"{format_size(free)}. Set DASK_TEMPORARY_DIRECTORY to a folder on a larger disk."
        )
    return "disk"


def _stored_edges(samples: Samples) -> np.ndarray:
    return samples.row_edges if is_tall(samples) else np.cumsum((0, *samples.values.chunks[1]))


def _edges(length: int, step: int, stored: np.ndarray | None) -> np.ndarray:
    """Cuts about ``step`` apart that split no stored chunk, which would then be read twice."""
    cuts = np.arange(0, length, step)
    return np.union1d(cuts if stored is None else stored[np.searchsorted(stored, cuts)], length)


def _task_bytes(samples: Samples, values: int) -> int:
    """A task's float64 copies of its block, beside what it reads."""
    copies = 8 * values * (1 if is_tall(samples) else 2)
    if is_tall(samples) and samples.values.dtype == np.uint8:  # bytes are taken a strip at a time
        copies = min(copies, 16 * samples.p * (samples.p + 1024))
    joined = 0 if samples.in_memory else 2 * values * samples.values.dtype.itemsize
    return copies + joined + samples.read_bytes
