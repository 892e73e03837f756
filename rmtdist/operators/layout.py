"""How a symmetric matrix is cut up: tiles for the cache, groups of tiles for the tasks."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from rmtdist.runtime.scheduler import current_crew
from rmtdist.runtime.tasks import places_of

_ROWS_IN_ONE_TILE = 640  # up to here a second thread saves less than it costs to start
_MOST_ROWS_IN_A_GROUP = 8192  # a task then lasts about a second, so progress and Ctrl-C respond


@dataclass(frozen=True)
class Block:
    """One task's part of the upper triangle: a group of rows against the same or a later one."""

    groups: tuple[int, int]
    rows: range
    columns: range
    span: int

    def tiles(self) -> Iterator[tuple[range, range]]:
        for top in self.rows[:: self.span]:
            for left in range(max(top, self.columns.start), self.columns.stop, self.span):
                yield (
                    range(top, min(top + self.span, self.rows.stop)),
                    range(left, min(left + self.span, self.columns.stop)),
                )

    def local(self, rows: range, columns: range) -> tuple[slice, slice]:
        """Where a tile lies, counted from the block's corner."""
        top, left = self.rows.start, self.columns.start
        return slice(rows.start - top, rows.stop - top), slice(
            columns.start - left, columns.stop - left
        )

    @property
    def entries(self) -> int:
        """How many entries its tiles cover."""
        if self.rows != self.columns:
            return len(self.rows) * len(self.columns)
        whole, rest = divmod(len(self.rows), self.span)
        return (len(self.rows) ** 2 + whole * self.span**2 + rest**2) // 2


@dataclass(frozen=True)
class Layout:
    """Rows are padded to ``height``. The tiles depend on the matrix alone, never on the workers."""

    n: int
    height: int
    span: int
    groups: tuple[range, ...]

    @classmethod
    def of(
        cls, n: int, *, multiple: int, span: int, threads: int, group_rows: float = math.inf
    ) -> Layout:
        """Tiles of at most about ``span`` rows, in groups of at most ``group_rows`` or one tile."""
        height = n + -n % multiple
        count = 1 if n <= min(span, _ROWS_IN_ONE_TILE) else 4 * math.ceil(n / (4 * span))
        span = multiple * math.ceil(height / count / multiple)
        count = math.ceil(height / span)
        per_group = max(int(min(group_rows, _MOST_ROWS_IN_A_GROUP) // span), 1)
        # g groups make g²/2 blocks' worth of work: about two for each thread.
        wanted = max(math.ceil(count / per_group), 2 * math.ceil(math.sqrt(threads)))
        firsts = [int(part[0]) * span for part in np.array_split(range(count), min(wanted, count))]
        return cls(n, height, span, tuple(range(*ends) for ends in pairwise([*firsts, height])))

    @property
    def group_rows(self) -> int:
        return max(map(len, self.groups))

    @property
    def entries(self) -> int:
        whole = range(self.height)
        return Block((0, 0), whole, whole, self.span).entries

    @cached_property
    def blocks(self) -> list[Block]:
        """Largest first, which is the order that keeps every thread busy to the end."""
        pairs = combinations_with_replacement(range(len(self.groups)), 2)
        blocks = [Block((i, j), self.groups[i], self.groups[j], self.span) for i, j in pairs]
        return sorted(blocks, key=lambda block: -block.entries)


def homes_of(layout: Layout, places: Sequence[str | None]) -> dict[Block, str | None]:
    """A worker for each block, in an order that takes the workers in turn.

    Each gets a patch of the triangle that is about square, and so needs few of the groups.
    """
    if places[0] is None:
        return dict.fromkeys(layout.blocks)
    band = max(round(len(layout.groups) / math.sqrt(2 * len(set(places)))), 1)

    def along_bands(block: Block) -> tuple[int, int, int]:
        i, j = block.groups  # every other band runs backwards, so a patch can turn the corner
        return i // band, -j if i // band % 2 else j, i

    patches: dict[str | None, list[Block]] = defaultdict(list)
    so_far, total = 0, layout.entries
    for block in sorted(layout.blocks, key=along_bands):
        patches[places[(so_far + block.entries // 2) * len(places) // total]].append(block)
        so_far += block.entries
    turns = [
        (turn / len(patch), block, place)
        for place, patch in patches.items()
        for turn, block in enumerate(patch)
    ]
    return {block: place for _, block, place in sorted(turns, key=lambda each: each[0])}


def share_out[Item](costs: Mapping[Item, int], takers: int) -> list[list[Item]]:
    """Deal items, dearest first, each to whoever has least so far."""
    shares: list[list[Item]] = [[] for _ in range(takers)]
    loads = [(0, taker) for taker in range(takers)]
    for item in sorted(costs, key=lambda item: -costs[item]):
        load, taker = loads[0]
        shares[taker].append(item)
        heapq.heapreplace(loads, (load + costs[item], taker))
    return shares


def shares_by_place[Item](
    panels: Mapping[Item, Any], cost: Callable[[Item], int]
) -> list[tuple[str | None, list[Item]]]:
    """One task's worth for each thread, of the persisted panels that its worker holds now."""
    places = current_crew().places
    held: dict[str | None, dict[Item, int]] = defaultdict(dict)
    for item, place in zip(panels, places_of(list(panels.values())), strict=True):
        held[place][item] = cost(item)
    # Panels whose worker has gone are multiplied one by one, wherever Dask rebuilds them.
    return [
        (place, share)
        for place, costs in held.items()
        for share in share_out(costs, places.count(place) or len(costs))
        if share
    ]
