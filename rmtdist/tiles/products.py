"""Thin products with one stored tile. Each reads the tile once, for itself and its mirror image.

Vectors are C-contiguous ``(rows, count)`` arrays of the tile's type, with ``count`` a multiple of
`VECTOR_MULTIPLE`. Sums run in that type inside a tile, and are added to float64 totals.
"""

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.lanes import (
    LANE_BYTES,
    Width,
    add_to_four,
    load,
    load_four,
    multiply_add,
    prefetch,
    spread,
    spread_four,
    store,
    store_four,
    two_by_four,
    widest,
    zeros,
)

VECTOR_MULTIPLE = 4
DENSE_MULTIPLE = 16
"""Both sides of a kernel's tile are multiples of this, so that its rows start on cache lines."""

_STRIP = 16  # rows that stay in cache while each four vectors visit them


def packed(vectors: np.ndarray, dtype: np.dtype, height: int) -> np.ndarray:
    """Vectors as the products take them, padded with zeros."""
    n, count = vectors.shape
    if n == height and count % VECTOR_MULTIPLE == 0:
        return np.require(vectors, dtype, ["C", "W"])
    result = np.zeros((height, count + -count % VECTOR_MULTIPLE), dtype)
    result[:n, :count] = vectors
    return result


def multiply_tile(
    arrays: tuple[np.ndarray, ...],
    row_vectors: np.ndarray,
    column_vectors: np.ndarray,
    row_totals: np.ndarray,
    column_totals: np.ndarray,
) -> None:
    """Add ``tile @ column_vectors`` to ``row_totals`` and ``tile.T @ row_vectors`` to the others.

    ``arrays`` is a dense tile alone, or the squares, offsets and columns of a block-sparse one.
    """
    operands = row_vectors, column_vectors, row_totals, column_totals
    if len(arrays) == 1:
        _dense(arrays[0], *operands, widest(row_vectors.dtype))
    else:
        squares, offsets, columns = arrays
        _block_sparse(
            squares, offsets, columns, *operands, widest(squares.dtype, row_vectors.shape[1])
        )


def thin_product(matrix: np.ndarray, vectors: np.ndarray, *, transposed: bool) -> np.ndarray:
    """``matrix @ vectors`` or ``matrix.T @ vectors``, for a C-contiguous matrix of any shape."""
    given = packed(vectors, matrix.dtype, len(vectors))
    totals = np.zeros((matrix.shape[transposed], given.shape[1]))
    sides = (given, given[:0]) if transposed else (given[:0], given)
    multiply_tile((matrix,), *sides, totals, totals)
    return totals[:, : vectors.shape[1]]


@compiled
def _aligned_scratch(size: int, like: np.ndarray) -> np.ndarray:
    buffer = np.zeros(size + LANE_BYTES, like.dtype)
    start = -np.int64(buffer.ctypes.data) % LANE_BYTES // buffer.itemsize
    return buffer[start : start + size]


@compiled
def _dense(
    tile: np.ndarray,
    row_vectors: np.ndarray,
    column_vectors: np.ndarray,
    row_totals: np.ndarray,
    column_totals: np.ndarray,
    width: Width,
) -> None:
    """Each strip of rows is read from memory once. A product with no vectors is left out."""
    (height, length), count, lanes = tile.shape, row_vectors.shape[1], len(width)
    whole = length - length % lanes
    forward, backward = len(column_vectors) > 0, len(row_vectors) > 0
    across = _aligned_scratch(count * whole, tile).reshape(count, whole)
    for j in range(whole * forward):
        for c in range(count):
            across[c, j] = column_vectors[j, c]
    row_sums = _aligned_scratch(height * count, tile)
    column_sums = _aligned_scratch(whole * count, tile)
    # The fetching of the next strip is spread over all the visits to this one.
    pace = -(-8 * lanes // (count * (forward + backward)))
    for top in range(0, height, _STRIP):
        ahead, stop = (top + _STRIP) * length, min(top + _STRIP, height)
        for c in range(0, count * forward, 4):
            for i in range(top, stop, 2):
                other = min(i + 1, stop - 1)
                upper, lower = two_by_four(tile, i, other, across, c, (tile, ahead, pace), width)
                store(row_sums, i * count + c, upper)
                store(row_sums, other * count + c, lower)
                ahead += pace * (whole // lanes)
        for j in range(0, whole * backward, 2 * lanes):
            other = min(j + lanes, whole - lanes)
            for c in range(0, count, 4):
                a = load_four(column_sums, j * count + c * lanes, lanes, width)
                b = load_four(column_sums, other * count + c * lanes, lanes, width)
                for i in range(top, stop):
                    prefetch(tile, ahead)
                    ahead += pace
                    four = spread_four(row_vectors, i * count + c, 1, width)
                    a = add_to_four(load(tile, i * length + j, width), four, a)
                    b = add_to_four(load(tile, i * length + other, width), four, b)
                store_four(column_sums, j * count + c * lanes, lanes, a)
                store_four(column_sums, other * count + c * lanes, lanes, b)
    runs = column_sums.reshape(whole // lanes, count, lanes)
    for j in range(whole * backward):
        for c in range(count):
            column_totals[j, c] += runs[j // lanes, c, j % lanes]
    if forward:
        _add(row_totals.reshape(-1), row_sums)
    for i in range(height if whole < length else 0):
        for j in range(whole, length):
            for c in range(count * forward):
                row_totals[i, c] += tile[i, j] * column_vectors[j, c]
            for c in range(count * backward):
                column_totals[j, c] += tile[i, j] * row_vectors[i, c]


@compiled
def _block_sparse(
    squares: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    row_vectors: np.ndarray,
    column_vectors: np.ndarray,
    row_totals: np.ndarray,
    column_totals: np.ndarray,
    width: Width,
) -> None:
    side, count = squares.shape[1], row_vectors.shape[1]
    row_sums = _aligned_scratch(row_vectors.size, row_vectors)
    column_sums = _aligned_scratch(column_vectors.size, row_vectors)
    for c in range(0, count, len(width)):
        for i in range(len(row_vectors) if side == 1 else 0):
            own, total = load(row_vectors, i * count + c, width), zeros(squares, width)
            for t in range(offsets[i], offsets[i + 1]):
                value, at = spread(squares, t, width), columns[np.uint64(t)] * count + c
                total = multiply_add(value, load(column_vectors, at, width), total)
                store(column_sums, at, multiply_add(value, own, load(column_sums, at, width)))
            store(row_sums, i * count + c, total)
        # Larger squares have a side that is a multiple of four, and go four rows at a time.
        for i in range(0, len(row_vectors) if side > 1 else 0, 4):
            own, nothing = (
                load_four(row_vectors, i * count + c, count, width),
                zeros(squares, width),
            )
            totals = nothing, nothing, nothing, nothing
            strip, inside = divmod(i, side)
            for t in range(offsets[strip], offsets[strip + 1]):
                entry, at = (t * side + inside) * side, columns[t] * side * count + c
                for _ in range(side):
                    values = spread_four(squares, entry, side, width)
                    totals = add_to_four(load(column_vectors, at, width), values, totals)
                    total = multiply_add(values[0], own[0], load(column_sums, at, width))
                    total = multiply_add(values[2], own[2], multiply_add(values[1], own[1], total))
                    store(column_sums, at, multiply_add(values[3], own[3], total))
                    entry, at = entry + 1, at + count
            store_four(row_sums, i * count + c, count, totals)
    _add(row_totals.reshape(-1), row_sums)
    _add(column_totals.reshape(-1), column_sums)


@compiled
def _add(totals: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(sums)):
        totals[i] += sums[i]
