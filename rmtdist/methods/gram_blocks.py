"""Passes over a tall table by blocks of rows, or over a wide one by blocks of columns."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.data.sparse import SparseRows
from rmtdist.data.stored import Spool, StoredRows
from rmtdist.methods.gram_plan import Layout, is_tall
from rmtdist.runtime.scratch import writing_scratch
from rmtdist.runtime.tasks import Task, stream


class Blocks:
    def __init__(self, samples: Samples, layout: Layout) -> None:
        self.samples = samples.loaded_if_under(np.inf) if layout.copy == "memory" else samples
        self.layout = layout
        self._slices = [slice(*ends) for ends in pairwise(layout.edges.tolist())]
        self._turned = None
        if layout.copy == "turned" and samples.sparse:
            self._turned = samples.sparse.transposed()
        self._copies = _copy_by_columns(samples, self._slices) if layout.copy == "disk" else None

    def map(
        self, function: Callable[..., Any], *vectors: np.ndarray, title: str, stored: bool = False
    ) -> Iterator[tuple[slice, Any]]:
        """One pass: each block's place, and ``function(*its part of the vectors, block)``.

        With ``stored`` the function also takes sparse blocks, and gets them if the plan says so.
        """
        sparse = self.samples.sparse if stored and self.layout.sparse else None
        read = self.samples.rows if is_tall(self.samples) else self.samples.columns
        tasks = []
        for index, part in enumerate(self._slices):
            bound = partial(function, *(vector[part] for vector in vectors))
            if sparse:
                tasks.append(Task(partial(_on_sparse, bound, self._turned, sparse, part)))
            elif self._copies:
                tasks.append(Task(partial(_on_copy, bound, self._copies[index])))
            else:
                tasks.append(Task(bound, (read(part),)))
        local = self.samples.in_memory or bool(self._copies or sparse)
        parts = iter(self._slices)
        for result in stream(tasks, title=title, wave=self.layout.wave, local=local):
            yield next(parts), result
            del result  # a Gram matrix must not outlive its wave


def _copy_by_columns(samples: Samples, slices: list[slice]) -> list[StoredRows]:
    """Rearrange data stored by rows, of which each block of columns would otherwise read all."""
    dtype, n = samples.values.dtype, samples.n
    with writing_scratch():
        spool = Spool()
    offsets = [len(spool.mark) + n * part.start * dtype.itemsize for part in slices]
    blocks = samples.map_rows(np.asarray, title="Arranging the data by columns", wave=1)
    for block, first in zip(blocks, samples.row_edges.tolist(), strict=False):
        with writing_scratch():
            for part, offset in zip(slices, offsets, strict=True):
                spool.file.seek(offset + first * (part.stop - part.start) * dtype.itemsize)
                spool.write(block[:, part])
    return [
        StoredRows(spool.path, offset, (n, part.stop - part.start), dtype, spool=spool)
        for part, offset in zip(slices, offsets, strict=True)
    ]


def _on_sparse(
    function: Callable[[Any], Any], turned: SparseRows | None, rows: SparseRows, part: slice
) -> Any:
    block = (turned or rows).read(part.start, part.stop)
    return function(block.T if turned else block)


def _on_copy(function: Callable[[np.ndarray], Any], copy: StoredRows) -> Any:
    return function(copy(0, copy.shape[0]))
