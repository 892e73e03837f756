"""A ridge path from a centred Gram matrix, scored by leaving rows out.

Generalised cross-validation gives every row the mean leverage. Random features of skewed data have
very uneven ones, and it then chooses to interpolate. So some rows get their own leverage, and the
ratio of the two scores on them corrects the score on all. With every row, that is exact.
"""

from contextlib import nullcontext
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import eigh, solve_triangular

from rmtdist.methods.ridge_path import RidgePath
from rmtdist.runtime.tasks import Task, stream
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.banded import Banded

_LARGEST_TO_DIAGONALISE = 1500


def rows_to_leave_out(n: int, side: int) -> int:
    """How many rows' leverages are cheap beside the work on a Gram matrix of this side."""
    return min(n, 2000 if side <= _LARGEST_TO_DIAGONALISE else 512)


def path_bytes(n: int, side: int, solutions: int) -> int:
    """What a path of this many penalties times targets needs, its matrix included."""
    matrices = 3 if side <= _LARGEST_TO_DIAGONALISE else 1
    return 8 * side * (matrices * side + 4 * (rows_to_leave_out(n, side) + solutions))


def primal_path(
    gram: np.ndarray,
    cross: np.ndarray,
    targets: np.ndarray,
    alphas: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    *,
    centered: bool = True,
    graded: bool = False,
) -> RidgePath:
    """From ``SᵀS`` (destroyed) and ``Sᵀ·targets``. ``features`` are these ``rows`` of S.

    ``graded`` columns differ vastly in size. Rotations would spread the rounding of the loud ones
    over the quiet ones, so each penalty then gets a factorisation of its own.
    """
    n, squares = len(targets), np.vecdot(targets.T, targets.T)
    coefficients, unspent, forms = _solved(gram, alphas, cross, features.T, graded=graded)
    explained = (coefficients * (cross + alphas[:, None, None] * coefficients)).sum(axis=1)
    total = np.maximum(squares - explained, np.finfo(float).eps * squares)
    residuals, left = targets[rows] - features @ coefficients, n - centered - len(gram) + unspent
    return _scored(alphas, coefficients, total, left, residuals, 1 - centered / n - forms, n)


def dual_path(
    kernel: np.ndarray, targets: np.ndarray, alphas: np.ndarray, rows: np.ndarray
) -> RidgePath:
    """From ``SSᵀ`` (destroyed). The weights are ``Sᵀ`` times its ``coefficients``."""
    n, lift = len(kernel), kernel.trace() / len(kernel) or 1.0
    kernel += lift / n  # centring leaves the constant vector with no eigenvalue
    probes = (np.arange(n)[:, None] == rows).astype(np.float64)
    coefficients, unspent, forms = _solved(kernel, alphas, targets, probes)
    residuals, constant = alphas[:, None, None] * coefficients, alphas / (lift + alphas)
    shares = alphas[:, None] * forms - constant[:, None] / n
    total = (residuals**2).sum(axis=1)
    return _scored(alphas, coefficients, total, unspent - constant, residuals[:, rows], shares, n)


def _scored(
    alphas: np.ndarray,
    coefficients: np.ndarray,
    total: np.ndarray,
    left: np.ndarray,
    residuals: np.ndarray,
    shares: np.ndarray,
    n: int,
) -> RidgePath:
    """``total`` is the residual sum of squares, and ``shares`` are 1 less the rows' leverages."""
    squares = residuals**2 + np.finfo(float).tiny  # a perfect fit must not give 0/0
    inflation = np.average(
        np.broadcast_to(np.where(shares > 0, shares, np.nan)[..., None] ** -2, squares.shape),
        axis=1,
        weights=squares,
    )
    return RidgePath(alphas, coefficients, total / n, inflation * total / n, n - left)


def _solved(
    matrix: np.ndarray,
    alphas: np.ndarray,
    right: np.ndarray,
    probes: np.ndarray,
    *,
    graded: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With ``H = (matrix + alpha)⁻¹``: ``H·right``, ``alpha·tr H`` and ``vᵀHv`` for each probe v.

    They are NaN at a penalty that rounding swamps.
    """
    if graded or len(matrix) > _LARGEST_TO_DIAGONALISE:
        banded = _ProbedBand(matrix, len(matrix) if graded else None)
        right, probes = banded.rotated(right), banded.rotated(probes)
        with nullcontext() if graded else single_threaded_blas():
            solutions, unspent = zip(*(banded.solve(alpha, right) for alpha in alphas), strict=True)
        together = banded.rotated(np.hstack(solutions), back=True)
        tasks = [Task(partial(banded.forms, alpha, probes)) for alpha in alphas]
        wave = 1 if graded else None  # its factor is as large as the matrix
        forms = np.array([*stream(tasks, title="Scoring the penalties", wave=wave, local=True)])
        return (
            together.reshape(len(right), len(alphas), -1).swapaxes(0, 1),
            np.array(unspent),
            forms,
        )
    values, vectors = eigh(matrix.T, overwrite_a=True, driver="evd", check_finite=False)
    clear = alphas + values[0] > 10 * np.finfo(float).eps * values[-1]
    inverses = 1 / (values + np.where(clear, alphas, np.nan)[:, None])
    together = np.tensordot(vectors, inverses.T[..., None] * (vectors.T @ right)[:, None], 1)
    forms = inverses @ (vectors.T @ probes) ** 2
    return together.swapaxes(0, 1), alphas * inverses.sum(axis=1), forms


class _ProbedBand(Banded):
    def forms(self, shift: float, probes: np.ndarray) -> np.ndarray:
        """``vᵀ(B + shift)⁻¹v`` for each column, by blocks: LAPACK would take one at a time."""
        if (band := self._cholesky(shift)) is None:
            return np.full(probes.shape[1], np.nan)
        width, side = len(band) - 1, len(probes)
        # Within the band, entry (i, j) of the factor lies at i + j·width in LAPACK's storage.
        factor = as_strided(band, (side, side), (band.itemsize, width * band.itemsize))
        total, solved = np.zeros(probes.shape[1]), probes[:0]
        for start in range(0, side, width):
            rows = slice(start, start + width)
            rest = probes[rows] - np.triu(factor[rows, start - len(solved) : start]) @ solved
            solved = solve_triangular(factor[rows, rows], rest, lower=True, check_finite=False)
            total += np.vecdot(solved.T, solved.T)
        return total
