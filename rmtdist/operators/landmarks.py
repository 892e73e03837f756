"""The RBF kernel as F Fᵀ: its linear part exactly, and the rest from a growing set of landmarks.

With gᵢ = exp(-|xᵢ|²) on centred rows, K = diag(g)(11ᵀ + 2XXᵀ)diag(g) + R, where R is positive
semidefinite and small. F is [g, √2 diag(g) X, C L⁻ᵀ], where C holds the landmarks' columns of R,
and L Lᵀ is their own block of it (Nyström's method).
"""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from scipy.linalg import cholesky, solve_triangular

from rmtdist.data.samples import Samples
from rmtdist.operators.algebra import Operator
from rmtdist.operators.groups import Group, Groups
from rmtdist.operators.planning import FACTORED, Demand, plan_without_panels
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scratch import ScratchFile, Stored, free_scratch_bytes, loaded
from rmtdist.runtime.tasks import Task, compute, persist, stream
from rmtdist.tiles.kernels import rbf_remainder
from rmtdist.tiles.products import thin_product
from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.strips import strips_of

if TYPE_CHECKING:
    from dask.array import Array

_SPAN = 1024
_STRIP_BYTES = 4_000_000  # a strip is still in cache for its second product
_SHARE_FOR_COLUMNS = 0.25
_USUAL_COLUMNS, _USUAL_PASSES = 768, 12
_JITTER = 100  # in units of rounding: what the stored columns can resolve


