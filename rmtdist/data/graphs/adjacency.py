"""The three arrays of a CSR matrix, in memory or in scratch space, cut into strips of rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rmtdist.data.stored import StoredRows

STRIP_ENTRIES = 4_000_000

Vector = np.ndarray | StoredRows


class Strip(NamedTuple):
    """Consecutive rows in CSR form. The arrays may be views, so never write to them."""

    offsets: np.ndarray
    """int32, from 0, one more than there are rows."""
    columns: np.ndarray
    """int32, rising within each row."""
    weights: np.ndarray | None
    """float32 and positive, or None if every entry is 1."""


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
