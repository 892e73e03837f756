"""Loops over one strip of a graph's rows, and over its nodes' memberships."""

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.hashing import mix, uniform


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
        for t in range(offsets[row], offsets[row + 1]):
            own[bins[np.uint64(columns[np.uint64(t)])]] += 1.0 if weights is None else weights[t]


@compiled
def membership_scores(
    neighbors: np.ndarray,
    memberships: np.ndarray,
    degrees: np.ndarray,
    log_rates: np.ndarray,
    rates: np.ndarray,
    expected: np.ndarray,
) -> None:
    """Turn the weight of each node's edges into each class into log-likelihoods, the best at 0."""
    k, scores = len(rates), np.empty(len(rates), neighbors.dtype)
    for i in range(len(neighbors)):
        best = -np.inf
        for c in range(k):
            score = -degrees[i] * expected[c]
            for a in range(k):
                score += neighbors[i, a] * log_rates[c, a]
                score += degrees[i] * degrees[i] * memberships[i, a] * rates[c, a]
            scores[c], best = score, max(best, score)
        for c in range(k):
            neighbors[i, c] = max(scores[c] - best, -50)


@compiled
def blend_memberships(memberships: np.ndarray, likelihoods: np.ndarray, k: int) -> None:
    """Move each row half way to its normalised likelihoods."""
    for i in range(len(memberships)):
        total = likelihoods.dtype.type(0)
        for c in range(k):
            total += likelihoods[i, c]
        for c in range(k):
            memberships[i, c] = 0.5 * (memberships[i, c] + likelihoods[i, c] / total)
