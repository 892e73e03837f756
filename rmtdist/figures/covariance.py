"""A covariance: its correlations, its eigenvalues before and after, and the rows' weights."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_MOST_CELLS = 600  # along a side
_MOST_NAMES = 16
_MOST_POINTS = 20_000
_ROUNDING = 1e-13


def draw(result: xr.Dataset) -> Figure:
    weighted = bool((result["weight"] != 1).any())
    figure, panels = style.new_figure(
        2 + weighted,
        title=style.titled("Covariance", result.attrs),
        caption=result.attrs.get("summary", ""),
        height=2.3 if weighted else 2.8,
    )
    _draw_correlations(panels[0], result)
    _draw_eigenvalues(panels[1], result)
    if weighted:
        _draw_weights(panels[2], result)
    return figure


def _draw_correlations(axes: Axes, result: xr.Dataset) -> None:
    p = result.sizes["feature"]
    step = -(-p // _MOST_CELLS)
    matrix = result["covariance"].values[::step, ::step]
    deviations = np.sqrt(matrix.diagonal().real)
    deviations[deviations == 0] = np.inf
    correlations, is_complex = matrix / deviations / deviations[:, None], np.iscomplexobj(matrix)
    image = axes.imshow(
        abs(correlations) if is_complex else correlations,
        cmap="Reds" if is_complex else "RdBu_r",
        vmin=0 if is_complex else -1,
        vmax=1,
        extent=(-0.5, p - 0.5, p - 0.5, -0.5),
        aspect="auto",
    )
    bar = axes.figure.colorbar(image, ax=axes, aspect=25, pad=0.03, ticks=[-1, 0, 1])
    bar.ax.tick_params(labelsize=style.SMALL, color=style.GREY, width=0.7)
    bar.ax.spines[:].set_visible(False)
    title = "Size of the correlation" if is_complex else "Correlation"
    style.label_axes(axes, title + f", 1 column in {step}" * (step > 1), "Column", "")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True))
    if p <= _MOST_NAMES:
        names = [style.shortened(name, 12) for name in result["feature"].values]
        axes.set_yticks(range(p), names, **style.PLAIN)


def _draw_eigenvalues(axes: Axes, result: xr.Dataset) -> None:
    lines = (
        ("sample_eigenvalue", "Sample", style.PALE, 2.6),
        ("eigenvalue", "Estimate", style.BLUE, 1.3),
    )
    for name, label, color, width in lines:
        values = result[name].values
        values = values[values > _ROUNDING * values[0]]
        marker = "o" if len(values) <= _MOST_NAMES else ""
        ranks = np.arange(1, len(values) + 1)
        axes.plot(ranks, values, color=color, lw=width, marker=marker, ms=2 * width, label=label)
    _logarithmic(axes)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    style.label_axes(axes, "Eigenvalues", "Rank", "")
    style.add_legend(axes, loc="upper right")


def _draw_weights(axes: Axes, result: xr.Dataset) -> None:
    weights, ids = result["weight"].values, result["sample"].values
    if ids.dtype.kind != "M" and all(re.match(r"\d{4}-\d\d-\d\d", str(each)) for each in ids):
        with suppress(ValueError):  # a text file's dates are kept as text
            ids = pd.to_datetime(ids, format="ISO8601", utc=True).tz_convert(None).to_numpy()
    dated = ids.dtype.kind == "M"
    places, counted = ids if dated else np.arange(len(ids)), weights > 0
    shown = np.zeros(len(weights), bool)
    shown[:: -(-len(weights) // _MOST_POINTS)] = True
    shown[np.argsort(weights)[: _MOST_POINTS // 10]] = True  # outliers are never thinned away
    size = float(np.clip(60 / np.sqrt(len(weights)), 0.8, 3))
    shown &= counted
    axes.plot(places[shown], weights[shown], "o", ms=size, mew=0, color=style.BLUE, rasterized=True)
    if not counted.all():
        floor = np.full((~counted).sum(), weights[counted].min() / 2)
        axes.plot(places[~counted], floor, "x", ms=4, color=style.ORANGE, label="Left out")
        style.add_legend(axes, loc="best", frameon=True, framealpha=0.9, edgecolor="none")
    _logarithmic(axes)
    if dated:
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    style.label_axes(axes, "Weight of each row", "Date" if dated else "Row", "")


def _logarithmic(axes: Axes) -> None:
    """A logarithmic scale over a wide range. A narrow one would have no labelled tick."""
    if axes.dataLim.y1 > 30 * axes.dataLim.y0:
        axes.set_yscale("log")
        style.plain_log_ticks(axes.yaxis)
    else:
        axes.set_ylim(0, 1.08 * axes.dataLim.y1)
