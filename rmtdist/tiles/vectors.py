"""Sweeps over a tall block of a few vectors. NumPy's broadcasting is slow on rows this short."""

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.lanes import (
    Width,
    aligned_empty,
    load,
    multiply_add,
    spread,
    store,
    widest,
    zeros,
)

_SHORT_SUM = 256  # terms that float32 adds accurately


def _in_lanes(*blocks: np.ndarray) -> Width | None:
    first = blocks[0]
    plain = all(block.flags.carray and block.dtype == first.dtype for block in blocks)
    return widest(first.dtype, first.shape[1]) if plain and first.shape[1] % 4 == 0 else None


def scaled_rows(
    factors: np.ndarray, vectors: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """``diag(factors) vectors`` for a packed block, with factors of its type."""
    out = aligned_empty(vectors.shape, vectors.dtype) if out is None else out
    _scale(factors, vectors, out, False, widest(vectors.dtype, vectors.shape[1]))
    return out


def add_scaled_rows(factors: np.ndarray, vectors: np.ndarray, total: np.ndarray) -> None:
    if width := _in_lanes(vectors, total):
        _scale(np.require(factors, total.dtype, ["C", "W"]), vectors, total, True, width)
    else:
        total += factors[:, None] * vectors


@compiled
def _scale(
    factors: np.ndarray, vectors: np.ndarray, out: np.ndarray, adding: bool, width: Width
) -> None:
    count = vectors.shape[1]
    for i in range(len(vectors)):
        for at in range(i * count, (i + 1) * count, len(width)):
            before = load(out, at, width) if adding else zeros(out, width)
            store(
                out, at, multiply_add(spread(factors, i, width), load(vectors, at, width), before)
            )


def add_low_rank(
    columns: np.ndarray, weights: np.ndarray, vectors: np.ndarray, total: np.ndarray
) -> None:
    """Add ``columns diag(weights) columnsᵀ vectors``."""
    if columns.shape[1] <= 4 and (width := _in_lanes(vectors, total)):
        _add_few(
            np.require(columns, total.dtype, ["C", "W"]), np.array(weights), vectors, total, width
        )
    else:
        total += np.dot(columns, weights[:, None] * (columns.T @ vectors))


@compiled
def _add_few(
    columns: np.ndarray, weights: np.ndarray, vectors: np.ndarray, total: np.ndarray, width: Width
) -> None:
    (n, count), rank = vectors.shape, len(weights)
    overlaps, part = np.zeros((rank, count)), np.empty((rank, count), total.dtype)
    for start in range(0, n, _SHORT_SUM):
        for j in range(rank):
            for c in range(0, count, len(width)):
                sums = zeros(total, width)
                for i in range(start, min(start + _SHORT_SUM, n)):
                    entry = spread(columns, i * rank + j, width)
                    sums = multiply_add(entry, load(vectors, i * count + c, width), sums)
                store(part, j * count + c, sums)
            for c in range(count):
                overlaps[j, c] += weights[j] * part[j, c]
    part = overlaps.astype(total.dtype)
    for start in range(0, n, _SHORT_SUM):
        for j in range(rank):
            for c in range(0, count, len(width)):
                overlap = load(part, j * count + c, width)
                for i in range(start, min(start + _SHORT_SUM, n)):
                    entry, at = spread(columns, i * rank + j, width), i * count + c
                    store(total, at, multiply_add(entry, overlap, load(total, at, width)))


def residual_norms(block: np.ndarray, images: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The norms of the columns of ``images - block diag(values)``, for packed blocks."""
    size = abs(values).max() or 1.0
    factors = np.array([np.full(len(values), 1 / size), -values / size], block.dtype)
    return size * np.sqrt(_squares(block, images, factors, widest(block.dtype, len(values))))


@compiled
def _squares(
    block: np.ndarray, images: np.ndarray, factors: np.ndarray, width: Width
) -> np.ndarray:
    n, count = block.shape
    totals, part, nothing = np.zeros(count), np.empty(count, block.dtype), zeros(block, width)
    for start in range(0, n, _SHORT_SUM):
        for c in range(0, count, len(width)):
            first, second, sums = load(factors, c, width), load(factors, count + c, width), nothing
            for at in range(start * count + c, min(start + _SHORT_SUM, n) * count, count):
                error = multiply_add(first, load(images, at, width), nothing)
                error = multiply_add(second, load(block, at, width), error)
                sums = multiply_add(error, error, sums)
            store(part, c, sums)
        for c in range(count):
            totals[c] += part[c]
    return totals


def recur(
    image: np.ndarray,
    current: np.ndarray,
    previous: np.ndarray,
    slope: float,
    middle: float,
    memory: float,
) -> None:
    """``image = slope (image - middle current) - memory previous``, for contiguous blocks."""
    factors = np.array([slope, middle, memory], image.dtype)
    _recur(image.reshape(-1), current.reshape(-1), previous.reshape(-1), factors)


@compiled
def _recur(
    image: np.ndarray, current: np.ndarray, previous: np.ndarray, factors: np.ndarray
) -> None:
    slope, middle, memory = factors[0], factors[1], factors[2]
    for i in range(len(image)):
        image[i] = slope * (image[i] - middle * current[i]) - memory * previous[i]
