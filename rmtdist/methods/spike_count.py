"""How many eigenvalues stand out of noise whose columns are independent but differ in scale.

Each spike is taken out before the next is tested, so a huge one cannot hide weak ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rmtdist.errors import InputError
from rmtdist.theory import GeneralCovariance

MOST_SPIKES = 100
SMALLEST_VARIANCE = 1e-300  # below it, squares underflow
_TRACY_WIDOM_999 = 3.272  # noise passes the threshold once in a thousand tables
_LEAST_FREEDOM = 0.05  # a column that a spike all but fills says little about its noise
_ROUNDING = 1e-11  # a residual under this share of a column's variance is not measurable
_LAW_RESOLUTION = 0.01


@dataclass(frozen=True)
class Components:
    """The eigenpairs of YᵀY, for centred and scaled columns Y, none of them constant."""

    values: np.ndarray
    """The largest min(n - 1, p), largest first."""
    energy: np.ndarray
    """The squared norm of each column."""
    vectors: Callable[[int], Iterator[np.ndarray]]
    """Yields up to this many eigenvectors, and does no work before the first is asked for."""


@dataclass(frozen=True)
class Bulk:
    """A spectrum with ``spikes`` components taken out, and the noise that would explain the rest.

    Eigenvalues and variances have the divisor n - 1 of the whole table.
    """

    spectrum: np.ndarray
    spikes: int
    variances: np.ndarray
    freedom: int
    """The degrees of freedom left to each column, n - 1 - spikes."""
    threshold: float
    exhausted: bool = False
    """Whether counting ended at its cap, or with no noise left, and not at the threshold."""

    @property
    def ratio(self) -> float:
        return (len(self.variances) - self.spikes) / self.freedom

    @property
    def noise(self) -> np.ndarray:
        """Each column's deviation about the spikes, on its own degrees of freedom."""
        return np.sqrt(self.variances * (self.freedom + self.spikes) / self.freedom)

    @property
    def width(self) -> float:
        """The spread of the remaining eigenvalues over that of independent noise."""
        rest = self.spectrum[self.spikes :]
        if len(rest) < 2 or rest.sum() <= _ROUNDING * self.spectrum.sum():
            return np.nan
        return self.width_of(rest.var() / rest.mean() ** 2, len(rest))

    def width_of(self, spread: float, count: int) -> float:
        """The same for ``count`` eigenvalues whose variance is ``spread`` squared means."""
        t = self.variances
        concentration = (t @ t) / t.sum() ** 2 * len(t) / (len(t) - self.spikes)
        expected = count * (1 / self.freedom + concentration) - 1
        return float(np.sqrt(spread / expected))

    def law(self) -> GeneralCovariance:
        # Variances within a percent are pooled, so that a million columns cost no more than a few.
        steps = np.rint(np.log(self.variances) / _LAW_RESOLUTION).astype(np.intp)
        steps -= steps.min()
        counts, totals = np.bincount(steps), np.bincount(steps, self.variances)
        used = counts > 0
        return GeneralCovariance(totals[used] / counts[used], self.ratio, counts[used])


def spike_cap(n: int, p: int) -> int:
    return min(MOST_SPIKES, min(n - 1, p) // 2)


def whole_bulk(components: Components, n: int) -> Bulk:
    """The spectrum read as noise alone."""
    variances = components.energy / (n - 1)
    threshold = noise_threshold(variances, n - 1, 0)
    return Bulk(components.values / (n - 1), 0, variances, n - 1, threshold)


def count_spikes(components: Components, n: int) -> Bulk:
    """Take out components until the next one is within the reach of noise."""
    bulk = whole_bulk(components, n)
    spectrum, total = bulk.spectrum, bulk.variances
    residual, freedom = total.copy(), np.ones_like(total)
    cap = spike_cap(n, len(total))
    vectors = components.vectors(cap)
    for k in range(1, cap + 1):
        if spectrum[k - 1] <= bulk.threshold:
            return bulk
        share = next(vectors) ** 2
        residual -= spectrum[k - 1] * share
        freedom -= share
        variances = np.maximum(residual / np.maximum(freedom, _LEAST_FREEDOM), _ROUNDING * total)
        bulk = Bulk(spectrum, k, variances, n - 1 - k, noise_threshold(variances, n - 1 - k, k))
        if residual.sum() <= _ROUNDING * total.sum():
            break
    return replace(bulk, exhausted=True)


def noise_threshold(variances: np.ndarray, freedom: int, spikes: int) -> float:
    """The upper edge of the general-covariance law, plus its Tracy-Widom allowance (El Karoui).

    With a = (p - k)/(pN), the edge is ``u + a·u·Σ t/(u - t)`` where ``a·Σ t²/(u - t)² = 1``.
    """
    t = variances
    a = (len(t) - spikes) / (len(t) * freedom)
    # Both starts lie left of the root, from where Newton's method on the sum's inverse square
    # root, which is concave, climbs without overshooting.
    u = max(t.max() * (1 + np.sqrt(a)), t.mean() * (1 + np.sqrt(a * len(t))))
    while True:
        inverse = 1 / (u - t)
        squares = (t * inverse) ** 2
        second, third = a * squares.sum(), a * (squares @ inverse)
        step = second * (np.sqrt(second) - 1) / third
        if not step > 1e-8 * (u - t.max()):
            break
        u += step
    fluctuation = np.cbrt(third * u) * u * freedom ** (-2 / 3)
    return float(u + a * u * (t @ inverse) + _TRACY_WIDOM_999 * fluctuation)


def sparse_floor(reach: np.ndarray, n: int) -> np.ndarray:
    """The least divisor for columns with these largest sizes.

    Dividing a nearly empty column by its deviation would blow its few entries up into spikes.
    """
    return reach / max(np.sqrt(2 * np.log(n)) + 1, np.sqrt(n) / 3)


def varying_columns(variance: np.ndarray) -> np.ndarray:
    columns = np.flatnonzero(variance > SMALLEST_VARIANCE)
    if not columns.size:
        raise InputError(
            "Every column is constant, so there is no spectrum. Check that these are the right "
            "data, and that the rows are the samples."
        )
    return columns
