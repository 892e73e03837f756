"""The true variance along each eigenvector of a sample covariance, from its eigenvalues alone.

Each rule takes all p eigenvalues of ``XᵀX/n``, zeros included, and ``n_samples=n``. For
centred data pass ``n - 1``, and divide by it.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.checks import one_of, whole_number
from rmtdist.errors import InputError
from rmtdist.theory.covariance import GeneralCovariance
from rmtdist.theory.parameters import Floats, finite, require
from rmtdist.theory.pole_map import in_blocks
from rmtdist.theory.spikes import spike_alignment, spike_strength
from rmtdist.theory.tracy_widom import top_eigenvalue_scaling

Loss = Literal["frobenius", "operator", "stein"]

_TRACY_WIDOM_99 = 2.023449
_ROUNDING = 1e-14  # of the largest eigenvalue
_NOISE_STEPS, _NEWTON_STEPS = 30, 3
_DOUBT = 12  # over n·min(n, p), the squared relative noise that large simulations show
_REACHES = np.array([0.2, 1, 5])
_QUANTILES = 1000
_ROOT_5 = np.sqrt(5)


class SpikedFit(NamedTuple):
    noise: float
    """The variance of the white noise."""
    strengths: Floats
    """Of the spikes, strongest first, in units of the noise."""


def fit_spikes(eigenvalues: ArrayLike, *, n_samples: int) -> SpikedFit:
    """The white noise and the spikes above it, estimated together (Kritchman and Nadler).

    Pure noise shows a spike once in a hundred draws. A wider bulk is read as many spikes.
    """
    values, n = np.sort(_checked(eigenvalues))[::-1], whole_number("n_samples", n_samples)
    p, rank = len(values), int(np.count_nonzero(values))
    fit = SpikedFit(float(values.mean()), np.empty(0))
    for k in range(1, min(n, rank) - 1):
        center, scale = top_eigenvalue_scaling(n - k + 1, p - k + 1)
        if values[k - 1] <= fit.noise * (n - k + 1) / n * (center + _TRACY_WIDOM_99 * scale):
            break
        ratio, rest = (p - k) / n, values[k:].sum()
        noise = rest / (p - k)
        for _ in range(_NOISE_STEPS):
            strengths = np.fmax(spike_strength(values[:k] / noise, ratio=ratio), np.sqrt(ratio))
            # A spike's eigenvalue holds some of the noise: λ/σ² exceeds 1 + w by this much.
            taken = np.sum(ratio * (1 + 1 / strengths))
            noise, before = (rest + noise * taken) / (p - k), noise
            if abs(noise - before) < 1e-9 * noise:
                break
        fit = SpikedFit(float(noise), strengths)
    return fit


def spiked_shrinkage(eigenvalues: ArrayLike, *, n_samples: int, loss: Loss = "frobenius") -> Floats:
    """The best eigenvalues for a few spikes in white noise (Donoho, Gavish and Johnstone).

    In units of the noise the bulk becomes 1, and a spike of strength w and alignment ζ becomes
    ``1 + wζ`` (Frobenius loss), ``1 + w`` (operator) or ``(1 + w)/(ζ + (1 + w)(1 - ζ))`` (Stein).
    """
    values = _checked(eigenvalues)
    noise, w = fit_spikes(values, n_samples=n_samples)
    aligned = spike_alignment(w, ratio=(len(values) - len(w)) / n_samples)
    best = {
        "frobenius": 1 + w * aligned,
        "operator": 1 + w,
        "stein": (1 + w) / (aligned + (1 + w) * (1 - aligned)),
    }
    shrunk = np.full(len(values), noise)
    shrunk[np.argsort(-values)[: len(w)]] *= best[one_of("loss", loss, best)]
    return shrunk


def nonlinear_shrinkage(eigenvalues: ArrayLike, *, n_samples: int) -> Floats:
    """The best eigenvalues for any population spectrum: `analytical_shrinkage`, made steady.

    The values are freed of the kernel's bias, and keep their order and their sum. Where they differ
    from linear shrinkage by no more than their own noise, as when n is small, they move towards it.
    """
    from scipy.optimize import isotonic_regression  # slow to import

    values = _checked(eigenvalues)
    shrunk = analytical_shrinkage(values, n_samples=n_samples)
    order = np.argsort(values)[-np.count_nonzero(shrunk) :]
    unit, n, p = values[order].mean(), n_samples, len(order)
    seen = values[order] / unit
    curved = isotonic_regression(_calibrated(seen, shrunk[order] / unit, n)).x
    # Linear shrinkage, with the oracle-approximating share of Chen, Wiesel, Eldar and Hero.
    noise = ((1 - 2 / p) * (seen @ seen) + p * p) / (n + 1 - 2 / p) if p > 1 else 1.0
    share = noise / max(noise, ((seen - 1) ** 2).sum())
    straight = (1 - share) * seen + share
    gaps, doubt = np.log(curved / curved.mean() / straight), min(p / n, 1, _DOUBT / min(n, p)) / n
    blend = straight * np.exp(gaps * (1 - doubt / max(doubt, np.mean(gaps**2))))
    shrunk[order] = unit * blend / blend.mean()
    return shrunk


def analytical_shrinkage(eigenvalues: ArrayLike, *, n_samples: int) -> Floats:
    """Ledoit and Wolf's analytical estimate of the true variance along each eigenvector.

    Their formula needs the density of the eigenvalues, which cannot be estimated near zero when
    p ≈ n. There the lowest ones share one value, which comes from the resolvent instead.
    With p ≤ n, a zero eigenvalue is an exact relation among the columns, and stays zero.
    """
    values, n = _checked(eigenvalues), whole_number("n_samples", n_samples)
    rank, unit = min(int(np.count_nonzero(values)), n), values.mean()
    null, order = np.split(np.argsort(values), [-rank])
    seen = values[order] / unit
    n, p = (n, rank) if len(values) <= n else (rank, len(values))
    shrunk = np.zeros(len(values))
    shrunk[order] = seen / _squared_modulus(seen, n)
    if p > n:
        shrunk[null] = n / (p - n) / np.mean(1 / seen)
    if unresolved := int(np.clip(2 * np.sqrt(n) - abs(n - p), 0, rank // 2)):
        lowest = np.append(null, order[:unresolved]) if p > n else order[:unresolved]
        shrunk[lowest] = _near_zero(seen, n, p, seen[unresolved - 1])
    return unit * shrunk


def least_shrinkage_loss(population: ArrayLike, *, ratio: float) -> float:
    """The limit of ``‖Ĉ - C‖²/p`` for the best Ĉ that keeps the sample eigenvectors.

    ``population`` lists the eigenvalues of C. Along the eigenvector of λ the true variance is
    ``λ/|1 - c - cλ·m(λ)|²`` (Ledoit and Péché).
    """
    law, c = GeneralCovariance(population, ratio), ratio
    seen = law.ppf(law.atom + (1 - law.atom) * (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    best = seen / abs(1 - c - c * seen * law.stieltjes(seen)) ** 2
    kept = (1 - law.atom) * np.mean((best - law.mean()) ** 2)
    if law.atom:  # the null directions share what is left of the trace
        kept += ((1 - law.atom) * (best.mean() - law.mean())) ** 2 / law.atom
    return float(np.asarray(population).var() - kept)


def _calibrated(seen: Floats, shrunk: Floats, n: int) -> Floats:
    """Bend ``shrunk`` smoothly until it has the sums that are known without any smoothing.

    They are ``tr C(S + r)⁻¹ = n·k/(n - k)``, with ``k = Σ λ/(λ + r)``, for three r that span the
    bulk. The kernel misses them most when p > n.
    """
    reaches = np.median(seen[seen > 0]) * _REACHES
    n = n if seen.all() else int(np.count_nonzero(seen))  # repeated rows tell nothing new
    k = np.sum(seen[:, None] / (seen[:, None] + reaches), axis=0)
    sums, weights = reaches * n * k / (n - k), reaches / (seen[:, None] + reaches)
    for _ in range(_NEWTON_STEPS):
        bends = weights * np.minimum(shrunk, 3 * np.median(shrunk))[:, None]  # spare the spikes
        slopes = weights.T @ (bends * shrunk[:, None])
        sizes = np.sqrt(slopes.diagonal())
        damped = slopes / sizes / sizes[:, None] + 1e-6 * np.eye(len(sizes))
        step = np.linalg.solve(damped, (sums - shrunk @ weights) / sizes) / sizes
        shrunk = shrunk * np.exp(np.clip(bends @ step, -0.5, 0.5))
    return shrunk


def _squared_modulus(seen: Floats, n: int) -> Floats:
    """``|λ·m(λ)|²`` for the companion's Stieltjes transform m, by an Epanechnikov kernel."""
    widths = seen * n ** (-1 / 3)

    def smoothed(points: Floats) -> Floats:
        x = (points[:, None] - seen) / widths
        parabola = 3 / (4 * _ROOT_5) * (1 - x * x / 5)
        with np.errstate(divide="ignore", invalid="ignore"):
            log = np.nan_to_num(np.log(abs((_ROOT_5 - x) / (_ROOT_5 + x))), posinf=0, neginf=0)
            y = 1 / x
            # Far from the kernel the closed form cancels, and its series does not.
            far = -y * (1 + y * y * (1 + 15 / 7 * y * y))
        hilbert = np.where(abs(x) > 100, far, parabola * log - 0.3 * x)
        return np.array([np.pi * parabola.clip(0), hilbert]) @ (1 / widths)

    density, hilbert = in_blocks(smoothed, seen, len(seen)) * seen / n
    return density**2 + (1 - len(seen) / n - hilbert) ** 2


def _near_zero(seen: Floats, n: int, p: int, reach: float) -> float:
    """The true variance, averaged over the eigenvectors with weights ``1/(λ + reach)²``.

    It is the derivative in r of ``tr C(S + r)⁻¹ = n·k/(n - k)``, with ``k = Σ λ/(λ + r)``, over
    that of ``tr (S + r)⁻¹``.
    """
    inverse = 1 / (seen + reach)
    left = 1 - seen @ inverse / n
    return float(seen @ inverse**2 / left**2 / (inverse @ inverse + (p - len(seen)) / reach**2))


def _checked(eigenvalues: ArrayLike) -> Floats:
    values = finite("eigenvalues", eigenvalues)
    if values.ndim != 1 or not (values > 0).any():
        raise InputError("eigenvalues must list those of a covariance, not all of them zero.")
    rounding = _ROUNDING * np.sqrt(len(values)) * values.max()
    require("eigenvalues", values, values >= -rounding, "at least 0")
    return np.where(values > rounding, values, 0.0)
