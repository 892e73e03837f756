"""Points or a histogram of an embedding, coloured by label."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_MOST_POINTS = 20_000
_LEAST_PER_CLUSTER = 100
MOST_NAMED = 30  # clusters or classes that can be labelled legibly


def colours(labels: np.ndarray) -> np.ndarray:
    """They repeat after ten clusters. A sample with no cluster is pale."""
    palette = to_rgba_array([*style.CATEGORIES, style.PALE])
    return palette[np.where(labels < 0, -1, labels % len(style.CATEGORIES))]


def thinned(labels: np.ndarray) -> np.ndarray:
    """Rows to draw, shuffled so that no cluster covers the rest. Small clusters keep theirs."""
    rng = np.random.default_rng(0)
    sizes = np.bincount(labels + 1)[labels + 1]
    share = np.maximum(_MOST_POINTS / len(labels), _LEAST_PER_CLUSTER / sizes)
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < share))


def draw_points(axes: Axes, embedding: np.ndarray, labels: np.ndarray, first: int) -> None:
    points = embedding[:, first : first + 2]
    area = float(np.clip(9000 / len(points), 1.2, 16))
    axes.scatter(
        points[:, 0],
        points[:, 1],
        area,
        colours(labels),
        alpha=0.7,
        lw=0,
        rasterized=len(points) > 2000,
    )
    clusters = np.unique(labels[(labels >= 0) & np.isfinite(points).all(axis=1)])
    if 0 < len(clusters) <= MOST_NAMED:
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
        clusters, centres, spots, colours(clusters), strict=True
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


def draw_histogram(axes: Axes, values: np.ndarray, labels: np.ndarray) -> None:
    known = np.isfinite(values)
    values, labels = values[known].astype(np.float64), labels[known]
    edges = np.histogram_bin_edges(values, int(np.clip(np.sqrt(len(values)), 12, 60)))
    floor, clusters = np.zeros(len(edges) - 1), np.unique(labels)
    for cluster, colour in zip(clusters, colours(clusters), strict=True):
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
