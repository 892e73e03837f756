"""The histogram of a spectrum beside the law that predicts it, as variables of a result."""

import numpy as np
import xarray as xr

from rmtdist.solvers.density import Density
from rmtdist.theory.law import Law

_CURVE_POINTS = 400
_CDF_POINTS = 250
_TINY = 1e-305  # bins any narrower would overflow the density


def histogram(
    values: np.ndarray, law: Law | None = None, *, span: tuple[float, float] | None = None
) -> xr.Dataset:
    """``density`` and ``predicted_density`` by bin, and the law's smooth ``predicted_curve``.

    ``level`` holds the centres of equal bins over ``span``, by default the range of the values
    and the law. Values outside it still count towards the total, so that the bars and the law
    stay comparable. The law's atom is left out, and so should be the values that make it.
    Without values ``density`` is NaN, and without a law so are the predictions.
    """
    return xr.Dataset(histogram_variables(values, law, span=span)).set_coords("curve_level")


def histogram_variables(
    values: np.ndarray, law: Law | None, *, span: tuple[float, float] | None
) -> dict[str, tuple[str, np.ndarray]]:
    """The same before they are a dataset, which is slow to add to."""
    if span is None:
        covered = np.concatenate([values, law.edges if law else []])
        span = (covered.min(), covered.max()) if covered.size else (0.0, 1.0)
    edges = _bin_edges(span, len(values))
    counts = np.histogram(values, edges)[0]
    return _bars(edges, counts / (len(values) or np.nan), law)


def estimated_variables(
    estimate: Density, law: Law | None, *, span: tuple[float, float], skipped: float = 0
) -> dict[str, tuple[str, np.ndarray]]:
    """The same for an estimated density, with its band and its distribution function.

    The bars leave out the lowest ``skipped`` share of the eigenvalues, which make the law's atom.
    """
    now, edges = estimate.distribution, _bin_edges(span, estimate.n)
    ends = np.append(np.nextafter(edges[0], -np.inf), edges[1:])
    shares, before = (np.diff(each.cdf(ends).clip(skipped)) for each in (now, estimate.earlier))
    error = estimate.error(shares, shares - before) / ((1 - skipped) * np.diff(edges))
    # Even steps up the function, ever finer ones into its tails, and even steps along the axis.
    tail = np.geomspace(1 / estimate.n, 0.02, _CDF_POINTS // 5)
    levels = now.quantile(np.r_[np.linspace(0, 1, _CDF_POINTS), tail, 1 - tail])
    levels = np.union1d(levels, np.linspace(now.corners[0], now.corners[-1], _CDF_POINTS))
    return _bars(edges, shares / (1 - skipped), law) | {
        "density_error": ("level", error),
        "cdf": ("cdf_level", now.cdf(levels)),
        "cdf_error": ("cdf_level", estimate.cdf_error(levels)),
        "cdf_level": ("cdf_level", levels),
    }


def _bin_edges(span: tuple[float, float], count: int) -> np.ndarray:
    low, high = span
    if high - low <= 1e-9 * abs(high) + _TINY:
        half = abs(high) / 2 if abs(high) > _TINY else 0.5
        low, high = low - half, high + half
    # Eigenvalues repel each other, so they bear narrower bins than independent draws do.
    return np.linspace(low, high, int(np.clip(1.5 * np.sqrt(count), 8, 80)) + 1)


def _bars(
    edges: np.ndarray, shares: np.ndarray, law: Law | None
) -> dict[str, tuple[str, np.ndarray]]:
    bins, width = len(shares), (edges[-1] - edges[0]) / len(shares)
    if law is None:
        predicted, grid, curve = np.full(bins, np.nan), np.empty(0), np.empty(0)
    else:
        predicted = np.diff(np.maximum(law.cdf(edges), law.atom)) / (width * (1 - law.atom))
        grid, curve = _curve(law, edges, predicted)
    return {
        "density": ("level", shares / width),
        "predicted_density": ("level", predicted),
        "predicted_curve": ("point", curve),
        "level": ("level", edges[:-1] + width / 2),
        "curve_level": ("point", grid),
    }


def _curve(law: Law, edges: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points on the law. Islands too narrow for the bins to resolve are shown by bin means."""
    width, sizes = edges[1] - edges[0], np.diff(law.intervals)[:, 0]
    broad = law.intervals[sizes >= min(2 * width, sizes.max())]
    # The points crowd towards the ends of each piece, where the density is steepest.
    steps = np.cos(np.linspace(np.pi, 0, max(_CURVE_POINTS // len(broad), 30)))
    grid = np.concatenate([np.interp(steps, (-1, 1), piece) for piece in broad])
    beside = ((edges[1:, None] <= broad[:, 0]) | (edges[:-1, None] >= broad[:, 1])).all(axis=1)
    beside &= (edges[1:] > law.edges[0] - width) & (edges[:-1] < law.edges[1])
    beside &= len(broad) < len(sizes)
    levels = np.concatenate([grid, edges[:-1][beside] + width / 2])
    order = levels.argsort()
    return levels[order], np.concatenate([law.pdf(grid) / (1 - law.atom), means[beside]])[order]
