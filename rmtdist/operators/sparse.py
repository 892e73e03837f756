"""A sparse symmetric matrix, kept and multiplied in strips of rows."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from rmtdist.data.graphs.adjacency import STRIP_ENTRIES, Adjacency, Strip
from rmtdist.operators.algebra import Operator, one_per_row
from rmtdist.operators.layout import shares_by_place
from rmtdist.operators.planning import RESIDENT
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.relay import Relay
from rmtdist.runtime.scheduler import current_crew, local_threads
from rmtdist.runtime.tasks import Task, compute, persist
from rmtdist.tiles.compressed_rows import multiply_rows
from rmtdist.tiles.lanes import LANE_BYTES, aligned_empty
from rmtdist.tiles.products import packed
from rmtdist.tiles.vectors import scaled_rows

if TYPE_CHECKING:
    from dask.array import Array

_ENTRIES_WORTH_A_THREAD = 400_000
_ENTRIES_WORTH_A_CLUSTER = 2_000_000  # a smaller product is done before a worker would hear of it
_ENTRIES_PER_ROW_STILL_SPARSE = 200
_DASK_CHUNK = 2048
_WIDEST_FOLDED_SCALE = 1e8  # its square, times what a recurrence grows to, fits in float32


class SparsePanels:
    """The strips of a matrix where the plan keeps them. Scaled operators share one set."""

    def __init__(
        self, make: Callable[[], Adjacency], n: int, entries: int, dtype: Any, plan: Plan | None
    ) -> None:
        self._make, self.n, self.entries, self.dtype, self.plan = (
            make,
            n,
            entries,
            np.dtype(dtype),
            plan,
        )

    @cached_property
    def adjacency(self) -> Adjacency:
        return self._make()

    @cached_property
    def remote(self) -> bool:
        return self.entries >= _ENTRIES_WORTH_A_CLUSTER and current_crew().remote

    @cached_property
    def _rows(self) -> list[range]:
        threads = current_crew().threads if self.remote else local_threads()
        threads = max(min(threads, self.entries // _ENTRIES_WORTH_A_THREAD), 1)
        return self.adjacency.equal_strips(
            threads * math.ceil((self.entries + 1) / threads / STRIP_ENTRIES)
        )

    @cached_property
    def strips(self) -> list[Any]:
        """Each a `Strip`, a future of one, or a function that reads one."""
        readers = [self.adjacency.reader(rows) for rows in self._rows]
        resident = self.plan is None or self.plan.form == RESIDENT
        keep = partial(_opened, self.dtype) if resident else _itself
        if not self.remote:
            return [keep(reader) for reader in readers]
        # Held here, so that a strip lost with its worker can be asked for again.
        self._relay = relay = Relay(self.adjacency.read, held=self.adjacency.in_memory)
        places = current_crew().places
        tasks = [
            Task(partial(keep, partial(relay, rows)), (), places[i % len(places)])
            for i, rows in enumerate(self._rows)
        ]
        return persist(tasks, title="Building the matrix")

    def multiply(self, factors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """``diag(factors) A vectors`` for packed vectors."""
        product = aligned_empty(vectors.shape, vectors.dtype)
        if not self.remote:
            return self.multiply_here(factors, vectors, product)
        parts = [slice(rows.start, rows.stop) for rows in self._rows]
        # Every strip needs all of the vectors, so send them once a thread, not once a strip.
        shares = shares_by_place(dict(enumerate(self.strips)), lambda _: 1)
        tasks = [
            Task(
                partial(_multiply_each, [factors[parts[i]] for i in share], vectors),
                tuple(self.strips[i] for i in share),
                place,
            )
            for place, share in shares
        ]
        for (_, share), found in zip(shares, compute(tasks, title="Multiplying"), strict=True):
            for i, rows in zip(share, found, strict=True):
                product[parts[i]] = rows
        return product

    def multiply_here(
        self, factors: np.ndarray, vectors: np.ndarray, out: np.ndarray, shift: float | None = None
    ) -> np.ndarray:
        """`multiply_rows` for all the strips, which this process holds."""

        def of_strip(strip: Any, rows: range) -> None:
            part = slice(rows.start, rows.stop)
            arrays = _opened(self.dtype, strip)
            multiply_rows(*arrays, factors[part], vectors, out[part], rows.start, shift)

        pairs = zip(self.strips, self._rows, strict=True)
        compute([Task(partial(of_strip, *pair)) for pair in pairs], local=True)
        return out


def _itself(reader: Callable[[], Strip]) -> Callable[[], Strip]:
    return reader


def _opened(dtype: np.dtype, strip: Strip | Callable[[], Strip]) -> Strip:
    offsets, columns, weights = strip() if callable(strip) else strip
    return Strip(offsets, columns, None if weights is None else weights.astype(dtype, copy=False))


def _multiply_each(
    factors: list[np.ndarray], vectors: np.ndarray, *strips: Any
) -> list[np.ndarray]:
    products = [np.empty((len(own), vectors.shape[1]), vectors.dtype) for own in factors]
    for strip, own, out in zip(strips, factors, products, strict=True):
        multiply_rows(*_opened(vectors.dtype, strip), own, vectors, out)
    return products


class SparseOperator(Operator):
    """``diag(scale) A diag(scale)``. The entries are never rescaled, so that A can stay 0/1."""

    def __init__(self, panels: SparsePanels, scale: np.ndarray | None = None) -> None:
        super().__init__(panels.n, panels.dtype, panels.plan)
        self._panels, self._scaled = panels, scale is not None
        self._scale = np.ones(self.n, self.dtype) if scale is None else scale.astype(self.dtype)

    @property
    def sparse(self) -> bool:
        return self._panels.entries <= _ENTRIES_PER_ROW_STILL_SPARSE * self.n

    def persist(self) -> Operator:
        self._panels.strips  # noqa: B018
        return self

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        padded = packed(vectors, self.dtype, self.n)
        if self._scaled or padded.ctypes.data % LANE_BYTES:  # no row may straddle two cache lines
            padded = scaled_rows(self._scale, padded)
        product = self._panels.multiply(self._scale, padded)
        return product[:, : vectors.shape[1]].astype(vectors.dtype, copy=False)

    @cached_property
    def recurs_in_place(self) -> bool:
        sizes = abs(self._scale)
        foldable = sizes.min() > 1 / _WIDEST_FOLDED_SCALE and sizes.max() < _WIDEST_FOLDED_SCALE
        return bool(foldable) and not self._panels.remote

    def recur(
        self, previous: np.ndarray, current: np.ndarray, steps: int, slope: float, middle: float
    ) -> np.ndarray:
        """Steps of ``next = slope (K - middle) current - previous``, which overwrite both blocks.

        The same recurrence holds for ``diag(scale)`` times the vectors, with ``diag(scale)² A``
        for K. So a step is one sweep over two blocks, and leaves the cache to the one it gathers.
        """
        for block in (previous, current) if self._scaled else ():
            scaled_rows(self._scale, block, block)
        factors = self._scale**2 * self.dtype.type(slope)
        for _ in range(steps):
            self._panels.multiply_here(factors, current, previous, slope * middle)
            previous, current = current, previous
        return scaled_rows(1 / self._scale, current, current) if self._scaled else current

    def scaled(self, weights: ArrayLike) -> SparseOperator:
        return SparseOperator(self._panels, self._scale * one_per_row(weights, self.n, "weights"))

    def astype(self, dtype: Any) -> SparseOperator:
        old = self._panels
        panels = SparsePanels(lambda: old.adjacency, old.n, old.entries, dtype, old.plan)
        return SparseOperator(panels, self._scale if self._scaled else None)

    def to_scipy(self) -> csr_array:
        matrix = self._panels.adjacency.to_scipy(self.dtype)
        return csr_array(matrix * self._scale * self._scale[:, None]) if self._scaled else matrix

    def to_dask(self) -> Array:
        import dask.array as da

        def row_of_chunks(rows: range) -> list[Array]:
            strip = dask.delayed(self._panels.adjacency.reader(rows), name="strip")()
            lazy = [
                dask.delayed(partial(_dense, self.n, part, self.dtype))(strip) for part in parts
            ]
            shapes = [(len(rows), len(part)) for part in parts]
            return [da.from_delayed(*each, self.dtype) for each in zip(lazy, shapes, strict=True)]

        everything = range(self.n)
        parts = [everything[start : start + _DASK_CHUNK] for start in everything[::_DASK_CHUNK]]
        return (
            da.block([row_of_chunks(rows) for rows in parts]) * self._scale * self._scale[:, None]
        )


def _dense(n: int, columns: range, dtype: np.dtype, strip: Strip) -> np.ndarray:
    return strip.to_scipy(n, dtype)[:, columns.start : columns.stop].toarray()