class LandmarkFactor:
    """``evaluate`` computes the exact columns of some rows, and ``admit`` makes them landmarks."""

    def __init__(
        self, samples: Samples, preparation: Preparation, budget: Budget, vectors: int
    ) -> None:
        self.n, self.dtype, self._budget = samples.n, preparation.dtype, budget
        self._groups = groups = Groups(samples, preparation, budget, multiple=1, span=_SPAN)
        self._room = _SHARE_FOR_COLUMNS * max(budget.worker_spare, 0)
        column_bytes = _USUAL_COLUMNS * self.dtype.itemsize
        fit = self.n * column_bytes <= self._room
        demand = Demand(
            f"{self.n:,} × {self.n:,} rbf kernel in {self.dtype}, approximated",
            groups.layout,
            bytes_per_entry=0,
            flops_per_entry=0,
            held=groups.held + min(self.n * column_bytes, self._room),
            per_thread=groups.per_thread + groups.layout.group_rows * column_bytes,
            on_disk=groups.on_disk + (0 if fit else self.n * column_bytes),
            vectors=vectors,
        )
        reason = "the linear part is applied exactly, and the rest comes from a few rows"
        flops = self.n * (2 * _USUAL_COLUMNS * samples.p + 128 * _USUAL_PASSES * samples.p)
        self.plan = plan_without_panels(demand, budget, FACTORED, reason, flops)
        self.evaluated, self.entries, self.passes = np.empty(0, np.intp), 0, 0
        self._rows, self._root = np.empty((0, preparation.length)), np.empty((0, 0))
        self._columns: list[list[Any]] = []
        self._admitted = 0
        self._owner = uuid.uuid4().hex

    @property
    def width(self) -> int:
        """The number of columns of F."""
        return 1 + self._rows.shape[1] + len(self._root)

    @property
    def most_columns(self) -> int:
        """How many the budget and the scratch disk have room for."""
        budget, size = self._budget, self.dtype.itemsize
        spare = _SHARE_FOR_COLUMNS * max(budget.spare, 0)
        mapped = self._room * budget.crew.processes / budget.crew.threads
        limits = [np.sqrt(spare / 32), mapped / size / self._groups.layout.group_rows]
        if not budget.crew.remote:
            limits.append((self._room + 0.5 * free_scratch_bytes()) / size / self.n)
        return int(min(limits))

    def squared_norms(self) -> np.ndarray:
        return self._groups.squared_norms()[0]

    def evaluate(self, positions: np.ndarray) -> None:
        """Compute and keep the columns of R at these sorted positions."""
        rows = self._read(positions)
        self.entries += self.n * len(positions)
        self.evaluated = np.append(self.evaluated, positions)
        self._rows = np.concatenate([self._rows, rows])
        # On a cluster, Dask spills what a worker has no room for.
        fit = self.n * len(self.evaluated) * self.dtype.itemsize <= self._room
        owner = None if fit or self._budget.crew.remote else self._owner
        tasks = self._groups.tasks(lambda _: partial(_remainder_columns, rows, owner))
        self._columns.append(persist(tasks, title="Evaluating exact rows"))

    def admit(self) -> None:
        """Make every evaluated row a landmark."""
        own = _remainder(self._rows, self._rows)
        own[np.diag_indices_from(own)] += _JITTER * np.finfo(self.dtype).eps
        self._root = cholesky(own, lower=True, overwrite_a=True, check_finite=False)
        self._admitted = len(self._columns)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """``F @ weights``."""
        raw, product = self._raw(weights), np.empty((self.n, weights.shape[1]), self.dtype)
        parts = self._pass(lambda _: partial(_times, raw))
        for own, part in zip(self._groups.layout.groups, parts, strict=True):
            product[own.start : own.stop] = part
        return product

    def transposed_times(self, vectors: np.ndarray) -> np.ndarray:
        """``Fᵀ @ vectors``."""
        return self._whitened(self._sums(vectors, self._admitted))

    def gram_times(
        self, weights: np.ndarray, scale: np.ndarray, along: np.ndarray, amounts: np.ndarray
    ) -> np.ndarray:
        """``Fᵀ (scale ∘ (F @ weights) - along amountsᵀ)``, in one pass."""
        bound = partial(_gram_times, self._raw(weights), amounts.astype(self.dtype))
        parts = self._pass(
            lambda own: partial(bound, scale[own.start : own.stop], along[own.start : own.stop])
        )
        return self._whitened(sum(parts))

    def exact_rows_times(self, vectors: np.ndarray) -> np.ndarray:
        """The true kernel's rows at ``evaluated``, times ``vectors``."""
        sums, rows = self._sums(vectors, len(self._columns)), self._rows
        linear = sums[:1] + np.sqrt(2) * rows @ sums[1 : 1 + rows.shape[1]]
        return np.exp(-np.vecdot(rows, rows))[:, None] * linear + sums[1 + rows.shape[1] :]

    def rows_at(self, positions: np.ndarray) -> np.ndarray:
        """The rows of F at these sorted positions."""
        rows = self._read(positions)
        heights = np.exp(-np.vecdot(rows, rows))[:, None]
        return np.hstack([heights, 2**0.5 * heights * rows, self._seen(rows).T], dtype=self.dtype)

    def error_among(self, positions: np.ndarray) -> np.ndarray:
        """K - F Fᵀ among the rows at these sorted positions."""
        rows = self._read(positions).astype(np.float64)
        self.entries += len(rows) ** 2
        seen = self._seen(rows)
        return _remainder(rows, rows) - seen.T @ seen

    def to_dask(self) -> Array:
        import dask.array as da

        raw = self._raw(np.eye(self.width))
        tasks = self._tasks(lambda _: partial(_times, raw), self._admitted)
        parts = [
            da.from_delayed(
                dask.delayed(task.function)(*task.inputs), (len(own), self.width), self.dtype
            )
            for task, own in zip(tasks, self._groups.layout.groups, strict=True)
        ]
        return da.concatenate(parts)

    def _read(self, positions: np.ndarray) -> np.ndarray:
        tasks = self._groups.tasks(lambda _: partial(_rows_at, positions))
        return np.concatenate(compute(tasks))

    def _seen(self, rows: np.ndarray) -> np.ndarray:
        across = _remainder(self._rows[: len(self._root)].astype(rows.dtype), rows)
        return solve_triangular(self._root, across, lower=True, check_finite=False)

    def _raw(self, weights: np.ndarray) -> np.ndarray:
        """Weights of the stored columns, from those of F's."""
        linear, rest = np.split(weights, [self.width - len(self._root)])
        rest = solve_triangular(self._root, rest, lower=True, trans="T", check_finite=False)
        return np.concatenate([linear, rest], dtype=self.dtype)

    def _whitened(self, sums: Any) -> np.ndarray:
        linear, rest = np.split(sums, [self.width - len(self._root)])
        return np.vstack(
            [linear, solve_triangular(self._root, rest, lower=True, check_finite=False)]
        )

    def _sums(self, vectors: np.ndarray, batches: int) -> Any:
        cast = np.ascontiguousarray(vectors, self.dtype)
        return sum(self._pass(lambda own: partial(_sums, cast[own.start : own.stop]), batches))

    def _tasks(self, function_for: Callable[[range], Any], batches: int) -> list[Task]:
        each = zip(self._groups.tasks(function_for), *self._columns[:batches], strict=True)
        return [replace(task, inputs=(*task.inputs, *columns)) for task, *columns in each]

    def _pass(
        self, function_for: Callable[[range], Any], batches: int | None = None
    ) -> Iterator[np.ndarray]:
        self.passes += 1
        return stream(self._tasks(function_for, batches or self._admitted), title="Multiplying")


