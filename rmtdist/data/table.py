"""What every reader returns: the numbers, and what the source says about its rows and columns."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rmtdist.errors import InputError


@dataclass
class Table:
    values: Any  # a NumPy or Dask array with one sample along its first axis
    ids: pd.Index | None = None
    names: pd.Index | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)  # not features: ids, labels
    coordinates: dict[str, Any] = field(default_factory=dict)  # carried along the samples
    attrs: dict[str, Any] = field(default_factory=dict)
    unit: str = "sample"  # what messages call a row


def matrix_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int]:
    """Samples and features of an array of this shape, if it can be computed on."""
    if dtype.kind == "c":
        raise InputError(
            "The data are complex. Give the real and imaginary parts as separate columns."
        )
    if dtype.kind not in "biuf":
        raise InputError(f"The data must be an array of numbers, but their type is {dtype}.")
    if not shape:
        raise InputError("The data are a single number. Give a table with one sample a row.")
    if 0 in shape:
        raise InputError(f"The data are empty: their shape is {shape}.")
    return shape[0], math.prod(shape[1:])


def listing(names: Any, most: int = 8) -> str:
    """The first few names, for a message."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
