"""Each row's leverage under kernel ridge regression, when the kernel is known by its products.

Leaving row i out divides its residual by ``uᵢ = alpha·(K + alpha)⁻¹ᵢᵢ``, which is 1 less its
leverage. The few most isolated rows have tiny u and much of the error, so the mean will not do.
Nyström's approximation says how u varies from row to row. Random probes, which ride along with the
targets in the solver, set its level within strata of about equally isolated rows.
"""

import numpy as np

from rmtdist.solvers.nystrom import Nystrom

_FIRST_STRATUM, _GROWTH, _FEWEST_FULL_STRATA = 4, 1.5, 8
_ROWS_PER_ISOLATED_ROW = 32
_LARGEST_LEVEL = 3
_NEWTON_STEPS = 6


class Leverages:
    def __init__(
        self, nystrom: Nystrom, alphas: np.ndarray, probes: int, rng: np.random.Generator
    ) -> None:
        least, likely = nystrom.variances(np.append(alphas, 0))
        n, self._modelled = least.shape[1], nystrom.definite
        ranks = np.argsort(np.argsort(-likely[-1], kind="stable"))
        likely -= least
        self._variances = dict(zip(alphas, zip(least, likely, strict=True), strict=False))
        first = _FIRST_STRATUM if self._modelled else n
        sizes = np.minimum(first * _GROWTH ** np.arange(60), n / _FEWEST_FULL_STRATA)
        strata = np.searchsorted(sizes.cumsum(), ranks, "right")
        self._strata = np.unique(strata, return_inverse=True)[1]
        # Rows that share a probe blur each other, so the most isolated share theirs with few.
        edges = np.geomspace(n / _ROWS_PER_ISOLATED_ROW, n, probes)
        owners = np.searchsorted(edges, ranks) == np.arange(probes)[:, None]
        self.probes = rng.choice([-1.0, 1.0], n) * owners
        """Rows of signs, which between them cover each sample once."""
        # Centring alone moves what a probe sees by more than a large penalty's whole leverage.
        centred = self.probes - nystrom.centered * self.probes.mean(axis=1, keepdims=True)
        self._weights = (1 - nystrom.centered / n) / (self.probes * centred).sum(axis=0)

    def unspent(self, alpha: float, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """u, from the probes' solutions at this penalty and the solver's residuals for them."""
        seen = alpha * self._weights * (self.probes * values).sum(axis=0)
        # The solver's residual r stands for about u·r more of alpha times the solution.
        seen *= 1 + self._means((self.probes * residuals).sum(axis=0))[self._strata]
        means = self._means(seen)
        if not self._modelled:
            return means[self._strata]
        # u is a divisor, so a mean that is lost in its own noise must not count as 0.
        noise = self._means((seen - means[self._strata]) ** 2) / np.bincount(self._strata)
        return self._fitted(alpha, np.sqrt(means.clip(1e-100) ** 2 + noise))

    def _fitted(self, alpha: float, means: np.ndarray) -> np.ndarray:
        """Scale each stratum's variances above their lower bound, until u has these means."""
        least, more = (each.clip(0) / np.float64(alpha) for each in self._variances[alpha])
        levels = np.zeros(len(means))
        for _ in range(_NEWTON_STEPS):  # on the reciprocal of the mean, which is nearly linear
            unspent = 1 / (1 + least + levels[self._strata] * more)
            now, slopes = self._means(unspent), self._means(unspent**2 * more).clip(1e-100)
            levels = (levels + now * (now / means - 1) / slopes).clip(0, _LARGEST_LEVEL)
        return unspent

    def _means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._strata, values) / np.bincount(self._strata)
