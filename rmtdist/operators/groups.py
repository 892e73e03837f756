"""The samples as kernels use them: centred, scaled, cast and masked once, group by group."""

import uuid
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.operators.layout import Layout
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scratch import ScratchFile, Stored, loaded
from rmtdist.runtime.tasks import Task, compute, persist
from rmtdist.tiles.building import Rows
from rmtdist.tiles.rows import Preparation

_BYTES_IN_A_RUN_OF_ROWS = 64_000_000
_SHARE_FOR_SAMPLES = 0.4


@dataclass(frozen=True, eq=False)
class Group:
    values: np.ndarray | Stored
    norms: np.ndarray
    positions: range

    def open(self) -> Rows:
        return Rows(loaded(self.values), self.norms, self.positions)

    def open_with(self, other: "Group") -> tuple[Rows, Rows]:
        """Both sides of a block. A diagonal one gets the same rows twice, which halves its cost."""
        rows = self.open()
        return rows, rows if other.positions == self.positions else other.open()

    def __sizeof__(self) -> int:
        return getattr(self.values, "nbytes", 0) + self.norms.nbytes


class Groups:
    """Held in memory where they fit, else in scratch space, or on a cluster's workers."""

    def __init__(
        self,
        samples: Samples,
        preparation: Preparation,
        budget: Budget,
        *,
        multiple: int,
        span: int,
        order: np.ndarray | None = None,
    ) -> None:
        self._samples, self._preparation, self._order = samples, preparation, order
        crew, row_bytes = budget.crew, preparation.length * preparation.dtype.itemsize
        # Preparing a group holds it as it was read (in pieces, and joined), widened, and prepared.
        copies = (0 if samples.in_memory and order is None else 2) * samples.values.dtype.itemsize
        making = row_bytes + samples.p * (copies + Preparation.widening(samples.values))
        busiest = max(making, 2 * row_bytes)
        room = _SHARE_FOR_SAMPLES * max(budget.worker_spare, 0)
        self.layout = Layout.of(
            samples.n,
            multiple=multiple,
            span=max(min(span, _BYTES_IN_A_RUN_OF_ROWS // row_bytes), multiple),
            threads=crew.threads,
            group_rows=room * crew.processes / crew.threads / busiest,
        )
        size = self.layout.height * row_bytes
        self._in_scratch = size > room and not crew.remote
        # A cluster moves groups to the tasks that need them, and spills what is not in use.
        self.held = 0 if self._in_scratch else min(size, room)
        self.on_disk = size if self._in_scratch else 0
        self.per_thread = samples.read_bytes + self.layout.group_rows * (
            busiest if self._in_scratch else making - row_bytes
        )
        # Shuffled groups each draw on every chunk, so together they would hold all that was read.
        self._wave = None if order is None or samples.in_memory else crew.threads

    def __getitem__(self, group: int) -> Any:
        """A task's input, which arrives as a `Group`."""
        return self._groups[group]

    def squared_norms(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's, before and after the data mask."""
        tasks = [Task(_squared_norms, (group,)) for group in self._groups]
        norms, masked = np.concatenate(compute(tasks), axis=1)[:, : self.layout.n]
        return norms, masked

    @cached_property
    def _groups(self) -> list[Any]:
        owner = uuid.uuid4().hex if self._in_scratch else None
        tasks = []
        for group in self.layout.groups:
            stop = min(group.stop, self.layout.n)
            if self._order is None:
                positions, targets = np.arange(group.start, stop), np.arange(stop - group.start)
                block = self._samples.rows(slice(group.start, stop))
            else:
                targets = np.argsort(self._order[group.start : stop])
                positions = self._order[group.start + targets]
                block = self._samples.rows(positions)
            prepare = partial(_prepare, self._preparation, positions, targets, group, owner)
            tasks.append(Task(prepare, (block,)))
        return persist(tasks, title="Preparing the samples", wave=self._wave)


def _prepare(
    preparation: Preparation,
    positions: np.ndarray,
    targets: np.ndarray,
    group: range,
    owner: str | None,
    block: np.ndarray,
) -> Group:
    values, norms = preparation.apply(block, positions, targets, len(group))
    kept = values if owner is None else ScratchFile.for_this_thread(owner).append(values)
    return Group(kept, norms.astype(values.dtype), group)


def _squared_norms(group: Group) -> np.ndarray:
    values = loaded(group.values)
    return np.array([group.norms, np.vecdot(values, values)], np.float64)
