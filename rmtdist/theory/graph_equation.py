"""The resolvent of symmetric noise whose entries have variance ``aᵢaⱼ(1 - qᵢqⱼ)/n``.

With ``b = aq`` and ⟨·⟩ the mean over nodes, the diagonal of ``(z - noise)⁻¹`` tends to

    rᵢ = 1/(z - aᵢu + bᵢw),   u = ⟨ar⟩,   w = ⟨br⟩.

Iterating this slows without bound at the edge of the bulk. So the real solution beyond the edge
is traced by a parameter, and the complex one is followed down to the axis by Newton's method.
"""

import math
from typing import NamedTuple

import numpy as np

from rmtdist.errors import ComputationError
from rmtdist.theory.parameters import Complexes, Floats

_LOWEST = 1e-13  # the height, in edges, that stands for the real axis
_MAX_STAGES = 500


class RealSolution(NamedTuple):
    x: float
    w: float
    r: Floats


class NoiseEquation:
    """The equation for groups of like nodes, with ``0 < q < 1`` and ``shares`` that sum to 1."""

    def __init__(self, a: Floats, q: Floats, shares: Floats) -> None:
        self.a, self.b, self.q, self.shares = a, a * q, q, shares
        self.linear = shares * np.array([a, self.b])
        self.quadratic = shares * np.array([a * a, a * self.b, self.b * self.b])
        self._q_range = float(q.min()), float(q.max())
        self.edge_depth = self._find_edge()
        self.edge = self.real_solution(self.edge_depth)

    def real_solution(self, depth: float) -> RealSolution:
        """The solution with ``max(x·r) = 1 + exp(depth)``: x falls from ∞ until ``edge_depth``."""
        from scipy.optimize import brentq  # slow to import

        excess = math.exp(depth)

        def shape(kappa: float) -> tuple[Floats, float]:
            """``x·r`` and ``u/x`` for a trial ``κ = w/u``, free of poles whatever κ is."""
            pull = self.a - kappa * self.b
            most = pull.max()
            return (1 + excess) / (1 + excess / most * (most - pull)), excess / (1 + excess) / most

        def mismatch(kappa: float) -> float:
            return float(((self.q - kappa) * shape(kappa)[0]) @ self.linear[0])

        low, high = self._q_range
        kappa = brentq(mismatch, low, high, xtol=1e-15 * low, maxiter=500) if low < high else low
        scaled, slope = shape(kappa)
        x = math.sqrt(self.linear[0] @ scaled / slope)
        return RealSolution(x, kappa * slope * x, scaled / x)

    def _find_edge(self) -> float:
        """The depth at which the iteration turns unstable: its derivative has eigenvalue 1."""
        from scipy.optimize import brentq

        def log_growth(depth: float) -> float:
            aa, ab, bb = self.quadratic @ self.real_solution(depth).r ** 2
            half = (aa - bb) / 2
            return math.log(half + math.sqrt(half * half + max(aa * bb - ab * ab, 0)))

        # The eigenvalue is at most exp(depth), so the root is not below 0.
        low, high = -0.5, 2.0
        while log_growth(high) < 0:
            low, high = high, 2 * high
        return float(brentq(log_growth, low, high, xtol=1e-10))

    def resolvent(self, z: Complexes) -> Complexes:
        """``r`` at points on or above the real axis, a row for each.

        Only one solution has every ``Im r < 0``, so a stage that ends on such a point is right.
        Each stage lowers the height by a factor, more boldly after every success.
        """
        goal = np.maximum(z.imag, _LOWEST * self.edge.x)
        height = np.maximum(goal, 4 * self.edge.x)
        sums = self.linear.sum(axis=1)[:, None] / (z.real + 1j * height)
        stride = np.ones(len(z))
        i = np.arange(len(z))
        for _ in range(_MAX_STAGES):
            if not i.size:
                return self._diagonal(z.real + 1j * goal, sums)
            lower = np.maximum(height[i] * np.exp(-stride[i]), goal[i])
            trial, good = self._newton(z.real[i] + 1j * lower, sums[:, i])
            sums[:, i[good]], height[i[good]] = trial[:, good], lower[good]
            stride[i] *= np.where(good, 2, 0.25)
            i = i[~good | (lower > goal[i])]
        raise ComputationError(
            "The graph's limit law could not be evaluated to full precision. Check that the "
            "weights and scales are not many orders of magnitude apart."
        )

    def _diagonal(self, z: Complexes, sums: Complexes) -> Complexes:
        return 1 / (z[:, None] - sums.T @ np.array([self.a, -self.b]))

    def _newton(self, z: Complexes, sums: Complexes) -> tuple[Complexes, np.ndarray]:
        """A few steps on ``(u, w)``, and whether they reached the true solution."""
        for _ in range(6):
            r = self._diagonal(z, sums)
            miss = self.linear @ r.T - sums
            aa, ab, bb = self.quadratic @ (r * r).T
            step = np.array([(1 + bb) * miss[0] - ab * miss[1], ab * miss[0] + (1 - aa) * miss[1]])
            step /= (1 - aa) * (1 + bb) + ab * ab
            sums = sums + step
            settled = np.abs(step).sum(axis=0) <= 1e-7 * np.abs(sums).sum(axis=0)
            if settled.all():
                break
        # Im(u - q·w) is linear in q, so the two extreme weights vouch for every node.
        u, w = sums.imag
        return sums, settled & (u <= self._q_range[0] * w) & (u <= self._q_range[1] * w)
