"""``(K + alpha) a = y`` along a path of penalties, with each row's error when it is left out.

Row i's residual under a fit without it is ``alpha·aᵢ / uᵢ``, where ``uᵢ`` is 1 less its leverage.
A small kernel gives u exactly, and `Leverages` estimates it for a large one.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from rmtdist.methods.kernel_model import KernelModel
from rmtdist.methods.leverage import Leverages
from rmtdist.methods.ridge_path import RidgePath, usual_alphas
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.nystrom import Nystrom
from rmtdist.solvers.shifted import ShiftedSystems
from rmtdist.tiles.products import VECTOR_MULTIPLE

_MOST_ROWS_TO_DIAGONALISE, _MOST_ROWS_TO_FACTORISE = 1500, 3000
_LANDMARKS_PER_ROOT, _SHARE_FOR_LANDMARKS = 10, 0.2
_USUAL_CAPACITY, _WORKING_BLOCKS = 800, 10
_LEAST_PROBES = 2
_SHARE_OF_ESTIMATION_ERROR = 0.003
_LOOSEST_TOL, _TOL_AT_THE_FLOOR, _TIGHTEST_FLOAT32_TOL = 0.05, 0.05, 1e-5
_ROUNDING_UNITS = 40
_GAIN_WORTH_FLOAT64 = 0.99


type Loss = Callable[[np.ndarray], np.ndarray]
"""From left-out residuals, ``(row, target)``, to each target's predicted error."""


def _mean_square(residuals: np.ndarray) -> np.ndarray:
    return (residuals**2).mean(axis=0)


class KernelFit(NamedTuple):
    model: KernelModel
    """In the precision that was used."""
    path: RidgePath
    intercepts: np.ndarray
    """``(penalty, target)``."""
    left_out: np.ndarray
    """Each row's residuals under the best penalty's fit to the other rows."""
    passes: int


class _Step(NamedTuple):
    """The fit at one penalty. Arrays are ``(row, target)``."""

    alpha: float
    coefficients: np.ndarray
    residuals: np.ndarray
    left_out: np.ndarray
    unspent: float
    """n less the degrees of freedom."""
    indefinite: bool = False


def kernel_path(
    model: KernelModel,
    targets: np.ndarray,
    alphas: np.ndarray | None,
    tol: float | None,
    loss: Loss = _mean_square,
) -> KernelFit:
    """Fit ``(n, k)`` targets, with an unpenalised intercept if the model is centred."""
    n, single = len(targets), alphas is not None and len(alphas) == 1
    offsets = targets.mean(axis=0) * model.centered
    small = n <= (_MOST_ROWS_TO_FACTORISE if single else _MOST_ROWS_TO_DIAGONALISE)
    solver: _Whole | _Iterated
    if small and model.fits_whole:
        solver = _Whole(model.in_float64(), targets - offsets, alphas)
    else:
        fine = tol is not None and tol < _TIGHTEST_FLOAT32_TOL
        solver = _Iterated(model.in_float64() if fine else model, targets - offsets, alphas, tol)
    with closing(solver.steps()) as steps:
        stop = alphas is None and isinstance(solver, _Iterated)
        path, left_out = _collected(steps, n, loss, stop=stop)
    if solver.too_coarse and (alphas is not None or path is None or _still_falling(path)):
        del solver  # the kernel in float32 must go before the next is planned
        return kernel_path(model.in_float64(), targets, alphas, tol, loss)
    assert path is not None
    intercepts = offsets - solver.means @ path.coefficients
    return KernelFit(solver.model, path, intercepts, left_out, solver.passes)


def _still_falling(path: RidgePath) -> bool:
    """Whether smaller penalties promise enough to pay for a kernel of twice the size."""
    errors = path.predicted_error.sum(axis=1)
    return len(errors) < 2 or bool(errors[0] < _GAIN_WORTH_FLOAT64 * errors[1:].min())


