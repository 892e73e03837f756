"""Sparse components: the loadings of each, and their statistics against shuffled columns."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_MOST_COMPONENTS = 5
_MOST_NAMES = 12


def draw(result: xr.Dataset) -> Figure:
    shown, tested = min(result.sizes["component"], _MOST_COMPONENTS), "significant" in result
    more = f" The first {shown} are drawn." * (shown < result.sizes["component"])
    figure, panels = style.new_figure(
        shown + tested,
        title=style.titled("Sparse components", result.attrs),
        caption=result.attrs.get("summary", "") + more,
        columns=min(shown + tested, 2),
        height=2.3,
    )
    for index in range(shown):
        _draw_loading(panels[index], result.isel(component=index), index + 1)
    if tested:
        _draw_test(panels[-1], result)
    return figure


def _draw_loading(axes: Axes, component: xr.Dataset, index: int) -> None:
    loading, names = component["loading"].values, component["feature"].values
    support = np.flatnonzero(loading)
    group = f" ({style.shortened(component['group'].item(), 16)})" if "group" in component else ""
    title = f"Component {index}{group}: {len(support):,} columns"
    if names.dtype.kind in "iuf":
        axes.vlines(support, 0, loading[support], color=style.BLUE, lw=0.9, rasterized=True)
        axes.axhline(0, color=style.GREY, lw=0.7)
        axes.set_xlim(-0.02 * len(names), 1.02 * len(names))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        style.label_axes(axes, title, "Position of the column", "Loading")
        return
    largest = support[np.argsort(-abs(loading[support]))[:_MOST_NAMES]]
    colors = np.where(loading[largest] > 0, style.BLUE, style.ORANGE).tolist()
    axes.barh(range(len(largest)), loading[largest], color=colors, height=0.7)
    labels = [style.shortened(name, 18) for name in names[largest]]
    axes.set_yticks(range(len(largest)), labels, **style.PLAIN)
    axes.invert_yaxis()
    style.label_axes(
        axes, title, "Largest loadings" if len(support) > _MOST_NAMES else "Loading", ""
    )


def _draw_test(axes: Axes, result: xr.Dataset) -> None:
    statistics, passed = result["statistic"].values, result["significant"].values
    draws = result["null_statistic"].values
    shuffled = f"Shuffled columns ({len(draws)})"
    axes.axhspan(draws.min(), draws.max(), color=style.PALE, lw=1.5, label=shuffled)
    for chosen, face, label in (
        (passed, style.BLUE, "Significant"),
        (~passed, "white", "Not significant"),
    ):
        if chosen.any():
            places = np.flatnonzero(chosen)
            axes.plot(places + 1, statistics[chosen], "o", color=style.BLUE, mfc=face, label=label)
    axes.set_xlim(0.5, len(statistics) + 0.5)
    low, high = min(axes.dataLim.y0, 0), max(axes.dataLim.y1, 1)
    axes.set_ylim(1.1 * low, high + 0.45 * (high - low))  # room for the legend
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    style.label_axes(axes, "Against chance", "Component", "Statistic")
    style.add_legend(axes, loc="upper right")
