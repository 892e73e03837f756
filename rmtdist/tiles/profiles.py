"""Loops that describe a block of stored rows: by cluster, by component, or by identity."""

from typing import Any

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.hashing import mix
from rmtdist.tiles.rows import readable


def sums_by_label(
    labels: np.ndarray, k: int, mean: np.ndarray, weights: np.ndarray, block: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows less ``mean``: the sum under each label, and each one's product with weights."""
    if not isinstance(block, np.ndarray):
        rows, p = np.repeat(labels, np.diff(block.indptr)), len(mean)
        sums = np.bincount(rows * p + block.indices, block.data, k * p).reshape(k, p)
        centres = np.outer(np.bincount(labels, minlength=k), mean)
        return sums - centres, block @ weights - mean @ weights
    return _sums_by_label(readable(block), labels, k, mean, weights)


@compiled
def _sums_by_label(
    block: np.ndarray, labels: np.ndarray, k: int, mean: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    sums, products = np.zeros((k, block.shape[1])), np.empty(len(block))
    for i in range(len(block)):
        row, own, product = block[i], sums[labels[i]], 0.0
        for j in range(len(row)):
            value = np.float64(row[j]) - mean[j]
            own[j] += value
            product += value * weights[j]
        products[i] = product
    return sums, products


def project(mean: np.ndarray, directions: np.ndarray, block: np.ndarray) -> np.ndarray:
    """``(block - mean) @ directions.T`` for a few directions, with no copy of the block."""
    return _project(readable(block), mean, np.ascontiguousarray(directions))


@compiled
def _project(block: np.ndarray, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
    scores, centred = np.empty((len(block), len(directions))), np.empty(len(mean))
    for i in range(len(block)):
        for j in range(len(mean)):
            centred[j] = np.float64(block[i, j]) - mean[j]
        for c in range(len(directions)):
            total = 0.0
            for j in range(len(mean)):
                total += centred[j] * directions[c, j]
            scores[i, c] = total
    return scores


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, and one less its distance over that of the second nearest.

    A point that is not finite gets -1 and 0.
    """
    return _nearest_centres(readable(points), centres)


@compiled
def _nearest_centres(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels, margins = np.full(len(points), -1), np.zeros(len(points))
    for i in range(len(points)):
        first = second = np.inf
        for c in range(len(centres)):
            distance = 0.0
            for j in range(points.shape[1]):
                distance += (points[i, j] - centres[c, j]) ** 2
            if distance < first:
                first, second, labels[i] = distance, first, c
            elif distance < second:
                second = distance
        if first < second:
            margins[i] = 1 - np.sqrt(first / second)
    return labels, margins


def row_hashes(block: np.ndarray) -> np.ndarray:
    """64 bits a row, the same for rows of equal values, whatever their type."""
    return _row_hashes(readable(block))


@compiled
def _row_hashes(block: np.ndarray) -> np.ndarray:
    hashes, values = np.empty(len(block), np.uint64), np.empty(block.shape[1])
    bits = values.view(np.uint64)
    for i in range(len(block)):
        for j in range(len(values)):
            values[j] = block[i, j]
        total = np.uint64(0)
        for j in range(len(values)):
            total += mix(bits[j], j) * np.uint64(values[j] != 0)  # 0.0 and -0.0 are equal
        hashes[i] = total
    return hashes
