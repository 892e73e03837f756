"""Clusters: the embedding that k-means saw, its eigenvalues, and the match with known classes."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_MOST_POINTS = 20_000
_LEAST_PER_CLUSTER = 100
_MOST_NAMED = 30  # clusters or classes that can be labelled legibly
_SCORES = {"nmi": "NMI {:.2f}", "ari": "ARI {:.2f}", "error": "error {:.1%}"}


def draw(result: xr.Dataset) -> Figure:
    labels = result["label"].values
    embedding = result["embedding"].transpose("sample", "component").values
    views = 0 if not embedding.shape[1] else 1 if embedding.shape[1] < 4 else 2
    agreement = _agreement(result)
    count = views + 1 + (agreement is not None)
    k = labels.max() + 1
    rows = _thinned(labels) if embedding.shape[1] > 1 else np.arange(len(labels))
    figure, panels = style.new_figure(
        count,
        title=style.titled(f"{k} cluster{'s' * int(k != 1)}", result.attrs),
        caption=_caption(result, len(rows)),
        height=2.45 if count == 3 else 2.8,
    )
    if embedding.shape[1] == 1:
        _draw_histogram(panels[0], embedding[:, 0], labels)
    else:
        for view in range(views):
            _draw_points(panels[view], embedding[rows], labels[rows], 2 * view)
    _draw_eigenvalues(panels[views], result)
    if agreement is not None:
        _draw_agreement(panels[-1], agreement)
    return figure


def _caption(result: xr.Dataset, drawn: int) -> str:
    sentences = [result.attrs.get("summary", "")]
    scores = [form.format(float(result[name])) for name, form in _SCORES.items() if name in result]
    if scores and "NMI" not in sentences[0]:
        sentences.append(f"Against the known classes: {', '.join(scores)}.")
    if drawn < result.sizes["sample"]:
        sentences.append(f"{drawn:,} of the {result.sizes['sample']:,} samples are drawn.")
    return " ".join(sentences).strip()


def _colours(labels: np.ndarray) -> np.ndarray:
    """They repeat after ten clusters. A sample with no cluster is pale."""
    palette = to_rgba_array([*style.CATEGORIES, style.PALE])
    return palette[np.where(labels < 0, -1, labels % len(style.CATEGORIES))]


def _thinned(labels: np.ndarray) -> np.ndarray:
    """Rows to draw, shuffled so that no cluster covers the rest. Small clusters keep theirs."""
    rng = np.random.default_rng(0)
    sizes = np.bincount(labels + 1)[labels + 1]
    share = np.maximum(_MOST_POINTS / len(labels), _LEAST_PER_CLUSTER / sizes)
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < share))


def _draw_points(axes: Axes, embedding: np.ndarray, labels: np.ndarray, first: int) -> None:
    points = embedding[:, first : first + 2]
    area = float(np.clip(9000 / len(points), 1.2, 16))
    axes.scatter(
        points[:, 0],
        points[:, 1],
        area,
        _colours(labels),
        alpha=0.7,
        lw=0,
        rasterized=len(points) > 2000,
    )
    clusters = np.unique(labels[(labels >= 0) & np.isfinite(points).all(axis=1)])
    if 0 < len(clusters) <= _MOST_NAMED:
        centres = np.array([np.nanmedian(points[labels == c], axis=0) for c in clusters])
        _number_clusters(axes, clusters, centres)
    title = "The embedding" if first == 0 else "Its next two components"
    style.label_axes(axes, title, f"Component {first + 1}", f"Component {first + 2}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _number_clusters(axes: Axes, clusters: np.ndarray, centres: np.ndarray) -> None:
    """Put each cluster's number at the nearest free place beside its centre."""
    corner, size = axes.viewLim.min, axes.viewLim.size
    grid = np.stack(np.meshgrid(*[np.linspace(0.04, 0.96, 47)] * 2), axis=-1).reshape(-1, 2)
    spots = (centres - corner) / size
    # A number on the centre itself would hide a tight cluster.
    grid = grid[np.linalg.norm(grid[:, None] - spots, axis=-1).min(axis=1) > 0.06]
    for cluster, centre, spot, colour in zip(
        clusters, centres, spots, _colours(clusters), strict=True
    ):
        place = grid[np.hypot(*(grid - spot).T).argmin()]
        grid = grid[np.hypot(*(grid - place).T) > 0.08]
        axes.annotate(
            str(cluster),
            centre,
            place,
            textcoords="axes fraction",
            ha="center",
            va="center",
            color=style.INK,
            fontsize=style.SMALL - 1,
            bbox={"boxstyle": "circle,pad=0.22", "fc": "white", "ec": colour, "lw": 1.2},
            arrowprops={"arrowstyle": "-", "color": colour, "lw": 0.6, "shrinkA": 0, "shrinkB": 0},
        )


