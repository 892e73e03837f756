"""The one way this package compiles a loop."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile to a serial loop that releases the GIL, so that Dask's threads run it in parallel."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package's folder nor the home folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))
