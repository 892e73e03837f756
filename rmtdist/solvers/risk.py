"""The mean loss of a linear model, as its optimisers see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rmtdist.operators.design import DesignMatrix
from rmtdist.solvers.duality import Location, Point
from rmtdist.tiles.cholesky import times_sparse
from rmtdist.tiles.losses import LOSSES, Loss, curvature_sums, loss_sums, prepared
from rmtdist.tiles.rows import Preparation


@dataclass(frozen=True, eq=False)
class Risk:
    """mean loss(y, xᵀw + b), for x = (row - shift) * scale over some of the design's columns.

    The design's blocks stay as they were read: shift and scale go into the vectors.
    """

    design: DesignMatrix
    targets: np.ndarray
    loss: Loss
    preparation: Preparation
    squares: np.ndarray
    """The mean square of each x."""
    fits_intercept: bool
    most_passes: int
    columns: np.ndarray | None = None

    @property
    def spent(self) -> bool:
        return self.design.passes >= self.most_passes

    def evaluate(self, locations: Sequence[Location]) -> list[Point]:
        """All of them from one pass."""
        shift, scale = self.preparation.shift, self.preparation.scale
        weights = np.array([weights for weights, _ in locations]) * scale
        offsets = np.array([intercept for _, intercept in locations]) - weights @ shift
        means = self._mean(partial(loss_sums, self.loss, self.columns, weights, offsets))
        points = []
        for location, own in zip(locations, means.swapaxes(0, 1), strict=True):
            slopes, losses, stiffness = own[:, -3:].T.copy()
            gradients = (own[:, :-3] - slopes[:, None] * shift) * scale
            gradient = dual = gradients.sum(axis=0)
            shares = np.ones(len(own))
            if self.fits_intercept and slopes.sum():
                # With an intercept, a dual point must weigh the two classes equally.
                shares[np.abs(slopes).argmax()] = np.abs(slopes).min() / np.abs(slopes).max()
                dual = shares @ gradients
            slope = slopes.sum() * self.fits_intercept
            points.append(Point(*location, gradient, slope, dual, shares, losses, stiffness))
        return points

    def hessian(self, point: Point) -> np.ndarray:
        """A classifier's has a last row and column for the intercept."""
        where = point.weights, point.intercept
        return self._mean(
            partial(curvature_sums, self.loss, self.columns, self.preparation, *where)
        )

    def rough_gram(self) -> np.ndarray:
        """XᵀX/n from products in single precision, of columns brought to one scale."""
        sizes, exact = np.sqrt(self.squares), self.preparation
        single = Preparation(exact.shift, exact.scale / sizes, np.dtype(np.float32))
        sums = partial(curvature_sums, LOSSES["squared"], self.columns, single, sizes, 0.0)
        return self._mean(sums) * np.outer(sizes, sizes)

    def gram_times(self, vector: np.ndarray) -> np.ndarray:
        """XᵀXv/n."""
        zeros = np.zeros_like(self.targets)
        plain = replace(self, loss=LOSSES["squared"], targets=zeros, fits_intercept=False)
        return plain.evaluate([(vector, 0.0)])[0].gradient

    def restricted(self, columns: np.ndarray) -> Risk:
        whole = self.preparation
        preparation = Preparation(whole.shift[columns], whole.scale[columns], whole.dtype)
        return replace(
            self, columns=columns, preparation=preparation, squares=self.squares[columns]
        )

    def values(self) -> np.ndarray:
        """Every x, from one pass."""
        values = np.empty((self.design.n, len(self.squares)))
        read = partial(prepared, self.preparation, self.columns)
        wave = self.design.budget.crew.threads
        for rows, part in self.design.map(read, title="Reading columns", wave=wave):
            values[rows] = part
        return values

    def _mean(self, sums: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        total = self.design.sum(sums, self.targets, title="Passing over the data", stored=True)
        total /= self.design.n
        return total


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The risk's expansion about a point. For the squared loss it is the risk, at no pass."""

    hessian: np.ndarray
    weights: np.ndarray
    gradient: np.ndarray
    loss: float
    spent = False

    def evaluate(self, locations: Sequence[Location]) -> list[Point]:
        points = []
        for weights, intercept in locations:
            step = weights - self.weights
            gradient = self.gradient + times_sparse(self.hessian, step)
            loss = np.array([max(self.loss + step @ (gradient + self.gradient) / 2, 0)])
            points.append(
                Point(weights, intercept, gradient, 0.0, gradient, np.ones(1), loss, loss)
            )
        return points
