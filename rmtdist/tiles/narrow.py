"""Float64 products with a strip of a tall block. BLAS would spend longer packing a narrow one."""

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.lanes import (
    add_to_four,
    load,
    load_four,
    multiply_add,
    spread,
    spread_four,
    store,
    store_four,
    zeros,
)

_WIDEST = 8
_RUN = 128  # rows that are held in float64, in the nearest cache
_FOUR = (0, 0, 0, 0)


def _narrow(*blocks: np.ndarray) -> bool:
    return all(b.flags.carray and b.shape[1] <= _WIDEST and b.shape[1] % 4 == 0 for b in blocks)


def column_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``leftᵀ right``."""
    if _narrow(left, right):
        return _column_products(left, right)
    return left.astype(np.float64, copy=False).T @ right.astype(np.float64, copy=False)


def combine_columns(block: np.ndarray, weights: np.ndarray, out: np.ndarray) -> np.ndarray:
    """``block @ weights``, into ``out``, which may be the block itself."""
    if _narrow(block, out):
        _combine_columns(block, np.array(weights, np.float64, order="C"), out)
    else:
        out[:] = block @ weights
    return out


@compiled
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    values, places = source.reshape(-1), target.reshape(-1)
    for i in range(min(len(values), len(places))):
        places[i] = values[i]


@compiled
def _column_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    (n, height), count = left.shape, right.shape[1]
    x, y, total = np.empty((_RUN, height)), np.empty((_RUN, count)), np.zeros((height, count))
    for start in range(0, n, _RUN):
        _copy(left[start:], x)
        _copy(right[start:], y)
        for a in range(0, height, 4):
            for c in range(0, count, 4):
                sums = load_four(total, a * count + c, count, _FOUR)
                for i in range(min(_RUN, n - start)):
                    factors = spread_four(x, i * height + a, 1, _FOUR)
                    sums = add_to_four(load(y, i * count + c, _FOUR), factors, sums)
                store_four(total, a * count + c, count, sums)
    return total


@compiled
def _combine_columns(block: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    (n, height), count = block.shape, out.shape[1]
    x, y = np.zeros((_RUN, height)), np.empty((_RUN, count))
    for start in range(0, n, _RUN):
        _copy(block[start:], x)
        for a in range(0, height, 4):
            for c in range(0, count, 4):
                four = load_four(weights, a * count + c, count, _FOUR)
                for i in range(_RUN):
                    total = load(y, i * count + c, _FOUR) if a else zeros(y, _FOUR)
                    for b in range(4):
                        total = multiply_add(spread(x, i * height + a + b, _FOUR), four[b], total)
                    store(y, i * count + c, total)
        _copy(y, out[start:])
