"""Kernels of sparse samples, from their stored entries."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rmtdist.data.chunks import lazy_blocks, row_edges
from rmtdist.data.samples import Samples
from rmtdist.data.sparse import SparseRows, row_range
from rmtdist.operators.algebra import Operator
from rmtdist.operators.groups import Group, Groups
from rmtdist.operators.layout import Layout
from rmtdist.operators.planning import FACTORED, Demand, plan_without_panels
from rmtdist.operators.stored_blocks import StoredBlocks
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scheduler import Crew, local_threads
from rmtdist.runtime.tasks import Task, compute, persist, stream
from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.sparse_rows import FILLED_WORTH_BLAS, Run, Runs, centred_products

if TYPE_CHECKING:
    from dask.array import Array

_SHARE_FOR_SAMPLES = 0.5
_BYTES_TO_PREPARE_AN_ENTRY = 48
_FLOPS_OF_A_SCATTERED_SUM = 200
_FLOPS_OF_A_SOLVE = 50_000  # for each stored entry
_WIDEST_BLOCK, _ROWS_IN_A_CHUNK = 32, 2048


def groups_of(
    samples: Samples,
    preparation: Preparation,
    budget: Budget,
    *,
    multiple: int,
    span: int,
    order: np.ndarray | None = None,
    punctured: bool = False,
) -> Groups:
    """For `dense_tile` and `search_tile`. Sparse samples stay so, unless masked or too large."""
    if samples.sparse and not punctured:
        groups = SparseGroups(samples, samples.sparse, preparation, budget, multiple, span)
        threads = -(-budget.crew.threads // budget.crew.processes)
        if groups.held + threads * groups.per_thread <= _SHARE_FOR_SAMPLES * budget.worker_spare:
            return groups
    return Groups(samples, preparation, budget, multiple=multiple, span=span, order=order)


def effective_columns(samples: Samples) -> float:
    """How many dense columns would make the inner product of two rows cost as much."""
    if not samples.sparse:
        return samples.p
    filled = samples.filled / samples.n
    rare = filled[filled < FILLED_WORTH_BLAS]
    return float(samples.p - len(rare) + _FLOPS_OF_A_SCATTERED_SUM / 2 * (rare @ rare))


class SparseGroups(Groups):
    """Groups whose values are `Runs`. They are always held in memory."""

    def __init__(
        self,
        samples: Samples,
        rows: SparseRows,
        preparation: Preparation,
        budget: Budget,
        multiple: int,
        span: int,
    ) -> None:
        self._samples, self._rows, self._preparation = samples, rows, preparation
        self._frequent, self._relayed = samples.filled >= FILLED_WORTH_BLAS * samples.n, False
        self.layout = Layout.of(
            samples.n, multiple=multiple, span=span, threads=budget.crew.threads
        )
        itemsize, runs = preparation.dtype.itemsize, -(-samples.n // self.layout.span)
        self.held = rows.entries * (itemsize + 4) + 8 * min(rows.entries, runs * samples.p)
        self.held += rows.nbytes * (rows.matrix is None)
        self.on_disk = 0
        longest = np.diff(rows.offsets[np.r_[: samples.n : self.layout.span, samples.n]]).max()
        filled_out = 2 * self.layout.span * itemsize * int(self._frequent.sum())
        self.per_thread = max(
            _BYTES_TO_PREPARE_AN_ENTRY * int(longest) + 64 * samples.p, filled_out
        )

    def squared_norms(self) -> tuple[np.ndarray, np.ndarray]:
        norms = np.concatenate(compute(self.tasks(lambda _: _norms)), dtype=np.float64)
        return norms[: self.layout.n], norms[: self.layout.n]

    @cached_property
    def _groups(self) -> list[Any]:
        prepare = partial(_prepare, self._preparation, self._frequent, self.layout.span)
        tasks = [
            Task(partial(prepare, rows, self._rows.read(rows.start, min(rows.stop, self.layout.n))))
            for rows in self.layout.groups
        ]
        return persist(tasks, title="Preparing the samples")


class SparseLinearKernel(Operator):
    """``Z Zᵀ`` for ``Z = (X - shift) * scale``, applied as two sparse products in this process."""

    def __init__(
        self, samples: Samples, preparation: Preparation, budget: Budget, vectors: int
    ) -> None:
        assert samples.sparse
        n, crew = samples.n, Crew((None,) * local_threads())
        stored = StoredBlocks(samples.sparse, budget, center=bool(preparation.shift.any()))
        demand = Demand(
            f"{n:,} × {n:,} linear kernel of sparse data",
            Layout(n, n, n, (range(n),)),
            bytes_per_entry=0,
            flops_per_entry=0,
            held=stored.nbytes,
            per_thread=4 * 8 * _WIDEST_BLOCK * samples.p,
            vectors=vectors,
        )
        here = replace(budget, worker_spare=budget.spare, crew=crew)
        reason = "a linear kernel is applied as X(XᵀV), and never formed"
        flops = _FLOPS_OF_A_SOLVE * samples.sparse.entries
        super().__init__(
            n, preparation.dtype, plan_without_panels(demand, here, FACTORED, reason, flops)
        )
        self._rows, self._stored, self._preparation = samples.sparse, stored, preparation

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        run = partial(stream, title="Multiplying", wave=local_threads(), local=True)
        blocks = self._stored.blocks(self._preparation)
        tasks = [
            Task(partial(_project, vectors[rows], opened, own)) for rows, opened, own, _ in blocks
        ]
        weights = np.ascontiguousarray(sum(run(tasks)))
        tasks = [Task(partial(_combine, weights, opened, own)) for _, opened, own, _ in blocks]
        return np.concatenate([*run(tasks)])

    def to_dask(self) -> Array:
        tile = partial(_tile, self._rows, self._preparation)
        return lazy_blocks(tile, row_edges(self.n, _ROWS_IN_A_CHUNK)).astype(self.dtype)


def _tile(rows: SparseRows, preparation: Preparation, top: slice, left: slice) -> np.ndarray:
    sides = (rows.read(part.start, part.stop) for part in (top, left))
    return centred_products(preparation.shift, preparation.scale, *sides)


def _project(vectors: np.ndarray, opened: Callable[[Any], Any], block: Any) -> np.ndarray:
    return (vectors.T @ opened(block)).T


def _combine(weights: np.ndarray, opened: Callable[[Any], Any], block: Any) -> np.ndarray:
    return opened(block) @ weights


def _prepare(
    preparation: Preparation, frequent: np.ndarray, span: int, positions: range, block: Any
) -> Group:
    runs, norms = {}, np.zeros(len(positions), preparation.dtype)
    for start in range(0, len(positions), span):
        height = min(span, len(positions) - start)
        rows = row_range(block, start, min(start + span, block.shape[0]))
        runs[start] = Run.of(rows, preparation, frequent, height)
        norms[start : start + rows.shape[0]] = preparation.squared_norms(rows)
    values: Any = Runs(runs)
    return Group(values, norms, positions)


def _norms(group: Group) -> np.ndarray:
    return group.norms
