"""A variable over two axes, under the contour that theory predicts."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from rmtdist.errors import InputError
from rmtdist.figures import style
from rmtdist.figures.sweep_spec import Map
from rmtdist.figures.sweep_view import View, bin_edges, log_ticks, wrapped

_NO_DATA = "#E4E4E4"


def draw_map(result: xr.Dataset, spec: Map) -> Figure:
    view = View(result, spec)
    means = {name: view.mean(name) for name in spec.color}
    contour = view.mean(spec.contour) if spec.contour else None
    if view.repeats > 1:
        view.notes.append(f"Means of {view.repeats:,} repeats.")
    log = "color" in spec.log
    if any((mean.isnull() | (log & (mean <= 0))).any() for mean in means.values()):
        view.notes.append(f"Grey: no value{' above 0' * log}.")
    if spec.contour and (spec.contour in spec.labels or not spec.caption):
        levels = ", ".join(map(style.number, spec.contour_levels))
        view.notes.append(f"White line: {view.label(spec.contour)} = {levels}.")
    figure, panels = view.page(
        [*means.values(), *([] if contour is None else [contour])],
        within=(spec.x, spec.y),
        variables=spec.color,
        heights=(4.4, 2.9, 2.2),
    )
    x, y = view.positions(spec.x), view.positions(spec.y)
    edges = [_edges(view, scale, axis) for scale, axis in spec.scales.items()]
    norm = _norm(spec, np.concatenate([mean.values.ravel() for mean in means.values()]))
    frame = view.result[spec.x], view.result[spec.y]
    for panel in panels:
        axes, name = panel.axes, str(panel.variable)
        view.set_scale(axes.xaxis, spec.x)
        view.set_scale(axes.yaxis, spec.y)
        axes.set_facecolor(_NO_DATA)
        axes.spines[:].set_visible(True)
        values = panel.take(xr.broadcast(means[name], *frame)[0], spec.y, spec.x)
        # As an image, since viewers show hairlines between the cells of a vector mesh.
        mesh = axes.pcolormesh(*edges, values, norm=norm, cmap="viridis", rasterized=True)
        if contour is not None:
            heights = panel.take(xr.broadcast(contour, *frame)[0], spec.y, spec.x)
            _draw_contour(axes, x, y, heights, sorted(set(spec.contour_levels)))
        if len(means) > 1:
            parts = view.label(name), axes.get_title("left")
            axes.set_title("\n".join(filter(None, parts)), loc="left")
    view.finish(panels, x=view.label(spec.x), y={None: view.label(spec.y)})
    rows = -(-len(panels) // view.columns)
    bar = figure.colorbar(mesh, ax=[panel.axes for panel in panels], pad=0.02, aspect=18 + 8 * rows)
    title = spec.color_label or view.label(spec.color[0])
    bar.set_label(wrapped(title, 32 * rows), fontsize=style.NORMAL, color=style.INK, **style.PLAIN)
    bar.ax.tick_params(which="both", color=style.GREY, labelsize=style.SMALL, width=0.7)
    bar.ax.spines[:].set_visible(False)
    if "color" in spec.log:
        log_ticks(bar.ax.yaxis, room=6)
    return figure


def _edges(view: View, scale: str, axis: str) -> np.ndarray:
    centres, log = view.positions(axis), scale in view.spec.log and view.is_numeric(axis)
    if log and centres.min() <= 0:
        raise InputError(f"A logarithmic {scale} needs {axis} above 0. Select those values.")
    return bin_edges(centres, log=log)


def _norm(spec: Map, values: np.ndarray) -> Normalize:
    """One scale of colour for every panel."""
    log = "color" in spec.log
    known = values[values > 0] if log else values[np.isfinite(values)]
    low, high = spec.color_range or ((known.min(), known.max()) if known.size else (0.1, 1))
    return LogNorm(low, high) if log else Normalize(low, high)


def _draw_contour(
    axes: Axes, x: np.ndarray, y: np.ndarray, heights: np.ndarray, levels: list[float]
) -> None:
    if min(heights.shape) < 2 or not np.isfinite(heights).any():
        return
    # Crossings are interpolated as the scales show them, which matters on logarithmic ones.
    across, up = axes.xaxis.get_transform().transform(x), axes.yaxis.get_transform().transform(y)
    limits: dict[str, Any] = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    shown = axes.transScale.inverted() + axes.transData
    lines = axes.contour(
        across, up, heights, levels, colors="white", linewidths=1.3, linestyles="-", transform=shown
    )
    lines.set_path_effects([withStroke(linewidth=2.3, foreground=style.INK)])
    axes.set(**limits)
