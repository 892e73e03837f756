"""Eigenpairs in the fewest passes, by block Lanczos with thick restarts."""

import numpy as np

from rmtdist.solvers.krylov import BlockLanczos
from rmtdist.solvers.problem import Eigenpairs, Problem
from rmtdist.solvers.sizing import Sizes, lanczos_sizes

_SAME_WITHIN_TOLERANCES = 30


def by_lanczos(problem: Problem, sizes: Sizes | None, start: np.ndarray | None) -> Eigenpairs:
    while sizes is not None:
        pairs = _converge(problem, sizes, start)
        error = problem.tol * problem.norm
        if not problem.solved_by(pairs) or not _may_hide_copies(pairs.values, sizes.width, error):
            return pairs
        sizes, start = lanczos_sizes(problem.operator, problem.k, least_width=2 * sizes.width), None
    # The matrix is so small, or k so large, that the basis would fill the space.
    return _best_within(problem, np.eye(problem.operator.n), np.empty(0))


def _converge(problem: Problem, sizes: Sizes, start: np.ndarray | None) -> Eigenpairs:
    """Go on until the residuals are met, the passes are spent, or nothing more is gained."""
    k, history = problem.k, []
    block = problem.start_block(start, sizes.width, np.dtype(np.float64))
    lanczos = BlockLanczos(problem.product, block, sizes.capacity, problem.rng)
    del block
    while True:
        lanczos.step()
        due = lanczos.size >= k and sizes.checks_at(lanczos.size)
        if not (due or lanczos.full or problem.spent):
            continue
        values, coordinates, leaks = lanczos.ritz()
        best = problem.best_first(values)
        values, coordinates = values[best], coordinates[:, best]
        estimate = leaks[best[:k]].max() / (problem.norm or 1)
        problem.report(estimate)
        history += [estimate] * lanczos.full
        # Far under the tolerance, whatever the true residual still holds is rounding.
        last = problem.spent or estimate < 0.01 * problem.tol or problem.stalled(history or [1])
        if last or estimate <= 0.9 * problem.tol:
            pairs = _best_within(problem, lanczos.vectors(coordinates[:, :k]), values[k:])
            if last or problem.solved_by(pairs):
                return pairs
        if lanczos.full:
            lanczos.restart(values[: sizes.kept], coordinates[:, : sizes.kept])


def _best_within(problem: Problem, basis: np.ndarray, further: np.ndarray) -> Eigenpairs:
    """The best pairs in an orthonormal basis, with residuals from a product of their own."""
    images = problem.product(basis)
    projected = basis.T @ images
    values, rotation = np.linalg.eigh((projected + projected.T) / 2)
    best = problem.best_first(values)
    values, rotation = values[best], rotation[:, best[: problem.k]]
    vectors, errors = rotation.T @ basis.T, rotation.T @ images.T
    errors -= values[: problem.k, None] * vectors
    errors /= problem.norm or 1
    return problem.answer(np.append(values, further), vectors, np.sqrt(np.vecdot(errors, errors)))


def _may_hide_copies(values: np.ndarray, width: int, error: float) -> bool:
    """A block of w vectors finds at most w copies of an eigenvalue. Did a run reach that many?"""
    ordered = np.sort(values)
    copies = np.searchsorted(ordered, values + _SAME_WITHIN_TOLERANCES * error, "right")
    copies -= np.searchsorted(ordered, values)
    # Further copies of the last value would only tie with it.
    return bool(np.any((copies >= width) & (abs(values - values[-1]) > error)))
