"""Communities: the spectrum against its bulk, the embedding, and the adjacency sorted by label."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style
from rmtdist.figures.embedding import draw_histogram, draw_points, thinned

_MOST_OUTLINED = 30


def draw(result: xr.Dataset) -> Figure:
    k = int(result["n_communities"])
    figure, panels = style.new_figure(
        3,
        title=style.titled(f"{k} communit{'y' if k == 1 else 'ies'}", result.attrs),
        caption=result.attrs["summary"],
        height=2.45,
    )
    _draw_spectrum(panels[0], result)
    embedding = result["embedding"].values[:, result.attrs["trivial_components"] :]
    shown = np.isfinite(embedding[:, 0])
    embedding, labels = embedding[shown], result["label"].values[shown]
    if embedding.shape[1] == 1:
        draw_histogram(panels[1], embedding[:, 0], labels)
        panels[1].set_ylabel("Nodes")
    else:
        rows = thinned(labels)
        draw_points(panels[1], embedding[rows], labels[rows], 0)
    _draw_links(panels[2], result)
    return figure


def _draw_spectrum(axes: Axes, result: xr.Dataset) -> None:
    level, density, edge = (
        result["level"].values,
        result["density"].values,
        float(result["noise_edge"]),
    )
    if np.isfinite(density).any():
        axes.bar(level, density, level[1] - level[0], color=style.SKY, label="Observed")
    if result["predicted_curve"].size:
        curve = result["curve_level"], result["predicted_curve"]
        axes.plot(*curve, color=style.INK, linewidth=1, label="Noise law")
    axes.axvline(edge, color=style.GREY, linewidth=0.9, dashes=(4, 2), label="Noise edge")
    values = result["eigenvalue"].values[result.attrs["trivial_components"] :]
    on_the_axis: dict[str, Any] = {
        "transform": axes.get_xaxis_transform(),
        "clip_on": False,
        "zorder": 3,
    }
    axes.scatter(
        values,
        np.full(len(values), 0.03),
        22,
        style.ORANGE,
        marker="v",
        lw=0,
        label="Leading",
        **on_the_axis,
    )
    axes.update_datalim(np.column_stack([values, np.zeros(len(values))]))
    axes.autoscale_view()
    axes.set_ylim(0, 1.5 * axes.get_ylim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(4))
    style.label_axes(axes, "The spectrum", f"Eigenvalue of the {result.attrs['matrix']}", "Density")
    axes.xaxis.label.set_fontsize(style.SMALL)
    style.add_legend(
        axes,
        loc="upper left",
        ncols=2,
        columnspacing=0.8,
        handlelength=1.1,
        borderaxespad=0,
        frameon=True,
        edgecolor="none",
        framealpha=1,
    )


def _draw_links(axes: Axes, result: xr.Dataset) -> None:
    edges, links = np.append(0, result["bin_size"].cumsum()), result["link_density"].values
    shades = LinearSegmentedColormap.from_list("links", ["white", style.BLUE, "#002B45"])
    scale = PowerNorm(0.7, 0, np.quantile(links[links > 0], 0.99))
    axes.pcolormesh(edges, edges, links, cmap=shades, norm=scale, rasterized=True)
    for end in (
        result["size"].cumsum().values[:-1] if result.sizes["community"] <= _MOST_OUTLINED else ()
    ):
        axes.axhline(end, color=style.GREY, linewidth=0.4)
        axes.axvline(end, color=style.GREY, linewidth=0.4)
    axes.set(ylim=(edges[-1], 0), aspect="equal")
    axes.spines[:].set_visible(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(3, integer=True))
    style.label_axes(axes, "The adjacency", "Nodes, by community", "")
