"""The product of compressed sparse rows with a few vectors, alone or as a step of a recurrence."""

import math

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.lanes import (
    LANE_BYTES,
    Width,
    load,
    multiply_add,
    prefetch,
    spread,
    store,
    zeros,
)

_ENTRIES_AHEAD = 160


def multiply_rows(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray | None,
    factors: np.ndarray,
    vectors: np.ndarray,
    out: np.ndarray,
    top: int = 0,
    shift: float | None = None,
) -> None:
    """``out = diag(factors) rows vectors``, for packed vectors. No ``values`` means ones.

    With a ``shift``, ``out`` becomes that less ``out`` and ``shift * vectors[top:]``.
    """
    width = (0,) * math.gcd(LANE_BYTES // out.itemsize, out.shape[1])
    weights = np.array([1, -1, -(shift or 0)], out.dtype)
    recurring = shift is not None
    _multiply(offsets, columns, values, factors, vectors, out, top, weights, recurring, width)


@compiled
def _multiply(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray | None,
    factors: np.ndarray,
    vectors: np.ndarray,
    out: np.ndarray,
    top: int,
    weights: np.ndarray,
    recurring: bool,
    width: Width,
) -> None:
    # The fewer instructions an entry takes, the more reads of memory are under way at once.
    count, step, nothing = vectors.shape[1], np.uint64(1), zeros(out, width)
    one, minus, own = (
        spread(weights, 0, width),
        spread(weights, 1, width),
        spread(weights, 2, width),
    )
    for i in range(len(out)):
        first, last = np.uint64(offsets[i]), np.uint64(offsets[i + 1])
        ahead = np.uint64(min(_ENTRIES_AHEAD, len(columns) - offsets[i + 1]))
        for c in range(0, count, len(width)):
            total, t, at = nothing, first, i * count + c
            while t < last:
                prefetch(vectors, columns[t + ahead] * count + c)
                value = one if values is None else spread(values, t, width)
                total = multiply_add(value, load(vectors, columns[t] * count + c, width), total)
                t += step
            rest = nothing
            if recurring:
                rest = multiply_add(minus, load(out, at, width), rest)
                rest = multiply_add(own, load(vectors, top * count + at, width), rest)
            store(out, at, multiply_add(spread(factors, i, width), total, rest))