def _collected(
    steps: Iterator[_Step], n: int, loss: Loss, *, stop: bool
) -> tuple[RidgePath | None, np.ndarray]:
    """The path, from the smallest penalty up, and the best fit's left-out residuals."""
    rows, least, best = [], np.inf, np.empty(0)
    for step in steps:
        training, predicted = _mean_square(step.residuals), loss(step.left_out)
        rows.append((step.alpha, step.coefficients, training, predicted, n - step.unspent))
        # The smallest penalties cost the most. Stop once they overfit, or change nothing.
        error, spent = predicted.sum(), 1 - step.unspent / n
        overfits = (spent > 0.25 or step.indefinite) and error > 1.02 * least
        settled = spent > (0.9 if error > 0.999 * least else 0.99)
        if error <= least:
            least, best = error, step.left_out
        if stop and (overfits or settled):
            break
    return RidgePath(*map(np.array, zip(*rows[::-1], strict=True))) if rows else None, best


class _Whole:
    """A kernel that is small enough to factorise."""

    passes, too_coarse = 0, False

    def __init__(self, model: KernelModel, targets: np.ndarray, alphas: np.ndarray | None) -> None:
        self.model, self._targets = model, targets
        self._kernel = self._built()
        self._alphas = np.unique(usual_alphas(self._size) if alphas is None else alphas)[::-1]
        self._rounding = np.finfo(float).eps * len(targets) * self._size

    def _built(self) -> np.ndarray:
        """In the order in which LAPACK can overwrite it."""
        kernel = self.model.columns().astype(np.float64, copy=False)
        self._size, self.means = abs(kernel.diagonal()).mean() or 1.0, np.zeros(len(kernel))
        if self.model.centered:
            self.means = kernel.mean(axis=0)
            kernel -= self.means
            # Centring leaves the constant vector with no eigenvalue. Lift it, to keep it apart.
            kernel -= self.means[:, None] - self.means.mean() - self._size / len(kernel)
        return kernel.T

    def steps(self) -> Generator[_Step]:
        if len(self._alphas) == 1 and (alpha := self._alphas[0]) > self._rounding:
            self._kernel[np.diag_indices_from(self._kernel)] += alpha
            root, indefinite = lapack.dpotrf(self._kernel, lower=True, overwrite_a=True)
            if not indefinite:
                solution = lapack.dpotrs(root, self._targets, lower=True)[0]
                inverse = lapack.dtrtri(root, lower=True, overwrite_c=True)[0].T
                yield self._step(alpha, solution, np.vecdot(inverse, inverse))
                return
            self._kernel = self._built()
        values, vectors = eigh(self._kernel, overwrite_a=True, driver="evd", check_finite=False)
        rotated, squares = vectors.T @ self._targets, vectors**2
        for alpha in self._alphas:
            shifted = values + alpha
            inverses = 1 / np.where(abs(shifted) > self._rounding, shifted, np.nan)
            yield self._step(alpha, vectors @ (inverses[:, None] * rotated), squares @ inverses)

    def _step(self, alpha: float, solution: np.ndarray, diagonal: np.ndarray) -> _Step:
        if self.model.centered:
            diagonal = diagonal - 1 / (len(diagonal) * (self._size + alpha))
            solution = solution - solution.mean(axis=0)
        left_out = solution / diagonal[:, None]
        return _Step(alpha, solution, alpha * solution, left_out, alpha * diagonal.sum())


