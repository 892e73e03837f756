"""The dataset of a regularisation path, in the data's own units."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.errors import ConvergenceError
from rmtdist.results.provenance import describe, json_safe
from rmtdist.solvers.duality import Objective, Point
from rmtdist.solvers.risk import Risk


def path_row(risk: Risk, objective: Objective, point: Point, offset: float) -> dict[str, Any]:
    coefficient = point.weights * risk.preparation.scale
    return {
        "alpha": objective.alpha,
        "coefficient": coefficient,
        "intercept": offset + point.intercept - coefficient @ risk.preparation.shift,
        "n_nonzero": np.count_nonzero(coefficient),
        "loss": point.loss,
        "objective": objective.value(point),
        "gap": objective.gap(point),
        "tolerance": objective.tolerance(point),
    }


def path_result(
    risk: Risk, rows: list[dict[str, Any]], asked: dict[str, Any], classes: list[Any]
) -> xr.Dataset:
    samples, passes = risk.design.samples, risk.design.passes
    path = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    alphas, short = path.pop("alpha"), ~(path["gap"] <= path["tolerance"])
    variables = {name: (("alpha", "feature")[: v.ndim], v) for name, v in path.items()}
    variables["feature_scale"] = ("feature",), np.sqrt(samples.moments.variance)
    favoured = f" A positive score favours {classes[1]} over {classes[0]}." if classes else ""
    summary = (
        f"{samples.n:,} samples of {samples.p:,} features, {asked['loss']} loss, "
        f"{asked['penalty']} penalty. As alpha falls from {alphas[0]:.3g} to {alphas[-1]:.3g}, "
        f"the features in use go from {path['n_nonzero'][0]:,} to {path['n_nonzero'][-1]:,}. The "
        f"largest duality gap is {path['gap'].max():.2g}, after {passes:,} passes.{favoured}"
    )
    attrs = describe("regularization_path", asked) | {
        **samples.description,
        **({"classes": json_safe(classes)} if classes else {}),
        "passes": passes,
        "summary": summary,
    }
    result = xr.Dataset(variables, {"alpha": alphas, "feature": samples.table["feature"]}, attrs)
    if short.any():
        at = short.argmax()
        remedy = "Raise max_passes or tol" if risk.spent else "Raise tol or the least alpha"
        raise ConvergenceError(
            f"{short.sum()} of {len(rows)} solutions are not accurate enough after {passes:,} "
            f"passes: at alpha={alphas[at]:.3g} the gap is {path['gap'][at]:.2g}, above "
            f"{path['tolerance'][at]:.2g}. {remedy}, or use scale=True if the features' units "
            "differ widely.",
            result,
        )
    return result
