"""From quadrature rules to a run: its step size, its curve, and how far that can be vouched for."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rmtdist.methods.forecast_routes import Estimate
from rmtdist.methods.forecast_rows import RowSizes, StepLimits
from rmtdist.theory.optimizers import Modes, Optimizer

AGREEMENT = 0.005
"""A loss is vouched for while its two rules differ by at most this share."""

# Of the largest stable step size. The last leaves a margin for other samples of the same data.
_SHARES = np.append(np.geomspace(0.001, 0.4, 12), np.linspace(0.5, 0.95, 10))
_FINISHED = 1e-6  # of the least loss
_TOP_ERROR = 0.005
_HALTING_AGREEMENT = 0.02
_ROUNDING_MARGIN = 16


@dataclass
class Outlook:
    """``asked`` is run at its own step size if ``fixed``, and else at the recommended one."""

    estimate: Estimate
    asked: Optimizer
    fixed: bool
    steps: int
    tol: float
    start: float
    p: int
    rows: RowSizes | None
    """For SGD alone."""

    @cached_property
    def limits(self) -> StepLimits:
        """They are all one, but for SGD."""
        if self.rows:
            return self.rows.limits(self.asked, self.estimate.hessian)
        return StepLimits(*[self.asked.largest_step(self.estimate.hessian)] * 3)

    @property
    def doubted(self) -> bool:
        return self.rows is not None and self.optimizer.step >= self.limits.trusted

    @property
    def trial_steps(self) -> np.ndarray:
        return self.limits.trusted * _SHARES

    @cached_property
    def recommended_step(self) -> float:
        """The one that ends on the lowest loss or, if there is time to converge, does so first."""
        modes, horizon, best = self.estimate.upper, self.steps, 0.0
        noise = _ROUNDING_MARGIN * self.estimate.resolution
        finished = max(_FINISHED * modes.floor, max(_FINISHED**2, noise) * self.start)
        while True:
            excess = self._excess_by_step(modes, horizon)
            # Of equals, which have all reached zero, the one furthest from either end.
            equal = self.trial_steps[excess == excess.min()]
            run = self.asked.with_step(equal[len(equal) // 2])
            if run.batch_size or not excess.min() < finished:
                return best or run.step
            time = run.halting_time(modes.nodes, modes.weights, finished)
            if not 0 < time < horizon:
                return run.step
            horizon, best = int(time), run.step

    @cached_property
    def optimizer(self) -> Optimizer:
        return self.asked if self.fixed else self.asked.with_step(self.recommended_step)

    @property
    def stable(self) -> bool:
        return bool(self.optimizer.step < self.limits.safe)

    @property
    def diverges(self) -> bool:
        return bool(self.optimizer.step >= self.limits.largest * (1 + self.estimate.top_error))

    @cached_property
    def rounding(self) -> float:
        """What rounding in the products may do to a loss: most where the weights x grow large."""
        nodes, weights, _ = self.estimate.upper
        run = self.optimizer
        reach = np.minimum(1 / nodes, 2 * self.steps * run.step / (1 - run.momentum))
        spread = self.estimate.hessian.top * (weights @ reach) / math.sqrt(self.p)
        return _ROUNDING_MARGIN * self.estimate.resolution * float(self.start + spread)

    @cached_property
    def curves(self) -> np.ndarray:
        """The loss at each step, by the upper rule and by the lower."""
        upper, lower, hessian, *_ = self.estimate
        rules = [upper] if lower is upper else [upper, lower]
        curves = [self.optimizer.loss(self._floored(rule), hessian, self.steps) for rule in rules]
        return np.array([curves[0], curves[-1]]).clip(0)

    @cached_property
    def vouched_steps(self) -> int:
        return int(np.append(self._agree(*self.curves), False).argmin()) - 1

    @property
    def loss(self) -> np.ndarray:
        return self._vouched(self.curves[0] / 2 + self.curves[1] / 2)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Lower and upper, for gradient descent alone."""
        run, exact = self.optimizer, self.estimate.exact_steps
        if run.batch_size or run.momentum:
            return None
        # Radau's rule bounds only the eigenvalues under 1/step. The rest shrink at least this fast.
        overshoot = max(run.step * self.estimate.hessian.top - 1, 0)
        later = np.arange(self.steps + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            rest = np.where(later > exact, self.start * overshoot ** (2.0 * later), 0)
            lower, upper = self.curves.min(axis=0), self.curves.max(axis=0) + rest
            if self.stable:
                upper = np.minimum.accumulate(upper)
            else:  # rounding moves the top eigenvalue a little, which compounds
                drift = np.exp(later * _ROUNDING_MARGIN * self.estimate.resolution)
                lower, upper = lower / drift, upper * drift
        return (lower - self.rounding).clip(0), upper + self.rounding

    @property
    def final_losses(self) -> np.ndarray:
        """After the last step, at each of `trial_steps`."""
        upper, lower = self.estimate.upper, self.estimate.lower
        high = low = self._floored(upper).floor + self._excess_by_step(upper, self.steps)
        if lower is not upper:
            low = self._floored(lower).floor + self._excess_by_step(lower, self.steps)
        return np.where(self._agree(high, low), (high + low).clip(0) / 2, np.nan)

    @cached_property
    def halting_times(self) -> tuple[float, float]:
        """By the two rules, the earlier first."""
        if self.asked.batch_size or not self.stable:
            return math.inf, math.inf
        rules = self.estimate.upper, self.estimate.lower
        first, second = (
            self.optimizer.halting_time(*_gradient(rule), self.tol**2) for rule in rules
        )
        return min(first, second), max(first, second)

    @cached_property
    def steps_needed(self) -> float:
        """NaN if the rules disagree."""
        (early, late), (upper, lower, *_) = self.halting_times, self.estimate
        if self.optimizer.momentum and lower is not upper and late <= self.steps:
            # The gradient oscillates, so two wrong curves may cross the tolerance together.
            first, second = (self.optimizer.decay(*_gradient(r), int(late)) for r in (upper, lower))
            if not np.allclose(first, second, rtol=AGREEMENT, atol=AGREEMENT * self.tol**2):
                return math.nan
        return late if late <= early * (1 + _HALTING_AGREEMENT) else math.nan

    @property
    def settled(self) -> bool:
        """Whether more Lanczos steps would add nothing that was asked for."""
        top_error = self.estimate.top_error
        if top_error > _TOP_ERROR:
            return False
        if self.doubted:
            return True
        if not self.stable:
            return self.diverges
        if self.vouched_steps < self.steps or (self.bounds and not self._agree(*self.bounds).all()):
            return False
        return self.halting_times[0] > self.steps or not math.isnan(self.steps_needed)

    @property
    def blurred(self) -> bool:
        """Whether rounding could matter beside the smallest loss, or the slowest eigenvalue."""
        if not self.doubted and self.rounding > AGREEMENT * self.curves[0].min():
            return True
        run, estimate = self.optimizer, self.estimate
        if run.batch_size or not self.stable:
            return False
        span = self.halting_times[0] * run.step / (1 - run.momentum) * estimate.hessian.top
        return span * estimate.resolution > _HALTING_AGREEMENT

    def _floored(self, modes: Modes) -> Modes:
        """A floor within rounding of zero is zero, so that an exact fit keeps on falling."""
        return modes._replace(floor=modes.floor if abs(modes.floor) > self.rounding / 2 else 0.0)

    def _agree(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            room = AGREEMENT * np.minimum(first, second) + 3 * self.rounding
            return (first == second) | (np.abs(first - second) <= room)

    def _vouched(self, curve: np.ndarray) -> np.ndarray:
        return np.where(np.arange(len(curve)) <= self.vouched_steps, curve, np.nan)

    def _excess_by_step(self, modes: Modes, steps: int) -> np.ndarray:
        runs = [self.asked.with_step(step) for step in self.trial_steps]
        modes = modes._replace(floor=max(modes.floor, 0))
        excess = np.array([run.excess_at(modes, self.estimate.hessian, steps) for run in runs])
        if self.asked.batch_size:
            excess[excess < _FINISHED**2 * self.start] = 0  # its own error is not far below
        return excess


def _gradient(modes: Modes) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, and each one's share of the first gradient's squared length."""
    squares = modes.nodes * modes.weights
    return modes.nodes, squares / (squares.sum() or 1)
