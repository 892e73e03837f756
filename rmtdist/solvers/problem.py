"""What the eigensolvers share: the question, the count of passes, the answer and the failures."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rmtdist.errors import ConvergenceError, InputError
from rmtdist.operators import Operator
from rmtdist.runtime.progress import Advance

_ROUNDING_UNITS_OF_A_PRODUCT = 1000
_IDLE_ROUNDS = 3


class Eigenpairs(NamedTuple):
    values: np.ndarray
    """Best first."""
    vectors: np.ndarray
    """Orthonormal columns, each with its largest entry positive."""
    residuals: np.ndarray
    """‖Kv - λv‖ / max|λ|, from a product with these very vectors."""
    passes: int
    """How many times the operator was applied to a block."""
    next_value: float
    """An estimate of the eigenvalue after the last, from the side away from it, or NaN."""


@dataclass
class Problem:
    """The top of the spectrum of K, or of -K for the smallest eigenvalues."""

    operator: Operator
    k: int
    which: str
    tol: float
    limit: int
    rng: np.random.Generator
    advance: Advance
    passes: int = 0
    norm: float = 0.0
    """The largest size of any eigenvalue seen so far."""

    @property
    def spent(self) -> bool:
        return self.passes >= self.limit

    def product(self, vectors: np.ndarray) -> np.ndarray:
        self.passes += 1
        image = self.operator.multiply(vectors)
        if self.passes == 1 and not np.isfinite(image).all():
            raise InputError(
                f"The matrix has entries that are missing, or too large for {self.operator.dtype}. "
                "Check the kernel's function and parameters."
            )
        return np.negative(image, out=image) if self.which == "smallest" else image

    def best_first(self, values: np.ndarray) -> np.ndarray:
        self.norm = max(self.norm, float(abs(values).max()))
        return np.argsort(-(abs(values) if self.which == "magnitude" else values), kind="stable")

    def report(self, residual: float) -> None:
        self.advance(note=f"pass {self.passes}, residual {residual:.0e} of {self.tol:.0e}")

    def stalled(self, history: list[float]) -> bool:
        """Whether residuals, one a round, have stopped falling at the level of rounding."""
        earlier = min(history[:-_IDLE_ROUNDS], default=np.inf)
        floor = _ROUNDING_UNITS_OF_A_PRODUCT * np.finfo(self.operator.dtype).eps
        return bool(0.7 * earlier < min(history) < floor)

    def answer(self, values: np.ndarray, vectors: np.ndarray, residuals: np.ndarray) -> Eigenpairs:
        """``values`` may run on past k. ``vectors`` has one a row, and is changed."""
        values = -values if self.which == "smallest" else values
        for vector in vectors:
            if vector.max() < -vector.min():
                np.negative(vector, out=vector)
        following = float(values[self.k]) if len(values) > self.k else np.nan
        return Eigenpairs(values[: self.k], vectors.T, residuals[: self.k], self.passes, following)

    def solved_by(self, pairs: Eigenpairs) -> bool:
        return len(pairs.values) == self.k and pairs.residuals.max() <= self.tol

    def failure(self, pairs: Eigenpairs) -> ConvergenceError:
        worst, dtype = pairs.residuals.max(), self.operator.dtype
        if self.spent:
            return ConvergenceError(
                f"After {self.passes} passes, {np.sum(pairs.residuals <= self.tol)} of {self.k} "
                f"eigenpairs meet tol={self.tol:g}, and the worst residual is {worst:.1e}. "
                "Eigenvalues that lie close together converge slowly: raise max_passes or tol.",
                pairs,
            )
        remedy = "Raise tol" + (", or use float64" if dtype == np.float32 else "")
        return ConvergenceError(
            f"The residual stopped falling at {worst:.1e}, above tol={self.tol:g}: that is the "
            f"rounding of {dtype} products with this matrix. {remedy}.",
            pairs,
        )

    def start_block(self, start: np.ndarray | None, width: int, dtype: np.dtype) -> np.ndarray:
        """Random columns, the first of them near ``start``, but not so near as to hide anything."""
        block = self.rng.random((self.operator.n, width), np.float32).astype(dtype, copy=False)
        block -= 0.5
        if start is not None:
            if start.shape[1] > width:
                start = start @ self.rng.standard_normal((start.shape[1], width))
            lengths = np.sqrt(np.einsum("ij,ij->j", start, start))
            block[:, : start.shape[1]] += start * (300 * len(block) ** 0.5 / (lengths + 1e-300))
        return block
