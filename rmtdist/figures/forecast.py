"""A forecast: the loss at each step, and where each step size would end."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rmtdist.figures import style

_MOST_POINTS, _POINTS_OF_THE_RUN = 2000, 40
_HIGHEST = 1e6  # times the first loss: a diverging run would leave no room for its start
_LOWEST = 1e-16
_VISIBLE_GAP, _WIDEST_GAP = 1.01, 100
_MOST_DECADES_LABELLED = 5


def draw(result: xr.Dataset) -> Figure:
    finals = _drawable(result["predicted_final_loss"], float(result["predicted_loss"][0]))
    compared = bool(np.isfinite(finals).any())
    title = style.titled("Training forecast", result.attrs)
    figure, panels = style.new_figure(1 + compared, title=title, caption=result.attrs["summary"])
    _draw_course(panels[0], result)
    if compared:
        _draw_step_sizes(panels[1], result, finals)
    return figure


def _draw_course(axes: Axes, result: xr.Dataset) -> None:
    last = result.sizes["step"] - 1
    shown = result.isel(step=_spread(last, _MOST_POINTS))
    steps, start = shown["step"].values, float(result["predicted_loss"][0])
    lower, upper = (
        _drawable(shown[name], start, clip=True) for name in ("lower_bound", "upper_bound")
    )
    if (upper > _VISIBLE_GAP * lower).any():
        lower = lower.clip(cut := upper.min() / _WIDEST_GAP)
        band = axes.fill_between(steps, lower, upper, color=style.SKY, linewidth=0, label="Bounds")
        band.sticky_edges.y[:] = [cut]  # the cut is no bound, so it must meet the axis
    predicted = _drawable(shown["predicted_loss"], start)
    axes.plot(steps, predicted, color=style.BLUE, linewidth=1.2, label="Forecast")
    if "loss" in result:
        run = result["loss"].isel(step=_spread(last, _POINTS_OF_THE_RUN))
        losses = _drawable(run, start)
        axes.plot(run["step"], losses, "o", color=style.ORANGE, markersize=2.6, label="Real run")
    if (needed := float(result["steps_needed"])) <= last:
        axes.axvline(
            needed, color=style.GREY, linewidth=0.9, linestyle=":", label="Gradient at tol"
        )
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    if (decades := len(str(last))) > _MOST_DECADES_LABELLED:
        axes.set_xticks([0, *10 ** np.arange(1, decades, 2)])
    axes.set_xlim(0, 1.1 * last)
    style.plain_log_ticks(axes.xaxis)
    _scale_losses(axes)
    title = f"At step size {style.number(float(result['step_size']))}"
    if not result["stable"]:
        certain = result["step_size"] >= result["largest_step"]
        title += ", which diverges" if certain else ", which may diverge"
    style.label_axes(axes, title, "Step", "Loss")
    style.add_legend(axes)


def _draw_step_sizes(axes: Axes, result: xr.Dataset, finals: np.ndarray) -> None:
    axes.plot(result["trial_step"], finals, "o-", color=style.BLUE, linewidth=1.2, markersize=2.6)
    marks = [("recommended_step", "Recommended", style.INK, ":")]
    marks += [("largest_step", "Diverges beyond", style.ORANGE, "-")]
    if result["safe_step"] < result["largest_step"]:
        marks += [("safe_step", "Converges below", style.SKY, "-")]
    if result["step_size"] != result["recommended_step"]:
        marks += [("step_size", "Yours", style.GREY, "--")]
    for name, label, color, dashes in marks:
        axes.axvline(float(result[name]), color=color, linestyle=dashes, linewidth=0.9, label=label)
    axes.set_xscale("log")
    style.plain_log_ticks(axes.xaxis)
    _scale_losses(axes)
    style.label_axes(axes, f"After {result.sizes['step'] - 1:,} steps", "Step size", "Loss")
    style.add_legend(axes)


def _spread(last: int, count: int) -> np.ndarray:
    return np.unique(np.append(0, np.geomspace(1, last, count).round().astype(int)))


def _drawable(losses: xr.DataArray, start: float, *, clip: bool = False) -> np.ndarray:
    inside = losses.values.clip(_LOWEST * start, _HIGHEST * start)
    return inside if clip else np.where(inside == losses.values, inside, np.nan)


def _scale_losses(axes: Axes) -> None:
    low, high = axes.dataLim.intervaly
    if 0 < 30 * low < high:
        axes.set_yscale("log")
        style.plain_log_ticks(axes.yaxis)
