"""SGD on given rows: where it is stable, and how far its equation for many even features holds."""

from typing import NamedTuple

import numpy as np

from rmtdist.theory.optimizers import Hessian, Optimizer
from rmtdist.theory.roots import root_below

_DOUBT = 0.1  # the most that what the equation leaves out may move the level at which SGD settles


class StepLimits(NamedTuple):
    trusted: float
    """Under it the forecast holds."""
    safe: float
    """Under it the run converges."""
    largest: float
    """Over it the run diverges."""


class RowSizes(NamedTuple):
    """The rows' squared lengths."""

    mean: float
    longest: float
    unevenness: float
    """Their mean square over their squared mean."""
    excess: float
    """How many times as noisy as the equation assumes the batches may be."""

    @classmethod
    def of(cls, sizes: np.ndarray, targets: np.ndarray) -> RowSizes:
        shares = sizes / (sizes.mean() or 1)
        excess = unevenness = max(float(np.mean(shares**2)), 1)
        if targets.any():  # a row adds noise as its squared length times its squared residual
            excess = max(excess, np.average(shares, weights=targets**2))
        return cls(float(sizes.mean()), float(sizes.max()), unevenness, float(excess))

    def limits(self, optimizer: Optimizer, hessian: Hessian) -> StepLimits:
        """For the mean loss. ``safe`` and ``largest`` are bounds, which assume nothing of the rows.

        A step acts on the error's second moment Σ as (1 - s)·(I - γH)^⊗2 + s·mean (I - γaaᵀ)^⊗2,
        a symmetric map. It grows Σ once its Rayleigh quotient reaches 1: at Σ = I, or at the best
        Σ that commutes with H, where Jensen's inequality leaves only H's eigenvalues.
        """
        top, nodes, counts, n = hessian
        size = min(optimizer.batch_size or n, n)
        s, edge = (n - size) / (size * max(n - 1, 1)), 2 / top
        safe = 2 / (s * self.longest + (1 - s) * top)  # expected smoothness (Gower et al., 2019)
        at_identity = s * self.unevenness * self.mean + (1 - s) * counts @ nodes**2 / self.mean

        def growth(step: float) -> float:
            return float(s * step * counts @ (nodes / (2 - (1 - s) * step * nodes))) - 1

        def doubt(step: float) -> float:
            # The equation also leaves out each eigenvector's effect on its own noise.
            gain, own = optimizer.with_step(step).noise_gain(hessian), s * step / (edge - step)
            return 1 - gain - (1 + _DOUBT) * (1 - gain * self.excess - own**2)

        largest = min(root_below(growth, edge), float(2 / at_identity))
        safe = min(safe, largest)
        return StepLimits(root_below(doubt, safe), safe, largest)
