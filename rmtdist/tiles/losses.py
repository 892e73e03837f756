"""Losses of a linear model's predictions z, and their sums over one block of samples."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit

from rmtdist.tiles.rectangles import strips
from rmtdist.tiles.rows import Preparation

_VALUES_IN_A_GRAM_STRIP = 1_000_000
_FEWEST_ROWS_IN_A_GRAM_STRIP = 1024
_SPARSE_BELOW = 0.1  # of the columns; past it, picking them out costs more than it saves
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
    block: np.ndarray,
) -> np.ndarray:
    """For each class and each row of ``weights``: Σ slope·x, then the sums of `Loss.terms`."""
    classes, (count, width) = 1 + loss.classifies, weights.shape
    sums = np.zeros((classes, count, width + 3))
    used = np.flatnonzero(weights.any(axis=0))
    few = weights[:, used] if len(used) < _SPARSE_BELOW * width else None
    for rows in strips(block, weights.T):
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
    block: np.ndarray,
) -> np.ndarray:
    """Σ curvature·xxᵀ over the prepared rows. A classifier's have a 1 appended."""
    width = len(weights)
    total = np.zeros((width + loss.classifies,) * 2)
    for rows in gram_strips(len(block), width):
        x = prepared(preparation, columns, block[rows])
        if loss.classifies:
            curvature = loss.curvature(targets[rows], x @ weights + intercept)
            roots = np.sqrt(np.maximum(curvature, _LEAST_CURVATURE))
            x *= roots[:, None]
            total[width] += np.append(roots @ x, roots @ roots)
        total[:width, :width] += x.T @ x
    total[:width, width:] = total[width:, :width].T
    return total


def gram_strips(height: int, width: int) -> list[slice]:
    step = max(_VALUES_IN_A_GRAM_STRIP // width, _FEWEST_ROWS_IN_A_GRAM_STRIP)
    return [slice(start, start + step) for start in range(0, height, step)]


def prepared(preparation: Preparation, columns: np.ndarray | None, block: np.ndarray) -> np.ndarray:
    rows = np.arange(len(block))
    return preparation.apply(_chosen(block, columns), rows, rows, len(block))[0]


def _chosen(block: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    return block if columns is None else block[:, columns]
