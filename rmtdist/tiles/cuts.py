"""Sweeps over a strip of a graph's rows, for the largest cut. No ``weights`` means ones."""

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.lanes import Width, lane_sum, load, multiply_add, prefetch, spread, store, zeros

RANK_MULTIPLE = 32
_ENTRIES_AHEAD = 12
_SHORTEST_SQUARE = 1e-30


@compiled
def repel_rows(
    first: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    scales: np.ndarray,
    vectors: np.ndarray,
    momentum: float,
    tensions: np.ndarray,
    width: Width,
) -> float:
    """Turn each unit row of ``vectors`` away from its neighbours' sum, and ``momentum`` beyond.

    ``scales`` bring each node's weights near 1. Sets ``tensions`` to the lengths of those sums,
    and returns how much the relaxed cut grew.
    """
    rank, lanes, last = vectors.shape[1], len(width), len(columns) - 1
    pull, factor, gain = np.empty(rank, vectors.dtype), np.empty(1, vectors.dtype), 0.0
    for row in range(len(offsets) - 1):
        i = first + row
        for c in range(0, rank, 2 * lanes):
            low = high = zeros(vectors, width)
            factor[0] = scales[i]
            for t in range(offsets[row], offsets[row + 1]):
                ahead = columns[np.uint64(min(t + _ENTRIES_AHEAD, last))] * rank + c
                prefetch(vectors, ahead)
                prefetch(vectors, ahead + lanes)
                if weights is not None:
                    factor[0] = weights[np.uint64(t)] * scales[i]
                value, at = spread(factor, 0, width), columns[np.uint64(t)] * rank + c
                low = multiply_add(value, load(vectors, at, width), low)
                high = multiply_add(value, load(vectors, at + lanes, width), high)
            store(pull, c, low)
            store(pull, c + lanes, high)
        squares = zeros(vectors, width)
        for c in range(0, rank, lanes):
            part = load(pull, c, width)
            squares = multiply_add(part, part, squares)
        square = np.float64(lane_sum(squares))
        if square < _SHORTEST_SQUARE:
            tensions[i] = 0
            continue
        length = np.sqrt(square)
        tensions[i] = length / scales[i]
        # 1 - cosine with the best row, from their distance: a small one is lost in an overlap.
        factor[0], squares = 1 / length, zeros(vectors, width)
        for c in range(0, rank, lanes):
            own = load(vectors, i * rank + c, width)
            part = multiply_add(spread(factor, 0, width), load(pull, c, width), own)
            squares = multiply_add(part, part, squares)
        slack = np.float64(lane_sum(squares)) / 2
        # The new row is (1 + momentum) times the best one, less momentum times the old, made unit.
        shrink = 1 / np.sqrt(1 + 2 * momentum * (1 + momentum) * slack)
        gain += tensions[i] * (shrink * (1 + momentum * slack) - 1 + slack) / 2
        away, back = np.float32(shrink * (1 + momentum) / length), np.float32(shrink * momentum)
        for c in range(rank):
            vectors[i, c] = -away * pull[c] - back * vectors[i, c]
    return gain


@compiled
def flip_rows(
    first: int,
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    signs: np.ndarray,
    fields: np.ndarray,
    losses: np.ndarray,
) -> float:
    """Flip each node in turn that loses less than its ``losses``. Returns what the cut gained.

    ``fields`` is the adjacency times ``signs``, and stays so.
    """
    gained = 0.0
    for row in range(len(offsets) - 1):
        i = first + row
        gain = signs[i] * fields[i]
        if gain > -losses[i]:
            gained += gain
            signs[i] = -signs[i]
            change = 2.0 * signs[i]
            for t in range(offsets[row], offsets[row + 1]):
                weight = 1.0 if weights is None else weights[np.uint64(t)]
                fields[np.uint64(columns[np.uint64(t)])] += change * weight
    return gained
