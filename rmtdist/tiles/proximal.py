"""Penalties Ω and their proximal operators, ``argmin ½‖w - z‖² + t·Ω(w)``.

A vector lies along the last axis, so one call serves many. The step t may be an array that
broadcasts against them, if it is the same throughout each outermost group.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.tiles.compiled import compiled

_NEWTON_STEPS = 100

Step = float | np.ndarray


class L1:
    """Ω(w) = Σ|w_j|."""

    def value(self, vectors: np.ndarray) -> np.ndarray:
        return np.abs(vectors).sum(-1)

    def prox(self, vectors: np.ndarray, step: Step) -> np.ndarray:
        return vectors - np.clip(vectors, -step, step)

    def thresholds(self, vector: np.ndarray) -> np.ndarray:
        """The least step at which `prox` sends each entry to 0. The largest is the dual norm."""
        return np.abs(vector)


class L2:
    """Ω(w) = ‖w‖²/2."""

    def value(self, vectors: np.ndarray) -> np.ndarray:
        return np.square(vectors).sum(-1) / 2

    def prox(self, vectors: np.ndarray, step: Step) -> np.ndarray:
        return vectors / (1 + step)


@dataclass(frozen=True, eq=False)
class GroupNorm:
    """Ω(w) = Σ weight_g‖w_g‖₂, over groups of which any two are nested or disjoint.

    Build one with `from_parents` or `from_groups`. Every operation is linear in
    the number of entries and groups, however deep they nest (Jenatton et al., 2011).
    """

    owner: np.ndarray
    """The smallest group that holds each entry."""
    parent: np.ndarray
    """The smallest group around each group, or -1. Groups come before their parents."""
    weight: np.ndarray

    @classmethod
    def from_parents(cls, parents: ArrayLike) -> GroupNorm:
        """A tree in which an entry is 0 whenever its parent is. A root's parent is -1.

        Each entry heads a group, of itself and its descendants.
        """
        parents = np.asarray(parents)
        size = parents.size
        if parents.ndim != 1 or parents.dtype.kind != "i" or not _within(parents, -1, size):
            raise InputError(
                f"A tree needs the position of each entry's parent, from 0 to {size - 1}, or -1 "
                "for a root."
            )
        depth, above = np.append(parents >= 0, 0).astype(float), np.append(parents, -1)
        for _ in range(size.bit_length()):  # each round doubles how far up `above` points
            depth, above = depth + depth[above], above[above]
        if (above >= 0).any():
            raise InputError(
                f"The parents form a loop through position {above.max()}, so they are no tree. "
                "Make one of its entries a root."
            )
        order = np.argsort(-depth[:-1], kind="stable")
        rank = np.append(np.argsort(order), -1)
        return cls(rank[:-1], rank[parents[order]], np.ones(size))

    @classmethod
    def from_groups(
        cls, groups: Iterable[Sequence[int] | np.ndarray], size: int, weights: ArrayLike = 1.0
    ) -> GroupNorm:
        """Each group as a list of positions. An entry in none gets its own, of weight 1."""
        members = [np.unique(np.asarray(group)) for group in groups]
        weight = _weights(weights, len(members))
        order = np.argsort([len(group) for group in members], kind="stable")
        owner, parent = np.full(size, -1), np.full(len(members), -1)
        for rank in reversed(range(len(members))):
            group = members[order[rank]]
            if not len(group) or group.dtype.kind not in "iu" or not _within(group, 0, size):
                raise InputError(f"Group {order[rank]} must list positions from 0 to {size - 1}.")
            around = owner[group]
            if (around != around[0]).any():
                raise InputError(
                    f"Groups {order[around[around >= 0].min()]} and {order[rank]} overlap, and "
                    "neither holds the other. Make any two groups nested or disjoint."
                )
            parent[rank], owner[group] = around[0], rank
        alone = np.flatnonzero(owner < 0)
        owner[alone] = len(members) + np.arange(len(alone))
        ones = np.ones(len(alone), int)
        return cls(owner, np.append(parent, -ones), np.append(weight[order], ones))

    def value(self, vectors: np.ndarray) -> np.ndarray:
        values = group_norms(self._rows(vectors), self.owner, self.parent, self.weight)
        return values.reshape(vectors.shape[:-1])

    def prox(self, vectors: np.ndarray, step: Step) -> np.ndarray:
        if np.ndim(step):
            return step * self.prox(vectors / step, 1)
        rows = self._rows(vectors).copy()
        _shrink_rows(rows, float(step), self.owner, self.parent, self.weight)
        return rows.reshape(vectors.shape)

    def thresholds(self, vector: np.ndarray) -> np.ndarray:
        """The least step at which `prox` clears the outermost group around each entry.

        The largest is the dual norm. Weights must be above 0.
        """
        squares = np.bincount(self.owner, np.square(vector, dtype=float), len(self.parent))
        return clearing_steps(squares, self.parent, self.weight, self.outermost)[self.owner]

    @cached_property
    def outermost(self) -> np.ndarray:
        """The largest group around each group, itself included."""
        above = np.where(self.parent < 0, np.arange(len(self.parent)), self.parent)
        while not np.array_equal(further := above[above], above):
            above = further
        return above

    def restricted(self, entries: np.ndarray) -> GroupNorm:
        """The norm of vectors that are 0 outside these entries."""
        kept, reached = np.zeros(len(self.parent), bool), self.owner[entries]
        while len(reached):
            kept[reached] = True
            reached = self.parent[reached]
            reached = reached[(reached >= 0) & ~kept[reached]]
        rank = np.append(kept.cumsum() - 1, -1)
        return GroupNorm(rank[self.owner[entries]], rank[self.parent[kept]], self.weight[kept])

    def _rows(self, vectors: np.ndarray) -> np.ndarray:
        if vectors.shape[-1] != len(self.owner):
            raise InputError(
                f"The groups cover {len(self.owner):,} entries, but the vectors have "
                f"{vectors.shape[-1]:,}. Describe every entry."
            )
        dtype = np.float32 if vectors.dtype == np.float32 else np.float64
        return np.ascontiguousarray(vectors, dtype).reshape(-1, len(self.owner))


Penalty = L1 | L2 | GroupNorm


def _within(positions: np.ndarray, low: int, high: int) -> bool:
    return bool(((positions >= low) & (positions < high)).all())


def _weights(weights: ArrayLike, count: int) -> np.ndarray:
    given = np.asarray(weights, float)
    if given.shape not in ((), (count,)) or not (np.isfinite(given) & (given >= 0)).all():
        raise InputError(f"Give one weight of at least 0 for each of the {count:,} groups.")
    return np.broadcast_to(given, count).copy()


@compiled
def shrink_groups(
    vector: np.ndarray,
    step: float,
    owner: np.ndarray,
    parent: np.ndarray,
    weight: np.ndarray,
    work: np.ndarray,
) -> None:
    """`GroupNorm.prox` of one vector, in place, for other loops. ``work`` has a value a group."""
    work[:] = 0
    for entry in range(len(vector)):
        work[owner[entry]] += np.float64(vector[entry]) ** 2
    for group in range(len(parent)):  # upwards, each square norm gives way to a factor
        norm = np.sqrt(work[group])
        left = max(norm - step * weight[group], 0.0)
        work[group] = left / norm if left > 0 else 0.0
        if parent[group] >= 0:
            work[parent[group]] += left * left
    for group in range(len(parent) - 1, -1, -1):
        if parent[group] >= 0:
            work[group] *= work[parent[group]]
    for entry in range(len(vector)):
        vector[entry] *= work[owner[entry]]


@compiled
def _shrink_rows(
    rows: np.ndarray, step: float, owner: np.ndarray, parent: np.ndarray, weight: np.ndarray
) -> None:
    work = np.empty(len(parent))
    for row in range(len(rows)):
        shrink_groups(rows[row], step, owner, parent, weight, work)


@compiled
def group_norms(
    rows: np.ndarray, owner: np.ndarray, parent: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    totals, squares = np.zeros(len(rows)), np.empty(len(parent))
    for row in range(len(rows)):
        squares[:] = 0
        for entry in range(len(owner)):
            squares[owner[entry]] += np.float64(rows[row, entry]) ** 2
        for group in range(len(parent)):
            totals[row] += weight[group] * np.sqrt(squares[group])
            if parent[group] >= 0:
                squares[parent[group]] += squares[group]
    return totals


@compiled
def clearing_steps(
    own: np.ndarray, parent: np.ndarray, weight: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """What `shrink_groups` leaves of an outermost group is convex in the step: use Newton."""
    count = len(parent)
    steps = np.zeros(count)
    for _ in range(_NEWTON_STEPS):
        squares, falls, moved = own.copy(), np.zeros(count), False
        for group in range(count):
            norm = np.sqrt(squares[group])
            left = norm - steps[root[group]] * weight[group]
            if left <= 1e-14 * norm:
                continue
            fall = falls[group] / norm + weight[group]
            if parent[group] >= 0:
                squares[parent[group]] += left * left
                falls[parent[group]] += left * fall
            else:
                steps[group] += left / fall
                moved = True
        if not moved:
            break
    return steps[root]
