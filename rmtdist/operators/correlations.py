"""An entrywise function of the columns' correlations, built tile by tile, with a zero diagonal.

The function takes scores: correlations in units of their standard error under independence.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from rmtdist.errors import InputError
from rmtdist.operators.algebra import Operator
from rmtdist.operators.columns import Columns
from rmtdist.operators.groups import Group
from rmtdist.operators.layout import Block, homes_of
from rmtdist.operators.panels import PanelOperator, Recipe, Tile, dense_tiles
from rmtdist.operators.planning import plan_panels
from rmtdist.runtime.tasks import Task, stream
from rmtdist.tiles.building import Rows, dense_tile
from rmtdist.tiles.correlations import Cleaning, entries_beyond, soft_threshold

type Entrywise = Callable[[np.ndarray], np.ndarray]

_BYTES_PER_ENTRY = 72  # as it is found, gathered and compressed, beside an earlier matrix
_SHARE_WORTH_PANELS = 0.15
_ENTRIES_THAT_COST_NOTHING = 200_000
_BLOCKS_PER_THREAD_IN_A_WAVE = 6


def thresholded_triangle(
    columns: Columns, cleaning: Cleaning, threshold: float
) -> coo_array | None:
    """The soft-thresholded scores above the diagonal, or None if too many are left to gather."""
    layout, crew = columns.groups.layout, columns.budget.crew
    wave = min(_BLOCKS_PER_THREAD_IN_A_WAVE * crew.threads, len(layout.blocks))
    room = min(columns.spare, columns.budget.worker_spare) / _BYTES_PER_ENTRY
    most = min(room, max(_SHARE_WORTH_PANELS * layout.entries, _ENTRIES_THAT_COST_NOTHING))
    tasks = [
        Task(
            partial(_large_entries, cleaning, threshold, min(most, room / wave), block),
            tuple(columns.groups[group] for group in block.groups),
            place,
        )
        for block, place in homes_of(layout, crew.places).items()
    ]
    parts, count = [], 0
    for part in stream(tasks, title="Thresholding the correlations", wave=wave):
        if part is None or (count := count + len(part[0])) > most:
            return None
        parts.append(part)
    rows, others, values = map(np.concatenate, zip(*parts, strict=True))
    return coo_array((values.astype(np.float64), (rows, others)), shape=(columns.p, columns.p))


def correlation_panels(columns: Columns, cleaning: Cleaning, function: Entrywise) -> Operator:
    """The whole matrix: in memory, on disk or built again at each pass, as the budget allows."""
    groups = columns.groups

    def source(block: Block) -> tuple[Recipe, tuple[Any, ...]]:
        return partial(_recipe, cleaning, function, block), tuple(groups[i] for i in block.groups)

    storage = plan_panels(columns.demand, columns.budget, None)
    return PanelOperator(groups.layout, source, storage, np.dtype(np.float32))


def _sides(
    cleaning: Cleaning, block: Block, first: Group, second: Group, *, keep: bool
) -> Iterator[tuple[Tile, Rows, Rows]]:
    """Each empty tile, with the cleaned columns of its two sides."""

    def cleaned(rows: Rows) -> Rows:
        positions = np.arange(rows.positions.start, rows.positions.stop)
        return rows._replace(values=cleaning(rows.values, positions))

    left, right = first.open_with(second)
    diagonal, right = left is right, cleaned(right)
    for tile in dense_tiles(block, np.dtype(np.float32), keep=keep):
        if diagonal:
            strip = right.at(tile.rows)
        elif tile.columns.start == block.columns.start:
            strip = cleaned(left.at(tile.rows))
        yield tile, strip, right.at(tile.columns)


def _large_entries(
    cleaning: Cleaning, threshold: float, most: float, block: Block, first: Group, second: Group
) -> tuple[np.ndarray, ...] | None:
    parts, count, unit = [], 0, cleaning.freedom**0.5
    for tile, left, right in _sides(cleaning, block, first, second, keep=False):
        products = np.matmul(left.values, right.values.T, out=tile.arrays[0])
        rows, others, values = entries_beyond(
            products, threshold / unit, diagonal=tile.rows == tile.columns
        )
        if (count := count + len(values)) > most:
            return None
        scores = soft_threshold(unit * values, threshold)
        parts.append((rows + tile.rows.start, others + tile.columns.start, scores))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _recipe(
    cleaning: Cleaning,
    function: Entrywise,
    block: Block,
    first: Group,
    second: Group,
    *,
    keep: bool,
) -> Iterator[Tile]:
    kernel = partial(_of_scores, function, cleaning.freedom**0.5)
    for tile, left, right in _sides(cleaning, block, first, second, keep=keep):
        dense_tile(kernel, left, right, *tile.arrays)
        yield tile


def _of_scores(function: Entrywise, unit: float, inner: np.ndarray, *_norms: Any) -> np.ndarray:
    inner *= unit
    values = np.asarray(function(inner))
    if values.shape != inner.shape or values.dtype.kind not in "biuf":
        raise InputError(
            "threshold must be a number, or a function that maps an array to real numbers, entry "
            f"by entry. Given shape {inner.shape}, this one returned {values.dtype} {values.shape}."
        )
    return values
