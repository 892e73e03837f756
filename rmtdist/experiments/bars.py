"""A histogram as the outputs of a cell."""

import numpy as np
import xarray as xr

from rmtdist.methods.histogram import histogram
from rmtdist.theory import Law


def bars(values: np.ndarray, law: Law, span: tuple[float, float]) -> dict[str, xr.DataArray]:
    """The histogram and the law. A ``span`` free of chance lets repeats be averaged bar by bar."""
    return by_position(histogram(values, law, span=span))


def by_position(result: xr.Dataset) -> dict[str, xr.DataArray]:
    """Each cell has its own bins, so their centres become outputs and not labels to align by."""
    dims = dict.fromkeys(("level", "density", "predicted_density"), "bin")
    dims |= dict.fromkeys(("curve_level", "predicted_curve"), "point")
    return {name: xr.DataArray(result[name].to_numpy(), dims=dim) for name, dim in dims.items()}
