"""Gradient methods on f(x) = ‖Ax - b‖²/(2n), from x = 0, as polynomials in the Hessian.

With fixed coefficients, k steps multiply the residual along an eigenvector of AAᵀ/n, of
eigenvalue h, by a polynomial P_k(h) (Paquette, van Merriënboer, Paquette and Pedregosa). The noise
of SGD adds a Volterra equation (Paquette, Lee, Pedregosa and Paquette).
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular, toeplitz

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.errors import InputError
from rmtdist.theory.parameters import Floats, numbers, require, single
from rmtdist.theory.roots import root_below

METHODS = ("gd", "heavy-ball", "nesterov", "sgd")
LONGEST_RUN = 10**10

_USUAL_MOMENTUM = 0.9
_USUAL_BATCH = 32
_LONGEST_SCAN = 2**16  # later than this, what is left of the residual no longer oscillates
_LONGEST_BLOCK = 256
_CONTOUR_POINTS = 32
_FEWEST_STEPS_BY_CONTOUR = 64


class Modes(NamedTuple):
    """Eigenvalues of the Hessian, the loss that starts in each, and the loss that none holds."""

    nodes: Floats
    weights: Floats
    floor: float


class Hessian(NamedTuple):
    """Eigenvalues of AᵀA/n, and how many each node stands for. Only SGD needs more than ``top``."""

    top: float
    nodes: Floats
    counts: Floats
    n: int


@dataclass(frozen=True)
class Optimizer:
    """x ← z - step·∇f, where z = x + momentum·(x - previous x).

    ``"gd"`` has no momentum. ``"heavy-ball"`` takes the gradient at x and ``"nesterov"`` at z.
    ``"sgd"`` takes it on a fresh batch of distinct rows.
    """

    method: str
    step: float
    momentum: float = 0.0
    batch_size: int | None = None

    @classmethod
    def of(
        cls, method: str, step: float, momentum: float | None = None, batch_size: int | None = None
    ) -> Optimizer:
        """From a user's arguments. Momentum defaults to 0.9, and a batch to 32 rows."""
        method = one_of("method", str(method).replace("_", "-"), METHODS)
        step = positive_number("step", step)
        if batch_size is not None and method != "sgd":
            raise InputError(f"{method} uses every row. Leave batch_size out, or use method sgd.")
        if method in ("heavy-ball", "nesterov"):
            beta = numbers("momentum", _USUAL_MOMENTUM if momentum is None else momentum)
            require("momentum", beta, (beta >= 0) & (beta < 1), "at least 0 and under 1")
            return cls(method, step, single("momentum", beta))
        if momentum:
            raise InputError(f"{method} has no momentum. Use method heavy-ball or nesterov.")
        if method == "gd":
            return cls(method, step)
        size = _USUAL_BATCH if batch_size is None else whole_number("batch_size", batch_size)
        return cls(method, step, batch_size=size)

    def with_step(self, step: float) -> Optimizer:
        return replace(self, step=float(step))

    def largest_step(self, hessian: Hessian) -> float:
        """The method converges at every smaller step size, and at no other."""
        beta = self.momentum
        limit = 2 * (1 + beta) / (1 + 2 * beta * (self.method == "nesterov")) / hessian.top
        return root_below(lambda step: self.with_step(step).noise_gain(hessian) - 1, limit)

    def noise_gain(self, hessian: Hessian) -> float:
        """κ: the loss of SGD settles at the least loss over 1 - κ, and diverges from κ = 1."""
        if not (variance := self._batch_variance(hessian.n)):
            return 0.0
        if self.step * hessian.top >= 2:
            return math.inf
        scaled = self.step * hessian.nodes
        return float(variance * hessian.counts @ (scaled / (2 - scaled)))

    def loss(self, modes: Modes, hessian: Hessian, steps: int) -> Floats:
        """The loss after 0, 1, ..., ``steps`` steps. For SGD it is the mean over the batches."""
        loss = modes.floor + self.decay(modes.nodes, modes.weights, steps)
        if not (variance := self._batch_variance(hessian.n)):
            return loss
        scaled = self.step * hessian.nodes
        return _volterra(loss, variance * hessian.counts * scaled**2, (1 - scaled) ** 2)

    def excess_at(self, modes: Modes, hessian: Hessian, steps: int) -> float:
        """The last value of a stable run's `loss`, less the floor, without the earlier ones."""
        if not (variance := self._batch_variance(hessian.n)):
            return self.decay_at(modes.nodes, modes.weights, steps)
        if steps < _FEWEST_STEPS_BY_CONTOUR:
            return float(self.loss(modes, hessian, steps)[-1] - modes.floor)
        # The z-transform has its poles in [0, 1], so with z = exp(s) a parabola around the
        # negative axis inverts it, to about 1e-13 (Trefethen, Weideman and Schmelzer).
        count = _CONTOUR_POINTS
        angles = (np.arange(count // 2) + 0.5) * 2 * np.pi / count
        s = count * (0.1309 - 0.1194 * angles**2 + 0.25j * angles) / steps
        slopes = count * (0.25j - 0.2388 * angles) / steps

        def transform(nodes: Floats, weights: Floats) -> np.ndarray:
            pull = self.step * nodes
            return (weights / (np.expm1(s)[:, None] + pull * (2 - pull))).sum(axis=1)

        noise = transform(
            hessian.nodes, variance * hessian.counts * (self.step * hessian.nodes) ** 2
        )
        forcing = transform(modes.nodes, modes.weights) + noise * modes.floor / np.expm1(s)
        return float(
            2 / count * (np.exp((steps + 1) * s) * slopes * forcing / (1 - noise)).imag.sum()
        )

    def decay(self, nodes: Floats, weights: Floats, steps: int) -> Floats:
        """``weights @ P_k(nodes)**2`` for k = 0, 1, ..., ``steps``, without the batches' noise.

        With k = i·length + j, two recurrences of about √steps terms and one product give all.
        """
        length = math.isqrt(steps) + 1
        with np.errstate(all="ignore"):
            within = _orbit(self._transition(nodes), _identity(len(nodes)), length + 1)
            leaps = _orbit(within[-1], _identity(len(nodes))[:, :1], steps // length + 1)
            (a, b), (value, change) = within[:-1, 0].swapaxes(0, 1), leaps[:, :, 0].swapaxes(0, 1)
            total = (weights * value**2) @ (a * a).T
            if self.momentum:
                total += (2 * weights * value * change) @ (a * b).T
                total += (weights * change**2) @ (b * b).T
        return _overflowed(total.ravel()[: steps + 1])

    def decay_at(self, nodes: Floats, weights: Floats, steps: int) -> float:
        """The last value of `decay`, in log(steps) operations."""
        with np.errstate(all="ignore"):
            if not self.momentum:
                return float(weights @ np.square(1 - self.step * nodes) ** steps)
            power, state = self._transition(nodes), _identity(len(nodes))[:, :1]
            for bit in reversed(f"{steps:b}"):
                state = _times(power, state) if bit == "1" else state
                power = _times(power, power)
            return float(_overflowed(weights @ state[0, 0] ** 2))

    def halting_time(self, nodes: Floats, weights: Floats, level: float) -> float:
        """The first k at which `decay` is under ``level``, or infinity if past `LONGEST_RUN`."""
        early, late = -1, 0
        while not self.decay_at(nodes, weights, late) < level:
            if late >= LONGEST_RUN:
                return math.inf
            early, late = late, min(2 * late + 1, LONGEST_RUN)
        if self.momentum and late <= _LONGEST_SCAN:  # an earlier dip may have been stepped over
            return float(np.argmax(np.append(self.decay(nodes, weights, late)[:-1] < level, True)))
        while late - early > 1:
            middle = (early + late) // 2
            under = self.decay_at(nodes, weights, middle) < level
            early, late = (early, middle) if under else (middle, late)
        return float(late)

    def _batch_variance(self, n: int) -> float:
        return max(1 / self.batch_size - 1 / n, 0) if self.batch_size else 0.0

    def _transition(self, nodes: Floats) -> Floats:
        """A 2 × 2 matrix for each node, which takes (P_k, P_k - P_{k-1}) one step on."""
        pull = self.step * nodes
        carried = self.momentum * (1 - pull * (self.method == "nesterov"))
        return np.array([[1 - pull, carried], [-pull, carried]])


def _identity(count: int) -> Floats:
    return np.broadcast_to(np.eye(2)[:, :, None], (2, 2, count))


def _times(left: Floats, right: Floats) -> Floats:
    return left[:, :1] * right[0] + left[:, 1:] * right[1]


def _orbit(matrix: Floats, start: Floats, count: int) -> Floats:
    states = np.empty((count, *start.shape))
    states[0] = start
    for index in range(1, count):
        states[index] = _times(matrix, states[index - 1])
    return states


def _overflowed(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.inf)


def _volterra(forcing: Floats, weights: Floats, rates: Floats) -> Floats:
    """Solve f_k = forcing_k + Σ_{j<k} V_{k-1-j} f_j, where V_m = weights @ rates**m, in blocks."""
    length = min(math.isqrt(8 * len(forcing)), _LONGEST_BLOCK)
    padded = np.pad(forcing, (0, -len(forcing) % length)).reshape(-1, length)
    memory = np.zeros(len(rates))
    with np.errstate(all="ignore"):
        powers = rates ** np.arange(length)[:, None]
        system = toeplitz(np.append(1, -powers[:-1] @ weights), np.zeros(length))
        for block in padded:
            known = block + powers @ (weights * memory)
            block[:] = solve_triangular(system, known, lower=True, check_finite=False)
            memory = powers[-1] * rates * memory + block[::-1].copy() @ powers
    return _overflowed(padded.ravel()[: len(forcing)])
