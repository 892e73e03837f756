"""Symmetric random masks on a kernel. They depend on the seed and the position alone.

A mask keeps squares of ``side`` × ``side`` entries. Its ``pattern`` lists those of one tile of the
upper triangle, as compressed rows that count in squares from the tile's corner.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.hashing import mix, stream_key, uniform

# With r squares a row, false eigenvalues appear near 2√(r-1)/r times the largest.
_FEWEST_SQUARES_IN_A_ROW = 50
_LARGEST_SIDE = 64
_STRIPE = 512  # columns that share one random stream; part of what a seed means


@dataclass(frozen=True)
class BernoulliMask:
    """Each pair is kept independently with probability ``keep``: the published model."""

    keep: float
    seed: int
    side = 1

    @property
    def weight(self) -> float:
        """The factor on kept entries that makes the masked matrix unbiased."""
        return 1 / self.keep

    def order(self) -> None:
        return None

    def for_rows(self, rows: range) -> BernoulliMask:
        return self

    def pattern(self, rows: range, columns: range) -> tuple[np.ndarray, np.ndarray]:
        key = stream_key(self.seed, "kernel")
        return _bernoulli_pattern(
            key, self.keep, rows.start, rows.stop, columns.start, columns.stop
        )


@compiled
def _bernoulli_pattern(
    key: np.uint64, keep: float, top: int, bottom: int, left: int, right: int
) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(bottom - top + 1, np.int32)
    columns = np.empty(int(1.05 * keep * (bottom - top) * (right - left)) + right - left, np.int32)
    count, per_log = 0, 1 / math.log1p(-keep)
    for i in range(top, bottom):
        if count + right - left > len(columns):
            columns = np.concatenate((columns, np.empty_like(columns)))
        row_key, first = mix(key, i), max(left, i + 1)
        for stripe in range(first // _STRIPE, (right - 1) // _STRIPE + 1):
            stripe_key, j = mix(row_key, stripe), stripe * _STRIPE - 1
            end = min(right, (stripe + 1) * _STRIPE)
            for draw in range(_STRIPE):
                # The gaps between kept entries are geometric, so dropped ones cost nothing.
                j += 1 + int(min(math.log(uniform(stripe_key, draw)) * per_log, _STRIPE))
                if j >= end:
                    break
                if j >= first:
                    columns[count] = j - left
                    count += 1
        offsets[i - top + 1] = count
    return offsets, columns[:count].copy()


@dataclass(frozen=True)
class TileMask:
    """The diagonal squares, and others on a random regular graph, after shuffling the rows.

    Every row keeps the same number of entries, which are computed nearly as fast as dense ones.
    """

    n: int
    seed: int
    side: int
    weight: float
    """The factor on the kept squares off the diagonal that makes the masked matrix unbiased."""
    partners: np.ndarray
    first_strip: int = 0

    @staticmethod
    def side_for(n: int, keep: float) -> int:
        side = min(int(n * keep / _FEWEST_SQUARES_IN_A_ROW), _LARGEST_SIDE)
        return max(side - side % 4, 1)

    @classmethod
    def draw(cls, n: int, keep: float, seed: int) -> TileMask:
        side = cls.side_for(n, keep)
        strips = -(-n // side)
        off_diagonal = (keep * (n - 1) - (side - 1)) / side
        # An even degree exists for any number of strips. Under three strips, keep them all.
        half = min(max(round(off_diagonal / 2), 1), (strips - 1) // 2)
        if half:
            rng = np.random.default_rng(stream_key(seed, "steps"))
            steps = 1 + rng.choice((strips - 1) // 2, half, replace=False)
            steps = np.concatenate([steps, -steps])
        else:
            steps = np.arange(1, strips)
        partners = ((np.arange(strips)[:, None] + steps) % strips).astype(np.int32)
        # Rows padded to whole vectors are searched several times faster.
        padded = np.pad(partners, ((0, 0), (0, -len(steps) % 64)), constant_values=-1)
        _rewire(padded, len(steps), stream_key(seed, "kernel"))
        partners = padded[:, : len(steps)]
        partners = np.sort(np.column_stack([np.arange(strips, dtype=np.int32), partners]), axis=1)
        return cls(n, seed, side, (strips - 1) / max(len(steps), 1), partners)

    def order(self) -> np.ndarray | None:
        """The order of rows that the squares lie over. Sorted classes would fill whole squares."""
        if self.side == 1:
            return None
        return np.random.default_rng(stream_key(self.seed, "order")).permutation(self.n)

    def for_rows(self, rows: range) -> TileMask:
        """The part that a task on these rows needs."""
        first, last = rows.start // self.side, rows.stop // self.side
        return replace(self, partners=self.partners[first:last], first_strip=first)

    def pattern(self, rows: range, columns: range) -> tuple[np.ndarray, np.ndarray]:
        strips = np.arange(rows.start // self.side, rows.stop // self.side)
        partners = self.partners[strips[0] - self.first_strip :][: len(strips)]
        left, right = columns.start // self.side, columns.stop // self.side
        kept = (partners >= np.maximum(strips, left)[:, None]) & (partners < right)
        offsets = np.append(0, np.cumsum(kept.sum(axis=1))).astype(np.int32)
        return offsets, partners[kept] - np.int32(left)


@compiled
def _rewire(partners: np.ndarray, degree: int, key: np.uint64) -> None:
    """Turn edges a-b and c-d into a-d and c-b, at random. A circulant graph alone mixes badly."""
    strips = len(partners)
    for a in range(strips):
        for i in range(degree // 2):  # the first half of a row lists each edge once
            c = int((1 - uniform(mix(key, a), 2 * i)) * strips)
            j = int((1 - uniform(mix(key, a), 2 * i + 1)) * degree)
            b, d = partners[a, i], partners[c, j]
            if a == d or c == b or _place(partners, a, d) >= 0 or _place(partners, c, b) >= 0:
                continue
            partners[a, i], partners[c, j] = d, b
            partners[b, _place(partners, b, a)] = c
            partners[d, _place(partners, d, c)] = a


@compiled
def _place(partners: np.ndarray, row: int, value: int) -> int:
    place = np.int32(-1)  # no early exit, so that the loop vectorises
    for i in range(partners.shape[1]):
        place = max(place, np.int32(i) if partners[row, i] == np.int32(value) else np.int32(-1))
    return int(place)


Mask = BernoulliMask | TileMask
