"""A matrix kept as panels: the tiles of one block, in memory, on disk or built again each pass."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import numpy as np

from rmtdist.operators.algebra import Operator
from rmtdist.operators.layout import Block, Layout, homes_of, share_out, shares_by_place
from rmtdist.operators.planning import ON_DISK, RESIDENT, Storage
from rmtdist.runtime.scheduler import current_crew
from rmtdist.runtime.scratch import ScratchFile, ScratchLostError, loaded
from rmtdist.runtime.tasks import Task, persist, stream
from rmtdist.tiles.building import filled_out
from rmtdist.tiles.lanes import aligned_empty
from rmtdist.tiles.products import multiply_tile, packed

if TYPE_CHECKING:
    from dask.array import Array

_SHARE_FOR_TRAFFIC = 0.25
_BYTES_PER_VALUE_SENT = 32  # out and back, each with its pickled copy


class Tile(NamedTuple):
    rows: range
    columns: range
    arrays: tuple[Any, ...]


Recipe = Callable[..., Iterator[Tile]]
"""``recipe(*inputs, keep=)`` yields a block's tiles. Unless kept, each may overwrite the last."""
Source = Callable[[Block], tuple[Recipe, tuple[Any, ...]]]
"""Gives a block's recipe, and the inputs of the task that follows it."""
Slices = dict[int, np.ndarray]
"""Vectors, or their products, by group of rows."""


def dense_tiles(block: Block, dtype: np.dtype, *, keep: bool) -> Iterator[Tile]:
    """A block's tiles, yet to be filled. One allocation serves all, to spare page faults."""
    buffer, start = aligned_empty((block.entries if keep else block.span**2,), dtype), 0
    for rows, columns in block.tiles():
        size = len(rows) * len(columns)
        yield Tile(rows, columns, (buffer[start : start + size].reshape(len(rows), -1),))
        start += size * keep


class PanelOperator(Operator):
    def __init__(self, layout: Layout, source: Source, storage: Storage, dtype: np.dtype) -> None:
        super().__init__(layout.n, dtype, storage.plan)
        self._layout, self._source, self._storage = layout, source, storage
        self._name = uuid.uuid4().hex
        self._forms: dict[Block, str] = {}

    def persist(self) -> Operator:
        self._panels  # noqa: B018
        return self

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        groups, panels = self._layout.groups, self._panels
        padded = packed(vectors, self.dtype, self._layout.height)
        product = np.zeros(padded.shape)

        def slices(blocks: Iterable[Block]) -> Slices:
            used = {group for block in blocks for group in block.groups}
            return {group: padded[groups[group].start : groups[group].stop] for group in used}

        def add(totals: Slices) -> None:
            for group, total in totals.items():
                product[groups[group].start : groups[group].stop] += total

        tasks, largest = [], 1
        for place, share in shares_by_place(panels, lambda block: block.entries):
            parts = slices(share)
            largest = max(largest, sum(part.size for part in parts.values()))
            inputs = tuple(map(panels.get, share))
            tasks.append(Task(partial(_multiply_panels, share, parts), inputs, place))
        wave, plan = len(tasks), self._storage.plan
        if plan.budget.crew.remote:  # every worker's vectors and products pass through here
            wave = int(_SHARE_FOR_TRAFFIC * plan.workspace / _BYTES_PER_VALUE_SENT / largest)
        lost: list[Block] = []
        for totals, missing in stream(tasks, title="Multiplying", wave=max(wave, 1)):
            add(totals)
            lost += missing
        tasks = []
        afresh = set(lost) | (set(self._layout.blocks) - panels.keys())
        homes = homes_of(self._layout, current_crew().places) if afresh else {}
        for block in filter(afresh.__contains__, homes):
            recipe, inputs = self._source(block)
            multiply = partial(_multiply_afresh, recipe, block, slices([block]))
            tasks.append(Task(multiply, inputs, homes[block]))
        for totals in stream(tasks, title="Multiplying"):
            add(totals)
        panels.update(self._build({block: homes[block] for block in lost}))
        return product[: self.n, : vectors.shape[1]]

    def to_dask(self) -> Array:
        import dask.array as da

        count = len(self._layout.groups)
        grid: list[list[Any]] = [[None] * count for _ in range(count)]
        for block in self._layout.blocks:
            (i, j), (recipe, inputs) = block.groups, self._source(block)
            lazy = dask.delayed(partial(_as_array, recipe, block, self.dtype), name="panel")
            lazy = lazy(*inputs, dask_key_name=f"panel-{self._name}-{i}-{j}")
            array = da.from_delayed(lazy, (len(block.rows), len(block.columns)), self.dtype)
            grid[j][i], grid[i][j] = array.T, array
        return da.block(grid)[: self.n, : self.n]

    @cached_property
    def _panels(self) -> dict[Block, Any]:
        homes: dict[Block, str | None] = {}
        for place, share in self._shares():
            whole, so_far = sum(block.entries for block in share), 0
            for block in share:
                so_far += block.entries
                if so_far <= self._storage.resident * whole:
                    self._forms[block], homes[block] = RESIDENT, place
                elif so_far / whole <= self._storage.resident + self._storage.on_disk + 1e-9:
                    self._forms[block], homes[block] = ON_DISK, place
        return self._build({block: homes[block] for block in self._layout.blocks if block in homes})

    def _shares(self) -> list[tuple[str | None, list[Block]]]:
        crew = current_crew()
        if not crew.remote:
            costs = {block: block.entries for block in self._layout.blocks}
            return [(None, share) for share in share_out(costs, crew.threads)]
        patches: dict[str | None, list[Block]] = {}
        for block, place in homes_of(self._layout, crew.places).items():
            patches.setdefault(place, []).append(block)
        return list(patches.items())

    def _build(self, homes: dict[Block, str | None]) -> dict[Block, Any]:
        tasks = []
        for block, place in homes.items():
            recipe, inputs = self._source(block)
            owner = self._name if self._forms[block] == ON_DISK else None
            tasks.append(Task(partial(_build_panel, recipe, owner), inputs, place))
        return dict(zip(homes, persist(tasks, title="Building the matrix"), strict=True))


