"""Loops over one strip of a graph's rows, and over its nodes' memberships."""

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.hashing import mix, uniform
from rmtdist.tiles.lanes import Width, load, multiply_add, spread, store, widest, zeros


@compiled
def keep_entries(
    top: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    numbers: np.ndarray,
    keep: float,
    key: np.uint64,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row counts, columns and weights of the entries that stay, under new node ``numbers``.

    A node numbered -1 goes, and must have no edge to one that stays. Each edge stays with
    probability ``keep``, by a draw that both of its directions share.
    """
    counts, total = np.zeros(len(offsets) - 1, np.int64), 0
    kept = np.empty(len(columns), np.int32)
    kept_weights = np.empty(0 if weights is None else len(columns), np.float32)
    for row in range(len(counts)):
        i, before = top + row, total
        for t in range(offsets[row], offsets[row + 1] if numbers[i] >= 0 else 0):
            j = columns[np.uint64(t)]
            if keep == 1 or uniform(mix(key, min(i, j)), max(i, j)) <= keep:
                kept[np.uint64(total)] = numbers[np.uint64(j)]
                if weights is not None:
                    kept_weights[total] = weights[t]
                total += 1
        counts[row] = total - before
    return counts, kept[:total], kept_weights[:total]


@compiled
def add_weights_between(
    top: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    bins: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each entry's weight to the cell of ``totals`` for its two nodes' bins."""
    for row in range(len(offsets) - 1):
        own = totals[bins[top + row]]
        for t in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            own[bins[np.uint64(columns[t])]] += 1.0 if weights is None else weights[t]


def update_memberships(
    neighbors: np.ndarray, memberships: np.ndarray, degrees: np.ndarray, terms: np.ndarray
) -> None:
    """Move each row of ``memberships`` half way to its likelihoods under a block model.

    ``neighbors``, the weight of each node's edges into each class, is overwritten. The rows of
    ``terms`` are the log-rates between classes, the rates, and less the edges due to a unit degree.
    """
    width = widest(terms.dtype, terms.shape[1])
    _log_likelihoods(neighbors, memberships, degrees, terms, width)
    _blend(memberships, np.exp(neighbors, out=neighbors), len(terms) // 2)


@compiled
def _log_likelihoods(
    neighbors: np.ndarray,
    memberships: np.ndarray,
    degrees: np.ndarray,
    terms: np.ndarray,
    width: Width,
) -> None:
    """In place of ``neighbors``, with each node's best at 0."""
    k, count = len(terms) // 2, terms.shape[1]
    scores, nothing = np.empty(count, terms.dtype), zeros(terms, width)
    for i in range(len(neighbors)):
        degree = spread(degrees, i, width)
        for c in range(0, count, len(width)):
            links = own = nothing
            for a in range(k):
                log_rate = load(terms, a * count + c, width)
                rate = load(terms, (k + a) * count + c, width)
                links = multiply_add(spread(neighbors, i * count + a, width), log_rate, links)
                own = multiply_add(spread(memberships, i * count + a, width), rate, own)
            own = multiply_add(degree, own, load(terms, 2 * k * count + c, width))
            store(scores, c, multiply_add(degree, own, links))
        best = scores[0]
        for c in range(1, k):
            best = max(best, scores[c])
        for c in range(k):
            neighbors[i, c] = max(scores[c] - best, np.float32(-50))


@compiled
def _blend(memberships: np.ndarray, likelihoods: np.ndarray, k: int) -> None:
    for i in range(len(memberships)):
        total = likelihoods.dtype.type(0)
        for c in range(k):
            total += likelihoods[i, c]
        share = np.float32(1) / total
        for c in range(k):
            memberships[i, c] = np.float32(0.5) * (memberships[i, c] + share * likelihoods[i, c])
