"""Wolfe's method for the point of a polytope that is nearest the origin."""

import numpy as np
from scipy.linalg import LinAlgError, qr, qr_delete, qr_insert, solve_triangular

_INDEPENDENCE = 1e-14


class Corral:
    """Affinely independent vertices, whose hull holds the nearest ``point`` of their affine span.

    They are the columns of a QR factorisation, under a constant first row.
    """

    def __init__(self, vertex: np.ndarray) -> None:
        self.point, self._shares = vertex, np.ones(1)
        self._height = float(np.linalg.norm(vertex)) or 1.0
        self._vertices = [vertex]
        self._q, self._r = qr(self._lifted(vertex)[:, None], mode="economic")

    def __len__(self) -> int:
        return len(self._vertices)

    def _lifted(self, vertex: np.ndarray) -> np.ndarray:
        return np.append(1, vertex / self._height)

    def add(self, vertex: np.ndarray) -> bool:
        """Move the point as near as this vertex allows. False if rounding leaves no way to."""
        if len(self) > len(vertex):
            return False
        try:
            self._q, self._r = qr_insert(
                self._q, self._r, self._lifted(vertex), len(self), "col", _INDEPENDENCE
            )
        except LinAlgError:
            return False
        self._vertices.append(vertex)
        shares = np.append(self._shares, 0)
        while (nearest := self._affine_minimum()).min() <= 0:
            # Go towards it until a share runs out, and drop that vertex.
            falling = np.flatnonzero(nearest <= 0)
            steps = shares[falling] / (shares[falling] - nearest[falling] + 1e-300)
            spent = int(falling[steps.argmin()])
            shares = np.delete(shares + steps.min() * (nearest - shares), spent).clip(0)
            del self._vertices[spent]
            q, r = qr_delete(self._q, self._r, spent, which="col")
            self._q, self._r = q[:, : len(self)], r[: len(self)]
        # From the vertices themselves, so that it lies in the polytope however Q has drifted.
        self._shares, self.point = nearest, nearest @ np.array(self._vertices)
        return self._vertices[-1] is vertex

    def _affine_minimum(self) -> np.ndarray:
        shares = solve_triangular(self._r, self._q[0], check_finite=False)
        return shares / shares.sum()
