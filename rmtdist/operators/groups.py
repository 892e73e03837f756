"""The samples as kernels use them: centred, scaled, cast and masked once, group by group."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.operators.layout import Layout, homes_of
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.relay import PIECES_AT_ONCE, Handle, Relay
from rmtdist.runtime.scheduler import current_crew
from rmtdist.runtime.scratch import ScratchFile, Stored, loaded
from rmtdist.runtime.tasks import Task, compute, persist
from rmtdist.tiles.building import Rows
from rmtdist.tiles.rows import Preparation

_BYTES_IN_A_RUN_OF_ROWS = 64_000_000
_SHARE_FOR_SAMPLES = 0.4
_FEWEST_ROWS_IN_A_TILE = 64


@dataclass(frozen=True, eq=False)
class Group:
    values: np.ndarray | Stored
    norms: np.ndarray
    positions: range
    step: float = 0

    def open(self) -> Rows:
        return Rows(loaded(self.values), self.norms, self.positions, self.step)

    def open_with(self, other: Group) -> tuple[Rows, Rows]:
        """Both sides of a block. A diagonal one gets the same rows twice, which halves its cost."""
        rows = self.open()
        return rows, rows if other.positions == self.positions else other.open()

    def __sizeof__(self) -> int:
        return getattr(self.values, "nbytes", 0) + self.norms.nbytes


@dataclass(frozen=True)
class RelayedGroup:
    """Stands for a `Group`, which a worker makes or fetches when it first needs it, and keeps."""

    handle: Handle
    positions: range
    in_scratch: bool

    def open(self) -> Rows:
        return self.handle.kept(self.positions, self._fetch).open()

    open_with = Group.open_with

    def _fetch(self) -> Group:
        return _kept(self.handle(self.positions), self.handle.name if self.in_scratch else None)


class Groups:
    """Held in memory where they fit, else in scratch space. A worker has those that it needs."""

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
        crew, row_bytes = budget.crew, preparation.length * preparation.stored.itemsize
        # Preparing a group holds it as it was read (in pieces, and joined), widened, and prepared.
        copies = (0 if samples.in_memory and order is None else 2) * samples.values.dtype.itemsize
        making = row_bytes + samples.p * (copies + Preparation.widening(samples.values))
        busiest = max(making, 2 * row_bytes)
        room = _SHARE_FOR_SAMPLES * max(budget.worker_spare, 0)
        group_rows = room * crew.processes / crew.threads / busiest
        span = min(span, _BYTES_IN_A_RUN_OF_ROWS // row_bytes)
        self._relayed = samples.relayed
        if self._relayed:  # the driver may have to make groups, and sending one copies it twice
            sent = PIECES_AT_ONCE * (making + 2 * row_bytes)
            group_rows = min(group_rows, _SHARE_FOR_SAMPLES * max(budget.spare, 0) / sent)
            span = min(span, max(int(group_rows), _FEWEST_ROWS_IN_A_TILE))
        self.layout = Layout.of(
            samples.n,
            multiple=multiple,
            span=max(span, multiple),
            threads=crew.threads,
            group_rows=group_rows,
        )
        size = self.layout.height * row_bytes
        self._in_scratch = size > room and (self._relayed or not crew.remote)
        # Dask moves the groups of its own arrays between workers, and spills those not in use.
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

    def tasks(self, function_for: Callable[[range], Callable[..., Any]]) -> list[Task]:
        """One task a group. On a cluster it goes to a worker that has the group anyway."""
        places = self._places if self._relayed else [None] * len(self._groups)
        each = zip(self.layout.groups, self._groups, places, strict=True)
        return [Task(function_for(rows), (group,), place) for rows, group, place in each]

    def squared_norms(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's, before and after the data mask."""
        tasks = self.tasks(lambda _: partial(_squared_norms, self._preparation.keep_data < 1))
        norms, masked = np.concatenate(compute(tasks), axis=1)[:, : self.layout.n]
        return norms, masked

    @cached_property
    def _places(self) -> list[str | None]:
        users: list[set[str | None]] = [set() for _ in self.layout.groups]
        for block, place in homes_of(self.layout, current_crew().places).items():
            for group in block.groups:
                users[group].add(place)
        return [sorted(own, key=str)[index % len(own)] for index, own in enumerate(users)]

    @cached_property
    def _groups(self) -> list[Any]:
        samples, groups = self._samples, self.layout.groups
        choose = partial(_rows_of, self._order, samples.n)
        if self._relayed and samples.relayed:
            make = partial(_read_and_prepare, samples.reader, self._preparation, choose)
            relay = Relay(make, held=samples.in_memory)
            return [RelayedGroup(relay, rows, self._in_scratch) for rows in groups]
        owner = uuid.uuid4().hex if self._in_scratch else None
        tasks = []
        for group in groups:
            selection, positions, targets = choose(group)
            prepare = partial(_prepare, self._preparation, positions, targets, group, owner)
            tasks.append(Task(prepare, (samples.rows(selection),)))
        return persist(tasks, title="Preparing the samples", wave=self._wave)


def _rows_of(order: np.ndarray | None, n: int, group: range) -> tuple[Any, np.ndarray, np.ndarray]:
    """What to read for a group, those rows' positions in the table, and theirs in the group."""
    stop = min(group.stop, n)
    if order is None:
        return slice(group.start, stop), np.arange(group.start, stop), np.arange(stop - group.start)
    targets = np.argsort(order[group.start : stop])
    positions = order[group.start + targets]
    return positions, positions, targets


def _read_and_prepare(
    read: Callable[[Any], np.ndarray],
    preparation: Preparation,
    choose: Callable[[range], tuple[Any, np.ndarray, np.ndarray]],
    group: range,
) -> Group:
    selection, positions, targets = choose(group)
    return _prepare(preparation, positions, targets, group, None, read(selection))


def _prepare(
    preparation: Preparation,
    positions: np.ndarray,
    targets: np.ndarray,
    group: range,
    owner: str | None,
    block: np.ndarray,
) -> Group:
    values, norms = preparation.apply(block, positions, targets, len(group))
    return _kept(Group(values, norms.astype(preparation.dtype), group, preparation.step), owner)


def _kept(group: Group, owner: str | None) -> Group:
    if owner is None:
        return group
    return replace(group, values=ScratchFile.for_this_thread(owner).append(loaded(group.values)))


def _squared_norms(punctured: bool, group: Group) -> np.ndarray:
    rows = group.open()
    masked = np.vecdot(rows.values, rows.values) if punctured else rows.norms
    return np.array([rows.norms, masked], np.float64)
