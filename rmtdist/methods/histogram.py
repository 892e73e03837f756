"""The histogram of a spectrum beside the law that predicts it, as variables of a result."""

import numpy as np
import xarray as xr

from rmtdist.theory.law import Law

_CURVE_POINTS = 400


def histogram(
    values: np.ndarray, law: Law | None = None, *, span: tuple[float, float] | None = None
) -> xr.Dataset:
    """``density`` and ``predicted_density`` by bin, and the law's smooth ``predicted_curve``.

    ``level`` holds the centres of equal bins over ``span``, by default the range of the values
    and the law. Values outside it still count towards the total, so that the bars and the law
    stay comparable. The law's atom is left out, and so should be the values that make it.
    Without values ``density`` is NaN, and without a law so are the predictions.
    """
    if span is None:
        covered = np.concatenate([values, law.edges if law else []])
        span = (covered.min(), covered.max()) if covered.size else (0.0, 1.0)
    low, high = span
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    # Eigenvalues repel each other, so they bear narrower bins than independent draws do.
    bins = int(np.clip(1.5 * np.sqrt(len(values)), 8, 80))
    counts, edges = np.histogram(values, bins, (low, high))
    width = (high - low) / bins
    density = counts / (len(values) * width) if len(values) else np.full(bins, np.nan)
    if law is None:
        predicted, grid, curve = np.full(bins, np.nan), np.empty(0), np.empty(0)
    else:
        predicted = np.diff(np.maximum(law.cdf(edges), law.atom)) / (width * (1 - law.atom))
        # The points crowd towards the edges, where the density is steepest.
        grid = np.interp(np.cos(np.linspace(np.pi, 0, _CURVE_POINTS)), (-1, 1), law.edges)
        curve = law.pdf(grid) / (1 - law.atom)
    return xr.Dataset(
        {
            "density": ("level", density),
            "predicted_density": ("level", predicted),
            "predicted_curve": ("point", curve),
        },
        {"level": edges[:-1] + width / 2, "curve_level": ("point", grid)},
    )
