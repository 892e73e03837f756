"""The product with a symmetric matrix that is stored by diagonals."""

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.lanes import Width, load, multiply_add, spread, store


@compiled
def add_band_rows(
    start: int,
    stop: int,
    offsets: np.ndarray,
    values: np.ndarray,
    vectors: np.ndarray,
    total: np.ndarray,
    width: Width,
) -> None:
    """Add these rows of ``(U + Uᵀ) vectors``, where ``U[i, i + offsets[d]] = values[i, d]``."""
    (n, count), bands = vectors.shape, len(offsets)
    for i in range(start, stop):
        for c in range(0, count, len(width)):
            sums = load(total, i * count + c, width)
            for d in range(bands):
                # Past the last column the values are zero, so any row of the vectors will do.
                vector = load(vectors, min(i + offsets[d], n - 1) * count + c, width)
                sums = multiply_add(spread(values, i * bands + d, width), vector, sums)
                j = i - offsets[d]
                if j >= 0:
                    vector = load(vectors, j * count + c, width)
                    sums = multiply_add(spread(values, j * bands + d, width), vector, sums)
            store(total, i * count + c, sums)
