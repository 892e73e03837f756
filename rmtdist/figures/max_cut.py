"""A largest cut: the rounded cuts under the bound, and how firmly each node holds its side."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_MOST_BARS = 30


def draw(result: xr.Dataset) -> Figure:
    figure, panels = style.new_figure(
        2,
        title=style.titled("Maximum cut", result.attrs),
        caption=result.attrs["summary"],
        height=2.5,
    )
    _draw_cuts(panels[0], result)
    _draw_bars(panels[1], result["flip_loss"].values)
    style.label_axes(panels[1], "How firmly the nodes sit", "Cut lost by moving one node", "Nodes")
    return figure


def _draw_cuts(axes: Axes, result: xr.Dataset) -> None:
    _draw_bars(axes, result["rounded_cut"].values, "Rounded")
    axes.axvline(result["cut"].item(), color=style.ORANGE, linewidth=1.5, label="After flips")
    bound = result["upper_bound"].item()
    axes.axvline(bound, color=style.INK, linewidth=1, dashes=(4, 2), label="Upper bound")
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    style.label_axes(axes, "From rounding to the bound", "Weight of the cut", "Random hyperplanes")
    style.add_legend(
        axes,
        loc="upper center",
        ncols=3,
        columnspacing=1,
        borderaxespad=0,
        frameon=True,
        edgecolor="none",
        framealpha=1,
    )


def _draw_bars(axes: Axes, values: np.ndarray, label: str | None = None) -> None:
    """Whole numbers get bars of a whole width, or some bars would catch more of them."""
    whole = not (values % 1).any() and abs(values).max() < 1e12
    width = max(np.ptp(values), 1e-3 * abs(values).max()) / _MOST_BARS or 1
    width = np.ceil(width) if whole else width
    start = values.min() - (0.5 if whole else width / 2)
    counts = np.bincount(((values - start) // width).astype(int))
    centres = start + width * (np.arange(len(counts)) + 0.5)
    axes.bar(centres, counts, 0.9 * width, color=style.SKY, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
