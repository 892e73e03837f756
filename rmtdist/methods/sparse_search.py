"""Where a sparse component may lie: on any columns, on a run of them, or on one given group.

A search scans the cleaned columns for its statistic and a first guess at the support, and then
chooses the support again from each column's score against the component.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import betainccinv

from rmtdist.methods.column_covariance import Covariance
from rmtdist.operators.columns import VALUES_IN_A_BATCH, Columns
from rmtdist.operators.correlations import Entrywise, correlation_panels, thresholded_triangle
from rmtdist.solvers import eigenpairs
from rmtdist.theory.thresholding import thresholded_edge
from rmtdist.theory.tracy_widom import top_eigenvalue_scaling
from rmtdist.tiles.correlations import Cleaning, soft_threshold

_NOISE_ENTRIES_IN_A_ROW = 50
_MOST_NOISE_KEPT = 0.15
_TOLERANCE = 1e-3
_SIDE_WORTH_ITERATING = 100
_SHARE_OF_LARGEST = 0.3
_COLUMNS_CHECKED = 96
_SHARE_CONFIRMED = 0.8
_MIXTURE_STEPS = 8
_LEAST_VARIANCE = 1.1
_CLEAR_OF_THE_EDGE = 1.5
_BEYOND_CHANCE = 5.0  # Tracy-Widom units, which noise exceeds once in 100,000 times
_RUNS = 4, 8, 16, 32, 64, 128


class Lead(NamedTuple):
    statistic: float
    support: np.ndarray
    group: int = 0
    """Which of the sets of columns it is."""


class Search(ABC):
    def __init__(self, columns: Columns, size: int | None) -> None:
        self.columns, self.size = columns, size

    @abstractmethod
    def scan(self, cleaning: Cleaning) -> Lead: ...

    @abstractmethod
    def chosen(self, scores: np.ndarray, support: np.ndarray) -> np.ndarray:
        """The next support. A score is standard normal if its column is not in the component."""

    def retire(self, support: np.ndarray, loading: np.ndarray) -> np.ndarray:
        """The columns of a finished component that later scans must leave out."""
        return support


def usual_threshold(n: int, p: int) -> float:
    """The score that chance exceeds about 50 times in a row of the matrix."""
    share, freedom = min(_NOISE_ENTRIES_IN_A_ROW / p, _MOST_NOISE_KEPT), max(n - 1, 2)
    return float(np.sqrt(freedom * betainccinv(0.5, (freedom - 1) / 2, share)))


class AnyColumns(Search):
    """The statistic is the top eigenvalue of an entrywise function of the correlations."""

    def __init__(self, columns: Columns, size: int | None, threshold: float | Entrywise) -> None:
        super().__init__(columns, size)
        self._threshold = threshold
        self._earlier: coo_array | None = None
        self._clear = -np.inf
        if not callable(threshold):
            edge = columns.n**0.5 * thresholded_edge(threshold, ratio=columns.p / columns.n)
            self._clear = _CLEAR_OF_THE_EDGE * max(float(edge), 1)

    def scan(self, cleaning: Cleaning) -> Lead:
        value, vector = self._from_earlier(cleaning) or self.top_pair(cleaning)
        if not cleaning.shuffle and value < self._clear:
            # Thresholding loses a component that is spread thinly, which plain PCA may still see.
            excess, plain = self._plain_pair(cleaning)
            if excess > 0:
                value, vector = value + excess, plain
        sizes = abs(vector)
        count = int(np.count_nonzero(sizes > _SHARE_OF_LARGEST * sizes.max()))
        return Lead(value, _largest(sizes, min(max(count, 2), self.size or count + 2)))

    def top_pair(self, cleaning: Cleaning) -> tuple[float, np.ndarray]:
        function = self._threshold
        if not callable(function):
            upper = thresholded_triangle(self.columns, cleaning, function)
            self._earlier = self._earlier if cleaning.shuffle else upper
            if upper is not None:
                return _top_pair_of(upper, cleaning.searched)
            function = partial(soft_threshold, threshold=function)
        pairs = eigenpairs(correlation_panels(self.columns, cleaning, function), 1, tol=_TOLERANCE)
        return float(pairs.values[0]), pairs.vectors[:, 0]

    def chosen(self, scores: np.ndarray, support: np.ndarray) -> np.ndarray:
        return _largest(scores, self.size or max(_members(scores**2, support), 2))

    def retire(self, support: np.ndarray, loading: np.ndarray) -> np.ndarray:
        if (upper := self._earlier) is not None:
            kept = ~(np.isin(upper.row, support) | np.isin(upper.col, support))
            entries = upper.data[kept], (upper.row[kept], upper.col[kept])
            self._earlier = coo_array(entries, shape=upper.shape)
        # Regressing a score out of its own main columns makes them look correlated.
        return support[loading**2 > self.columns.n**-0.5]

    def _from_earlier(self, cleaning: Cleaning) -> tuple[float, np.ndarray] | None:
        """Spares building the matrix again, if the last one leads to a clear component.

        The value is that of the new matrix on a few columns, so it cannot overstate the statistic.
        """
        if self._earlier is None or cleaning.shuffle or callable(self._threshold):
            return None
        hoped, vector = _top_pair_of(self._earlier, cleaning.searched)
        few = _largest(abs(vector), min(_COLUMNS_CHECKED, VALUES_IN_A_BATCH // self.columns.n + 2))
        held = self.columns.combined(few, np.eye(len(few)), cleaning)
        matrix = soft_threshold(cleaning.freedom**0.5 * held @ held.T, self._threshold)
        values, vectors = np.linalg.eigh(np.tril(matrix, -1))
        if values[-1] < max(_SHARE_CONFIRMED * hoped, self._clear):
            return None
        return float(values[-1]), np.bincount(few, vectors[:, -1], self.columns.p)

    def _plain_pair(self, cleaning: Cleaning) -> tuple[float, np.ndarray]:
        """How far the top eigenvalue of the correlations is beyond chance, and its vector."""
        whole = Covariance(self.columns, np.arange(self.columns.p), cleaning)
        vector = whole.leading(tol=0.05)
        centre, width = top_eigenvalue_scaling(round(cleaning.freedom), cleaning.searched.sum())
        return float((np.sum(whole.score(vector) ** 2) - centre) / width) - _BEYOND_CHANCE, vector


class GivenGroups(Search):
    """The statistic is the largest of the groups' own top eigenvalues, in Tracy-Widom units."""

    def __init__(self, columns: Columns, sets: Sequence[np.ndarray], size: int | None = None):
        super().__init__(columns, size)
        self._sets, self._sizes = sets, np.array([len(each) for each in sets])
        order = np.argsort([each[0] for each in sets], kind="stable")
        ends, threads = self._sizes[order].cumsum(), columns.budget.crew.threads
        step = min(VALUES_IN_A_BATCH // columns.n + 1, ends[-1] // threads + 1)
        # Sets that overlap are cleaned once, so a job can take more of them.
        step *= max(1, ends[-1] // columns.p // 4)
        self._jobs, self._order = [], []
        for batch in np.split(order, np.flatnonzero(np.diff(ends // step)) + 1):
            positions = np.unique(np.concatenate([sets[index] for index in batch]))
            alike = [batch[self._sizes[batch] == size] for size in np.unique(self._sizes[batch])]
            stacks = [positions.searchsorted([sets[index] for index in each]) for each in alike]
            self._jobs.append((positions, partial(_top_eigenvalues, stacks)))
            self._order += alike
        largest = int(self._sizes.max())
        need = threads * largest * (12 * columns.n + 16 * min(largest, columns.n))
        if need > columns.spare:
            columns.budget.require(
                need + columns.budget.spare - columns.spare, f"a group of {largest:,} columns"
            )

    def scan(self, cleaning: Cleaning) -> Lead:
        values = np.empty(len(self._sets))
        values[np.concatenate(self._order)] = np.concatenate(
            list(self.columns.on_sets(self._jobs, cleaning))
        )
        centre, width = top_eigenvalue_scaling(round(cleaning.freedom), self._sizes)
        statistics = np.where(values > 0, (values - centre) / width, -np.inf)
        best = int(statistics.argmax())
        return Lead(float(statistics[best]), self._sets[best], best)

    def chosen(self, scores: np.ndarray, support: np.ndarray) -> np.ndarray:
        return support


class Runs(GivenGroups):
    """Windows of doubling lengths, overlapping by half, whose ends then move to fit."""

    def __init__(self, columns: Columns, size: int | None) -> None:
        lengths = {size} if size else {min(length, columns.p) for length in _RUNS}
        super().__init__(columns, list(_windows(columns.p, sorted(lengths))), size)

    def chosen(self, scores: np.ndarray, support: np.ndarray) -> np.ndarray:
        squares = scores**2
        if self.size:
            totals = np.append(0, squares.cumsum())
            start = (totals[self.size :] - totals[: -self.size]).argmax()
            return np.arange(start, start + self.size)
        # The log-likelihood ratio of each score, between this variance and 1.
        variance = max(squares[support].mean(), _LEAST_VARIANCE)
        totals = np.append(0, (squares * (1 - 1 / variance) - np.log(variance)).cumsum())
        anchor = support[squares[support].argmax()]
        start, stop = totals[: anchor + 1].argmin(), anchor + 1 + totals[anchor + 1 :].argmax()
        return np.arange(start, stop) if stop - start > 1 else support


def _windows(p: int, lengths: list[int]) -> Iterable[np.ndarray]:
    for length in lengths:
        for start in (*range(0, p - length, length // 2), p - length):
            yield np.arange(start, start + length)


def _largest(sizes: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def _members(squares: np.ndarray, support: np.ndarray) -> int:
    """How many of the largest scores to keep, for the best expected alignment with the truth.

    The scores are taken as a mixture of two normal laws, of which the wider is the component's.
    """
    share, variance = len(support) / (len(squares) + 1), squares[support].mean()
    for _ in range(_MIXTURE_STEPS):
        variance = max(variance, _LEAST_VARIANCE)
        odds = np.log(share / (1 - share) / variance**0.5) + squares * (1 - 1 / variance) / 2
        chances = 1 / (1 + np.exp(-odds))
        share, variance = chances.sum() / (len(squares) + 1), chances @ squares / chances.sum()
    squares, chances = np.sort(squares)[::-1], np.sort(chances)[::-1]
    return int(((chances * squares).cumsum() ** 2 / squares.cumsum().clip(1e-30)).argmax()) + 1


def _top_pair_of(entries: coo_array, searched: np.ndarray) -> tuple[float, np.ndarray]:
    upper = entries.tocsr()
    p, lower = upper.shape[0], upper.T
    if not upper.nnz:
        return 0.0, searched.astype(float)
    if p < _SIDE_WORTH_ITERATING:
        values, vectors = np.linalg.eigh(lower.toarray())
    else:
        matrix = LinearOperator((p, p), lambda vector: upper @ vector + lower @ vector, dtype=float)
        values, vectors = eigsh(matrix, 1, which="LA", ncv=12, tol=_TOLERANCE, rng=0)
    return float(values[-1]), vectors[:, -1]


def _top_eigenvalues(stacks: list[np.ndarray], columns: np.ndarray) -> np.ndarray:
    """Each stack has a row of indices into ``columns`` for each set of one size."""
    found = []
    for stack in stacks:
        sets = columns[stack]
        sets = sets.mT if sets.shape[1] > sets.shape[2] else sets
        found.append(np.linalg.eigvalsh(sets @ sets.mT)[:, -1])
    return np.concatenate(found)
