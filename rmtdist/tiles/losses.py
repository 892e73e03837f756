"""Losses of a linear model's predictions z, and their sums over one block of samples."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit

from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.sparse_block import SparseBlock
from rmtdist.tiles.sparse_rows import FILLED_WORTH_BLAS
from rmtdist.tiles.strips import strips_of

_VALUES_IN_A_STRIP = 500_000  # few enough to stay in cache between two products
_FEWEST_ROWS_IN_A_GRAM_STRIP = 2048
_FEWEST_ROWS_PER_VECTOR = 16
_SPARSE_BELOW = 0.015  # of the weights; past it, picking out columns costs more than it saves
_LEAST_CURVATURE = 1e-9
_LARGEST_EXPONENT = 200


class Loss(ABC):
    """A convex loss of each prediction. Targets are ±1 if it ``classifies``."""

    classifies = True
    most_curvature = 1.0

    @abstractmethod
    def slope(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def curvature(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray: ...

    def terms(self, targets: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        """The slope, the value and a stiffness q.

        Scaling the slope by s, as a dual point, adds at most (1 - s)²·q to the duality gap.
        """
        slope = self.slope(targets, z)
        value = slope**2 / 2
        return slope, value, value

    def best_constant(self, targets: np.ndarray) -> float:
        return float(targets.mean())


class Squared(Loss):
    """(y - z)²/2."""

    classifies = False

    def slope(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray:
        return z - targets

    def curvature(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.ones_like(z)


class SquaredHinge(Loss):
    """max(0, 1 - yz)²/2."""

    def slope(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray:
        return (z - targets) * (targets * z < 1)

    def curvature(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray:
        return (targets * z < 1).astype(float)


class Logistic(Loss):
    """log(1 + exp(-yz))."""

    most_curvature = 0.25

    def slope(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray:
        return -targets * expit(-targets * z)

    def curvature(self, targets: np.ndarray, z: np.ndarray) -> np.ndarray:
        chance = expit(-np.abs(z))
        return chance * (1 - chance)

    def terms(self, targets: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        # What scaling adds is a Kullback-Leibler divergence, and the odds make it a χ² distance.
        wrong = -targets * z
        odds = np.exp(np.minimum(wrong, _LARGEST_EXPONENT))
        return -targets * odds / (1 + odds), np.maximum(np.log1p(odds), wrong), odds

    def best_constant(self, targets: np.ndarray) -> float:
        return float(2 * np.arctanh(targets.mean()))


LOSSES: dict[str, Loss] = {
    "squared": Squared(),
    "logistic": Logistic(),
    "squared-hinge": SquaredHinge(),
}


def loss_sums(
    loss: Loss,
    columns: np.ndarray | None,
    weights: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    block: Any,
) -> np.ndarray:
    """For each class and each row of ``weights``: Σ slope·x, then the sums of `Loss.terms`."""
    classes, (count, width) = 1 + loss.classifies, weights.shape
    sums = np.zeros((classes, count, width + 3))
    used = np.flatnonzero(weights.any(axis=0))
    if isinstance(block, np.ndarray):
        few = weights[:, used] if len(used) < _SPARSE_BELOW * width * count else None
        strips = row_strips(len(block), width, _FEWEST_ROWS_PER_VECTOR * count)
    else:
        block, few = block.entries, None
        strips = row_strips(len(targets), _FEWEST_ROWS_PER_VECTOR * count, width // 4 + 1)
    for rows in strips:
        x, y = _chosen(block[rows], columns).astype(np.float64, copy=False), targets[rows]
        z = weights @ x.T if few is None else few @ x[:, used].T
        terms = np.stack(loss.terms(y, z + offsets[:, None]))
        member = np.stack([y < 0, y > 0]) if loss.classifies else np.ones((1, len(y)))
        slopes = (member[:, None] * terms[0]).reshape(-1, len(y))
        sums[..., :width] += (slopes @ x).reshape(classes, count, width)
        sums[..., width:] += (terms @ member.T).T
    return sums


def curvature_sums(
    loss: Loss,
    columns: np.ndarray | None,
    preparation: Preparation,
    weights: np.ndarray,
    intercept: float,
    targets: np.ndarray,
    block: Any,
) -> np.ndarray:
    """Σ curvature·xxᵀ over the prepared rows. A classifier's have a 1 appended."""
    width = len(weights)
    if isinstance(block, SparseBlock):
        block, columns = _chosen(block.entries, columns), None
        if block.nnz < FILLED_WORTH_BLAS * len(targets) * width:
            block = SparseBlock.of(preparation, block)
            return _sparse_curvature_sums(loss, weights, intercept, targets, block)
    total = np.zeros((width + loss.classifies,) * 2)
    for rows in row_strips(len(targets), width, _FEWEST_ROWS_IN_A_GRAM_STRIP):
        x = prepared(preparation, columns, block[rows])
        if loss.classifies:
            roots = _root_curvature(loss, targets[rows], x @ weights + intercept)
            x *= roots[:, None]
            total[width] += np.append(roots @ x, roots @ roots)
        total[:width, :width] += x.T @ x
    total[:width, width:] = total[width:, :width].T
    return total


def _sparse_curvature_sums(
    loss: Loss, weights: np.ndarray, intercept: float, targets: np.ndarray, block: SparseBlock
) -> np.ndarray:
    roots = _root_curvature(loss, targets, block @ weights + intercept)
    x, shift = block.entries.multiply(roots[:, None]).tocsr(), block.centre
    sums, mass = roots @ x, roots @ roots
    centred = sums - mass * shift
    total = (x.T @ x).toarray()
    total -= np.column_stack([sums, shift]) @ np.stack([shift, centred])
    return np.block([[total, centred[:, None]], [centred, mass]]) if loss.classifies else total


def _root_curvature(loss: Loss, targets: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(loss.curvature(targets, z), _LEAST_CURVATURE))


def row_strips(height: int, width: int, fewest: int) -> list[slice]:
    return strips_of(height, max(_VALUES_IN_A_STRIP // width, fewest))


def prepared(preparation: Preparation, columns: np.ndarray | None, block: Any) -> np.ndarray:
    block = _chosen(block, columns)
    return preparation.in_order(block if isinstance(block, np.ndarray) else block.toarray())


def _chosen(block: Any, columns: np.ndarray | None) -> Any:
    return block if columns is None else block[:, columns]
