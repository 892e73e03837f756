"""The sample spectrum for any population covariance (Silverstein and Choi)."""

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.law import SpectralLaw
from rmtdist.theory.parameters import Complexes, Floats, non_negative, positive, single
from rmtdist.theory.pole_map import critical_points, in_blocks, pole_sums, preimage


class GeneralCovariance(SpectralLaw):
    """Eigenvalues of ``XᵀX/n`` when the rows of X have a covariance with known eigenvalues.

    ``population`` lists those eigenvalues (for independent columns, their variances),
    ``weights`` says how often each occurs, and ``ratio`` is ``c = p/n``. All is computed from
    ``Z(u) = u + c·u·Σ w·t/(u - t)`` over the values t and weights w, with no smoothing.
    """

    def __init__(
        self, population: ArrayLike, ratio: float, weights: ArrayLike | None = None
    ) -> None:
        self.ratio = c = single("ratio", positive("ratio", ratio))
        self.population, self.weights = _merged(population, weights)
        # Work in units of the mean, so that tiny or huge units cannot overflow.
        self._unit = float(self.weights @ self.population)
        self._poles = self.population / self._unit
        self._residues = c * self.weights * self._poles**2
        self._critical = critical_points(self._poles, self._residues)
        edges = self._map(self._critical.ravel().astype(complex))[0].real
        self.intervals = self._unit * np.maximum.accumulate(edges.clip(0)).reshape(-1, 2)
        if c == 1:
            self.intervals[0, 0] = 0
        # A gap splits the sample eigenvalues exactly as it splits the population's.
        below = np.cumsum(self.weights)[np.searchsorted(self._poles, self._critical[1:, 0]) - 1]
        self._levels = np.concatenate([[max(0, 1 - 1 / c)], below, [1]])

    def mean(self) -> float:
        return self._unit

    def var(self) -> float:
        return float(self.weights @ (self._poles - 1) ** 2 + self.ratio) * self._unit**2

    def outlier_location(self, eigenvalue: ArrayLike) -> Floats:
        """Where one more population eigenvalue τ lands: ``Z(τ)``, or NaN if the bulk hides it."""
        _, image, _ = self._outlier(eigenvalue)
        return (self._unit * image)[()]

    def outlier_alignment(self, eigenvalue: ArrayLike) -> Floats:
        """Squared cosine of its sample and true eigenvectors: ``τ·Z′(τ)/Z(τ)``, or 0 if hidden."""
        tau, image, slope = self._outlier(eigenvalue)
        return np.nan_to_num(tau * slope / image)[()]

    def _outlier(self, eigenvalue: ArrayLike) -> tuple[Floats, Floats, Floats]:
        tau = positive("eigenvalue", eigenvalue) / self._unit
        apart = np.asarray(np.searchsorted(self._critical.ravel(), tau) % 2 == 0)
        image, slope = np.full(tau.shape, np.nan), np.full(tau.shape, np.nan)
        values, slopes, _ = self._map(np.asarray(tau, np.complex128)[apart])
        image[apart], slope[apart] = values.real, slopes.real
        return tau, image, slope

    def _map(self, u: Complexes) -> tuple[Complexes, Complexes, Floats]:
        # Written as u·(1 - c + c·u·Σ w/(u - t)), which stays accurate near u = 0.
        c = self.ratio
        first, second = pole_sums(u, self._poles, self.weights)
        linear, rest = (1 - c) * u, c * u * u * first
        slope = 1 - c + c * u * (2 * first - u * second)
        return linear + rest, slope, np.abs(linear) + np.abs(rest) + np.abs(u * slope)

    def _preimage(self, z: Floats | Complexes) -> Complexes:
        target = z.astype(complex) / self._unit
        start = target - self.ratio + 1j * np.sqrt(self._residues.sum())
        return preimage(target, self._map, start)

    def _density(self, x: Floats) -> Floats:
        return (-1 / self._preimage(x)).imag / (np.pi * self.ratio * self._unit)

    def _cumulative(self, x: Floats) -> Floats:
        def mean_angle(u: Complexes) -> Floats:
            return np.arctan2(u.imag[:, None], u.real[:, None] - self._poles) @ self.weights

        u, c = self._preimage(x), self.ratio
        angles = (1 - c) * np.angle(u) + c * in_blocks(mean_angle, u, len(self._poles))
        return 1 - ((x / self._unit / u).imag + angles) / (np.pi * c)

    def _stieltjes(self, z: Complexes) -> Complexes:
        z = np.where(z == 0, 1e-30j * self.population[0], z)  # u/z below is 0/0 at the origin
        u = self._preimage(z)
        return -u / z * pole_sums(u, self._poles, self.weights)[0]


def _merged(population: ArrayLike, weights: ArrayLike | None) -> tuple[Floats, Floats]:
    """The distinct values in order, with weights that sum to 1."""
    values = np.atleast_1d(positive("population", population))
    if values.ndim != 1 or not values.size:
        raise InputError(
            f"population must list the covariance's eigenvalues, but has shape {values.shape}. "
            "For a covariance matrix, pass numpy.linalg.eigvalsh(matrix)."
        )
    counts = np.ones_like(values) if weights is None else non_negative("weights", weights)
    if counts.shape != values.shape or not counts.any():
        raise InputError(
            f"weights must hold one number for each of the {values.size} population values, "
            "and not all of them 0. Leave it out for equal weights."
        )
    distinct, index = np.unique(values[counts > 0], return_inverse=True)
    return distinct, np.bincount(index, counts[counts > 0]) / counts.sum()
