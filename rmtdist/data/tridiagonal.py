"""Spectra of Gaussian matrices, exact in law, without drawing the matrices.

Reflections that leave the spike's direction in place turn n × p noise into a bidiagonal matrix
whose entries are independent χ variables (Dumitriu and Edelman; Bloemendal and Virág). Its
covariance is tridiagonal, and a spike changes only the corner.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from rmtdist.checks import one_of, whole_number
from rmtdist.data.generators import MODELS, Seed
from rmtdist.errors import ComputationError, InputError

# The top eigenvector dies out on the scale min(n, p)^⅓. This many of those leave only rounding.
_REACH = 20


class TopPair(NamedTuple):
    eigenvalue: float
    alignment: float
    """The eigenvector's squared cosine with what `spiked_model` calls ``planted``."""
    sample_alignment: float
    """In the signal model, that of the top left singular vector with v. Otherwise NaN."""


def noise_eigenvalues(n: int, p: int, *, seed: Seed = 0) -> np.ndarray:
    """The min(n, p) non-zero eigenvalues of ZᵀZ/n for standard normal Z, largest first."""
    n, p = whole_number("n", n), whole_number("p", p)
    # ZZᵀ has the same ones, so take the smaller side.
    on, beside = _bidiagonal(np.random.default_rng(seed), max(n, p), min(n, p), min(n, p))
    return eigvalsh_tridiagonal(*_covariance(on, beside, n), lapack_driver="sterf")[::-1]


def spiked_top_pair(model: str, n: int, p: int, *, strength: float, seed: Seed = 0) -> TopPair:
    """The largest eigenvalue of a `spiked_model` with one spike, and its alignments.

    The time grows as min(n, p)^⅓, so n and p can be in the billions.
    """
    model, n, p = one_of("model", model, MODELS), whole_number("n", n), whole_number("p", p)
    if not 0 <= strength < math.inf:
        raise InputError(
            f"Only a spike of finite strength from 0 up belongs to the top eigenpair; got "
            f"{strength!r}. Draw a negative one with spiked_model."
        )
    rng = np.random.default_rng(seed)
    side = min(p, n + 1, math.ceil(_REACH * min(n, p) ** (1 / 3)))
    on, beside = _bidiagonal(rng, n, p, side)
    if model == "signal":
        # The first column, split into its part along v and the rest.
        along = rng.normal(math.sqrt(n * strength))
        on[0] = along**2 + 2 * rng.standard_gamma((n - 1) / 2)
    elif model != "additive":
        on[0] *= 1 + strength
    diagonal, off_diagonal = _covariance(on, beside, n)
    if model == "additive":
        diagonal[0] += strength
    value, right = _top_pair(diagonal, off_diagonal)
    if model in ("covariance", "additive"):
        return TopPair(value, right, math.nan)
    left = min(n * value * right / on[0], 1.0)  # the left singular vector with the first column
    if model == "gram":
        return TopPair(value, left, math.nan)
    return TopPair(value, right, _through_column(rng, n, left, along**2 / on[0]))


def _bidiagonal(
    rng: np.random.Generator, n: int, p: int, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The squared entries on and beside the diagonal, in the first ``side`` columns."""
    steps = np.arange(side)
    return 2 * rng.standard_gamma((n - steps) / 2), 2 * rng.standard_gamma((p - steps[1:]) / 2)


def _covariance(on: np.ndarray, beside: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    diagonal = on / n
    diagonal[1:] += beside / n
    return diagonal, np.sqrt(on[:-1] * beside) / n


def _top_pair(diagonal: np.ndarray, off_diagonal: np.ndarray) -> tuple[float, float]:
    """The largest eigenvalue, and the square of its vector's first entry."""
    side = len(diagonal)
    if side == 1:
        return float(diagonal[0]), 1.0
    # These are the calls behind eigh_tridiagonal, whose checks would add half to a draw's cost.
    _, values, blocks, splits, lost = lapack.dstebz(
        diagonal, off_diagonal, 2, 0, 0, side, side, 0, "B"
    )
    vectors, unconverged = lapack.dstein(diagonal, off_diagonal, values[:1], blocks, splits)
    if lost or unconverged:
        raise ComputationError("LAPACK did not find the top eigenpair. Try another seed.")
    return float(values[0]), float(vectors[0, 0] ** 2)


def _through_column(rng: np.random.Generator, n: int, first: float, second: float) -> float:
    """The squared cosine of two vectors, given each one's with a column, and else unrelated."""
    toward = rng.standard_normal()
    cosine = toward / math.sqrt(toward**2 + 2 * rng.standard_gamma(max(n - 2, 0) / 2))
    return (math.sqrt(first * second) + cosine * math.sqrt((1 - first) * (1 - second))) ** 2
