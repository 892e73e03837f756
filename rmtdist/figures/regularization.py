"""A regularisation path: the coefficients as alpha falls, and the gap that certifies each fit."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rmtdist.figures import style

_NAMED, _MOST_LINES = 8, 300


def draw(result: xr.Dataset) -> Figure:
    figure, panels = style.new_figure(
        2, title=style.titled("Regularisation path", result.attrs), caption=result.attrs["summary"]
    )
    marker = "o" if result.sizes["alpha"] < 5 else ""
    _draw_coefficients(figure, panels[0], result, marker)
    _draw_gaps(panels[1], result, marker)
    for axes in panels:
        axes.set_xscale("log")
        axes.invert_xaxis()
        style.plain_log_ticks(axes.xaxis)
    return figure


def _draw_coefficients(figure: Figure, axes: Axes, result: xr.Dataset, marker: str) -> None:
    effects = (result["coefficient"] * result["feature_scale"]).values
    sizes, alphas = np.abs(effects).sum(axis=0), result["alpha"].values
    shown = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_LINES)]
    if len(shown) > _NAMED:
        axes.plot(alphas, effects[:, shown[_NAMED:]], color=style.PALE, lw=0.5, marker=marker)
    named = shown[:_NAMED]
    lines = [
        axes.plot(alphas, effects[:, at], color=colour, linewidth=1.2, marker=marker)[0]
        for at, colour in zip(named, style.CATEGORIES, strict=False)
    ]
    some = f"The {_MOST_LINES} largest" if np.count_nonzero(sizes) > _MOST_LINES else "All"
    style.label_axes(axes, f"{some} coefficients", "alpha", "Effect of one standard deviation")
    if lines:
        names = [style.shortened(name, 20) for name in result["feature"].values[named]]
        style.add_legend(
            figure, handles=lines, labels=names, loc="outside left center", title="Feature"
        )


def _draw_gaps(axes: Axes, result: xr.Dataset, marker: str) -> None:
    alphas, floor = result["alpha"].values, np.finfo(float).eps * result["objective"].max().item()
    axes.plot(alphas, result["objective"], color=style.INK, marker=marker, label="Objective")
    axes.plot(
        alphas, result["tolerance"], color=style.GREY, dashes=(4, 2), marker=marker, label="Allowed"
    )
    axes.plot(alphas, result["gap"].clip(floor), ".", color=style.BLUE, ms=3, label="Duality gap")
    axes.set_yscale("log")
    style.label_axes(axes, "How far each fit can be from its minimum", "alpha", "Mean loss")
    style.add_legend(axes, loc="center right")
