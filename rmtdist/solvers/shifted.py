"""``(A + shift) x = b`` for a falling sequence of shifts, from one growing subspace.

This is block conjugate gradients that keeps its directions. Each pass adds the preconditioned
residuals, and projecting on all that is kept solves for any shift. So every right-hand side gains
from the others' products, and each shift starts nearly solved by those before it.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from rmtdist.errors import ConvergenceError, InputError
from rmtdist.operators import Operator
from rmtdist.runtime.progress import Advance
from rmtdist.solvers.thin import combinations, overlaps
from rmtdist.tiles.products import VECTOR_MULTIPLE

_MOST_PASSES = 5_000
_ROUNDING_UNITS = 10
_STRIP = 8192


class ShiftedSystems:
    """Vectors are rows throughout. The subspace and its image each hold ``capacity`` of them, at
    least three for each right-hand side, in the operator's precision."""

    def __init__(
        self,
        operator: Operator,
        right: np.ndarray,
        capacity: int,
        preconditioner: Callable[[np.ndarray, float], np.ndarray],
        advance: Advance,
    ) -> None:
        self._operator, self._right, self._advance = operator, right, advance
        self._preconditioner, self._dtype = preconditioner, operator.dtype
        self._basis, self._image = np.empty((2, capacity, operator.n), operator.dtype)
        self._projected = np.empty((capacity, capacity))
        self._overlaps, self._image_sizes = np.empty((capacity, len(right))), np.empty(capacity)
        self._earlier = np.zeros((0, len(right)))
        self._size, self.passes, self._asymmetry = 0, 0, 0.0
        self.indefinite = False
        """Whether the last system was seen to have a negative eigenvalue."""

    def solve(
        self, shift: float, allowed: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The solutions and their residuals, once the norms of these are within ``allowed`` of
        the two, or within rounding."""
        while True:
            size, coordinates = self._size, self._coordinates(shift)
            values = combinations(coordinates.T, self._basis[:size])
            residuals = self._right - shift * values
            residuals -= combinations(coordinates.T, self._image[:size])
            norms = np.linalg.norm(residuals, axis=1)
            terms = np.linalg.norm(coordinates.T * (self._image_sizes[:size] + shift), axis=1)
            rounding = _ROUNDING_UNITS * np.finfo(self._dtype).eps * terms
            rounding += self._asymmetry * np.sqrt(size) * np.linalg.norm(coordinates, axis=0)
            excess = norms / np.maximum(allowed(values, residuals), rounding).clip(1e-300)
            if not (count := int((excess > 1).sum())):
                return values, residuals
            if self.passes == _MOST_PASSES:
                raise ConvergenceError(
                    f"After {self.passes:,} passes, the residual at alpha={shift:g} is still "
                    f"{excess.max():.2g} times too large. Raise alpha, tol or the memory budget."
                )
            self._advance(note=f"pass {self.passes}, alpha {shift:.2g}")
            # A pass costs the same for a whole multiple of vectors.
            worst = np.argsort(-excess)[: min(count + -count % VECTOR_MULTIPLE, (norms > 0).sum())]
            if size + len(worst) > len(self._basis):
                coordinates = self._restart(coordinates)
            self._earlier = coordinates
            fresh = residuals[worst] / norms[worst, None]
            block = self._orthonormal(self._preconditioner(fresh, shift))
            if not len(block):  # the subspace already holds all that rounding can resolve
                return values, residuals
            self._extend(block)

    def _coordinates(self, shift: float) -> np.ndarray:
        size = self._size
        if not size:
            return self._earlier
        system, right = self._projected[:size, :size].copy(), self._overlaps[:size]
        system.flat[:: size + 1] += shift
        _, coordinates, failed = lapack.dposv(system.T, right, lower=True)
        self.indefinite = bool(failed)
        return np.linalg.solve(system, right) if failed else coordinates

    def _orthonormal(self, block: np.ndarray) -> np.ndarray:
        basis, eps = self._basis[: self._size], np.finfo(self._dtype).eps
        block = block / np.linalg.norm(block, axis=1, keepdims=True).clip(1e-300)
        while True:
            block -= combinations(overlaps(block, basis), basis)
            squares, rotation = np.linalg.eigh(block @ block.T)
            new = squares > max((100 * eps) ** 2, 1e-14)
            block = (rotation[:, new] / np.sqrt(squares[new])).T @ block
            if (squares[new] > 1e-2).all():  # else cancellation has magnified the rounding
                return block.astype(self._dtype)

    def _extend(self, block: np.ndarray) -> None:
        self.passes += 1
        image = self._operator.multiply(block.T.astype(np.float64))
        if not np.isfinite(image).all():
            raise InputError(
                f"The kernel has entries that are missing, or too large for {self._dtype}. Check "
                "its function and parameters."
            )
        new = slice(self._size, end := self._size + len(block))
        self._basis[new], self._image[new], self._size = block, image.T, end
        coupling = overlaps(self._image[new], self._basis[:end]).T
        if len(block) > 1:  # rounding alone makes it, so it measures the products' own error
            self._asymmetry = np.linalg.norm(coupling[new] - coupling[new].T) / (len(block) - 1)
        coupling[new] = (coupling[new] + coupling[new].T) / 2
        self._projected[:end, new], self._projected[new, :end] = coupling, coupling.T
        self._overlaps[new] = block @ self._right.T
        self._image_sizes[new] = np.linalg.norm(image, axis=0)

    def _restart(self, coordinates: np.ndarray) -> np.ndarray:
        """Keep the solutions and their last steps, which is what plain conjugate gradients do."""
        size, steps = self._size, coordinates.copy()
        steps[: len(self._earlier)] -= self._earlier
        rotation = np.linalg.qr(np.hstack([coordinates, steps])).Q
        self._size = kept = rotation.shape[1]
        for vectors in (self._basis, self._image):
            for start in range(0, vectors.shape[1], _STRIP):
                strip = vectors[:, start : start + _STRIP]
                strip[:kept] = rotation.T.astype(self._dtype) @ strip[:size]
        self._projected[:kept, :kept] = rotation.T @ self._projected[:size, :size] @ rotation
        self._overlaps[:kept] = rotation.T @ self._overlaps[:size]
        self._image_sizes[:kept] = np.sqrt(self._image_sizes[:size] ** 2 @ rotation**2)
        return rotation.T @ coordinates
