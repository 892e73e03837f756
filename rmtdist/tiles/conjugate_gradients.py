"""The sweeps of a conjugate-gradient step. Each column has its own recurrence.

On a sparse matrix they cost more than the product does, so each reads its arrays once.
"""

import numpy as np

from rmtdist.tiles.compiled import compiled


@compiled
def curvatures(direction: np.ndarray, product: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """``dᵀ(A + shift)d``, given ``A d``."""
    totals = np.zeros(len(shifts))
    for i in range(len(direction)):
        own, image = direction[i], product[i]
        for j in range(len(own)):
            totals[j] += np.float64(own[j]) * (image[j] + shifts[j] * own[j])
    return totals


@compiled
def descend(
    values: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    product: np.ndarray,
    free: np.ndarray,
    shifts: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """Move the values and their residuals along the directions. Returns the residuals' squares."""
    squares = np.zeros(len(steps))
    for i in range(len(direction)):
        value, rest, own, image, moves = values[i], residual[i], direction[i], product[i], free[i]
        for j in range(len(own)):
            value[j] += steps[j] * own[j]
        for j in range(len(own)):
            rest[j] -= steps[j] * (image[j] + shifts[j] * own[j]) * moves[j]
            squares[j] += rest[j] * rest[j]
    return squares


@compiled
def turn(direction: np.ndarray, residual: np.ndarray, kept: np.ndarray, sizes: np.ndarray) -> None:
    """``direction = kept·direction + sizes·residual``."""
    for i in range(len(direction)):
        own, rest = direction[i], residual[i]
        for j in range(len(own)):
            own[j] = kept[j] * own[j] + sizes[j] * rest[j]