class _Panel:
    """Tiles, with a size that Dask can see but a structure that it does not search."""

    def __init__(self, tiles: list[Tile]) -> None:
        self.tiles = tiles

    def __sizeof__(self) -> int:
        return sum(getattr(array, "nbytes", 64) for tile in self.tiles for array in tile.arrays)


def _build_panel(recipe: Recipe, owner: str | None, *inputs: Any) -> _Panel:
    if owner is None:
        return _Panel(list(recipe(*inputs, keep=True)))
    file = ScratchFile.for_this_thread(owner)
    tiles = recipe(*inputs, keep=False)
    return _Panel([tile._replace(arrays=tuple(map(file.append, tile.arrays))) for tile in tiles])


def _multiply_panels(
    blocks: list[Block], vectors: Slices, *panels: _Panel
) -> tuple[Slices, list[Block]]:
    totals, lost = _zeros_like(vectors), []
    for block, panel in zip(blocks, panels, strict=True):
        try:
            _multiply_tiles(block, panel.tiles, vectors, totals)
        except ScratchLostError:  # raised by the panel's first tile, before anything is added
            lost.append(block)
    return totals, lost


def _multiply_afresh(recipe: Recipe, block: Block, vectors: Slices, *inputs: Any) -> Slices:
    totals = _zeros_like(vectors)
    _multiply_tiles(block, recipe(*inputs, keep=False), vectors, totals)
    return totals


def _zeros_like(vectors: Slices) -> Slices:
    return {group: np.zeros(part.shape) for group, part in vectors.items()}


def _multiply_tiles(block: Block, tiles: Iterable[Tile], vectors: Slices, totals: Slices) -> None:
    i, j = block.groups
    for tile in tiles:
        rows, columns = block.local(tile.rows, tile.columns)
        arrays = tuple(map(loaded, tile.arrays))
        multiply_tile(
            arrays, vectors[i][rows], vectors[j][columns], totals[i][rows], totals[j][columns]
        )


def _as_array(recipe: Recipe, block: Block, dtype: np.dtype, *inputs: Any) -> np.ndarray:
    array = np.zeros((len(block.rows), len(block.columns)), dtype)
    for tile in recipe(*inputs, keep=False):
        array[block.local(tile.rows, tile.columns)] = filled_out(
            tile.arrays, (len(tile.rows), len(tile.columns))
        )
    return array + array.T if block.rows == block.columns else array
