"""A spectral density: its histogram and its distribution function, each with its error band."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style
from rmtdist.figures.spectrum import draw_bars

_RANGE_FOR_LOG = 10  # in widths of the middle nine tenths


def draw(result: xr.Dataset) -> Figure:
    figure, (bars, curve) = style.new_figure(
        2, title="Spectral density", caption=result.attrs.get("summary", "")
    )
    draw_bars(bars, result)
    bars.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    style.label_axes(bars, "Histogram of the bulk", "Eigenvalue", "Density")
    style.add_legend(bars, loc="best")
    _draw_cdf(curve, result)
    return figure


def _draw_cdf(axes: Axes, result: xr.Dataset) -> None:
    levels, shares, errors = (result[name].values for name in ("cdf_level", "cdf", "cdf_error"))
    axes.plot(levels, shares, color=style.BLUE, linewidth=0.9)
    outliers = np.append(result["lowest_eigenvalue"], result["eigenvalue"])
    if result.attrs["probes"]:
        low, high = (shares - errors).clip(0), (shares + errors).clip(max=1)
        axes.fill_between(levels, low, high, color=style.SKY, linewidth=0, label="Error band")
        if outliers.size:
            heights, label = np.interp(outliers, levels, shares), f"Outliers ({len(outliers):,})"
            axes.plot(outliers, heights, "|", color=style.ORANGE, mew=0.6, ms=6, label=label)
        style.add_legend(axes, loc="lower right")
    low, high = np.interp([0.05, 0.95], shares, levels)
    if 0 < _RANGE_FOR_LOG * (high - low) < np.ptp(levels):
        if low > 0 and levels[0] > -low:
            axes.set_xscale("log", nonpositive="mask")
            axes.set_xlim(max(levels[0], low / 100) / 1.5, 1.5 * levels[-1])
        else:
            style.signed_log_scale(axes.xaxis, 10 ** np.ceil(np.log10(high - low)))
        style.plain_log_ticks(axes.xaxis)
    style.label_axes(axes, "Distribution function", "Eigenvalue", "Share at or below")
