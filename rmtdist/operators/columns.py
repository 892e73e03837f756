"""A table's columns, standardised and grouped as a kernel's rows are, and passes over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.data.table import Table, as_data_array
from rmtdist.data.transposing import transposed_values
from rmtdist.operators.groups import Group, Groups
from rmtdist.operators.kernel import samples_within
from rmtdist.operators.planning import Demand, working_memory
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.tasks import Task, stream
from rmtdist.tiles.correlations import Cleaning
from rmtdist.tiles.products import DENSE_MULTIPLE
from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.strips import strips_of

VALUES_IN_A_BATCH = 2**20

_SPAN = 768
_VALUES_WORTH_THREADS = 2_000_000
_SHARE_FOR_GROUPS = 0.6  # tasks also hold a cleaned copy of one, which `Groups` does not count
_FLOPS_AFTER_THE_INNER_PRODUCT = 120


@dataclass(frozen=True)
class _Standardising(Preparation):
    """Shifts and scales each row of the transposed table, where a kernel does each column."""

    means: np.ndarray = field(kw_only=True)
    units: np.ndarray = field(kw_only=True)

    def apply(
        self, block: np.ndarray, positions: np.ndarray, targets: np.ndarray, height: int
    ) -> tuple[np.ndarray, np.ndarray]:
        values = np.zeros((height, self.length), self.dtype)
        for strip in _strips(len(block), 8 * self.length):
            own = positions[strip, None]
            values[targets[strip]] = (block[strip] - self.means[own]) * self.units[own]
        return values, np.vecdot(values, values)


class Columns:
    """The p columns, each centred and of length 1, or 0 if it is constant.

    A pass takes the sorted ``positions`` of those that it needs, and may clean them first.
    """

    def __init__(self, samples: Samples, memory: Memory) -> None:
        self.n, self.p = n, p = samples.n, samples.p
        moments = samples.moments
        units = np.where(moments.variance > 0, n * moments.variance, np.inf) ** -0.5
        turned = samples_within(as_data_array(Table(transposed_values(samples.values))), memory)
        self.budget = budget = Budget.of(memory)
        self.groups = groups = Groups(
            turned,
            _Standardising(
                np.zeros(n), np.ones(n), np.dtype(np.float32), means=moments.mean, units=units
            ),
            replace(budget, worker_spare=int(_SHARE_FOR_GROUPS * budget.worker_spare)),
            multiple=DENSE_MULTIPLE,
            span=_SPAN,
        )
        layout = groups.layout
        cleaned = 4 * n * (layout.group_rows + layout.span) + 16 * min(VALUES_IN_A_BATCH, n * p)
        self.demand = Demand(
            f"{p:,} × {p:,} correlation matrix",
            layout,
            bytes_per_entry=4,
            flops_per_entry=2 * n + _FLOPS_AFTER_THE_INNER_PRODUCT,
            held=groups.held,
            per_thread=groups.per_thread + cleaned + 40 * layout.span**2,
            on_disk=groups.on_disk,
        )
        tasks, _ = working_memory(self.demand, budget)
        self.spare = budget.spare - (0 if budget.crew.remote else tasks)
        """What this process has left beside the passes."""

    def combined(
        self, positions: np.ndarray, weights: np.ndarray, cleaning: Cleaning | None = None
    ) -> np.ndarray:
        """``Σ weights[..., j]·column[positions[j]]``."""
        parts = self._each(_combined, positions, cleaning, weights.astype(np.float32))
        return sum(parts, np.zeros(()))

    def inner(
        self, positions: np.ndarray, vector: np.ndarray, cleaning: Cleaning | None = None
    ) -> np.ndarray:
        """Two rows: each column's product with the vector, and with itself."""
        products = partial(_inner, vector.astype(np.float32))
        return np.hstack(list(self._each(products, positions, cleaning)), dtype=np.float64)

    def sample_squares(self, cleaning: Cleaning) -> tuple[np.ndarray, float]:
        """Each sample's sum of squares, and its variance if the columns were independent."""
        sums = sum(self._each(_squares, np.arange(self.p), cleaning), np.zeros(()))
        return sums[:-1], sums[-1]

    def on_sets(
        self,
        jobs: Sequence[tuple[np.ndarray, Callable[[np.ndarray], Any]]],
        cleaning: Cleaning,
    ) -> Iterator[Any]:
        """Each job's function of the columns at its positions, from whichever groups hold them."""
        tasks = []
        for positions, function in jobs:
            groups = tuple(self.groups[group] for group, _ in self._parts(positions))
            tasks.append(Task(partial(_on_set, function, positions, cleaning), groups))
        return stream(tasks, title="Scanning the columns")

    def _parts(self, positions: np.ndarray) -> Iterator[tuple[int, slice]]:
        for group, rows in enumerate(self.groups.layout.groups):
            start, stop = np.searchsorted(positions, [rows.start, rows.stop])
            if stop > start:
                yield group, slice(start, stop)

    def _each(
        self,
        function: Callable[..., np.ndarray],
        positions: np.ndarray,
        cleaning: Cleaning | None,
        *along: np.ndarray,
    ) -> Iterator[np.ndarray]:
        """``function`` of each strip of columns, and of its part of the arrays ``along`` them."""
        homes, tasks = self.groups.tasks(lambda _: function), []
        for group, part in self._parts(positions):
            own = [array[..., part] for array in along]
            apply = partial(_on_strips, function, positions[part], cleaning, own)
            tasks.append(replace(homes[group], function=apply))
        # A wave of one runs in this thread, which is quicker than handing out so little work.
        crew, small = self.budget.crew, len(positions) * self.n < _VALUES_WORTH_THREADS
        wave = 1 if small and not crew.remote else crew.threads
        for results in stream(tasks, title="Reading the columns", wave=wave):
            yield from results


def _strips(count: int, length: int) -> list[slice]:
    return strips_of(count, max(1, VALUES_IN_A_BATCH // length))


def _taken(group: Group, positions: np.ndarray) -> np.ndarray:
    rows = group.open()
    own = positions[(positions >= rows.positions.start) & (positions < rows.positions.stop)]
    own = own - rows.positions.start
    return rows.values[own[0] : own[-1] + 1] if np.ptp(own) < len(own) else rows.values[own]


def _on_set(
    function: Callable[[np.ndarray], Any], positions: np.ndarray, cleaning: Cleaning, *groups: Group
) -> Any:
    return function(cleaning(np.vstack([_taken(group, positions) for group in groups]), positions))


def _on_strips(
    function: Callable[..., np.ndarray],
    positions: np.ndarray,
    cleaning: Cleaning | None,
    along: list[np.ndarray],
    group: Group,
) -> list[np.ndarray]:
    results = []
    for strip in _strips(len(positions), group.open().values.shape[1]):
        columns = _taken(group, positions[strip])
        columns = cleaning(columns, positions[strip]) if cleaning else columns
        results.append(function(columns, *(array[..., strip] for array in along)))
    return results


def _combined(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ columns


def _inner(vector: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.array([columns @ vector, np.vecdot(columns, columns)])


def _squares(columns: np.ndarray) -> np.ndarray:
    squares = np.square(columns)
    variances = np.vecdot(squares, squares) / squares.shape[1] - squares.mean(axis=1) ** 2
    return np.append(squares.sum(axis=0), variances.sum())
