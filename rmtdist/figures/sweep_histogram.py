"""Histograms that the cells returned, under the densities that theory predicts."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from rmtdist.errors import InputError
from rmtdist.figures import style
from rmtdist.figures.sweep_lines import draw_mark, mark_look
from rmtdist.figures.sweep_spec import Histogram
from rmtdist.figures.sweep_view import Panel, View, add_key, bin_edges

_CURVE: dict[str, Any] = {"color": style.INK, "linewidth": 1.1}
_MARK_COLOURS = (style.ORANGE, "#009E73", style.GREY)
_ROOM_FOR_CURVE = 1.5  # in heights of the tallest bar: a density may be unbounded at an edge


def draw_histogram(result: xr.Dataset, spec: Histogram) -> Figure:
    view = View(result, spec)
    centres, heights = _pair(view, spec.x, spec.y)
    curve_name = spec.curve or f"predicted_{spec.y}"
    curve = None
    if spec.curve or curve_name in view.result:
        along = str(view.samples(curve_name).dims[-1])
        own_levels = along != heights.dims[-1] and not along.startswith(f"{curve_name}_dim_")
        curve = _pair(view, spec.curve_x or (None if own_levels else spec.x), curve_name)
    marks = [view.mean(name) for name in spec.marks]
    looks = [mark_look(at, _MARK_COLOURS[at % len(_MARK_COLOURS)]) for at in range(len(marks))]
    if view.repeats > 1:
        view.notes.append(f"Means of {view.repeats:,} repeats.")
    figure, panels = view.page([heights], within=heights.dims[-1:])
    tallest = []
    for panel in panels:
        axes = panel.axes
        view.set_scale(axes.xaxis)
        view.set_scale(axes.yaxis)
        x, y = _points(panel, spec, centres, heights)
        _draw_bars(axes, x, y, log="x" in spec.log)
        top = y.max(initial=0)
        if curve is not None:
            x, predicted = _points(panel, spec, *curve)
            axes.plot(x, predicted, **_CURVE)
            top = np.clip(predicted.max(initial=0), top, _ROOM_FOR_CURVE * top or np.inf)
        tallest.append((y[y > 0].min(initial=top or 1), top or 1))
        for mark, look in zip(marks, looks, strict=True):
            draw_mark(axes, panel.take(mark), look)
    if spec.share_y:
        tallest = [(np.min(tallest), np.max(tallest))] * len(panels)
    for panel, (low, high) in zip(panels, tallest, strict=True):
        panel.axes.set_ylim((low / 2, high * 2) if "y" in spec.log else (0, 1.06 * high))
    x_label = view.label(spec.x or heights.dims[-1])
    view.finish(panels, x=x_label, y={None: view.label(spec.y)})
    entries: list[tuple[Any, str]] = [(Patch(color=style.SKY), view.label("Simulation"))]
    if curve is not None:
        entries.append((Line2D([], [], **_CURVE), spec.labels.get(curve_name, "Theory")))
    for name, look in zip(spec.marks, looks, strict=True):
        entries.append((Line2D([], [], **look), view.label(name)))
    add_key(figure, entries if len(entries) > 1 else [])
    return figure


def _pair(view: View, x: str | None, y: str) -> tuple[xr.DataArray, xr.DataArray]:
    """Positions and heights, whose last dimension runs along the horizontal scale."""
    heights, grid = view.mean(y), view.result["status"].dims
    if y not in view.result:
        return heights.expand_dims("_", -1), heights.expand_dims("_", -1)
    if not (own := [dim for dim in heights.dims if dim not in grid]):
        raise InputError(f"{y!r} is one number a cell, and a histogram needs an array. Use lines.")
    # An array's own coordinate is stored under the array's name.
    centres = view.mean(f"{y}_{x}" if f"{y}_{x}" in view.result else x or str(own[-1]))
    along = [dim for dim in centres.dims if dim not in grid] or own
    if along[-1] not in own and centres.sizes[along[-1]] == heights.sizes[own[-1]]:
        # Plain arrays each have a dimension of their own.
        centres, along = (
            centres.drop_vars([along[-1]], errors="ignore").rename({along[-1]: own[-1]}),
            own,
        )
    if along[-1] not in own:
        raise InputError(f"{x!r} and {y!r} differ in length. Return one position for each height.")
    heights = heights.transpose(..., along[-1])
    return centres.broadcast_like(heights).transpose(..., along[-1]), heights


def _points(
    panel: Panel, spec: Histogram, centres: xr.DataArray, heights: xr.DataArray
) -> tuple[np.ndarray, np.ndarray]:
    x, y = panel.take(centres).ravel(), panel.take(heights).ravel()
    known = np.flatnonzero(np.isfinite(x + y) & (x > 0 if "x" in spec.log else True))
    order = known[np.argsort(x[known], kind="stable")]
    return x[order], y[order]


def _draw_bars(axes: Axes, x: np.ndarray, y: np.ndarray, *, log: bool) -> None:
    if len(x):
        edges = bin_edges(x, log=log)
        axes.stairs(y, edges, fill=True, color=style.SKY, linewidth=0).sticky_edges.x.clear()
        if len(x) <= 100:
            gaps = np.minimum(y[1:], y[:-1])
            axes.vlines(edges[1:-1], 0, gaps, color="white", linewidth=0.3, zorder=1.2)
