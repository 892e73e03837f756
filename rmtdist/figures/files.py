"""The figures that lie beside a store, and are replaced whenever it is drawn again."""

from collections.abc import Sequence
from typing import NamedTuple

import xarray as xr

from rmtdist.errors import InputError
from rmtdist.figures.plotting import SIGNATURE, plot, write_figure
from rmtdist.storage import Location, is_taken


class FigureFile(NamedTuple):
    name: str | None
    path: Location


def figure_files(store: Location, names: Sequence[str], formats: Sequence[str]) -> list[FigureFile]:
    """Where each figure goes. Nobody chose these paths, so a file of the user's is refused."""
    files = [
        FigureFile(name or None, store.with_name(f"{store.stem}{name and '-'}{name}.{suffix}"))
        for name in names or [""]
        for suffix in dict.fromkeys(formats)
    ]
    for _, path in files:
        if is_taken(path) and not _is_ours(path):
            raise InputError(
                f"{path} exists and is not a figure that rmtdist drew, so it is never replaced. "
                "Move it, or rename the store."
            )
    return files


def _is_ours(path: Location) -> bool:
    try:
        return path.is_file() and SIGNATURE.encode() in path.read_bytes()
    except PermissionError:
        return False


def write_figures(result: xr.Dataset, files: Sequence[FigureFile]) -> list[Location]:
    """Draw each figure once. One that cannot be drawn does not cost the others."""
    faults = []
    for name in dict.fromkeys(file.name for file in files):
        try:
            figure = plot(result, figure=name)
        except InputError as error:
            faults.append(f"Cannot draw the figure{f' {name!r}' if name else ''}: {error}")
            continue
        for path in (file.path for file in files if file.name == name):
            write_figure(figure, path)
    if faults:
        raise InputError("\n".join(faults))
    return [file.path for file in files]
