"""Lanczos recurrences that share each product, and the quadrature rules that they give.

For a start vector b, bᵀf(A)b is an integral of f over the spectrum of A. The Gauss rule from m
steps is exact for polynomials of degree 2m - 1 (Golub and Meurant).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from rmtdist.solvers.krylov import Product

_BREAKDOWN = {"float32": 1e-7, "float64": 1e-13}  # of the largest coefficient


class Rule(NamedTuple):
    """``weights @ f(nodes)`` approximates bᵀf(A)b. Nodes ascend, and the weights sum to ‖b‖²."""

    nodes: np.ndarray
    weights: np.ndarray


class Recurrences:
    """An independent three-term recurrence for each column of ``start``. Steps can be added.

    Parameters
    ----------
    product
        Multiplies an ``(n, count)`` block by a symmetric matrix, and returns a new array.
    remembered
        Keep this many of each recurrence's first vectors, and hold later ones orthogonal to them.
        Without that the rules stay valid, but spend steps on finding extreme eigenvalues again.
    dtype
        The precision of the products, which says when a recurrence has run out of directions.
    """

    def __init__(
        self, product: Product, start: np.ndarray, *, remembered: int = 0, dtype: np.dtype | type
    ) -> None:
        self._product, self._breakdown = product, _BREAKDOWN[np.dtype(dtype).name]
        # One vector a row, as in the block process.
        self._current = np.array(start.T, np.float64, order="C")
        self._previous = np.zeros_like(self._current)
        count, n = self._current.shape
        self._basis = np.empty((count, min(remembered, n), n))
        self._diagonals: list[np.ndarray] = []
        self._couplings: list[np.ndarray] = []
        self._scale = 0.0
        self.squared_norms = np.vecdot(self._current, self._current)
        self.running = self.squared_norms > 0
        """False once a recurrence has run out of directions. Its Gauss rule is then exact."""
        self._current /= np.sqrt(np.where(self.running, self.squared_norms, 1))[:, None]
        self._lengths = np.zeros(count, np.intp)

    @property
    def steps(self) -> int:
        return len(self._diagonals)

    def extend(self, steps: int) -> None:
        """Take this many more steps, at one product each, or fewer if every rule becomes exact."""
        for _ in range(steps):
            if self.running.any():
                self._step()

    def coefficients(self, column: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The tridiagonal matrix's m diagonal entries, and the m entries below them.

        The last of those leads out of the matrix, and is zero if the recurrence has ended.
        """
        length = self._lengths[column]
        return (
            np.array([row[column] for row in self._diagonals[:length]]),
            np.array([row[column] for row in self._couplings[:length]]),
        )

    def gauss(self, column: int = 0) -> Rule:
        return Rule(*self.ritz(column)[:2])

    def ritz(self, column: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gauss nodes and weights, and how far at most each node is from an eigenvalue."""
        diagonal, couplings = self.coefficients(column)
        if not diagonal.size:
            return diagonal, diagonal, diagonal
        nodes, vectors = eigh_tridiagonal(diagonal, couplings[:-1])
        return nodes, self.squared_norms[column] * vectors[0] ** 2, couplings[-1] * abs(vectors[-1])

    def _step(self) -> None:
        current, previous = self._current, self._previous
        image = np.array(self._product(current.T).T, np.float64, order="C", copy=None)
        if self._couplings:
            previous *= self._couplings[-1][:, None]
            image -= previous
        diagonal = np.vecdot(current, image)
        image -= np.multiply(current, diagonal[:, None], out=previous)
        if self.steps < self._basis.shape[1]:
            self._basis[:, self.steps] = current
        basis = self._basis[:, : self.steps + 1]
        for _ in range(2 if basis.size else 0):
            image -= (image[:, None] @ basis.mT @ basis)[:, 0]
        coupling = np.sqrt(np.vecdot(image, image))
        self._scale = max(self._scale, abs(diagonal).max(), coupling.max())
        self._lengths += self.running
        self.running &= coupling > self._breakdown * self._scale
        image *= np.divide(1, coupling, out=np.zeros_like(coupling), where=self.running)[:, None]
        self._diagonals.append(diagonal)
        self._couplings.append(np.where(self.running, coupling, 0))
        self._previous, self._current = current, image
