"""Simulated means with their error bars, beside the curves that theory predicts."""

from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rmtdist.figures import style
from rmtdist.figures.sweep_spec import Lines
from rmtdist.figures.sweep_view import Panel, View, add_key

_MARKERS = "os^DvP"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_MARK_DASHES = ((0, (1, 1.6)), (0, (3, 2)), (0, (5, 1.5, 1, 1.5)))
_MOST_POINTS = 60  # beyond it, a line in a band
_MOST_COLOURS = 64
_CURVE: dict[str, Any] = {"marker": ""}
_LEVEL: dict[str, Any] = {"marker": "_", "markersize": 14, "linestyle": "none"}
_ERRORS = {"sem": " ± one standard error", "sd": " ± one standard deviation", "none": ""}


@dataclass(frozen=True)
class _Series:
    name: str
    mean: xr.DataArray | None
    error: xr.DataArray | None
    curve: xr.DataArray | None


def draw_lines(result: xr.Dataset, spec: Lines) -> Figure:
    view = View(result, spec)
    series = [_series(view, spec, name) for name in spec.y]
    marks = [view.mean(name) for name in spec.marks]
    if view.repeats > 1 and any(item.mean is not None for item in series):
        view.notes.append(f"Means of {view.repeats:,} repeats{_ERRORS[spec.errors]}.")
    if "y" in spec.log and any(item.mean is not None and (item.mean <= 0).any() for item in series):
        view.notes.append("Means of 0 or less are off the scale.")
    shades = _shades(view, spec.color) if spec.color else {}
    figure, panels = view.page(
        [array for item in series for array in (item.mean, item.curve) if array is not None],
        within=spec.scales.values(),
        variables=spec.y if spec.separate else [None],
    )
    first: dict[str | None, Axes] = {}
    for panel in panels:
        leader = first.setdefault(panel.variable, panel.axes)
        if spec.share_y and leader is not panel.axes:
            panel.axes.sharey(leader)
        view.set_scale(panel.axes.xaxis, None if spec.x_values else spec.x)
        view.set_scale(panel.axes.yaxis)
    for panel in panels:
        own = [item for item in series if panel.variable in (None, item.name)]
        # Where a line means theory, none joins the points.
        join = all(item.curve is None for item in own)
        for place, shade in shades.items() or [(0, None)]:
            at = {spec.color: place} if spec.color else {}
            for number, item in enumerate(own):
                _draw_series(view, spec, panel, item, at, _look(number, shade), join=join)
            for number, mark in enumerate(marks):
                values = panel.take(mark, **at)
                draw_mark(panel.axes, values, mark_look(number, shade or style.GREY))
        if "y" in spec.log and not panel.axes.dataLim.ymax > 0 and not spec.share_y:
            panel.axes.set_ylim(0.1, 1)
    names = [view.label(name) for name in spec.y]
    one = len({name.removeprefix("predicted_") for name in spec.y}) == 1
    y: dict[str | None, str] = {None: names[0] if one else "Value"}
    view.finish(
        panels,
        x=view.label(spec.x_values or spec.x),
        y=dict(zip(spec.y, names, strict=True)) if spec.separate else y,
    )
    _add_key(figure, view, spec, series, shades)
    return figure


def _series(view: View, spec: Lines, name: str) -> _Series:
    if name.startswith("predicted_"):
        return _Series(name, None, None, view.mean(name))
    samples = view.samples(name)
    mean, error, curve = view.mean(name), None, None
    if view.repeats > 1 and spec.errors != "none":
        count = samples.count(view.averaged)
        variance = ((samples - mean) ** 2).sum(view.averaged) / (count - 1).where(count > 1)
        error = ((variance / count if spec.errors == "sem" else variance) ** 0.5).compute()
    predicted = view.result.get(f"predicted_{name}")
    if predicted is not None and predicted.name not in spec.y:
        curve = view.mean(str(predicted.name)) if set(predicted.dims) <= set(samples.dims) else None
    return _Series(name, mean, error, curve)


def _shades(view: View, axis: str) -> dict[int, Any]:
    """A colour for each place along ``axis`` that is drawn."""
    size = view.result.sizes[axis]
    if size <= len(style.CATEGORIES):
        return dict(enumerate(style.CATEGORIES[:size]))
    if size > _MOST_COLOURS:
        view.notes.append(f"{_MOST_COLOURS} of the {size:,} values of {axis} are shown.")
    ramp = matplotlib.colormaps["viridis"]
    return {at: ramp(0.9 * at / (size - 1)) for at in _spaced(size, _MOST_COLOURS)}


