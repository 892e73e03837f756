"""Robust estimators of scatter when p and n are both large.

Samples are ``x = √τ·z``, where z has covariance C and the textures τ make the tails heavy. With
``q = xᴴĈ⁻¹x/p`` and ``ratio`` c = p/n, the estimators solve

================= =========================================================
Maronna           ``Ĉ = mean(u(q)·xxᴴ)``, with ``u(q) = (1 + α)/(α + q)``
regularised Tyler ``Ĉ = (1 - ρ)·mean(xxᴴ/q) + ρI``, where ρ is ``shrinkage``
================= =========================================================
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import ComputationError, InputError
from rmtdist.theory.parameters import Floats, fraction, non_negative, positive, rate, single
from rmtdist.theory.roots import positive_root

_MOST_STEPS = 10_000


@dataclass(frozen=True)
class Maronna:
    """The weights of Maronna's estimator (Couillet, Pascal and Silverstein).

    The estimator is close to ``mean(v(τγ)·xxᴴ)``, a weighted sample covariance.
    """

    ratio: float
    alpha: float = 0.2

    def __post_init__(self) -> None:
        c = single("ratio", positive("ratio", self.ratio))
        if c * (1 + single("alpha", positive("alpha", self.alpha))) >= 1:
            raise InputError(
                f"Maronna's estimator needs (1 + alpha)·p/n under 1, and it is "
                f"{c * (1 + self.alpha):.3g}. Lower alpha, or use the regularised Tyler estimator."
            )

    def weight(self, distance: ArrayLike) -> Floats:
        """``u(q)``, for a sample's distance q from an estimate that includes it."""
        return (1 + self.alpha) / (self.alpha + np.asarray(distance))

    def left_out(self, distance: ArrayLike) -> Floats:
        """``g(q) = q/(1 - c·q·u(q))``: its distance from the others, which estimates τγ."""
        q = np.asarray(distance)
        return q / (1 - self.ratio * self.weight(q) * q)

    def equivalent_weight(self, left_out: ArrayLike) -> Floats:
        """``v(y) = u(g⁻¹(y))``."""
        return self.weight(self._included(non_negative("left_out", left_out)))

    def gamma(self, textures: ArrayLike) -> float:
        """The γ at which ``q·u(q)`` averages 1 over these textures. C plays no part."""
        tau = positive("textures", textures)

        def excess(gamma: float) -> float:
            distance = self._included(gamma * tau / tau.mean())
            return np.mean(distance * self.weight(distance)) - 1

        return positive_root(excess) / tau.mean()

    def outlier_weights(self, clean: ArrayLike, outlying: ArrayLike, *, share: float) -> Floats:
        """The weights of clean rows and of a ``share`` of outliers, each Gaussian with its own
        covariance matrix, C and D (Morales-Jimenez, Couillet and McKay).

        Rare outliers weigh less only if ``tr(DC⁻¹)/p > 1``. Smaller ones weigh more.
        """
        from scipy.linalg import eigvalsh

        epsilon = single("share", fraction("share", share))
        try:
            relative = eigvalsh(outlying, clean)
        except ValueError as error:
            raise InputError(f"Give two covariance matrices of one size ({error}).") from None
        spectra, gammas = np.array([np.ones_like(relative), relative]), np.ones(2)
        for _ in range(_MOST_STEPS):
            v = self.equivalent_weight(gammas)
            mixture = (
                np.array([1 - epsilon, epsilon]) * v / (1 + self.ratio * gammas * v)
            ) @ spectra
            gammas, before = (spectra / mixture).mean(axis=1), gammas
            if np.allclose(gammas, before, rtol=1e-11, atol=0):
                return self.equivalent_weight(gammas)
        raise ComputationError("The outliers' weights did not settle. Raise alpha.")

    def _included(self, left_out: Floats) -> Floats:
        b = left_out * (1 - self.ratio * (1 + self.alpha)) - self.alpha
        return (b + np.sqrt(b * b + 4 * self.alpha * left_out)) / 2


class RegularizedTyler:
    """The limits of the regularised Tyler estimator, for a population ``covariance`` matrix.

    The estimator is close to ``gain·mean(zzᴴ) + ρI``, whatever the tails (Couillet and McKay).
    """

    def __init__(self, covariance: ArrayLike, *, ratio: float, shrinkage: float) -> None:
        matrix = np.asarray(covariance)
        square = matrix.shape == 2 * matrix.shape[:1] and matrix.ndim and matrix.size
        if not (square and abs(matrix - matrix.conj().T).max() <= 1e-6 * abs(matrix).max()):
            raise InputError("covariance must be a symmetric matrix. For eigenvalues, use np.diag.")
        self._values, self._vectors = np.linalg.eigh(matrix)
        values = positive("The covariance's eigenvalues", self._values)
        c, rho = single("ratio", positive("ratio", ratio)), shrinkage
        slack = tyler_slack(ratio=c, shrinkage=rho)
        self.gamma = positive_root(lambda g: 1 - np.mean(values / (g * rho + (1 - rho) * values)))
        self.gain = (1 - rho) / (self.gamma * slack)
        self._inverse = 1 / (rho + (1 - rho) * values / self.gamma)
        self._calm = 1 - c * np.mean(((1 - rho) / self.gamma * values * self._inverse) ** 2)

    def portfolio_risk(self) -> float:
        """The variance ``hᵀCh`` of the minimum-variance portfolio (Yang, Couillet and McKay)."""
        spread, reach = self._forms(np.ones(len(self._values)))
        return spread / reach**2

    def detector_variance(self, direction: ArrayLike) -> float:
        """The mean of ``pT²`` on noise, for the detector of a known direction.

        See `false_alarm_rate` (Couillet, Kammoun and Pascal).
        """
        spread, reach = self._forms(np.asarray(direction))
        return spread / (self.gamma * reach)

    def _forms(self, vector: np.ndarray) -> tuple[float, float]:
        """The limits of ``sᴴĈ⁻¹CĈ⁻¹s`` and ``sᴴĈ⁻¹s``."""
        parts = abs(vector.conj() @ self._vectors) ** 2 * self._inverse
        return float(parts @ (self._values * self._inverse) / self._calm), float(parts.sum())


