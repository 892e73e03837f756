"""The block Lanczos process, with full orthogonalisation in float64 and thick restarts."""

from collections.abc import Callable

import numpy as np

from rmtdist.solvers.thin import combinations, overlaps

Product = Callable[[np.ndarray], np.ndarray]

_EPS = float(np.finfo(np.float64).eps)
_MOST_ROUNDS = 8
_VECTORS_WORTH_SHARING = 200


class BlockLanczos:
    """An orthonormal basis V and the matrices of ``A V = V T + Q B``, where Q is the next block."""

    def __init__(
        self, product: Product, start: np.ndarray, capacity: int, rng: np.random.Generator
    ) -> None:
        n, self.width = start.shape
        self.capacity, self.size = capacity, 0
        self._product, self._rng = product, rng
        # One vector a row: leading parts of the basis are then contiguous.
        self._basis = np.empty((capacity + self.width, n))
        self._relation = np.zeros((capacity + self.width, capacity))
        self._coupled_from = 0
        self._append(np.array(start.T, np.float64, order="C"), 0)

    @property
    def full(self) -> bool:
        return self.size + self.width > self.capacity

    def step(self) -> None:
        """Multiply the next block, and add it to the basis."""
        old, new = self.size, self.size + self.width
        image = np.array(self._product(self._basis[old:new].T).T, np.float64, order="C")
        self._relation[: new + self.width, old:new] = self._append(image, new)
        self.size, self._coupled_from = new, old

    def ritz(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ritz values in ascending order, their coordinates in the basis, and residual norms."""
        size = self.size
        projected = self._relation[:size, :size]
        values, coordinates = np.linalg.eigh((projected + projected.T) / 2)
        leak = self._relation[size : size + self.width, :size] @ coordinates
        return values, coordinates, np.linalg.norm(leak, axis=0)

    def vectors(self, coordinates: np.ndarray) -> np.ndarray:
        return (coordinates.T @ self._basis[: self.size]).T

    def restart(self, values: np.ndarray, coordinates: np.ndarray) -> None:
        """Shrink the basis to these Ritz pairs. The next block stays as it is."""
        size, kept, width = self.size, len(values), self.width
        leak = self._relation[size : size + width, :size] @ coordinates
        stride = 8192  # in strips, so as not to hold a second basis
        for start in range(0, self._basis.shape[1], stride):
            strip = self._basis[:, start : start + stride]
            strip[:kept] = coordinates.T @ strip[:size]
        self._basis[kept : kept + width] = self._basis[size : size + width]
        self._relation[:] = 0
        self._relation[:kept, :kept] = np.diag(values)
        self._relation[kept : kept + width, :kept] = leak
        self.size, self._coupled_from = kept, 0

    def _append(self, block: np.ndarray, size: int) -> np.ndarray:
        """Put an orthonormal block after ``size`` vectors. Returns ``block``'s coordinates."""
        coefficients = np.zeros((size + self.width, self.width))
        factor = np.eye(self.width)
        for attempt in range(_MOST_ROUNDS):
            # In exact arithmetic only the latest vectors matter; later rounds remove the rounding.
            first = 0 if attempt else self._coupled_from
            coefficients[first:size] += _project_out(self._basis[first:size], block) @ factor
            squares, rotation = np.linalg.eigh(block @ block.T)
            if squares[0] <= _EPS * squares[-1]:
                # The Krylov space has run out of directions. Noise of rounding size opens new ones.
                noise = self._rng.standard_normal(block.shape) / np.sqrt(block.shape[1])
                if squares[-1] == 0:
                    block, factor = noise, np.zeros_like(factor)
                    continue
                block += _EPS * np.sqrt(squares[-1]) * noise
                squares = np.maximum(squares, _EPS * squares[-1])
            lengths = np.sqrt(squares)
            block = (rotation / lengths).T @ block
            factor = (rotation * lengths).T @ factor
            if attempt and lengths[0] > 0.5 and lengths[-1] < 2:
                break
        self._basis[size : size + self.width] = block
        coefficients[size:] = factor
        return coefficients


def _project_out(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Take the basis out of the block's rows, and return how much of each vector they held."""
    if len(basis) < _VECTORS_WORTH_SHARING:
        overlap = basis @ block.T
        block -= overlap.T @ basis
        return overlap
    overlap = overlaps(block, basis)
    block -= combinations(overlap, basis)
    return overlap.T
