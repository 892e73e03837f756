"""Products with one block of rows of a rectangular matrix. The block is the last argument."""

import numpy as np

_STRIP_BYTES = 500_000  # a strip this small is still in cache for its second product
_FEWEST_ROWS_PER_VECTOR = 4


def strips(block: np.ndarray, vectors: np.ndarray) -> list[slice]:
    """Ranges of rows that stay in cache, unless adding up their results would cost more."""
    if not block.flags.c_contiguous:
        return [slice(None)]
    step = max(_STRIP_BYTES // block[0].nbytes, _FEWEST_ROWS_PER_VECTOR * vectors[0].size)
    return [slice(start, start + step) for start in range(0, len(block), step)]


def times(weights: np.ndarray, block: np.ndarray) -> np.ndarray:
    return block @ weights


def transposed_times(values: np.ndarray, block: np.ndarray) -> np.ndarray:
    return (values.T @ block).T


def normal_times(vectors: np.ndarray, block: np.ndarray) -> np.ndarray:
    total = np.zeros(vectors.T.shape)
    for rows in strips(block, vectors):
        total += (block[rows] @ vectors).T @ block[rows]
    return total.T


def gram(targets: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return block.T @ block, transposed_times(targets.astype(block.dtype, copy=False), block)


def columns(positions: np.ndarray, block: np.ndarray) -> np.ndarray:
    return block[:, positions]