class BestShrinkage(NamedTuple):
    shrinkage: float
    """ρ."""
    identity_share: float
    """The identity's part of the estimate's trace."""
    loss: float
    """``‖Ĉ - C‖²/p`` in the Frobenius norm, with both scaled to trace p."""


def best_tyler_shrinkage(population: ArrayLike, *, ratio: float) -> BestShrinkage:
    """The shrinkage of least Frobenius loss, for a population with these eigenvalues."""
    values, c = positive("population", population), single("ratio", positive("ratio", ratio))
    values = values / values.mean()
    spread = float(values.var())
    share = c / (c + spread)
    if share > 1 - 1e-12:
        return BestShrinkage(1.0, 1.0, share * spread)
    # With a = γρ/(1 - ρ), the equation for γ reads 1 - ρ = mean(λ/(λ + a)), and the identity's
    # part over the data's is ρ/gain = a·(1 - c·(1 - ρ)).
    a = positive_root(lambda a: a * (1 - c * np.mean(values / (values + a))) - share / (1 - share))
    return BestShrinkage(float(np.mean(a / (values + a))), share, share * spread)


def tyler_slack(*, ratio: float, shrinkage: float) -> float:
    """``1 - (1 - ρ)c``: one less each sample's leverage, which must be positive."""
    slack = 1 - (1 - single("shrinkage", rate("shrinkage", shrinkage))) * ratio
    if slack <= 0:
        raise InputError(
            f"With {ratio:.3g} features a sample, the regularised Tyler estimator exists only for "
            f"a shrinkage above {1 - 1 / ratio:.4g}; got {shrinkage:g}."
        )
    return slack


def false_alarm_rate(
    statistic: ArrayLike, *, n_features: int, variance: float, is_complex: bool = False
) -> Floats:
    """The chance that noise exceeds ``T² = |yᴴĈ⁻¹s|²/(yᴴĈ⁻¹y·sᴴĈ⁻¹s)``, if pT² has this mean.

    T² is taken as Beta(a, a·(p/V - 1)), with a = ½ or for complex data 1. That is exact for a
    known covariance, and tends to the limit law ``exp(-pT²/V)`` of complex data.
    """
    from scipy.special import betaincc  # slow to import

    a, room = (1.0 if is_complex else 0.5), n_features / positive("variance", variance) - 1
    return betaincc(a, a * positive("n_features/variance - 1", room), fraction("T²", statistic))


class Sources(NamedTuple):
    edge: float
    """Where the eigenvalues of noise end."""
    powers: Floats
    """The eigenvalues of the signal's covariance. They and the gains are 0 under the edge."""
    gains: Floats
    """One over each eigenvector's alignment with the signal: the weights of G-MUSIC."""


def source_estimates(
    eigenvalues: ArrayLike, *, ratio: float, noise: ArrayLike = 1.0, weights: ArrayLike = 1.0
) -> Sources:
    """The signal behind the top eigenvalues of ``mean(weight·xxᴴ)`` (Mestre; Couillet).

    Each x is a signal plus white noise. ``noise``, its variance, and ``weights`` are numbers or
    have one entry a sample.
    """
    values = positive("eigenvalues", eigenvalues).ravel()
    c, v = single("ratio", positive("ratio", ratio)), positive("weights", weights)
    t = v * non_negative("noise", noise)
    top = float(positive("noise", t.max()))

    # Beyond the edge, each eigenvalue is `location(u)` for one u above the largest t.
    def location(u: float) -> float:
        return u * (c + np.mean(t / (u - t)))

    def calm(u: float) -> float:
        return 1 - np.mean((t / (u - t)) ** 2) / c

    least = top * (1 + positive_root(lambda gap: calm(top * (1 + gap))))

    def overshoot(seen: float, gap: float) -> float:
        return location(least * (1 + gap)) / seen - 1

    powers, gains = np.zeros((2, len(values)))
    for index in np.flatnonzero(values > location(least)):
        u = least * (1 + positive_root(partial(overshoot, values[index])))
        f = u / (u - t)
        powers[index] = c * u / np.mean(v * f)
        gains[index] = np.mean(v * f * f) / (np.mean(v * f) * calm(u))
    return Sources(location(least), powers, gains)
