"""How soon each solver of a regularisation path reaches its test error."""

import time
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data import open_samples
from rmtdist.errors import ConvergenceError
from rmtdist.methods.regularization import regularization_path

_SECONDS = np.geomspace(0.02, 50, 57)
_NEWTON_TOLERANCES = 0.5, 0.05, 5e-3, 1e-9
_FEWEST_PASSES = {"sgd": 4, "proximal": 12}  # with the passes that come before any step


def error_against_time(
    rng: np.random.Generator,
    solver: str,
    n: int,
    alpha: float,
    runs: int,
    images: str,
    labels: str,
) -> dict[str, Any]:
    """Ridge logistic regression tells the digits 0-4 from 5-9, in ever longer runs.

    It trains on the first n images and is tested on the last 10,000. ``test_error`` is that of the
    longest run that fits in each time, counted on this thread's processor.
    """
    table = open_samples(images, labels=labels)
    pixels, large = table.to_numpy(), table["truth"].to_numpy() >= 5
    train, test = (pixels[part] / np.float32(255) for part in (slice(n), slice(-10_000, None)))
    settings: dict[str, Any] = {"loss": "logistic", "penalty": "l2", "alphas": [alpha]}
    settings |= {"solver": solver, "seed": int(rng.integers(2**31))}
    _fit(train[:100, 400:410], large[:100], settings)  # loading the code is not the solver's time
    seconds, errors = [], []
    for effort in _efforts(solver, runs):
        began = time.thread_time()
        fit = _fit(train, large[:n], settings | effort)
        seconds.append(time.thread_time() - began)
        scores = test @ fit["coefficient"].values + fit["intercept"].item()
        errors.append(np.mean((scores > 0) != large[-10_000:]))
    finished = np.searchsorted(np.maximum.accumulate(seconds), _SECONDS, "right")
    curve = np.where(2 * max(seconds) > _SECONDS, np.array([np.nan, *errors])[finished], np.nan)
    return {
        "test_error": xr.DataArray(curve, {"seconds": _SECONDS}),
        "first_error": errors[0],
        "last_error": errors[-1],
        "last_gap": fit["gap"].item(),
    }


def _efforts(solver: str, runs: int) -> list[dict[str, Any]]:
    if solver == "newton":
        return [{"tol": tol} for tol in _NEWTON_TOLERANCES]
    return [{"tol": 1e-9, "max_passes": _FEWEST_PASSES[solver] + 2**run - 1} for run in range(runs)]


def _fit(rows: np.ndarray, classes: np.ndarray, settings: dict[str, Any]) -> xr.Dataset:
    try:
        path = regularization_path(rows, classes, **settings)
    except ConvergenceError as stopped:
        path = stopped.partial
    return path.isel(alpha=0)
