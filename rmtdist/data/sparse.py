"""Samples that are mostly zeros.

To the rest of the package they are a lazy Dask array, whose chunks are filled out when they are
read. Whatever can work on the stored entries alone asks for the `SparseRows` behind that array.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from rmtdist.data.limits import require_room
from rmtdist.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ENTRIES_IN_A_BLOCK = 1_000_000
_BYTES_AN_ENTRY = 28  # while SciPy converts a matrix
_BEHIND: WeakValueDictionary[str, SparseRows] = WeakValueDictionary()

type Step = Callable[[csr_array], csr_array]


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed rows, with their columns in order and none repeated."""

    read: Callable[[int, int], csr_array]
    shape: tuple[int, int]
    dtype: np.dtype
    offsets: np.ndarray
    """The entries before each row, or a bound on them, and then the total."""
    matrix: csr_array | None = None
    """All of it, if that is in memory."""

    @classmethod
    def of(cls, matrix: Any) -> SparseRows:
        """Any SciPy sparse matrix. A clean CSR matrix is used where it lies."""
        from scipy.sparse import csr_array

        if matrix.format != "csr":
            size = _BYTES_AN_ENTRY * matrix.nnz + 16 * matrix.shape[0]
            require_room(size, "converting the matrix to CSR form")
        rows = checked(csr_array(matrix))
        return cls(partial(row_range, rows), rows.shape, rows.dtype, rows.indptr, rows)

    @property
    def entries(self) -> int:
        return int(self.offsets[-1])

    @property
    def nbytes(self) -> int:
        return self.entries * (self.dtype.itemsize + 4) + 8 * self.shape[0]

    def __call__(self, start: int, stop: int) -> np.ndarray:
        return self.read(start, stop).toarray()

    def lazy(self) -> Any:
        from rmtdist.data.chunks import lazy_rows

        values = lazy_rows(self, self.shape, self.dtype)
        _BEHIND[values.name] = self  # the array's tasks keep it alive
        return values

    def edges(self, least: int = 1) -> np.ndarray:
        """Where blocks of about equally many entries begin and end. There are ``least`` or more."""
        count = least * -(-max(self.entries, 1) // (least * _ENTRIES_IN_A_BLOCK))
        cuts = np.searchsorted(self.offsets, np.linspace(0, self.entries, count + 1)[1:-1])
        return np.union1d(cuts, [0, self.shape[0]]).astype(np.intp)

    def whole(self) -> csr_array:
        """Every row. They are read a block at a time, so that no second copy is made."""
        from scipy.sparse import csr_array, get_index_dtype

        if self.matrix is not None:
            return self.matrix
        index = get_index_dtype(maxval=max(self.entries, *self.shape))
        values, columns = np.empty(self.entries, self.dtype), np.empty(self.entries, index)
        offsets = np.zeros(self.shape[0] + 1, index)
        for start, stop in pairwise(self.edges().tolist()):
            block, first = self.read(start, stop), offsets[start]
            values[first : first + block.nnz] = block.data
            columns[first : first + block.nnz] = block.indices
            offsets[start : stop + 1] = first + block.indptr
        return csr_array((values[: offsets[-1]], columns[: offsets[-1]], offsets), self.shape)

    def loaded(self) -> SparseRows:
        return self if self.matrix is not None else SparseRows.of(self.whole())

    def mapped(self, step: Step) -> SparseRows:
        """``step`` of each block of rows, which adds no entries. It is taken when they are read."""
        trial = step(self.read(0, 1))
        read, shape = partial(_then, self.read, step), (self.shape[0], trial.shape[1])
        return replace(self, read=read, shape=shape, dtype=trial.dtype, matrix=None)

    def take_rows(self, rows: np.ndarray) -> SparseRows:
        """The rows at sorted positions."""
        offsets = np.append(0, np.diff(self.offsets)[rows].cumsum())
        shape = len(rows), self.shape[1]
        return SparseRows(partial(_some_rows, self, rows), shape, self.dtype, offsets)

    def take_columns(self, positions: np.ndarray) -> SparseRows:
        return self.mapped(partial(_some_columns, positions))

    def transposed(self) -> SparseRows:
        require_room(self.nbytes * (1 + (self.matrix is None)), "transposing the matrix")
        return SparseRows.of(self.whole().T.tocsr())

    def at(self, rows: np.ndarray) -> csr_array:
        """The rows at sorted positions, now."""
        from scipy.sparse import vstack

        if self.matrix is not None:
            return self.matrix[rows]
        parts = np.split(rows, np.searchsorted(rows, self.edges()[1:-1]))
        blocks = [self.read(own[0], own[-1] + 1)[own - own[0]] for own in parts if len(own)]
        return vstack(blocks or [self.read(0, 0)], "csr")


def sparse_behind(values: Any) -> SparseRows | None:
    """The sparse form of an array that `SparseRows.lazy` made, and of no array derived from it."""
    return _BEHIND.get(getattr(values, "name", ""))


def checked(rows: csr_array) -> csr_array:
    """In canonical form. The caller's arrays are never changed."""
    try:
        rows.check_format()
    except ValueError as error:
        raise InputError(f"The sparse matrix is damaged ({error}). Build it again.") from None
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def row_range(matrix: csr_array, start: int, stop: int) -> csr_array:
    """A view. SciPy's slices are copies, and its constructor copies any small part of an array."""
    from scipy.sparse import csr_array

    ends, block = matrix.indptr[start : stop + 1], csr_array((stop - start, matrix.shape[1]))
    block.data, block.indices = matrix.data[ends[0] : ends[-1]], matrix.indices[ends[0] : ends[-1]]
    block.indptr = ends - ends[0]
    return block


def _then(read: Callable[[int, int], Any], step: Step, start: int, stop: int) -> csr_array:
    return step(read(start, stop))


def _some_rows(source: SparseRows, rows: np.ndarray, start: int, stop: int) -> csr_array:
    return source.at(rows[start:stop])


def _some_columns(positions: np.ndarray, block: csr_array) -> csr_array:
    block = block[:, positions]
    block.sort_indices()
    return block