def _spaced(size: int, most: int) -> list[int]:
    return np.linspace(0, size - 1, min(size, most)).round().astype(int).tolist()


def _look(number: int, shade: Any) -> dict[str, Any]:
    """Variables differ in colour, or in their dashes where an axis has taken the colours."""
    return {
        "color": shade or style.CATEGORIES[number % len(style.CATEGORIES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES) if shade else 0],
        "markerfacecolor": "white" if shade and number % 2 else None,
        "markersize": 3.4,
        "markeredgewidth": 0.7,
        "linewidth": 1.1,
    }


def _draw_series(
    view: View,
    spec: Lines,
    panel: Panel,
    item: _Series,
    at: dict[str, int],
    look: dict[str, Any],
    *,
    join: bool,
) -> None:
    axes, x = panel.axes, view.positions(spec.x)
    if spec.x_values:
        x = np.broadcast_to(panel.take(view.mean(spec.x_values), **at), x.shape)
    continuous = view.is_numeric(spec.x) and len(x) > 1

    def along(array: xr.DataArray | None) -> np.ndarray:
        values = np.nan if array is None else panel.take(array, **at)
        values = np.broadcast_to(values, x.shape)
        return np.where(values > 0, values, np.nan) if "y" in spec.log else values

    mean, error, curve = along(item.mean), along(item.error), along(item.curve)
    if np.isfinite(curve).any():
        axes.plot(x, curve, **(look | (_CURVE if continuous else _LEVEL)))
    if not np.isfinite(mean).any():
        return
    if len(x) > _MOST_POINTS:
        many: dict[str, Any] = {"color": look["color"], "rasterized": len(x) > 5000, "linewidth": 0}
        axes.fill_between(x, mean - error, mean + error, alpha=0.25, **many)
        dots: dict[str, Any] = {
            "markersize": 1.6,
            "markeredgewidth": 0,
            "linestyle": "none",
            "markerfacecolor": None,
        }
        axes.plot(x, mean, **(look | many | dots))
    else:
        line = {"linewidth": 0.7} if continuous and join else {"linestyle": "none"}
        axes.errorbar(x, mean, error, elinewidth=0.7, zorder=3, **(look | line))


def mark_look(number: int, colour: Any) -> dict[str, Any]:
    dashes = _MARK_DASHES[number % len(_MARK_DASHES)]
    return {"color": colour, "linestyle": dashes, "linewidth": 0.9}


def draw_mark(axes: Axes, values: np.ndarray, look: dict[str, Any]) -> None:
    distinct = np.unique(values[np.isfinite(values)])
    for value in distinct[_spaced(len(distinct), _MOST_COLOURS)]:
        axes.axvline(value, zorder=1.5, **look)


def _add_key(
    figure: Figure, view: View, spec: Lines, series: list[_Series], shades: dict[int, Any]
) -> None:
    entries: list[tuple[dict[str, Any], str]] = []
    blank, places = {"linestyle": "none"}, list(shades)
    most = len(style.CATEGORIES) * (1 if view.is_numeric(spec.color or spec.x) else 2)
    for at in _spaced(len(places), most):  # a ramp of numbers needs only a few named
        swatch = {"color": shades[places[at]], "linewidth": 3.5, "solid_capstyle": "butt"}
        entries.append((swatch, view.text(spec.color, places[at])))
    entries += [(blank, "")] if entries else []
    neutral = style.INK if shades else None
    both = any(item.mean is not None and item.curve is not None for item in series)
    if len(series) > 1 and not spec.separate:
        for number, item in enumerate(series):
            look = _look(number, neutral) | ({"marker": ""} if item.mean is None else {})
            entries.append((look, view.label(item.name)))
        entries += [(blank, "Points: simulation\nCurves: theory")] if both else []
    elif both:
        theory = spec.labels.get(f"predicted_{spec.y[0]}") if len(series) == 1 else None
        entries.append((_look(0, neutral) | blank, view.label("Simulation")))
        entries.append((_look(0, neutral) | {"marker": ""}, theory or "Theory"))
    for number, name in enumerate(spec.marks):
        entries.append((mark_look(number, style.GREY), view.label(name)))
    title = spec.color_label or (view.label(spec.color) if spec.color else "")
    add_key(figure, [(Line2D([], [], **look), text) for look, text in entries], title)
