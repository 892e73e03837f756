"""A rectangular n × p matrix in blocks of rows, for least squares and other passes over samples."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rmtdist.data.samples import Samples
from rmtdist.data.stored import StoredRows
from rmtdist.errors import InputError
from rmtdist.operators.algebra import Operator
from rmtdist.operators.groups import Group, Groups
from rmtdist.operators.stored_blocks import Blocks, StoredBlocks
from rmtdist.runtime.memory import Budget, format_size
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.tasks import Task, stream
from rmtdist.storage import is_url
from rmtdist.tiles import rectangles
from rmtdist.tiles.profiles import project
from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.sparse_rows import FILLED_WORTH_BLAS

if TYPE_CHECKING:
    from dask.array import Array

IN_PLACE, RESIDENT, ON_DISK, STREAMED = "in place", "resident", "on disk", "streamed"

_VALUES_IN_A_BLOCK = 8_000_000
_VALUES_IN_ONE_TASK = 1_000_000  # up to here a second thread saves less than it costs to start
_SHARE_FOR_BLOCKS = 0.2
_FEW_VECTORS = 16
_FULLEST_SPARSE = 0.2  # of the entries; with more, products with an array are as quick
_BYTES_IN_A_SPARSE_GRAM = 32  # for each of its values: SciPy's product, the array, the centring


class DesignMatrix:
    """X = (samples - shift) * scale. Each product is one pass, and comes back in float64.

    Nothing is read before the first pass, so ``plan`` is free. ``center`` and ``scale`` (divisor
    n) cost one more pass, for ``samples.moments``. Products refuse missing values. On ``sparse``
    samples they use the stored entries alone, in this process and in float64.

    Parameters
    ----------
    dtype
        The precision of the blocks, and of products within one.
    reused
        Whether several passes will follow. If not, no prepared array is kept.
    """

    def __init__(
        self,
        samples: Samples,
        budget: Budget,
        *,
        center: bool = False,
        scale: bool = False,
        dtype: DTypeLike = np.float64,
        reused: bool = True,
    ) -> None:
        self.samples, self.budget, self.dtype = samples, budget, np.dtype(dtype)
        self.n, self.p = self.shape = samples.n, samples.p
        self.passes = 0
        self._center, self._scale = center, scale
        self._sharing = math.ceil(budget.crew.threads / budget.crew.processes)
        self._untouched = not (center or scale) and samples.values.dtype == self.dtype
        self.fill, self.sparse = 1.0, None
        if samples.sparse and samples.sparse.entries < _FULLEST_SPARSE * self.n * self.p:
            self.fill = samples.sparse.entries / (self.n * self.p)
            self.sparse = StoredBlocks(samples.sparse, budget, center=center)
        self._block_rows = self._rows_in_a_block()
        self.plan = self._planned(reused)

    @cached_property
    def preparation(self) -> Preparation:
        """Its ``shift`` and ``scale`` take coefficients back to the data's own units."""
        shift = self.samples.moments.mean if self._center else np.zeros(self.p)
        unit = np.ones(self.p)
        if self._scale:
            variance = self.samples.moments.variance
            np.divide(1, np.sqrt(variance), out=unit, where=variance > 0)
        return Preparation(shift, unit, self.dtype)

    def map(
        self, function: Callable[..., Any], *by_row: np.ndarray, title: str, wave: int | None = None
    ) -> Iterator[tuple[slice, Any]]:
        """One pass: each block's rows, and ``function(*its part of by_row, block)``, in order.

        ``function`` must not write to the block. At most ``wave`` results are held at once.
        """
        self.passes += 1
        return _pass(self._blocks, function, by_row, title=title, wave=wave)

    def map_stored(
        self, function: Callable[..., Any], *by_row: np.ndarray, title: str, wave: int | None = None
    ) -> Iterator[tuple[slice, Any]]:
        """`map`, for a function that takes a `SparseBlock` as well as an array."""
        if not self.sparse:
            return self.map(function, *by_row, title=title, wave=wave)
        self.passes += 1
        blocks = self.sparse.blocks(self.preparation)
        return _pass(blocks, function, by_row, title=title, wave=wave, local=True)

    def sum(
        self,
        function: Callable[..., np.ndarray],
        *by_row: np.ndarray,
        title: str,
        stored: bool = False,
    ) -> Any:
        """One pass: the sum in float64 of what `map`, or `map_stored`, would give."""
        total, mapped = None, self.map_stored if stored else self.map
        cheap = self.plan.form != STREAMED and self.budget.crew.threads * self.p < 2**12
        wave = None if cheap else self.budget.crew.threads
        for _, part in mapped(function, *by_row, title=title, wave=wave):
            with np.errstate(all="ignore"):
                total = np.array(part, np.float64) if total is None else np.add(total, part, total)
            del part
        return self._checked(total)

    def __matmul__(self, weights: ArrayLike) -> np.ndarray:
        """``X @ weights``, for a vector or a matrix."""
        weights = np.asarray(weights, self.dtype)
        product = np.empty((self.n, *weights.shape[1:]))
        if self._is_quicker_unprepared(weights):
            directions = weights.T.reshape(-1, self.p) * self.preparation.scale
            task = partial(project, self.preparation.shift, directions)
            self.passes += 1
            parts = _pass(self._as_stored, task, (), title="Multiplying")
        else:
            parts = self.map_stored(partial(rectangles.times, weights), title="Multiplying")
        for rows, part in parts:
            product[rows] = part.reshape(-1, *weights.shape[1:])
        return self._checked(product)

    def transposed_times(self, values: ArrayLike) -> np.ndarray:
        """``X.T @ values``."""
        values = np.asarray(values, self.dtype)
        return self.sum(rectangles.transposed_times, values, title="Multiplying", stored=True)

    def normal(self) -> Operator:
        """``X.T @ X``, never formed: a product reads each block once."""
        return _Normal(self)

    def gram(self, targets: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
        """``X.T @ X`` and ``X.T @ targets``, from one pass."""
        targets = np.empty((self.n, 0)) if targets is None else np.asarray(targets, np.float64)
        self.budget.require(self.gram_bytes, f"the {self.p:,} × {self.p:,} Gram matrix")
        gram, moments = np.zeros((self.p, self.p)), np.zeros((self.p, *targets.shape[1:]))
        mapped, wave = self.map_stored if self.sparse_gram else self.map, self.budget.crew.threads
        for _, part in mapped(rectangles.gram, targets, title="Gram matrix", wave=wave):
            with np.errstate(all="ignore"):
                gram += part[0]
                moments += part[1]
            del part
        self._checked(gram.diagonal())
        return gram, moments

    @property
    def sparse_gram(self) -> bool:
        return self.fill < FILLED_WORTH_BLAS

    @property
    def gram_bytes(self) -> int:
        """What `gram` needs in this process, beside ``plan.memory``."""
        parts = min(self.budget.crew.threads, math.ceil(self.n / self._block_rows))
        size = _BYTES_IN_A_SPARSE_GRAM if self.sparse_gram else self.dtype.itemsize
        return self.p**2 * (8 + parts * size)

    def columns(self, positions: ArrayLike) -> np.ndarray:
        """``X[:, positions]`` in ``dtype``, each column contiguous."""
        positions = np.asarray(positions, np.intp)
        chosen = np.empty((self.n, len(positions)), self.dtype, order="F")
        task = partial(rectangles.columns, positions)
        for rows, part in self.map_stored(task, title="Reading columns"):
            chosen[rows] = part
        return self._checked(chosen)

    def _is_quicker_unprepared(self, weights: np.ndarray) -> bool:
        """Whether preparing each block afresh would cost more than its product does."""
        copied = self.plan.form == STREAMED and not (self._untouched or self.sparse)
        return copied and weights.size <= _FEW_VECTORS * self.p

    def _checked(self, result: Any) -> Any:
        if not np.isfinite(result).all():
            self.samples.refuse_missing()  # if that is the cause
            raise InputError(f"A product with the data overflowed {self.dtype}. Change the units.")
        return result

    def _rows_in_a_block(self) -> int:
        room = _SHARE_FOR_BLOCKS * max(self.budget.worker_spare, 0) / self._sharing
        values = min(_VALUES_IN_A_BLOCK, room / 32)
        shared = max(self.n * self.p / self.budget.crew.threads, _VALUES_IN_ONE_TASK)
        return min(math.ceil(min(max(values, 1), shared) / self.p), self.n)

    def _grouped(self, preparation: Preparation) -> Groups:
        return Groups(self.samples, preparation, self.budget, multiple=1, span=self._block_rows)

    def _planned(self, reused: bool) -> Plan:
        samples, budget, local = self.samples, self.budget, not self.budget.crew.remote
        groups = self._grouped(Preparation(np.zeros(self.p), np.ones(self.p), self.dtype))
        size = format_size(self.n * self.p * self.dtype.itemsize)
        rows = self._block_rows if samples.in_memory else int(np.diff(samples.row_edges).max())
        copies = self.dtype.itemsize + Preparation.widening(samples.values)
        held, disk = 0.0, 0
        working = samples.read_bytes + (0 if self._untouched else rows * self.p * copies)
        cheap = (samples.in_memory and local) or bool(samples.sparse) or _is_plain_file(samples)
        if self._untouched and samples.in_memory and local and samples.values.flags.forc:
            form, reason = IN_PLACE, "the array is used as it is"
        elif not reused:
            form, reason = STREAMED, "each block is read when it is needed"
        elif groups.on_disk and cheap:
            form, reason = STREAMED, f"a copy of {size} would not fit, so each pass reads the data"
        else:
            held, disk, working = groups.held, groups.on_disk, groups.per_thread
            form, reason = (ON_DISK, "do not fit") if disk else (RESIDENT, "fit")
            reason = f"its {size} {reason} in memory"
        needed = int(held + working * self._sharing)
        budget.require(needed, "a pass over the data", on_workers=True)
        here = self.sparse.nbytes if self.sparse else 0
        if self.sparse:
            reason = f"products use only the {100 * self.fill:.2g}% of its entries that are stored"
            budget.require(needed * local + here, "a pass over the data")
        return Plan(
            f"{self.n:,} × {self.p:,} samples in {self.dtype}",
            form,
            reason,
            budget,
            budget.in_use + needed + here,
            disk,
            flops=self.n * self.p * self.dtype.itemsize,
            workspace=budget.spare - needed * local - here,
        )

    @cached_property
    def _blocks(self) -> Blocks:
        if self.plan.form in (RESIDENT, ON_DISK):
            groups = self._groups = self._grouped(self.preparation)  # kept, for its relay
            each = zip(groups.layout.groups, groups.tasks(lambda _: _values), strict=True)
            return [(slice(r.start, r.stop), _values, t.inputs[0], t.place) for r, t in each]
        opened = np.asarray if self._untouched else self.preparation.in_order
        return [(rows, opened, held, place) for rows, _, held, place in self._as_stored]

    @cached_property
    def _as_stored(self) -> Blocks:
        samples = self.samples
        edges = samples.row_edges.tolist()
        if samples.in_memory:
            count = math.ceil(self.n / self._block_rows)
            edges = np.linspace(0, self.n, count + 1).round().astype(int).tolist()
        parts = [slice(*ends) for ends in pairwise(edges)]
        return [(rows, np.asarray, samples.rows(rows), None) for rows in parts]


class _Normal(Operator):
    def __init__(self, design: DesignMatrix) -> None:
        super().__init__(design.p, design.dtype, design.plan)
        self._design = design

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(vectors, self.dtype)
        task = partial(rectangles.normal_times, vectors)
        return self._design.sum(task, title="Multiplying", stored=True)

    def to_dask(self) -> Array:
        preparation = self._design.preparation
        samples = self._design.samples.table.chunk().data
        prepared = ((samples - preparation.shift) * preparation.scale).astype(self.dtype)
        return prepared.T @ prepared


def _is_plain_file(samples: Samples) -> bool:
    """Whether the rows lie as they are in a local file, which a scratch copy would only repeat."""
    if samples.in_memory or len(samples.values.dask.layers) > 1:
        return False
    task = next(iter(samples.values.dask.values()))
    rows = getattr(task[0], "read", None) if isinstance(task, tuple) else None
    return isinstance(rows, StoredRows) and not (rows.fortran or is_url(rows.path))


def _pass(
    blocks: Blocks, function: Callable[..., Any], by_row: tuple[np.ndarray, ...], **how: Any
) -> Iterator[tuple[slice, Any]]:
    tasks = [
        Task(partial(_apply, function, [each[rows] for each in by_row], opened), (held,), place)
        for rows, opened, held, place in blocks
    ]
    results = stream(tasks, **how)
    for rows, *_ in blocks:
        yield rows, next(results)
    next(results, None)


def _apply(
    function: Callable[..., Any], parts: list[np.ndarray], opened: Callable[[Any], Any], held: Any
) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks what comes back
        return function(*parts, opened(held))


def _values(group: Group) -> np.ndarray:
    return group.open().values
