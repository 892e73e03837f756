"""Gradient methods: real runs beside their limit on the spiked model, and beside forecasts."""

from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.least_squares import spiked_least_squares
from rmtdist.data.samples import Samples
from rmtdist.data.targets import open_with_targets
from rmtdist.methods.forecast import forecast
from rmtdist.operators.design import DesignMatrix
from rmtdist.runtime.memory import Budget
from rmtdist.solvers.descent import train
from rmtdist.theory.optimizers import Optimizer
from rmtdist.theory.training import SpikedLeastSquares

_POINTS = 24
_PATIENCE = 3  # times the predicted halting time


def loss_curves(
    rng: np.random.Generator,
    method: str,
    n: int,
    samples_per_feature: float,
    strength: list[float],
    signal: float,
    step_size: float,
    steps: int,
    momentum: float,
    batch_share: float,
) -> dict[str, Any]:
    """A run on one draw, and the limit. ``deviation`` is their mean relative distance."""
    options: dict[str, Any] = {
        "gd": {},
        "sgd": {"batch_size": max(round(batch_share * n), 1)},
    }.get(method, {"momentum": momentum})
    model = {"n": n, "p": round(n / samples_per_feature), "strength": strength, "signal": signal}
    draw = spiked_least_squares(**model, seed=rng)  # type: ignore[arg-type]
    loss = _trained(rng, draw, Optimizer.of(method, step_size, **options), steps)
    limit = SpikedLeastSquares(**model).loss(steps, step=step_size, method=method, **options)  # type: ignore[arg-type]
    shown = np.unique(np.linspace(0, steps, _POINTS).round().astype(int))
    return {
        "loss": _by_step(loss, shown),
        "predicted_loss": _by_step(limit, shown),
        "deviation": np.abs(loss / limit - 1).mean(),
    }


def halting_time(
    rng: np.random.Generator,
    entries: str,
    samples_per_feature: float,
    strength: float,
    n: int,
    tol: float,
    step_share: float,
) -> dict[str, float]:
    """The steps until gradient descent is within ``tol`` of the least loss, NaN if it diverges.

    The step size is ``step_share`` of the largest that is stable in the limit.
    """
    p = round(n / samples_per_feature)
    step, predicted = _halting_limit(n, p, strength, tol, step_share)
    draw = spiked_least_squares(n, p, strength=strength, entries=entries, seed=rng)
    loss = _trained(rng, draw, Optimizer("gd", step), _PATIENCE * int(predicted))
    if n > p:
        samples, targets = draw["samples"].values, draw["target"].values
        fitted = samples @ np.linalg.solve(samples.T @ samples, targets @ samples)
        loss -= np.mean((targets - fitted) ** 2) / 2
    halted = loss < tol
    return {
        "halting_time": float(halted.argmax()) if halted.any() else np.nan,
        "predicted_halting_time": predicted,
        "halted": float(halted.any()),
    }


def forecast_and_run(
    rng: np.random.Generator, method: str, n: int, steps: int, images: str, labels: str
) -> dict[str, Any]:
    """Regress the label on the first n images, at the recommended step size."""
    samples, targets = open_with_targets(images, labels, limit=n)
    seed = int(rng.integers(2**31))
    result = forecast(samples, targets, method=method, steps=steps, verify=True, seed=seed)
    shown = np.unique(np.geomspace(1, steps, 2 * _POINTS).round().astype(int))
    return {
        "loss": _by_step(result["loss"].values, shown),
        "predicted_loss": _by_step(result["predicted_loss"].values, shown),
        "largest_error": float(
            abs(result["predicted_loss"] / result["loss"] - 1).max(skipna=False)
        ),
        "step_size": result["step_size"].item(),
    }


@lru_cache(maxsize=64)
def _halting_limit(
    n: int, p: int, strength: float, tol: float, share: float
) -> tuple[float, float]:
    model = SpikedLeastSquares(n, p, strength=strength)
    step = share * model.largest_step()
    return step, model.halting_time(tol, step=step)


def _trained(
    rng: np.random.Generator, draw: xr.Dataset, optimizer: Optimizer, steps: int
) -> np.ndarray:
    samples, targets = open_with_targets(draw, "target")
    design = DesignMatrix(Samples(samples), Budget.of())
    return train(design, targets, optimizer, steps, seed=int(rng.integers(2**31)))


def _by_step(values: np.ndarray, steps: np.ndarray) -> xr.DataArray:
    return xr.DataArray(values[steps], {"step": steps})