class _Iterated:
    """A kernel that is known by its products."""

    def __init__(
        self, model: KernelModel, targets: np.ndarray, alphas: np.ndarray | None, tol: float | None
    ) -> None:
        self.model, self._tol = model, tol
        n, self._k = targets.shape
        self.passes, self.too_coarse = 0, False
        rng, budget = np.random.default_rng(model.options.seed), Budget.of(model.memory)
        diagonal = model.diagonal()
        size = float(abs(diagonal).mean()) or 1.0
        self._alphas = np.unique(usual_alphas(size)[::2] if alphas is None else alphas)[::-1]
        # Rounding the entries moves the eigenvalues by about this much.
        floor = _ROUNDING_UNITS * np.finfo(np.float32).eps * np.sqrt(n) * size
        floor *= max(_TOL_AT_THE_FLOOR / (tol or 1), 1)
        self._floor = floor * (model.dtype == np.float32 and not model.options.dtype)
        if alphas is not None and self._alphas[-1] < self._floor:
            self.too_coarse = True
            return
        self._width = self._k + _LEAST_PROBES + -(self._k + _LEAST_PROBES) % VECTOR_MULTIPLE
        model.operator(self._vectors_needed())  # refuses at once what cannot fit

        room = _SHARE_FOR_LANDMARKS * budget.spare / (n * model.dtype.itemsize)
        count = int(min(model.most_landmarks, _LANDMARKS_PER_ROOT * np.sqrt(n), n / 4, room))
        least = max(self._alphas[-1], self._floor)
        self._nystrom = Nystrom(diagonal, model.columns, count, least, rng, centered=model.centered)
        self._leverages = Leverages(self._nystrom, self._alphas, self._width - self._k, rng)
        self._units = abs(targets).max(axis=0).clip(1e-300)  # so that squares stay in range
        self._right = np.vstack([(targets / self._units).T, self._leverages.probes])
        self._right -= model.centered * self._right.mean(axis=1, keepdims=True)

    def steps(self) -> Generator[_Step]:
        if self.too_coarse:
            return
        model, (width, n) = self.model, self._right.shape
        kernel = model.operator(self._vectors_needed())
        assert kernel.plan is not None
        others = 8 * n * self._vectors_beside_the_basis()
        room = (kernel.plan.workspace - others) // (2 * n * model.dtype.itemsize)
        capacity = max(min(room, max(_USUAL_CAPACITY, 6 * width)), 3 * width)
        kernel.persist()
        self.means = kernel @ np.ones(n) / n if model.centered else np.zeros(n)
        operator = kernel.centered() if model.centered else kernel
        with single_threaded_blas(), stage("Solving") as advance:
            systems = ShiftedSystems(operator, self._right, capacity, self._nystrom, advance)
            for alpha in self._alphas:
                if alpha < self._floor:
                    self.too_coarse = True
                    return
                step = self._step(alpha, *systems.solve(alpha, partial(self._allowed, alpha)))
                self.passes = systems.passes + model.centered
                yield step._replace(indefinite=systems.indefinite)

    def _vectors_beside_the_basis(self) -> int:
        return _WORKING_BLOCKS * self._width + 2 * self._k * len(self._alphas)

    def _vectors_needed(self) -> int:
        """The plan may cut this to a third, which must still hold the path and a small basis."""
        width, pair = self._width, self.model.dtype.itemsize // 4
        others = self._vectors_beside_the_basis()
        return max(others + pair * max(_USUAL_CAPACITY, 6 * width), 3 * (others + 3 * pair * width))

    def _allowed(self, alpha: float, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """A residual acts as noise in the targets. Keep it far below the noise that was fitted."""
        k, right, n = self._k, self._right, values.shape[1]
        squares = np.vecdot(right, right)
        if self._tol:
            return self._tol * np.sqrt(squares)
        unspent = alpha * np.vdot(right[k:], values[k:])
        fitted = squares[k:].sum() - unspent - np.vdot(residuals[k:], residuals[k:])
        noise = squares / n
        noise[:k] = n * np.vecdot(values[:k], values[:k]) * (alpha / max(abs(unspent), 1e-100)) ** 2
        allowed = _SHARE_OF_ESTIMATION_ERROR * max(fitted, 1) * noise
        return np.sqrt(np.minimum(allowed, _LOOSEST_TOL**2 * squares))

    def _step(self, alpha: float, values: np.ndarray, residuals: np.ndarray) -> _Step:
        k = self._k
        values -= self.model.centered * values.mean(axis=1, keepdims=True)
        unspent = self._leverages.unspent(alpha, values[k:], residuals[k:])[:, None]
        solution, rest = values[:k].T * self._units, residuals[:k].T * self._units
        left_out = alpha * solution / unspent + rest
        return _Step(alpha, solution, alpha * solution + rest, left_out, unspent.sum())
