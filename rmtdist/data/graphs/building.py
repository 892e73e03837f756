"""From arcs in any order to a clean symmetric adjacency, by an external sort.

The arc i → j gives the entries (i, j) and (j, i). An entry's key is row · 2³² + column · 2 + b,
where b marks the reversed one, so sorting puts repeats and reciprocal arcs side by side.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rmtdist.data.graphs.adjacency import Adjacency, cut_strips
from rmtdist.data.graphs.graph import Cleaning
from rmtdist.data.graphs.weights import LARGEST_WEIGHT
from rmtdist.data.graphs.workspace import Shelf, VectorWriter, Workspace
from rmtdist.errors import InputError
from rmtdist.runtime.progress import stage
from rmtdist.runtime.scratch import loaded

_SAMPLES_A_BATCH = 2048

Entries = tuple[np.ndarray, np.ndarray | None]


class Arcs:
    """Collects arcs between numbered nodes. Either all of them have weights or none has."""

    def __init__(self, space: Workspace) -> None:
        self.count = 0
        self._space = space
        self._blocks = Shelf(space.held)
        self._has_weights = self._weighted = False

    def add(self, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> None:
        """``weights`` are float32 and finite."""
        parts = [sources, targets]
        if weights is not None:
            self._has_weights = True
            self._weighted |= bool(((weights != 1) & (weights != 0)).any())
            parts.append(weights.view(np.int32))
        step = max(self._space.batch // 8, 1)
        for start in range(0, len(sources), step):
            self._blocks.add(np.array([part[start : start + step] for part in parts], np.int32))
        self.count += len(sources)

    def forget_weights(self) -> None:
        self._has_weights = self._weighted = False

    def build(
        self, n: int, *, directed: bool | None, rows: np.ndarray | None = None
    ) -> tuple[Adjacency, Cleaning]:
        """``directed`` is None if the source does not say. ``rows`` renumbers the nodes."""
        self._space.require_nodes(n)
        runs = _Runs(self._space)
        loops = zeros = 0
        mark = int(directed is not False)
        with stage("Sorting the edges", self.count) as advance:
            for block in self._blocks.drain():
                kept = block[0] != block[1]
                loops += int((~kept).sum())
                if self._has_weights:
                    empty = kept & (block[2].view(np.float32) == 0)
                    zeros += int(empty.sum())
                    kept &= ~empty
                advance(len(kept))
                block = block if kept.all() else block[:, kept]
                i, j = (block[:2] if rows is None else rows[block[:2]]).astype(np.int64)
                keys = np.concatenate([i << 32 | j << 1, j << 32 | i << 1 | mark])
                runs.add(keys, np.tile(block[2].view(np.float32), 2) if self._weighted else None)
        given = self.count - loops - zeros
        in_memory = given * (16 if self._weighted else 8) <= self._space.held
        adjacency, distinct = _merge(runs, n, 2 * given, in_memory=in_memory)
        edges = adjacency.columns.shape[0] // 2
        reciprocal = distinct - edges
        one_way = edges - reciprocal if directed or reciprocal else 0
        return adjacency, Cleaning(loops, zeros, given - distinct, reciprocal, one_way)


class _Runs:
    """Entries in sorted runs, handed back in order, a range of keys at a time."""

    def __init__(self, space: Workspace) -> None:
        self._batch = space.batch
        self._keys, self._weights = Shelf(space.held), Shelf(space.held // 2)
        self._waiting: list[Entries] = []
        # Every so many keys of each run, to cut the whole into even ranges.
        self._stride = max(self._batch // _SAMPLES_A_BATCH, 1)
        self._samples = [np.empty(0, np.int64)]

    def add(self, keys: np.ndarray, weights: np.ndarray | None) -> None:
        if len(keys):
            self._waiting.append((keys, weights))
        if sum(len(keys) for keys, _ in self._waiting) >= 0.8 * self._batch:
            self._close_run()

    def in_order(self) -> Iterator[Entries]:
        if self._waiting and not self._keys.arrays:
            yield _sorted(self._waiting)
            return
        if self._waiting:
            self._close_run()
        step = self._batch // self._stride
        cuts = np.unique(np.sort(np.concatenate(self._samples))[step::step] & ~1)
        cuts = np.concatenate([[0], cuts, [np.iinfo(np.int64).max]])
        places = np.array([np.searchsorted(loaded(run), cuts) for run in self._keys.arrays])
        for starts, stops in pairwise(places.T):
            runs = np.flatnonzero(stops > starts).tolist()
            parts = [self._part(run, starts[run], stops[run]) for run in runs]
            if parts:
                yield _sorted(parts)

    def _part(self, run: int, start: int, stop: int) -> Entries:
        # Copies, since a mapped file counts as memory well beyond the pages that were read.
        keys = loaded(self._keys.arrays[run])[start:stop].copy()
        weights = self._weights.arrays
        return keys, loaded(weights[run])[start:stop].copy() if weights else None

    def _close_run(self) -> None:
        keys, weights = _sorted(self._waiting)
        if weights is None:
            keys = keys[_starts(keys)]
        else:
            self._weights.add(weights)
        self._keys.add(keys)
        self._samples.append(keys[:: self._stride].copy())


def _merge(runs: _Runs, n: int, most: int, *, in_memory: bool) -> tuple[Adjacency, int]:
    """The adjacency of at most ``most`` entries, and the number of distinct arcs."""
    columns = VectorWriter(np.int32, most, in_memory=in_memory)
    values = VectorWriter(np.float32, most, in_memory=in_memory)
    offsets = np.zeros(n + 1, np.int64)
    distinct, weighted = 0, False
    with stage("Merging the edges", most) as advance:
        for keys, weights in runs.in_order():
            advance(len(keys))
            starts = _starts(keys)
            keys = keys[starts]
            if weights is not None:
                weights = _add_repeats(weights, starts)
                if not weights.all():  # repeats of opposite signs have cancelled
                    keys, weights = keys[weights != 0], weights[weights != 0]
                if not len(keys):
                    continue
            distinct += len(keys)
            keys >>= 1
            starts = _starts(keys)
            keys = keys[starts]
            if weights is not None:
                weights = _strongest(weights, np.flatnonzero(starts))
                weighted |= bool((weights != 1).any())
                values.add(weights)
            columns.add(keys & (2**31 - 1))
            keys >>= 31
            offsets[keys[0] + 1 : keys[-1] + 2] += np.bincount(keys - keys[0])
    np.cumsum(offsets, out=offsets)
    kept = VectorWriter(np.int64, n + 1, in_memory=in_memory)
    kept.add(offsets)
    stored = values.finish() if weighted else None
    return Adjacency(kept.finish(), columns.finish(), stored, cut_strips(offsets)), distinct // 2


def _sorted(parts: list[Entries]) -> Entries:
    """The parts as one, sorted by key. Empties the list, to free them early."""
    keys = np.concatenate([keys for keys, _ in parts])
    weights = [weights for _, weights in parts if weights is not None]
    parts.clear()
    if not weights:
        keys.sort()
        return keys, None
    order = np.argsort(keys)
    return keys[order], np.concatenate(weights)[order]


def _starts(keys: np.ndarray) -> np.ndarray:
    """Which of the sorted keys differ from the one before."""
    return np.concatenate([[True], keys[1:] != keys[:-1]])


def _strongest(weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The weight of the largest size in each group, and the positive one in a tie."""
    highest = np.maximum.reduceat(weights, starts)
    if weights.min() > 0:
        return highest
    lowest = np.minimum.reduceat(weights, starts)
    return np.where(highest >= -lowest, highest, lowest)


def _add_repeats(weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The sum of each group, taken from its smallest term up: the order of lines is not felt."""
    if starts.all():
        return weights
    # The bits of floats of one sign sort as their sizes do.
    ranked = np.cumsum(starts) << 32 | weights.view(np.uint32)
    ranked.sort()
    rising = ranked.astype(np.uint32).view(np.float32)
    sums = np.add.reduceat(rising, np.flatnonzero(starts), dtype=np.float64)
    if (largest := abs(sums).max()) > LARGEST_WEIGHT:
        raise InputError(f"Repeated edges add up to a weight of {largest:.3g}. Rescale them.")
    return sums.astype(np.float32)
