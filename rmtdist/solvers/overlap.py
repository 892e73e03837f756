"""How close approximate eigenvectors are to a matrix's own, from a sample of its exact rows.

Regressing the sampled residuals on the vectors gives the error within their span, which is
diagonalised, so that a near tie is seen for what it is. What the regression leaves is bounded as
in the Davis-Kahan theorem. A bootstrap over the rows makes the estimate a cautious one.
"""

from typing import NamedTuple

import numpy as np

_RESAMPLES = 40
_CONFIDENCE = 0.9


class SampledRows(NamedTuple):
    chances: np.ndarray
    """Each row's probability of being in the sample."""
    vectors: np.ndarray
    """The wanted vectors, some spare ones, and last any that the matrix has projected out."""
    residuals: np.ndarray
    """``A v - λ v`` with the exact A, for the wanted and the spare vectors."""
    stretch: np.ndarray
    """A relative error in each row of all the vectors, which the residuals do not show."""


class Overlap(NamedTuple):
    shortfall: float
    """1 - |VᵀU|²/k, or more. It is infinite if the wanted eigenvalues are not clear of the rest."""
    values: np.ndarray
    """The Rayleigh quotients under the exact matrix."""
    residuals: np.ndarray


def estimate_overlap(
    rows: SampledRows, values: np.ndarray, k: int, floor: float, rng: np.random.Generator
) -> Overlap:
    """``floor`` bounds the exact matrix outside the span of the vectors."""
    inside, outside = _regress(rows, 1 / rows.chances)
    quotients = values + inside.diagonal()
    squares = outside.diagonal() + (inside**2).sum(axis=0) - inside.diagonal() ** 2
    shortfall = np.inf
    if (room := quotients[:k] - floor).min() > 0:
        draws = rng.exponential(size=(_RESAMPLES, len(rows.chances)))
        each = [_shortfall(rows, 1 + (1 / rows.chances - 1) * d, values, room) for d in draws]
        shortfall = float(np.quantile(each, _CONFIDENCE))
    return Overlap(shortfall, quotients, np.sqrt(squares.clip(0)))


def _regress(rows: SampledRows, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The residuals' coordinates among the vectors, and the Gram matrix of what is left."""
    weighted = rows.vectors.T * weights
    fit = np.linalg.lstsq(weighted @ rows.vectors, weighted @ rows.residuals, rcond=1e-9)[0]
    rest = rows.residuals - rows.vectors @ fit
    drawn = np.count_nonzero(rows.chances < 1)
    return fit[: fit.shape[1]], (rest.T * weights) @ rest * drawn / max(drawn - len(fit), 1)


def _shortfall(
    rows: SampledRows, weights: np.ndarray, values: np.ndarray, room: np.ndarray
) -> float:
    (inside, outside), k = _regress(rows, weights), len(room)
    # The wanted vectors have the smallest residuals, so their columns are the least noisy.
    effective = np.diag(values) + inside + outside / room.min()
    leading = np.linalg.eigh(effective, UPLO="L").eigenvectors[:, ::-1][:, :k]
    leaks = np.einsum("ij,ij->j", leading, outside @ leading) / room**2
    turned = (leading[k:] ** 2).sum() + leaks.sum()
    stretched = (weights * rows.stretch**2) @ (rows.vectors[:, :k] ** 2).sum(axis=1)
    return float(np.sqrt(turned) + np.sqrt(stretched)) ** 2 / k
