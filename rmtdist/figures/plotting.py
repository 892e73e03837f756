"""Choosing the figure for a result, and writing it to a file."""

from __future__ import annotations  # so that reading a signature does not need Matplotlib

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from rmtdist.errors import InputError
from rmtdist.results import open_results
from rmtdist.results.replacing import check_folder, replacing
from rmtdist.storage import Location, Place, RemotePath, locate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each kind's module has a `draw(result) -> Figure`. It loads on use, as Matplotlib is slow to.
_MODULES = {
    "assign": "rmtdist.figures.cluster",
    "cluster": "rmtdist.figures.cluster",
    "communities": "rmtdist.figures.communities",
    "covariance": "rmtdist.figures.covariance",
    "dictionary": "rmtdist.figures.dictionary",
    "forecast": "rmtdist.figures.forecast",
    "max_cut": "rmtdist.figures.max_cut",
    "regularization_path": "rmtdist.figures.regularization",
    "sparse_pca": "rmtdist.figures.sparse_pca",
    "spectral_density": "rmtdist.figures.density",
    "spectrum": "rmtdist.figures.spectrum",
    "sweep": "rmtdist.figures.sweep",
}
_SUFFIXES = (".png", ".pdf", ".svg")
SIGNATURE = "Drawn by rmtdist, with Matplotlib"


def check_figure_path(path: Place) -> None:
    """Raise now what ``plot`` would raise about this path after the work."""
    path = locate(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot tell how to draw {path}. End the name in .png, .pdf or .svg.")
    check_folder(path)
    if isinstance(path, Path) and os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give the figure another name.")


def plot(
    result: xr.Dataset | Place,
    path: Place | None = None,
    *,
    figure: str | None = None,
) -> Figure:
    """Draw a result, or the one stored at a path, and write it to ``path`` if that is given.

    The figure is an ordinary Matplotlib one, which pyplot does not know of. It shows in a
    notebook, and can be changed and saved again. Of a sweep's figures, ``figure`` names the one
    to draw; by default it is the first.
    """
    if path is not None:
        check_figure_path(path)
    if isinstance(result, str | os.PathLike | RemotePath):
        result = open_results(result)
    if not isinstance(result, xr.Dataset) or "kind" not in result.attrs:
        raise InputError(
            "This is not a result of rmtdist: give the dataset that a method returned, with its "
            "attributes, or the path of a stored one."
        )
    kind = result.attrs["kind"]
    if kind not in _MODULES:
        raise InputError(
            f"There is no figure for a {kind} result, only for: {', '.join(_MODULES)}. "
            "Plot its variables with xarray."
        )
    if figure is not None and kind != "sweep":
        raise InputError(f"A {kind} result has one figure, with no name. Leave the name out.")
    draw = import_module(_MODULES[kind]).draw
    drawn = draw(result) if figure is None else draw(result, figure)
    if path is not None:
        write_figure(drawn, locate(path))
    return drawn


def write_figure(figure: Figure, path: Location) -> None:
    from rmtdist.figures.style import save_figure

    with replacing(path) as draft:
        save_figure(figure, draft, path.suffix[1:].lower(), creator=SIGNATURE)
