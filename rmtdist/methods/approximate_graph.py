"""The neighbour graph of very many rows, from Faiss, with its recall measured on exact rows.

Rows are projected on their leading components and quantised, so that the index fits the budget.
Each row is then compared with the rows of its nearest cells alone.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rmtdist.data.graphs.adjacency import Adjacency
from rmtdist.data.samples import Samples
from rmtdist.methods.cluster_count import holding
from rmtdist.methods.extension import Extension
from rmtdist.operators.layout import Layout
from rmtdist.operators.neighbors import (
    BYTES_PER_NEIGHBOR,
    graph_entries,
    searched_by_tree,
    symmetric_graph,
    without_own,
)
from rmtdist.operators.planning import RESIDENT, Demand, plan_without_panels
from rmtdist.operators.sparse import SparseOperator, SparsePanels
from rmtdist.operators.sparse_samples import effective_columns
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.progress import stage
from rmtdist.runtime.scheduler import local_threads
from rmtdist.tiles.rows import Preparation

_FLOPS_OF_A_FEW_MINUTES = 5e13
_MOST_BYTES_IN_A_CODE, _VARIANCE_KEPT = 256, 0.98
_BYTES_BESIDE_A_CODE = 8
_SHARE_FOR_THE_INDEX = 0.3  # its lists take up to twice that while they grow
_VALUES_IN_THE_SAMPLE = 10_000_000
_TRAINING_ROWS_PER_CELL = 32
_EXACT_ROWS = 1000  # half choose how many cells to search, and half measure the recall
_RECALL_SOUGHT, _GAIN_WORTH_DOUBLING, _MOST_CELLS_SEARCHED = 0.95, 0.02, 64


def exact_graph_is_slow(samples: Samples) -> bool:
    """By the work and not the machine, so that one call has one answer everywhere."""
    work = samples.n**2 * (effective_columns(samples) + 30)
    return work > _FLOPS_OF_A_FEW_MINUTES and not searched_by_tree(samples)


class ApproximateGraph(SparseOperator):
    """``recall``, the share of the true neighbours in it, is known once it has been built."""

    def __init__(
        self,
        samples: Samples,
        preparation: Preparation,
        budget: Budget,
        *,
        neighbors: int,
        vectors: int,
        seed: int,
    ) -> None:
        n, self.recall = samples.n, math.nan
        demand = Demand(
            f"{n:,} × {n:,} approximate graph of {neighbors} neighbours",
            Layout(n, n, n, (range(n),)),
            bytes_per_entry=0,
            flops_per_entry=0,
            held=BYTES_PER_NEIGHBOR * n * neighbors,
            per_thread=2 * samples.read_bytes,
            vectors=vectors,
        )
        reason = "an exact search would be slow, so an index of compressed rows is searched"
        plan = plan_without_panels(demand, budget, RESIDENT, reason, 1e5 * n**1.5)

        def make() -> Adjacency:
            indices, self.recall = _search(samples, preparation, budget, neighbors - 1, seed)
            return symmetric_graph(indices)

        entries = graph_entries(n, neighbors)
        super().__init__(SparsePanels(make, n, entries, preparation.dtype, plan))


def _search(
    samples: Samples, preparation: Preparation, budget: Budget, count: int, seed: int
) -> tuple[np.ndarray, float]:
    n, rng = samples.n, np.random.default_rng(seed)
    size = min(n, 20_000, max(_VALUES_IN_THE_SAMPLE // samples.p, 200))
    drawn = np.sort(rng.choice(n, size, replace=False))
    rows = samples.read(drawn)
    asked = rng.permutation(size)[:_EXACT_ROWS]
    probes, own = rows[asked], drawn[asked]
    exact = Extension(samples, preparation, budget).neighbors(holding(samples, probes), count + 1)
    exact = without_own(exact, own)

    room = _SHARE_FOR_THE_INDEX * budget.spare / n - _BYTES_BESIDE_A_CODE
    code_bytes = int(np.clip(room, 16, _MOST_BYTES_IN_A_CODE))
    project = partial(_project, preparation, _components(preparation, rows, code_bytes, seed))
    del rows

    def blocks(title: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with stage(title, n) as advance:
            points = samples.map_rows(project, title=title, wave=local_threads())
            for start, block in zip(samples.row_edges.tolist(), points, strict=False):
                yield np.arange(start, start + len(block)), block
                advance(len(block))

    cells = 2 * math.isqrt(n)
    chosen = rng.random(n) < _TRAINING_ROWS_PER_CELL * cells / n
    training = np.concatenate([block[chosen[at]] for at, block in blocks("Sampling the rows")])
    index = _trained_index(training, cells, code_bytes, seed)
    del training
    for _, block in blocks("Indexing the rows"):
        index.add(block)

    def nearest(points: np.ndarray, positions: np.ndarray) -> np.ndarray:
        found = without_own(index.search(points, count + 1)[1], positions)
        return np.where(found < 0, positions[:, None], found)  # its cells had too few rows

    tuning, held_out = slice(0, None, 2), slice(1, None, 2)
    index.nprobe, before = 4, -1.0
    while index.nprobe < _MOST_CELLS_SEARCHED:
        recall = _recall(nearest(project(probes[tuning]), own[tuning]), exact[tuning])
        if recall >= _RECALL_SOUGHT or recall < before + _GAIN_WORTH_DOUBLING:
            break
        index.nprobe, before = 2 * index.nprobe, recall
    indices = np.empty((n, count), np.int32)
    for positions, block in blocks("Finding neighbours"):
        indices[positions] = nearest(block, positions)
    return indices, _recall(indices[own[held_out]], exact[held_out])


def _components(preparation: Preparation, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    prepared = preparation.in_order(rows)
    _, lengths, directions = randomized_svd(prepared, most, n_iter=2, random_state=seed % 2**32)
    needed = 1 + np.searchsorted(np.cumsum(lengths**2), _VARIANCE_KEPT * (prepared**2).sum())
    return directions[: needed + -needed % 32].T


def _project(preparation: Preparation, directions: np.ndarray, block: np.ndarray) -> np.ndarray:
    return np.asarray(preparation.in_order(block) @ directions, np.float32)


def _trained_index(points: np.ndarray, cells: int, code_bytes: int, seed: int) -> Any:
    import faiss

    faiss.omp_set_num_threads(local_threads())
    # In few dimensions neighbours are close, and a byte a coordinate would not tell them apart.
    code = "Flat" if 4 * points.shape[1] <= min(code_bytes, 128) else "SQ8"
    index: Any = faiss.index_factory(points.shape[1], f"IVF{cells},{code}")
    index.cp.seed, index.cp.min_points_per_centroid = seed % 2**31, 1
    index.train(points)
    return index


def _recall(found: np.ndarray, exact: np.ndarray) -> float:
    return float((exact[:, :, None] == found[:, None, :]).any(axis=2).mean())
