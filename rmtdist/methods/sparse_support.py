"""Finding the supports of sparse components one after another, and testing each by permutation."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rmtdist.methods.column_covariance import Covariance
from rmtdist.methods.sparse_search import Lead, Search
from rmtdist.operators.columns import Columns
from rmtdist.tiles.correlations import Cleaning
from rmtdist.tiles.hashing import stream_key

_MOST_REFINEMENTS = 25
_ROUGHLY = 1e-3
_FEWEST_COLUMNS_TO_LEVEL = 30
_MOST_LEVELLINGS = 4
_UNEVEN = 2.0  # the variance of the rows' sizes, over what independent columns give
_QUIETEST_ROW = 0.05
_FEWEST_DRAWS_TO_EXTRAPOLATE = 2
_SHARE_OF_LEVEL_THAT_DECIDES = 2e-3
_LEAST_TAIL, _LEAST_RELATIVE_TAIL = 0.5, 0.1


class Finding(NamedTuple):
    lead: Lead
    p_value: float


class PermutationTest:
    """Compares a statistic with its values when each column is shuffled on its own.

    The draws stop at the first that reaches the statistic (Besag and Clifford), which is exact.
    Beyond every draw the tail is taken as exponential, on a scale that errs on the long side, and
    a statistic far out needs no more draws. Later components, whose search is no wider, reuse them.
    """

    def __init__(self, search: Search, level: float, seed: int) -> None:
        self._search, self._level, self._seed = search, level, seed
        self.draws: list[float] = []

    def p_value(self, statistic: float, cleaning: Cleaning) -> float:
        needed = math.ceil(1 / self._level - 1e-9) - 1
        decisive = _SHARE_OF_LEVEL_THAT_DECIDES * self._level
        for count in range(1, needed + 1):
            if count > len(self.draws):
                key = stream_key(self._seed, f"shuffle {count}")
                self.draws.append(self._search.scan(cleaning.shuffled(key)).statistic)
            if (highest := max(self.draws[:count])) >= statistic - 1e-6 * abs(statistic):
                return 1 / count
            tail = max(np.std(self.draws[:count]), _LEAST_TAIL, _LEAST_RELATIVE_TAIL * highest)
            beyond = math.exp((highest - statistic) / tail) / (count + 1)
            if beyond < decisive and count >= _FEWEST_DRAWS_TO_EXTRAPOLATE:
                return decisive
        return beyond


def findings(
    search: Search, test: PermutationTest | None, varying: np.ndarray
) -> Iterator[Finding]:
    """Each component's support, after the scores of those before it are regressed out."""
    columns, searched = search.columns, varying.copy()
    weights, scores = np.ones(columns.n), np.empty((0, columns.n))
    while True:
        cleaning = _levelled(columns, weights, scores, int(varying.sum()))
        weights, fresh = cleaning.weights, np.count_nonzero(searched) > 1
        scanned = replace(cleaning, searched=searched if fresh else varying)
        lead = search.scan(scanned)
        p_value = test.p_value(lead.statistic, scanned) if test and fresh else np.nan
        support = _refined(search, cleaning, lead.support)
        yield Finding(lead._replace(support=support), p_value)
        loading = Covariance(columns, support, cleaning).leading(_ROUGHLY)
        # A clipped score would leave the component's outliers behind, to look like another.
        scores = np.vstack([scores, columns.combined(support, loading)])
        searched[search.retire(support, loading)] = False


def _levelled(columns: Columns, weights: np.ndarray, scores: np.ndarray, count: int) -> Cleaning:
    """Weigh the rows to one size. Uneven ones would make uncorrelated columns look correlated."""
    cleaning = Cleaning.of(weights, scores, columns.p)
    if count < _FEWEST_COLUMNS_TO_LEVEL:
        return cleaning
    for attempt in range(_MOST_LEVELLINGS + 1):
        squares, variance = columns.sample_squares(cleaning)
        if squares.var() <= _UNEVEN * variance:
            return cleaning
        sizes = squares / squares.mean()
        if attempt < _MOST_LEVELLINGS:
            weights = weights / np.sqrt(sizes.clip(_QUIETEST_ROW))
            cleaning = Cleaning.of(weights, scores, columns.p)
    # What stays uneven, such as empty rows, leaves fewer samples in effect.
    return replace(cleaning, freedom=max(cleaning.freedom / float(np.mean(sizes**2)), 2))


def _refined(search: Search, cleaning: Cleaning, support: np.ndarray) -> np.ndarray:
    """Alternate a step of the power method with a new choice of the support."""
    columns, seen = search.columns, set[bytes]()
    loading = Covariance(columns, support, cleaning).leading(_ROUGHLY)
    while (key := support.tobytes()) not in seen and len(seen) < _MOST_REFINEMENTS:
        seen.add(key)
        score = columns.combined(support, loading, cleaning)
        inner, squares = columns.inner(np.arange(columns.p), score, cleaning)
        own = np.zeros(columns.p)
        own[support] = loading
        # A column is compared with the score that the others make, so that it cannot keep itself.
        rest = (score @ score - own * (2 * inner - own * squares)).clip(1e-6)
        correlations = ((inner - own * squares) ** 2 / rest).clip(0, 1 - 1e-7)
        support = search.chosen(
            np.sqrt((1.5 - cleaning.freedom) * np.log1p(-correlations)), support
        )
        loading = inner[support] / (np.linalg.norm(inner[support]) or 1)
    return support
