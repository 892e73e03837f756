"""A polynomial filter, which trades orthogonalisations for products when products are cheap."""

import math
from dataclasses import dataclass

import numpy as np

from rmtdist.solvers.krylov import Product
from rmtdist.tiles.compiled import compiled

# The top eigenvalue is raised to about cosh(4) = 27 times the damped ones. More would drown the
# lower wanted ones in float32 rounding.
_AMPLIFICATION = 4.0
_HIGHEST_DEGREE = 201


@dataclass(frozen=True)
class Filter:
    """The Chebyshev polynomial that stays within ±1 on [low, cut], and rises steeply above.

    Its degree is odd, so an eigenvalue below ``low`` becomes negative and does no harm.
    """

    low: float
    cut: float
    degree: int

    @classmethod
    def below(cls, low: float, cut: float, top: float) -> "Filter":
        """Damp up to ``cut``, which must be a lower bound on the wanted eigenvalues."""
        margin = (top - low) * (_AMPLIFICATION / _HIGHEST_DEGREE) ** 2 / 40
        cut -= margin
        if cut <= low:
            return cls(low, top, 1)
        growth = math.acosh(1 + 2 * (top - cut) / (cut - low))
        return cls(low, cut, min(int(_AMPLIFICATION / growth) | 1, _HIGHEST_DEGREE))

    def apply(self, product: Product, vectors: np.ndarray, dtype: np.dtype) -> np.ndarray:
        middle, radius = (self.cut + self.low) / 2, (self.cut - self.low) / 2
        previous = current = np.ascontiguousarray(vectors, dtype)
        for step in range(self.degree):
            image = np.ascontiguousarray(product(current), dtype)
            slope, memory = (2 / radius, 1.0) if step else (1 / radius, 0.0)
            factors = np.array([slope, middle, memory], dtype)
            _recur(image.reshape(-1), current.reshape(-1), previous.reshape(-1), factors)
            previous, current = current, image
        return current


@compiled
def _recur(
    image: np.ndarray, current: np.ndarray, previous: np.ndarray, factors: np.ndarray
) -> None:
    slope, middle, memory = factors[0], factors[1], factors[2]
    for i in range(len(image)):
        image[i] = slope * (image[i] - middle * current[i]) - memory * previous[i]
