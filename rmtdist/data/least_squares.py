"""Draws of the spiked least-squares model, whose limit is `theory.SpikedLeastSquares`."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from rmtdist.data.generators import Seed, seed_entropy
from rmtdist.errors import InputError
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.theory.training import SpikedLeastSquares

_ROWS_AT_ONCE = 256


def spiked_least_squares(
    n: int,
    p: int,
    *,
    strength: float | Sequence[float] = (),
    signal: float = 1.0,
    noise: float = 1.0,
    entries: str = "gaussian",
    seed: Seed = 0,
) -> xr.Dataset:
    """``samples(sample, feature)``, A = C^½ Z, and ``target(sample)``, in memory.

    C = I + Σ sᵢuᵢuᵢᵀ has one random direction for each ``strength``. The target is
    (C^½ - I)·√(n·signal/spikes)·Σ uᵢ, plus normal noise of variance ``noise``. The ``entries`` of
    Z have mean 0 and variance 1: ``"gaussian"``, ``"signs"``, ``"exponential"``, or Student's,
    such as ``"student-5"``.
    """
    strengths = SpikedLeastSquares(n, p, strength=strength, signal=signal, noise=noise).strengths
    if len(strengths) > n:
        raise InputError(f"{n:,} samples have room for at most {n:,} spikes. Give fewer strengths.")
    Budget.of().require(8 * n * p, f"a draw of {n:,} × {p:,} values")
    rng = np.random.default_rng(seed_entropy(seed))
    samples = _standard_entries(rng, entries, (n, p))
    with single_threaded_blas():  # the number of threads changes the rounding
        directions = np.linalg.qr(rng.standard_normal((n, len(strengths)))).Q
        stretched, along = directions * (np.sqrt(1 + strengths) - 1), directions.T @ samples
        for start in range(0, n, _ROWS_AT_ONCE):
            samples[start : start + _ROWS_AT_ONCE] += (
                stretched[start : start + _ROWS_AT_ONCE] @ along
            )
    target = np.sqrt(n * signal / max(len(strengths), 1)) * stretched.sum(axis=1)
    target += np.sqrt(noise) * rng.standard_normal(n)
    return xr.Dataset({"samples": (("sample", "feature"), samples), "target": ("sample", target)})


def _standard_entries(rng: np.random.Generator, name: str, shape: tuple[int, int]) -> np.ndarray:
    if name == "gaussian":
        return rng.standard_normal(shape)
    if name == "signs":
        values = rng.random(shape)
        return np.copysign(1, np.subtract(values, 0.5, out=values), out=values)
    if name == "exponential":
        values = rng.standard_exponential(shape)
        return np.subtract(values, 1, out=values)
    student = re.fullmatch(r"student-(\d+(?:\.\d+)?)", str(name))
    if student and (degrees := float(student[1])) > 2:
        values = rng.standard_t(degrees, shape)
        return np.multiply(values, np.sqrt(1 - 2 / degrees), out=values)
    raise InputError(
        "entries must be gaussian, signs, exponential, or student-D with D above 2, such as "
        f"student-5; got {name!r}."
    )
