"""Two classes told apart by the top eigenvector of a linear kernel: drawing, solving, scoring."""

from typing import Any

import numpy as np

from rmtdist.operators import Operator, kernel_matrix
from rmtdist.solvers import eigenpairs
from rmtdist.tiles.normals import standard_normal

# A residual this small moves an alignment far less than the next draw would.
_TOLERANCE = 1e-2


def draw_classes(
    rng: np.random.Generator, n: int, p: int, strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rows ±μ plus noise, and their signs: the model of `gaussian_mixture`, drawn for speed."""
    samples, signs = standard_normal(rng, n * p).reshape(n, p), np.resize([1.0, -1.0], n)
    # The noise and the masks favour no row and no column, so neither need be shuffled.
    entry = np.float32(np.sqrt(strength / p))
    samples[0::2] += entry
    samples[1::2] -= entry
    return samples, signs


def linear_kernel(rng: np.random.Generator, samples: np.ndarray, **puncturing: Any) -> Operator:
    return kernel_matrix(samples, "linear", seed=int(rng.integers(2**63)), **puncturing)


def top_pair(kernel: Operator) -> tuple[float, np.ndarray]:
    top = eigenpairs(kernel, 1, which="largest", tol=_TOLERANCE)
    return float(top.values[0]), top.vectors[:, 0]


def alignment(vector: np.ndarray, target: np.ndarray) -> float:
    return float((vector @ target) ** 2 / (vector @ vector) / (target @ target))


def sign_error(vector: np.ndarray, signs: np.ndarray) -> float:
    """The share of samples on the wrong side of 0, for the better of the vector's two signs."""
    wrong = float(np.mean((vector > 0) != (signs > 0)))
    return min(wrong, 1 - wrong)
