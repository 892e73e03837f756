"""Clusters: the embedding that k-means saw, its eigenvalues, and the match with known classes."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style
from rmtdist.figures.cluster_count import count_panels, draw_count
from rmtdist.figures.embedding import MOST_NAMED, draw_histogram, draw_points, thinned

_SCORES = {"nmi": "NMI {:.2f}", "ari": "ARI {:.2f}", "error": "error {:.1%}"}


def draw(result: xr.Dataset) -> Figure:
    labels = result["label"].values
    embedding = result["embedding"].transpose("sample", "component").values
    views = 0 if not embedding.shape[1] else 1 if embedding.shape[1] < 4 else 2
    agreement = _agreement(result)
    evidence = count_panels(result)
    # One estimated cluster has no eigenvalues to show, only the evidence.
    own = views + int(bool(views) or not evidence)
    count = own + evidence + (agreement is not None)
    k = result.sizes.get("cluster", labels.max() + 1)
    rows = thinned(labels) if embedding.shape[1] > 1 else np.arange(len(labels))
    figure, panels = style.new_figure(
        count,
        title=style.titled(f"{k} cluster{'s' * int(k != 1)}", result.attrs),
        caption=_caption(result, len(rows)),
        columns=3 if count > 4 else None,
        height=2.45 if count == 3 or count > 4 else 2.8,
    )
    if embedding.shape[1] == 1:
        draw_histogram(panels[0], embedding[:, 0], labels)
    else:
        for view in range(views):
            draw_points(panels[view], embedding[rows], labels[rows], 2 * view)
    if own:
        _draw_eigenvalues(panels[views], result)
    draw_count(panels[own : own + evidence], result)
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


def _draw_eigenvalues(axes: Axes, result: xr.Dataset) -> None:
    values = result["eigenvalue"].values
    following = float(result.get("next_eigenvalue", np.nan))
    size = 5 if len(values) <= MOST_NAMED else 2.5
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
    if not 0 < pairs.nunique().min() <= pairs.nunique().max() <= MOST_NAMED:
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
