"""Loops on an upper Cholesky factor R that fills the top left corner of a larger array."""

import numpy as np

from rmtdist.tiles.compiled import compiled


@compiled
def solve_transposed(factor: np.ndarray, rows: np.ndarray) -> None:
    """Replace each row b by the solution of Rᵀx = b."""
    size = rows.shape[1]
    for i in range(size):
        rest = factor[i, i + 1 : size]
        for row in range(len(rows)):
            rows[row, i] /= factor[i, i]
            value, later = rows[row, i], rows[row, i + 1 :]
            for j in range(len(rest)):
                later[j] -= value * rest[j]


@compiled
def solve_upper(factor: np.ndarray, vector: np.ndarray) -> None:
    """Replace b by the solution of Rx = b."""
    size = len(vector)
    for i in range(size - 1, -1, -1):
        rest, later, total = factor[i, i + 1 : size], vector[i + 1 :], 0.0
        for j in range(len(rest)):
            total += rest[j] * later[j]
        vector[i] = (vector[i] - total) / factor[i, i]


@compiled
def remove_variable(factor: np.ndarray, size: int, position: int) -> None:
    """Make R the factor of its matrix without one row and column, by Givens rotations."""
    carried = factor[position, position + 1 : size].copy()
    for i in range(position):
        row = factor[i, position:size]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(position, size - 1):
        old, new = factor[i + 1, i + 1 : size], factor[i, i : size - 1]
        extra = carried[i - position :]
        length = np.hypot(old[0], extra[0])
        cosine, sine = old[0] / length, extra[0] / length
        for j in range(len(old)):
            new[j] = cosine * old[j] + sine * extra[j]
            extra[j] = cosine * extra[j] - sine * old[j]


@compiled
def times_sparse(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """``vector @ matrix``, reading only the rows that count."""
    total = np.zeros(matrix.shape[1])
    for i in range(len(vector)):
        value, row = vector[i], matrix[i]
        if value != 0:
            for j in range(len(row)):
                total[j] += value * row[j]
    return total
