"""Eigenpairs of a sparse operator, by subspace iteration with Chebyshev polynomials.

Where a product costs little more than a sweep over the vectors, Lanczos spends its time and memory
on its basis. This keeps one block, a little wider than k, and orthogonalises it only between runs
of products.
"""

import math

import numpy as np

from rmtdist.operators.sparse import SparseOperator
from rmtdist.solvers.problem import Eigenpairs, Problem
from rmtdist.solvers.tall import grams, rotate
from rmtdist.tiles.lanes import aligned_empty
from rmtdist.tiles.products import VECTOR_MULTIPLE
from rmtdist.tiles.vectors import recur, residual_norms

_FIRST_DEGREE = 8
_ROWS_BEYOND_THE_CACHE = 200_000
_ROUNDS_ON_TRUST = 4
_HIGHEST_DEGREE = 2000
_SHORT_RUN, _MOST_SHORT_RUNS = 20, 20  # outliers far above the k-th value keep every run short
_LOG_LARGEST_GROWTH = 40.0  # float32 ends at e^88, and Gram matrices are summed in float64
_STILL_NOISE = 0.2  # a vector with a larger residual is mostly made of the bulk
# By which the top may outgrow the k-th before rounding hurts that, by whether that is still noise.
_LOG_LARGEST_IMBALANCE = {False: 7.0, True: 9.0}


def by_chebyshev(
    problem: Problem, width: int, start: np.ndarray | None, bulk: tuple[float, float] | None
) -> Eigenpairs:
    """The best pairs reached. ``bulk`` is a guess at the interval of the unwanted eigenvalues."""
    narrow = problem.k + -problem.k % VECTOR_MULTIPLE
    if bulk and narrow < width and problem.operator.n >= _ROWS_BEYOND_THE_CACHE:
        # Spare vectors serve to find the bulk's edge. Given that, try to save their cache misses.
        pairs = _iterate(problem, narrow, start, bulk, _ROUNDS_ON_TRUST)
        if problem.solved_by(pairs) or problem.spent:
            return pairs
        start = pairs.vectors.astype(problem.operator.dtype)
        del pairs
    return _iterate(problem, width, start, bulk, math.inf)


def _iterate(
    problem: Problem,
    width: int,
    start: np.ndarray | None,
    bulk: tuple[float, float] | None,
    rounds: float,
) -> Eigenpairs:
    k, operator, dtype, history = problem.k, problem.operator, problem.operator.dtype, []
    block = aligned_empty((operator.n, width), dtype)
    block[:] = problem.start_block(start, width, dtype)
    low, guess = bulk or (np.inf, -np.inf)
    short_runs = 0
    while True:
        images, values = _rayleigh_ritz(problem, block)
        errors = residual_norms(block, images, values)
        residuals = errors / (problem.norm or 1)
        history.append(residuals[:k].max())
        problem.report(history[-1])
        stuck = problem.spent or problem.stalled(history) or short_runs > _MOST_SHORT_RUNS
        if stuck or history[-1] <= problem.tol or len(history) > rounds:
            del images
            # A Newton step makes the vectors orthonormal beyond the rounding of the block's type.
            polish = 1.5 * np.eye(width, k) - 0.5 * grams(block)[0][:, :k]
            vectors = rotate(block, polish, np.empty((k, len(block))).T)
            return problem.answer(values, vectors.T, residuals)
        if len(history) == 1 and not bulk:
            low = (values - 2 * errors).min()  # random vectors see the bulk's middle and spread
        elif values[-1] < (low + values[k - 1]) / 2 and (len(history) > 1 or values[-1] < low):
            # The polynomial has raised something below the interval, so that began too high.
            low = min(low, values[-1] - 1.1 * errors[-1])
        low = min(low, values[k - 1] - errors[:k].max())
        cut = _cut(values, errors, k, low)
        if bulk and (len(history) <= 2 or width == k or values[k - 1] > guess):
            # Off the guess by an odd amount, lest a wanted value in it fall on a root.
            edge = guess - 0.00317 * (guess - low)
            cut = edge if width == k else max(cut, edge)
        noisy = bool(bulk and history[-1] > _STILL_NOISE)
        degree = _degree(problem, values, errors, low, cut, noisy)
        short_runs += degree < _SHORT_RUN
        # The polynomial that stays within ±1 on [low, cut], by its three-term recurrence. Against
        # a random matrix's bulk, which thins out at its edges, the second kind gains twice as much.
        middle, slope = (cut + low) / 2, 4 / (cut - low)
        previous, block = block, images
        recur(block, previous, previous, slope if noisy else slope / 2, middle, 0)
        if isinstance(operator, SparseOperator) and operator.recurs_in_place:
            problem.passes += degree - 1
            sign = -1 if problem.which == "smallest" else 1
            block = operator.recur(previous, block, degree - 1, sign * slope, sign * middle)
        else:
            for _ in range(degree - 1):
                images = np.ascontiguousarray(problem.product(block), dtype)
                recur(images, block, previous, slope, middle, 1)
                previous, block = block, images
        del previous, images


