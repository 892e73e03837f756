"""A path of ridge fits as a dataset's variables, and in words."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.methods.ridge_path import RidgePath


def path_variables(path: RidgePath, intercepts: np.ndarray, along: str) -> dict[str, Any]:
    """``along`` is the coefficients' own dimension."""
    return {
        "alpha": ("alpha", path.alphas),
        "best_alpha": path.alphas[path.best],
        "coefficient": (("alpha", along, "target"), path.coefficients),
        "intercept": (("alpha", "target"), intercepts),
        "training_error": (("alpha", "target"), path.training_error),
        "predicted_error": (("alpha", "target"), path.predicted_error),
        "degrees_of_freedom": ("alpha", path.degrees_of_freedom),
    }


def shaped_as(target: Any, values: np.ndarray, result: xr.Dataset) -> xr.Dataset:
    """One target has no dimension of its own, and several keep their names."""
    if values.ndim == 1:
        return result.isel(target=0)
    names = getattr(target, "columns", None)
    return result if names is None else result.assign_coords(target=np.array(names, str))


def choice_sentence(path: RidgePath) -> str:
    count, alpha = len(path.alphas), path.alphas[path.best]
    freedom = f"{path.degrees_of_freedom[path.best]:,.0f} degrees of freedom"
    chosen = f"Of {count} penalties, {alpha:.3g} predicts best, with"
    return f"{chosen if count > 1 else f'The penalty {alpha:.3g} leaves'} {freedom}."


def error_sentences(path: RidgePath, targets: np.ndarray) -> str:
    return (
        f"{choice_sentence(path)} The mean squared error on new rows should be about "
        f"{path.predicted_error[path.best].mean():.3g}, where the target's variance is "
        f"{targets.var(axis=0).mean():.3g}."
    )
