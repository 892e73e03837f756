"""The evidence for an estimated number of clusters."""

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_FLOOR = 1e-5  # where a separate piece, whose leak is 0, is drawn


def count_panels(result: xr.Dataset) -> int:
    return ("mixture_bic" in result) + bool(result.sizes.get("parts"))


def draw_count(panels: list[Axes], result: xr.Dataset) -> None:
    for axes, draw in zip(panels, (_draw_mixture, _draw_leaks), strict=False):
        draw(axes, result, int(result.attrs["k"]))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _draw_mixture(axes: Axes, result: xr.Dataset, k: int) -> None:
    bumps, bic = result["bumps"].values, result["mixture_bic"].values
    best = bumps[bic.argmin()]
    axes.plot(bumps, bic, "o-", color=style.BLUE, ms=3, lw=0.8)
    joined = f", joined into {k}" * int(best > k and result.attrs["k_reason"] != "graph")
    axes.plot(best, bic.min(), "o", color=style.ORANGE, ms=6, label=f"Best: {best}{joined}")
    style.add_legend(axes, loc="best", frameon=True)
    style.label_axes(axes, "Gaussian mixtures", "Bumps", "BIC above the best")


def _draw_leaks(axes: Axes, result: xr.Dataset, k: int) -> None:
    parts, leaks = result["parts"].values, result["graph_leak"].values.clip(_FLOOR)
    axes.plot(parts, leaks, "o", color=style.BLUE, ms=3)
    if result.attrs["k_reason"] == "graph":
        axes.axvline(k + 0.5, color=style.ORANGE, lw=0.9, dashes=(4, 2), label=f"Gap after {k}")
        style.add_legend(axes, loc="lower right")
    axes.set_yscale("log")
    style.plain_log_ticks(axes.yaxis)
    style.label_axes(axes, "The neighbour graph", "Parts", "1 − eigenvalue")
