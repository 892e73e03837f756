"""The attributes that say what a result is and how it was made."""

import math
import os
import platform
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from rmtdist.redaction import without_secrets

FORMAT_VERSION = 1
_RECORDED = ("rmtdist", "numpy", "scipy", "numba", "dask", "xarray", "zarr")


def describe(kind: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes for a result of this ``kind``. ``parameters`` includes the seed, if any."""
    return {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "parameters": json_safe(parameters),
        "versions": dict(_versions()),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def json_safe(value: Any, *, text: Callable[[str], str] = without_secrets) -> Any:
    """``value`` in types that strict JSON holds. A callable becomes its name.

    Strings pass through ``text``, which by default takes the secrets out of URLs.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str):
        return text(value)
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {text(str(key)): json_safe(item, text=text) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple | range):
        return [json_safe(item, text=text) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        named = getattr(value, "func", value)  # see through functools.partial
        return getattr(named, "__name__", type(named).__name__)
    return text(str(value))


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _RECORDED:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # run from a source tree
            versions[package] = "unknown"
    return versions
