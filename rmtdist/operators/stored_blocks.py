"""The blocks of a design matrix whose samples are mostly zeros."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rmtdist.data.sparse import SparseRows
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, stream
from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.sparse_block import SparseBlock

_SHARE_FOR_ENTRIES = 0.4
_BYTES_AN_ENTRY, _BYTES_TO_PREPARE_AN_ENTRY = 12, 48
_ENTRIES_IN_ONE_TASK = 200_000

type Blocks = list[tuple[slice, Callable[[Any], Any], Any, str | None]]
"""Each block's rows, what opens it, the task's input, and its worker."""


class StoredBlocks:
    """Prepared once and kept where they fit, and else at each pass. ``nbytes`` is the peak."""

    def __init__(self, rows: SparseRows, budget: Budget, *, center: bool) -> None:
        (n, p), threads = rows.shape, local_threads()
        edges = rows.edges(threads if rows.entries > _ENTRIES_IN_ONE_TASK else 1)
        self._rows, self._parts = rows, [slice(*ends) for ends in pairwise(edges.tolist())]
        self._blocks: Blocks = []
        size = _BYTES_AN_ENTRY * rows.entries + 8 * (n + center * len(self._parts) * p)
        self._kept = size <= _SHARE_FOR_ENTRIES * budget.spare
        making = _BYTES_TO_PREPARE_AN_ENTRY * int(np.diff(rows.offsets[edges]).max()) + 32 * p
        self.nbytes = size * self._kept + making * min(threads, len(self._parts))

    def blocks(self, preparation: Preparation) -> Blocks:
        make = partial(_prepared, preparation, self._rows)
        if not self._kept:
            return [(rows, make, rows, None) for rows in self._parts]
        if not self._blocks:
            tasks = [Task(partial(make, rows)) for rows in self._parts]
            made = stream(tasks, title="Preparing the samples", local=True)
            each = zip(self._parts, made, strict=True)
            self._blocks = [(rows, _itself, block, None) for rows, block in each]
        return self._blocks


def _prepared(preparation: Preparation, source: SparseRows, rows: slice) -> SparseBlock:
    return SparseBlock.of(preparation, source.read(rows.start, rows.stop))


def _itself(block: SparseBlock) -> SparseBlock:
    return block
