"""What every distribution shares: SciPy's method names, without importing scipy.stats."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.parameters import Complexes, Floats, fraction, numbers
from rmtdist.theory.roots import increasing_root


class Law(ABC):
    """A density on disjoint intervals, with at most one atom, which lies below them.

    Methods take a number or an array and return the same shape. NaN gives NaN.
    """

    intervals: Floats
    """One row ``(lower edge, upper edge)`` for each piece of the density, in order."""
    atom_location: float = 0.0
    _levels: Floats  # the CDF at the start of each interval, then 1

    @abstractmethod
    def mean(self) -> float: ...

    @abstractmethod
    def var(self) -> float: ...

    @abstractmethod
    def _density(self, x: Floats) -> Floats:
        """The density at a vector of points strictly inside the intervals."""

    @abstractmethod
    def _cumulative(self, x: Floats) -> Floats:
        """The CDF, atom included, at a vector of points strictly inside the intervals."""

    @property
    def atom(self) -> float:
        """The mass at ``atom_location``. It is in ``cdf`` and ``rvs``, and not in ``pdf``."""
        return float(self._levels[0])

    @property
    def edges(self) -> tuple[float, float]:
        """The outer ends of the density, leaving out the atom."""
        return float(self.intervals[0, 0]), float(self.intervals[-1, 1])

    def support(self) -> tuple[float, float]:
        """The smallest interval that holds all the mass, atom included."""
        lower, upper = self.edges
        return (self.atom_location if self.atom else lower), upper

    def std(self) -> float:
        return self.var() ** 0.5

    def pdf(self, x: ArrayLike) -> Floats:
        """The density, whose integral is ``1 - atom``. It is 0 on the edges themselves."""
        x = numbers("x", x)
        inside, _ = self._locate(x)
        density = np.where(np.isnan(x), np.nan, 0.0)
        density[inside] = self._density(x[inside])
        return density[()]

    def cdf(self, x: ArrayLike) -> Floats:
        """The mass at or below ``x``."""
        x = numbers("x", x)
        inside, passed = self._locate(x)
        mass = np.where(x < self.support()[0], 0.0, self._levels[passed])
        mass[inside] = np.clip(self._cumulative(x[inside]), self.atom, 1)
        return np.where(np.isnan(x), np.nan, mass)[()]

    def sf(self, x: ArrayLike) -> Floats:
        """The mass above ``x``."""
        return 1 - self.cdf(x)

    def ppf(self, q: ArrayLike) -> Floats:
        """The smallest ``x`` in the support with ``cdf(x) >= q``."""
        q = numbers("q", q)
        fraction("q", q[~np.isnan(q)])
        lowest, highest = self.support()
        x = np.select([q <= self.atom, q == 1], [lowest, highest], np.nan)
        inside = (q > self.atom) & (q < 1)
        low, high = self.intervals[np.searchsorted(self._levels, q[inside]) - 1].T
        x[inside] = increasing_root(lambda x, q: self.cdf(x) - q, low, high, q[inside])
        return x[()]

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: int | np.random.Generator | None = None,
    ) -> Floats:
        """Independent draws. The eigenvalues of one matrix are spread more evenly than these."""
        return self.ppf(np.random.default_rng(random_state).random(size))

    def _locate(self, x: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point is strictly inside an interval, and how many end at or below it."""
        passed = np.searchsorted(self.intervals[:, 1], x, side="right")
        return np.asarray(np.searchsorted(self.intervals[:, 0], x) > passed), passed


class SpectralLaw(Law):
    """The limit of the eigenvalue histogram of a random matrix."""

    @abstractmethod
    def _stieltjes(self, z: Complexes) -> Complexes:
        """The transform at a vector of finite points on or above the real axis."""

    def stieltjes(self, z: ArrayLike) -> Complexes:
        """``m(z) = ∫ dF(x)/(x - z)``. At a real ``z`` it is the limit from above."""
        z = np.asarray(z, dtype=np.complex128)
        if self.support()[0] == self.atom_location and (z == self.atom_location).any():
            raise InputError(
                f"The Stieltjes transform is infinite at {self.atom_location:g}, where the "
                "eigenvalues pile up. Move z off that point."
            )
        m = np.where(np.isnan(z), np.nan, 0j)
        known = np.isfinite(z)
        m[known] = self._stieltjes(z[known].real + 1j * np.abs(z[known].imag))
        return np.where(z.imag < 0, m.conj(), m)[()]