def _draw_histogram(axes: Axes, values: np.ndarray, labels: np.ndarray) -> None:
    known = np.isfinite(values)
    values, labels = values[known].astype(np.float64), labels[known]
    edges = np.histogram_bin_edges(values, int(np.clip(np.sqrt(len(values)), 12, 60)))
    floor, clusters = np.zeros(len(edges) - 1), np.unique(labels)
    for cluster, colour in zip(clusters, _colours(clusters), strict=True):
        counts = np.histogram(values[labels == cluster], edges)[0]
        name = f"Cluster {cluster}" if cluster >= 0 else "No cluster"
        label = f"{name} ({counts.sum():,})"
        axes.stairs(floor + counts, edges, baseline=floor, fill=True, color=colour, label=label)
        floor = floor + counts
    axes.set_ylim(0, 1.3 * floor.max())
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    style.add_legend(axes, loc="upper center", handlelength=1, borderaxespad=0)
    style.label_axes(axes, "The embedding", "Component 1", "Samples")


def _draw_eigenvalues(axes: Axes, result: xr.Dataset) -> None:
    values = result["eigenvalue"].values
    following = float(result.get("next_eigenvalue", np.nan))
    size = 5 if len(values) <= _MOST_NAMED else 2.5
    ranks = np.arange(1, len(values) + 2)
    axes.plot(ranks, [*values, following], color=style.PALE, lw=0.8)
    if len(values):
        axes.plot(ranks[:-1], values, "o", color=style.BLUE, ms=size, label="Used")
    if not np.isnan(following):
        axes.plot(ranks[-1], following, "o", color=style.ORANGE, mfc="white", ms=5, label="Next")
    axes.set_xlim(0.5 - 0.02 * len(values), 1.02 * len(values) + 1.5)
    if len(values) <= 1:  # two points alone would fill the panel whatever their gap
        axes.update_datalim([(1, 0)])
        axes.autoscale(axis="y")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(axis="y", useOffset=False)
    style.add_legend(axes, loc="lower left")
    style.label_axes(axes, "Eigenvalues", "Component", "Eigenvalue")


def _agreement(result: xr.Dataset) -> pd.DataFrame | None:
    """Counts by class and cluster, if the classes are known and both are few enough to name."""
    if "truth" not in result.coords:
        return None
    pairs = pd.DataFrame({name: result[name].values for name in ("truth", "label")})
    if not 0 < pairs.nunique().min() <= pairs.nunique().max() <= _MOST_NAMED:
        return None
    table = pairs.value_counts().unstack(fill_value=0).sort_index(axis=1)
    # Classes follow the clusters that hold most of them, so a good match is a diagonal.
    return table.iloc[np.argsort(table.to_numpy().argmax(axis=1), kind="stable")]


def _draw_agreement(axes: Axes, table: pd.DataFrame) -> None:
    shares = table.to_numpy() / table.to_numpy().sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    side = max(shares.shape)
    text: dict[str, Any] = {"fontsize": style.SMALL if side <= 12 else 5, **style.PLAIN}
    axes.set_xticks(range(shares.shape[1]), list(map(str, table.columns)), **text)
    axes.set_yticks(range(len(table)), [style.shortened(name, 14) for name in table.index], **text)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if side <= 12:
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            colour = "white" if share > 0.55 else style.INK
            place: dict[str, Any] = {
                "ha": "center",
                "va": "center",
                "color": colour,
                "fontsize": style.SMALL - 1,
            }
            axes.text(column, row, f"{100 * share:.0f}", **place)
    style.label_axes(axes, "Share of each class, %", "Cluster", "Known class")