def _rayleigh_ritz(problem: Problem, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn the block into its Ritz vectors. Returns their products and values."""
    for _ in range(4):
        whitening, conditioning = _whitening(grams(block)[0])
        if conditioning > 1e-2:
            break
        rotate(block, whitening, block)
        if conditioning > np.finfo(block.dtype).eps:
            break
        # The block has all but collapsed. Noise of rounding size restores its rank.
        noise = problem.start_block(None, block.shape[1], block.dtype)
        block += np.finfo(block.dtype).eps / len(block) ** 0.5 * noise
    images = np.ascontiguousarray(problem.product(block), block.dtype)
    gram, projected = grams(block, images)
    whitening, _ = _whitening(gram)
    values, rotation = np.linalg.eigh(whitening.T @ (projected + projected.T) @ whitening / 2)
    best = problem.best_first(values)
    rotation = whitening @ rotation[:, best]
    rotate(block, rotation, block)
    return rotate(images, rotation, images), values[best]


def _whitening(gram: np.ndarray) -> tuple[np.ndarray, float]:
    """W with Wᵀ gram W = I, and the smallest eigenvalue of the Gram matrix of unit columns."""
    lengths = np.sqrt(gram.diagonal()) + 1e-300
    squares, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
    return axes / np.sqrt(squares.clip(1e-15)) / lengths[:, None], squares[0]


def _cut(values: np.ndarray, errors: np.ndarray, k: int, low: float) -> float:
    """The top of the interval to damp. The last Ritz value lies under the k-th true one."""
    cut, spread = values[-1], values[k - 1] - low
    if values[k - 1] - cut < 0.01 * errors[k - 1] < 0.001 * spread:
        # More copies of the k-th eigenvalue than the block holds: leave room to amplify them.
        cut -= max(errors[k - 1], 1e-4 * spread)
    return max(cut, low + 0.05 * spread)


def _degree(
    problem: Problem, values: np.ndarray, errors: np.ndarray, low: float, cut: float, noisy: bool
) -> int:
    def rate(value: np.ndarray) -> np.ndarray:
        return np.arccosh(1 + 2 * np.maximum(value - cut, 0) / (cut - low)) + 1e-9

    k, norm = problem.k, problem.norm
    rates, last = rate(values[:k] + errors[:k]), rate(values[k - 1])
    # A run of degree m gains cosh(m · rate), which is half the exponential. The rest is to spare.
    needed = math.log(3 * errors[:k].max() / (problem.tol * norm)) / last + 1
    # The better a leading vector is known, the less of it the others hold, to swamp them.
    imbalance = _LOG_LARGEST_IMBALANCE[noisy] - np.log(np.clip(errors[:k] / norm, 1e-3, 1))
    safe = min(_LOG_LARGEST_GROWTH / rates.max(), (imbalance / (rates - last + 1e-9)).min())
    # Early intervals are poor, so no run is much longer than all those before it.
    longest = min(_FIRST_DEGREE + problem.passes, _HIGHEST_DEGREE, problem.limit - problem.passes)
    return max(int(min(needed, safe, longest)), 2)
