"""A dictionary: a tree by its atoms' heaviest features, or else the atoms most used."""

import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_MOST_LINES, _FEATURES_IN_A_LINE = 48, 6
_MOST_ATOMS = 256


def draw(result: xr.Dataset) -> Figure:
    words = {"title": style.titled("Dictionary", result.attrs), "caption": result.attrs["summary"]}
    if "parent" in result:
        height = 0.4 + 0.15 * min(result.sizes["component"], _MOST_LINES)
        figure, (axes,) = style.new_figure(1, height=height, **words)
        _draw_tree(axes, result)
        return figure
    figure, (left, right) = style.new_figure(2, height=3.5, **words)
    _draw_atoms(left, result["atom"].values[:_MOST_ATOMS], result["feature"].dtype.kind == "i")
    right.plot(100 * result["usage"], color=style.BLUE)
    right.set_ylim(bottom=0)
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label_axes(right, "How often each is used", "Atom", "Samples (%)")
    return figure


def _draw_atoms(axes: Axes, atoms: np.ndarray, unnamed: bool) -> None:
    """Unnamed features that make a square are taken for a picture's pixels."""
    (count, p), side = atoms.shape, math.isqrt(atoms.shape[1])
    atoms = atoms / np.abs(atoms).max(axis=1, keepdims=True).clip(1e-300)
    title = f"The {count} atoms most used"
    if unnamed and side**2 == p and side > 3:
        across = math.ceil(count**0.5)
        tiles = np.full((math.ceil(count / across) * across, side + 1, side + 1), np.nan)
        tiles[:count, :side, :side] = atoms.reshape(-1, side, side)
        rows = tiles.reshape(-1, across, side + 1, side + 1).swapaxes(1, 2)
        axes.imshow(rows.reshape(-1, across * (side + 1)), cmap="gray", vmin=-1, vmax=1)
        style.label_axes(axes, title, "", "")
        axes.set_axis_off()
    else:
        axes.imshow(atoms, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
        style.label_axes(axes, f"{title} (red is positive)", "Feature", "Atom")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))


def _draw_tree(axes: Axes, result: xr.Dataset) -> None:
    parents, features = result["parent"].values, result["feature"].values
    waiting = [(atom, 0, 0) for atom in np.flatnonzero(parents < 0)[::-1]]
    lines = min(len(parents), _MOST_LINES)
    for line in range(lines):
        atom, depth, above = waiting.pop()
        waiting += [(child, depth + 1, line) for child in np.flatnonzero(parents == atom)[::-1]]
        if depth:
            left = depth - 0.7
            axes.plot([left, left, depth - 0.1], [above + 0.45, line, line], c=style.PALE, lw=0.8)
        heaviest = np.argsort(-np.abs(result["atom"].values[atom]))[:_FEATURES_IN_A_LINE]
        names = ", ".join(style.shortened(name, 16) for name in features[heaviest])
        axes.text(
            depth,
            line,
            f"{result['usage'].values[atom]:.0%}  {names}",
            va="center",
            fontsize=style.SMALL,
            fontweight="bold" if atom in parents else "normal",
            color=style.INK,
            clip_on=True,
            **style.PLAIN,
        )
    some = f"The first {lines} atoms" if waiting else "Each atom"
    style.label_axes(axes, f"{some}: share of the samples, and heaviest features", "", "")
    axes.set(xlim=(0, 24), ylim=(lines - 0.5, -0.7))
    axes.set_axis_off()
