"""The three arrays of a CSR matrix, in memory or in scratch space, cut into strips of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rmtdist.data.stored import StoredRows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

STRIP_ENTRIES = 4_000_000

Vector = np.ndarray | StoredRows


class Strip(NamedTuple):
    """Consecutive rows in CSR form. The arrays may be views, so never write to them."""

    offsets: np.ndarray
    """int32, from 0, one more than there are rows."""
    columns: np.ndarray
    """int32, rising within each row."""
    weights: np.ndarray | None
    """A graph's are float32, and never 0. None if every entry is 1."""

    def to_scipy(self, n: int, dtype: DTypeLike) -> csr_array:
        from scipy.sparse import csr_array

        offsets, columns, weights = self
        values = np.ones(len(columns), dtype) if weights is None else weights.astype(dtype)
        return csr_array((values, columns, offsets), shape=(len(offsets) - 1, n))


@dataclass(frozen=True, eq=False)
class Adjacency:
    offsets: Vector
    columns: Vector
    weights: Vector | None
    strips: list[range]

    @property
    def in_memory(self) -> bool:
        return isinstance(self.columns, np.ndarray)

    def read(self, rows: range) -> Strip:
        offsets = _part(self.offsets, rows.start, rows.stop + 1)
        start, stop = int(offsets[0]), int(offsets[-1])
        return Strip(
            (offsets - start).astype(np.int32, copy=False),
            _part(self.columns, start, stop),
            None if self.weights is None else _part(self.weights, start, stop),
        )

    def reader(self, rows: range) -> Callable[[], Strip]:
        """Reads these rows in any process, carrying no more than them."""
        return partial(Strip, *self.read(rows)) if self.in_memory else partial(self.read, rows)

    def equal_strips(self, count: int) -> list[range]:
        """About ``count`` ranges of rows with as many entries each."""
        offsets = _part(self.offsets, 0, self.offsets.shape[0])
        shares = (int(offsets[-1]) * np.arange(1, count) // count).astype(offsets.dtype)
        cuts = {0, *np.searchsorted(offsets, shares).tolist(), len(offsets) - 1}
        return [range(*ends) for ends in pairwise(sorted(cuts))]

    def to_scipy(self, dtype: DTypeLike) -> csr_array:
        from scipy.sparse import vstack

        n = self.strips[-1].stop
        return vstack([self.read(rows).to_scipy(n, dtype) for rows in self.strips], format="csr")

    @classmethod
    def of(cls, matrix: csr_array) -> Adjacency:
        return cls(matrix.indptr, matrix.indices, matrix.data, cut_strips(matrix.indptr))


def cut_strips(offsets: np.ndarray) -> list[range]:
    """Ranges of rows with at most ``STRIP_ENTRIES`` entries each, unless one row has more."""
    cuts, entries = [0], int(offsets[-1])
    while cuts[-1] < len(offsets) - 1:
        # A Python int would make searchsorted convert all the offsets.
        reach = offsets.dtype.type(min(int(offsets[cuts[-1]]) + STRIP_ENTRIES, entries))
        cuts.append(max(int(np.searchsorted(offsets, reach, side="right")) - 1, cuts[-1] + 1))
    return [range(start, stop) for start, stop in pairwise(cuts)]


def _part(vector: Vector, start: int, stop: int) -> np.ndarray:
    return vector[start:stop] if isinstance(vector, np.ndarray) else vector(start, stop)
