"""The figures of a sweep, drawn from the descriptions in its attributes."""

import xarray as xr
from matplotlib.figure import Figure

from rmtdist.checks import suggestion
from rmtdist.errors import InputError
from rmtdist.figures.sweep_histogram import draw_histogram
from rmtdist.figures.sweep_lines import draw_lines
from rmtdist.figures.sweep_map import draw_map
from rmtdist.figures.sweep_spec import Histogram, Lines, Map, specs_of


def draw(result: xr.Dataset, name: str | None = None) -> Figure:
    """The figure of this name, or else the first."""
    specs = specs_of(result)
    match next((spec for spec in specs if name in (None, spec.name)), None):
        case Lines() as spec:
            return draw_lines(result, spec)
        case Map() as spec:
            return draw_map(result, spec)
        case Histogram() as spec:
            return draw_histogram(result, spec)
    names = [spec.name for spec in specs if spec.name]
    raise InputError(f"This sweep has no figure {name!r}. {suggestion(str(name), names)}")
