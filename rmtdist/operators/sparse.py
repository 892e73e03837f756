"""A sparse symmetric matrix, held in this process and multiplied in strips of rows."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from rmtdist.operators.algebra import Operator, one_per_row
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, compute
from rmtdist.tiles.products import multiply_rows, packed

if TYPE_CHECKING:
    from dask.array import Array

_ENTRIES_WORTH_A_THREAD = 400_000
_ENTRIES_PER_ROW_STILL_SPARSE = 200
_DASK_CHUNK = 2048


class SparseOperator(Operator):
    def __init__(
        self, make: Callable[[], csr_array], n: int, dtype: Any, plan: Plan | None
    ) -> None:
        super().__init__(n, dtype, plan)
        self._make = make

    def to_scipy(self) -> csr_array:
        """The matrix itself, not a copy."""
        return self._matrix

    def persist(self) -> Operator:
        self.to_scipy()
        return self

    @property
    def sparse(self) -> bool:
        return self._matrix.nnz <= _ENTRIES_PER_ROW_STILL_SPARSE * self.n

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        matrix, padded = self._matrix, packed(vectors, self.dtype, self.n)
        product = np.empty_like(padded)
        tasks = []
        for start, stop in pairwise(self._strips):
            rows = matrix.data, matrix.indptr[start : stop + 1], matrix.indices
            tasks.append(Task(partial(multiply_rows, *rows, padded, product[start:stop])))
        compute(tasks, local=True)
        return product[:, : vectors.shape[1]].astype(vectors.dtype, copy=False)

    def scaled(self, weights: ArrayLike) -> "SparseOperator":
        # Scaling the entries once is cheaper than scaling the vectors at each of many products.
        matrix, factors = self._matrix, one_per_row(weights, self.n, "weights")
        values = matrix.data * np.repeat(factors, np.diff(matrix.indptr)) * factors[matrix.indices]
        result = csr_array((values.astype(self.dtype), matrix.indices, matrix.indptr), self.shape)
        return SparseOperator(lambda: result, self.n, self.dtype, self.plan)

    def astype(self, dtype: Any) -> "SparseOperator":
        return SparseOperator(self.to_scipy, self.n, dtype, self.plan)

    def to_dask(self) -> "Array":
        import dask.array as da

        def chunk(rows: slice, columns: slice) -> "Array":
            part = self._matrix[rows, columns]
            return da.from_delayed(dask.delayed(part.toarray)(), part.shape, self.dtype)

        parts = [slice(start, start + _DASK_CHUNK) for start in range(0, self.n, _DASK_CHUNK)]
        return da.block([[chunk(rows, columns) for columns in parts] for rows in parts])

    @cached_property
    def _matrix(self) -> csr_array:
        return self._make().astype(self.dtype, copy=False)

    @cached_property
    def _strips(self) -> list[int]:
        entries = self._matrix.nnz
        count = max(min(local_threads(), entries // _ENTRIES_WORTH_A_THREAD), 1)
        cuts = np.searchsorted(self._matrix.indptr, entries * np.arange(1, count) / count)
        return [0, *cuts.tolist(), self.n]
