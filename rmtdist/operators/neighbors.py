"""The exact nearest-neighbour graph, from the same tiles as a dense kernel."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array, get_index_dtype

from rmtdist.data.graphs.adjacency import Adjacency
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.operators.groups import Group, Groups
from rmtdist.operators.layout import Block, homes_of
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.planning import RESIDENT, Demand, plan_without_panels
from rmtdist.operators.sparse import SparseOperator, SparsePanels
from rmtdist.operators.sparse_samples import effective_columns, groups_of
from rmtdist.operators.whole_numbers import in_whole_steps
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scheduler import current_crew, local_threads
from rmtdist.runtime.tasks import Task, stream
from rmtdist.tiles.neighbors import Nearest, search_tile
from rmtdist.tiles.rows import Preparation

_SPAN = 1024
MOST_FEATURES_FOR_A_TREE = 8
BYTES_PER_NEIGHBOR = 64  # the lists, and the copies that make them symmetric and scale them
# Rounding may swap neighbours whose squared distances differ by this share, and no others.
_TOLERATED_ERROR = 1e-3


def neighbor_graph(
    samples: Samples, options: KernelOptions, preparation: Preparation, budget: Budget, vectors: int
) -> SparseOperator:
    n, others = samples.n, options.neighbors - 1
    if options.neighbors > n:
        raise InputError(f"neighbors={options.neighbors} is more than the {n} samples. Lower it.")
    cut = partial(groups_of, samples, budget=budget, multiple=1, span=_SPAN)
    groups = cut(preparation)
    demand = Demand(
        f"{n:,} × {n:,} graph of {options.neighbors} neighbours",
        groups.layout,
        bytes_per_entry=0,
        flops_per_entry=0,
        held=groups.held + BYTES_PER_NEIGHBOR * n * options.neighbors,
        per_thread=groups.per_thread + 8 * _SPAN**2 + 200 * groups.layout.group_rows * others,
        on_disk=groups.on_disk,
        vectors=vectors,
    )
    entries, by_tree = graph_entries(n, options.neighbors), searched_by_tree(samples)
    flops = 2e6 * n + (0 if by_tree else n**2 * (effective_columns(samples) + 30))
    reason = "the graph is sparse, and distances are dropped once they are searched"
    plan = plan_without_panels(demand, budget, RESIDENT, reason, flops)

    def make() -> Adjacency:
        if by_tree:
            return symmetric_graph(_search_tree(samples, preparation, others))
        stored_as = in_whole_steps(samples, preparation)
        nearest, norms = _search_tiles(cut(stored_as), others, preparation.dtype)
        if options.dtype is None and not clear_of_rounding(nearest, norms):
            precise = replace(preparation, dtype=np.dtype(np.float64))
            nearest, _ = _search_tiles(cut(precise), others, precise.dtype)
        return symmetric_graph(nearest.indices)

    return SparseOperator(SparsePanels(make, n, entries, preparation.dtype, plan))


def graph_entries(n: int, neighbors: int) -> int:
    return 3 * n * neighbors // 2  # about half of the neighbours are mutual


def searched_by_tree(samples: Samples) -> bool:
    return samples.in_memory and samples.p <= MOST_FEATURES_FOR_A_TREE


def _search_tiles(groups: Groups, count: int, dtype: np.dtype) -> tuple[Nearest, np.ndarray]:
    """Each row's nearest others, and its squared norm."""
    blocks = homes_of(groups.layout, current_crew().places)
    tasks = [
        Task(partial(_search_block, block, count), tuple(groups[i] for i in block.groups), place)
        for block, place in blocks.items()
    ]
    nearest = Nearest.none_yet(groups.layout.n, count, dtype)
    for block, found in zip(blocks, stream(tasks, title="Finding neighbours"), strict=True):
        for rows, candidates in zip((block.rows, block.columns), found, strict=False):
            nearest.part(slice(rows.start, rows.stop)).absorb(candidates)
    return nearest, groups.squared_norms()[0]


def _search_block(block: Block, count: int, first: Group, second: Group) -> list[Nearest]:
    """The nearest within the block, for its rows and, off the diagonal, for its columns."""
    rows, columns = first.open_with(second)
    sides = [rows] if rows is columns else [rows, columns]
    found = [Nearest.none_yet(len(side.norms), count, rows.norms.dtype) for side in sides]
    buffer = np.empty(block.span**2, rows.norms.dtype)
    for top, left in block.tiles():
        here, there = block.local(top, left)
        search_tile(
            rows.at(top), columns.at(left), found[0].part(here), found[-1].part(there), buffer
        )
    return found


def clear_of_rounding(nearest: Nearest, norms: np.ndarray) -> bool:
    """|x|² + |y|² - 2 x·y cancels when rows are close together and far from the mean."""
    error = 4 * np.finfo(np.float32).eps * norms
    return bool(np.all(error <= _TOLERATED_ERROR * nearest.distances[:, -1]))


def _search_tree(samples: Samples, preparation: Preparation, count: int) -> np.ndarray:
    """In few dimensions a k-d tree finds the same neighbours in n log n steps."""
    from scipy.spatial import KDTree

    points = (samples.values - preparation.shift) * preparation.scale
    found = KDTree(points).query(points, count + 1, workers=local_threads())[1]
    return without_own(found, np.arange(samples.n))


def without_own(found: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The lists of the rows at ``positions``, each shorter by the row itself."""
    own = found == positions[:, None]
    own[:, -1] |= ~own.any(axis=1)  # a row with many duplicates may not be in its own list
    return found[~own].reshape(len(found), -1).astype(np.int32)


def symmetric_graph(indices: np.ndarray) -> Adjacency:
    n = len(indices)
    listed = np.column_stack([np.arange(n, dtype=np.int32), indices])
    listed.sort(axis=1)
    index_type = get_index_dtype(maxval=2 * listed.size)
    offsets = np.arange(0, listed.size + 1, listed.shape[1], dtype=index_type)
    halves = csr_array((np.full(listed.size, 0.5, np.float32), listed.ravel(), offsets), (n, n))
    return Adjacency.of(halves + halves.T)
