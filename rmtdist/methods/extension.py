"""The kernel between new rows and the training rows, from the same tiles, and never stored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.operators.groups import Group, Groups
from rmtdist.operators.neighbors import MOST_FEATURES_FOR_A_TREE, clear_of_rounding
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, stream
from rmtdist.tiles.building import Rows
from rmtdist.tiles.kernels import Kernel
from rmtdist.tiles.neighbors import Nearest, search_tile
from rmtdist.tiles.profiles import project
from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.strips import strips_of

_SPAN = 1024


@dataclass
class Extension:
    samples: Samples
    preparation: Preparation
    budget: Budget

    def __post_init__(self) -> None:
        self._groups = self._cut(self.samples)

    def kernel_product(self, new: Samples, kernel: Kernel, weights: np.ndarray) -> np.ndarray:
        """``K(new, training) @ weights``."""
        total, cast = np.zeros((new.n, weights.shape[1])), weights.astype(self.preparation.dtype)
        for rows, _, part in self._pass(
            self._cut(new), lambda own: partial(_block_product, kernel, cast[own.start : own.stop])
        ):
            with np.errstate(all="ignore"):  # a row that overflows the kernel gets no label
                total[rows] += part
        return total

    def kernel_columns(self, new: Samples, kernel: Kernel) -> np.ndarray:
        """``K(training, new)``, for few enough new rows."""
        columns = np.empty((self.samples.n, new.n), self.preparation.dtype)
        square = new is self.samples
        groups = self._groups if square else self._cut(new)
        task, wave = partial(_block_columns, kernel), self.budget.crew.threads
        for rows, own, part in self._pass(groups, lambda _: task, wave, half=square):
            columns[own, rows] = part
            if square and own != rows:
                columns[rows, own] = part.T
        return columns

    def linear_product(self, new: Samples, weights: np.ndarray) -> np.ndarray:
        """The same for the linear kernel, as Y(XᵀW)."""
        groups = self._groups
        tasks = [
            Task(partial(_weighted_sums, weights[own.start : own.stop]), (groups[index],))
            for index, own in enumerate(groups.layout.groups)
        ]
        directions = sum(stream(tasks, title="Multiplying")) * self.preparation.scale
        task = partial(project, self.preparation.shift, directions)
        return np.concatenate(list(new.map_rows(task, title="Placing the new rows")))

    def neighbors(self, new: Samples, count: int) -> np.ndarray:
        """The positions of each new row's nearest training rows."""
        samples, preparation = self.samples, self.preparation
        if samples.in_memory and new.in_memory and samples.p <= MOST_FEATURES_FOR_A_TREE:
            from scipy.spatial import KDTree

            old, asked = (
                (s.values - preparation.shift) * preparation.scale for s in (samples, new)
            )
            return KDTree(old).query(asked, count, workers=local_threads())[1].reshape(-1, count)
        groups, nearest = self._cut(new), Nearest.none_yet(new.n, count, preparation.dtype)
        for rows, _, found in self._pass(groups, lambda _: partial(_block_neighbors, count)):
            nearest.part(rows).absorb(found)
        if preparation.dtype == np.float32 and not (
            (nearest.indices >= 0).all() and clear_of_rounding(nearest, groups.squared_norms()[0])
        ):
            del groups
            self.preparation = replace(preparation, dtype=np.dtype(np.float64))
            self._groups = self._cut(samples)
            return self.neighbors(new, count)
        return nearest.indices

    def _cut(self, samples: Samples) -> Groups:
        whole = self.budget  # the training rows and the new ones share it
        half = replace(whole, spare=whole.spare // 2, worker_spare=whole.worker_spare // 2)
        return Groups(samples, self.preparation, half, multiple=1, span=_SPAN)

    def _pass(
        self,
        new: Groups,
        function_for: Callable[[range], Callable[..., Any]],
        wave: int | None = None,
        *,
        half: bool = False,
    ) -> Iterator[tuple[slice, slice, Any]]:
        """One task for each group of new rows against each group of training rows.

        With ``half``, the two are the same rows, and each pair of groups comes once.
        """
        old, crew = self._groups, self.budget.crew
        per_thread = max(old.per_thread, new.per_thread) + 24 * _SPAN**2
        need = old.held + new.held + per_thread * -(-crew.threads // crew.processes)
        self.budget.require(need, "comparing the new rows with the old", on_workers=True)
        pairs = list(product(enumerate(new.layout.groups), enumerate(old.layout.groups)))
        pairs = [(one, other) for one, other in pairs if not half or one[0] >= other[0]]
        tasks = [Task(function_for(own), (new[i], old[j])) for (i, _), (j, own) in pairs]
        results = stream(tasks, title="Placing the new rows", wave=wave)
        for ((_, rows), (_, own)), result in zip(pairs, results, strict=True):
            yield slice(rows.start, rows.stop), slice(own.start, own.stop), result


def _runs(rows: Rows) -> list[tuple[slice, Rows]]:
    places = strips_of(len(rows.norms), _SPAN)
    return [(place, rows.at(rows.positions[place])) for place in places]


def _block_product(kernel: Kernel, weights: np.ndarray, new: Group, old: Group) -> np.ndarray:
    total = np.zeros((len(new.positions), weights.shape[1]))
    for (here, rows), (there, columns) in product(_runs(new.open()), _runs(old.open())):
        with np.errstate(all="ignore"):
            total[here] += _tile(kernel, rows, columns) @ weights[there]
    return total


def _block_columns(kernel: Kernel, new: Group, old: Group) -> np.ndarray:
    with np.errstate(all="ignore"):
        return _tile(kernel, old.open(), new.open())


def _tile(kernel: Kernel, rows: Rows, columns: Rows) -> np.ndarray:
    inner = rows.values @ columns.values.T
    return kernel(inner[None], rows.norms[None], columns.norms[None])[0]


def _block_neighbors(count: int, new: Group, old: Group) -> Nearest:
    left, right = new.open(), old.open()
    dtype = left.values.dtype
    found, buffer = Nearest.none_yet(len(left.norms), count, dtype), np.empty(_SPAN**2, dtype)
    # The search also offers each pair to the training row, which this limit turns down.
    closed = Nearest(np.full((_SPAN, 1), -np.inf, dtype), np.zeros((_SPAN, 1), np.int32))
    for (here, rows), (_, columns) in product(_runs(left), _runs(right)):
        apart = rows._replace(positions=range(-len(rows.norms), 0))  # never a diagonal tile
        search_tile(apart, columns, found.part(here), closed, buffer)
    return found


def _weighted_sums(weights: np.ndarray, group: Group) -> np.ndarray:
    return sum(weights[place].T @ run.values for place, run in _runs(group.open()))  # type: ignore[return-value]
