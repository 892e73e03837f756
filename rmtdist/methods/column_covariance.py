"""The covariance of some of a table's columns, known only through passes over them."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from rmtdist.operators.columns import VALUES_IN_A_BATCH, Columns
from rmtdist.tiles.correlations import Cleaning

_SIDE_WORTH_ITERATING = 200


class Covariance:
    """That of some columns, each times its ``factor``, with orthonormal ``earlier`` taken out."""

    def __init__(
        self,
        columns: Columns,
        support: np.ndarray,
        cleaning: Cleaning | None = None,
        factors: np.ndarray | float = 1.0,
        earlier: np.ndarray | None = None,
    ) -> None:
        self._columns, self._support, self._cleaning = columns, support, cleaning
        self._factors = factors
        self._earlier = np.empty((0, columns.n)) if earlier is None else earlier

    def leading(self, tol: float = 1e-5) -> np.ndarray:
        size = len(self._support)
        if size <= min(_SIDE_WORTH_ITERATING, max(VALUES_IN_A_BATCH // self._columns.n, 2)):
            held = self.residual(np.eye(size))
            return np.linalg.eigh(held @ held.T)[1][:, -1]
        matrix = LinearOperator((size, size), self._times, dtype=float)
        return eigsh(matrix, 1, ncv=min(size, 8), tol=tol, rng=0)[1][:, 0]

    def score(self, loading: np.ndarray) -> np.ndarray:
        return self._columns.combined(self._support, self._factors * loading, self._cleaning)

    def residual(self, loading: np.ndarray) -> np.ndarray:
        score = self.score(loading)
        return score - score @ self._earlier.T @ self._earlier

    def _times(self, loading: np.ndarray) -> np.ndarray:
        products = self._columns.inner(self._support, self.residual(loading), self._cleaning)[0]
        return self._factors * products + loading  # the shift keeps a zero matrix solvable