class LandmarkOperator(Operator):
    """F Fᵀ."""

    def __init__(self, factor: LandmarkFactor) -> None:
        super().__init__(factor.n, factor.dtype, factor.plan)
        self._factor = factor

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self._factor.times(self._factor.transposed_times(vectors)).astype(np.float64)

    def to_dask(self) -> Array:
        factor = self._factor.to_dask()
        return factor @ factor.T


def _rows_at(positions: np.ndarray, group: Group) -> np.ndarray:
    own = positions[(group.positions.start <= positions) & (positions < group.positions.stop)]
    return group.open().values[own - group.positions.start]


def _remainder(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    norms = (np.vecdot(rows, rows)[None] for rows in (left, right))
    return rbf_remainder((left @ right.T)[None], *norms)[0]


def _remainder_columns(landmarks: np.ndarray, owner: str | None, group: Group) -> Any:
    rows, norms = group.open(), np.vecdot(landmarks, landmarks)[None]
    columns = np.empty((len(rows.norms), len(landmarks)), landmarks.dtype)
    for start in range(0, len(columns), _SPAN):
        part = slice(start, start + _SPAN)
        np.matmul(rows.values[part], landmarks.T, out=columns[part])
        rbf_remainder(columns[None, part], rows.norms[None, part], norms)
    return columns if owner is None else ScratchFile.for_this_thread(owner).append(columns)


class _Strip:
    """Some rows of [g, √2 diag(g) X, C]."""

    def __init__(self, part: slice, heights: np.ndarray, blocks: list[np.ndarray]) -> None:
        self.part, self._heights = part, heights[part, None]
        self._values, *self._columns = (block[part] for block in blocks)

    def times(self, weights: np.ndarray) -> np.ndarray:
        start = 1 + self._values.shape[1]
        product = thin_product(self._values, 2**0.5 * weights[1:start], transposed=False)
        product += weights[0]
        product *= self._heights
        for block in self._columns:
            own = weights[start : (start := start + block.shape[1])]
            product += thin_product(block, own, transposed=False)
        return product

    def sums(self, vectors: np.ndarray) -> np.ndarray:
        lifted = self._heights * vectors
        linear = [lifted.sum(axis=0), 2**0.5 * thin_product(self._values, lifted, transposed=True)]
        return np.vstack(
            linear + [thin_product(c, vectors, transposed=True) for c in self._columns]
        )


def _strips(group: Group, columns: tuple[np.ndarray | Stored, ...]) -> list[_Strip]:
    rows = group.open()
    blocks, heights = [rows.values, *map(loaded, columns)], np.exp(-rows.norms)
    step = max(_STRIP_BYTES // sum(block[0].nbytes for block in blocks), 256)
    return [_Strip(part, heights, blocks) for part in strips_of(len(heights), step)]


def _times(weights: np.ndarray, group: Group, *columns: Any) -> np.ndarray:
    parts = [strip.times(weights) for strip in _strips(group, columns)]
    return np.concatenate(parts, dtype=weights.dtype)


def _sums(vectors: np.ndarray, group: Group, *columns: Any) -> Any:
    return sum(strip.sums(vectors[strip.part]) for strip in _strips(group, columns))


def _gram_times(
    weights: np.ndarray,
    amounts: np.ndarray,
    scale: np.ndarray,
    along: np.ndarray,
    group: Group,
    *columns: Any,
) -> Any:
    return sum(
        s.sums(scale[s.part, None] * s.times(weights) - along[s.part, None] * amounts)
        for s in _strips(group, columns)
    )
