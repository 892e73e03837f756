"""The limit of training on spiked least squares (Latourelle-Vigeant, Yu and Fertout, 2021).

A = C^½ Z is n × p, with C = I + Σ sᵢuᵢuᵢᵀ, so the spikes correlate samples. The target is
b = (C^½ - I)y + η, where y = √(n·signal/spikes)·Σ uᵢ and η has variance ``noise``. The formulas
use r = n/p and the eigenvalues λ of AAᵀ/p; the Hessian's are λ/r.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.errors import InputError
from rmtdist.theory.optimizers import LONGEST_RUN, Hessian, Modes, Optimizer
from rmtdist.theory.parameters import Floats, non_negative, numbers, positive, require, single
from rmtdist.theory.spikes import spike_alignment, spike_location

_FEWEST_NODES, _MOST_NODES = 1000, 2**20
_MASS_ERROR = 1e-9
_LONGEST_SGD_RUN = 10**7


class SpikedLeastSquares:
    """What gradient methods do on this model as n and p grow, from x = 0.

    ``method``, ``momentum`` and ``batch_size`` are everywhere as for `rmtdist.forecast`.
    """

    def __init__(
        self,
        n: int,
        p: int,
        *,
        strength: float | Sequence[float] = (),
        signal: float = 1.0,
        noise: float = 1.0,
    ) -> None:
        self.n, self.p = whole_number("n", n), whole_number("p", p)
        s = numbers("strength", strength).ravel()
        self.strengths = require("strength", s, s > -1, "finite and above -1")
        self.signal = single("signal", non_negative("signal", signal))
        self.noise = single("noise", non_negative("noise", noise))
        self._r = r = n / p
        self._edges = (1 - math.sqrt(r)) ** 2, (1 + math.sqrt(r)) ** 2
        self._masses = self.signal / max(len(s), 1) * (np.sqrt(1 + s) - 1) ** 2
        apart = np.abs(s) > math.sqrt(r)
        self._outliers = spike_location(s[apart], ratio=r) / r
        self._outlier_loss = self._masses[apart] * spike_alignment(s[apart], ratio=r) / 2

    @property
    def least_loss(self) -> float:
        """The loss of the least-squares solution, which is 0 unless n > p."""
        r = self._r
        if r <= 1:
            return 0.0
        return (r - 1) * float(self.noise / r + self._masses @ (1 / (r + self.strengths))) / 2

    @property
    def curvatures(self) -> tuple[float, float]:
        """The Hessian's smallest positive eigenvalue and its largest, outliers included."""
        ends = np.append(np.divide(self._edges, self._r), self._outliers)
        return float(ends.min()), float(ends.max())

    def loss(self, steps: int, *, step: float, method: str = "gd", **options: Any) -> Floats:
        """The loss after 0, 1, ..., ``steps`` steps of size ``step``."""
        optimizer, steps = (
            Optimizer.of(method, step, **options),
            whole_number("steps", steps, least=0),
        )
        return optimizer.loss(*self._quadrature(optimizer, steps), steps)

    def loss_terms(
        self, steps: int, *, step: float, method: str = "gd", momentum: float | None = None
    ) -> dict[str, Floats]:
        """`loss` as the sum of its ``"bulk"``, ``"spikes"`` and ``"zero"`` terms. Not for SGD."""
        optimizer = Optimizer.of(method, step, momentum)
        if optimizer.batch_size:
            raise InputError("The noise of SGD mixes the terms of its loss. Use loss().")
        steps = whole_number("steps", steps, least=0)
        nodes, weights, floor = self._quadrature(optimizer, steps)[0]
        cut = len(nodes) - len(self._outliers)
        return {
            "bulk": optimizer.decay(nodes[:cut], weights[:cut], steps),
            "spikes": optimizer.decay(nodes[cut:], weights[cut:], steps),
            "zero": np.full(steps + 1, floor),
        }

    def largest_step(self, method: str = "gd", **options: Any) -> float:
        """Training converges at every smaller step size. A finite matrix needs a margin."""
        optimizer = Optimizer.of(method, 1, **options)
        return optimizer.largest_step(self._quadrature(optimizer, 0)[1])

    def noise_gain(self, *, step: float, batch_size: int) -> float:
        """κ: SGD's loss settles at ``least_loss / (1 - κ)``, and diverges from κ = 1."""
        optimizer = Optimizer.of("sgd", step, batch_size=batch_size)
        return optimizer.noise_gain(self._quadrature(optimizer, 0)[1])

    def fastest(self, method: str = "gd") -> dict[str, float]:
        """The ``step`` and ``momentum`` with the best final rate, for gd or heavy-ball (Polyak)."""
        low, high = self.curvatures
        if low == 0:
            raise InputError("With n = p no step size gives a geometric rate. Use largest_step().")
        if one_of("method", method, ("gd", "heavy-ball")) == "gd":
            return {"step": 2 / (high + low), "momentum": 0.0}
        total, gap = math.sqrt(high) + math.sqrt(low), math.sqrt(high) - math.sqrt(low)
        return {"step": 4 / total**2, "momentum": (gap / total) ** 2}

    def asymptotic_excess(self, steps: ArrayLike, *, step: float) -> Floats:
        """Gradient descent's loss above ``least_loss``, after very many steps.

        It falls as k^(-1/2) if n = p, and else geometrically. Prefer `loss` under 1,000 steps.
        """
        k, step, r = positive("steps", steps), positive_number("step", step), self._r
        (low, high), (bottom, top) = self.curvatures, self._edges
        if step >= 2 / (high + low):
            raise InputError(
                f"The rate holds for step sizes under {2 / (high + low):.6g}; at larger ones the "
                "top eigenvalue is the slowest. Use loss()."
            )
        if low < bottom / r:
            slowest = self._outlier_loss[self._outliers == low].sum()
            return slowest * (1 - step * low) ** (2 * k)
        if any(self.strengths == -math.sqrt(r)):
            raise InputError("The rate differs for a strength of exactly -√(n/p). Use loss().")
        weight = self._weight(np.array([bottom]))[0] / math.sqrt(2 * math.pi)
        if r == 1:
            return weight / (2 * np.sqrt(step * k))
        scale = weight * math.sqrt(r * (top - bottom)) / (16 * bottom)
        return scale * (1 - step * low) ** (2 * k + 1.5) / (step * k) ** 1.5

    def halting_time(self, tol: float, *, step: float, method: str = "gd", **options: Any) -> float:
        """The first step at which the loss is less than ``tol`` above ``least_loss``.

        It is infinite if that takes over 10¹⁰ steps (10⁷ for SGD), or never happens.
        """
        optimizer, tol = Optimizer.of(method, step, **options), positive_number("tol", tol)
        if optimizer.batch_size:
            return self._sgd_halting_time(optimizer, tol)
        horizon = 1000.0
        while True:
            (nodes, weights, _), hessian = self._quadrature(optimizer, horizon)
            if step >= optimizer.largest_step(hessian):
                return math.inf
            time = optimizer.halting_time(nodes, weights, tol)
            if time <= horizon or time > LONGEST_RUN:
                return time
            horizon = 4 * time

    def _sgd_halting_time(self, optimizer: Optimizer, tol: float) -> float:
        gain, steps = optimizer.noise_gain(self._quadrature(optimizer, 0)[1]), 1000
        while gain < 1 and self.least_loss * gain < tol * (1 - gain) and steps <= _LONGEST_SGD_RUN:
            excess = optimizer.loss(*self._quadrature(optimizer, steps), steps) - self.least_loss
            if (excess < tol).any():
                return float(np.argmax(excess < tol))
            steps *= 10
        return math.inf

    def _weight(self, eigenvalues: Floats) -> Floats:
        """How much more of b than of white noise lies along the bulk's eigenvectors."""
        r, s = self._r, self.strengths[:, None]
        return self.noise + self._masses @ (r * (1 + s) / ((1 + s) * (s + r) - s * eigenvalues))

    def _quadrature(self, optimizer: Optimizer, steps: float) -> tuple[Modes, Hessian]:
        """The midpoint rule in the bulk's angle, which has no singularity at the edges."""
        r, start = self._r, (self.noise + self._masses.sum()) / 2
        count = max(_FEWEST_NODES, 10 * math.sqrt(steps / (1 - optimizer.momentum)))
        while True:
            count = min(int(count), _MOST_NODES)
            angles = (np.arange(count) + 0.5) * np.pi / count
            bulk = self._edges[0] + 4 * math.sqrt(r) * np.sin(angles / 2) ** 2
            shares = 2 * np.sin(angles) ** 2 / (count * bulk)
            weights = np.append(shares * self._weight(bulk) / 2, self._outlier_loss)
            # It converges slowly for n near p, or a spike near the threshold.
            error = abs(weights.sum() + self.least_loss - start)
            if error <= _MASS_ERROR * start or count == _MOST_NODES:
                break
            count *= 2
        nodes = np.append(bulk / r, self._outliers)
        counts = np.append(self.n * shares, np.ones(len(self._outliers)))
        hessian = Hessian(self.curvatures[1], nodes, counts, self.n)
        return Modes(nodes, weights, self.least_loss), hessian
