"""scikit-learn's kernel parameters as the methods' options."""

import inspect
from typing import Any

from rmtdist.data import open_samples
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError

_OUR_NAMES = {"poly": "polynomial", "nearest_neighbors": "knn"}


def kernel_options(estimator: Any, kernel: Any, rows: Any) -> dict[str, Any]:
    """As in scikit-learn, a kernel that has no ``gamma`` ignores it."""
    if inspect.isfunction(kernel):
        _refuse_a_function_of_two_rows(kernel)
    kernel = _OUR_NAMES.get(kernel, kernel) if isinstance(kernel, str) else kernel
    return {
        "kernel": kernel,
        "gamma": _gamma(estimator.gamma, rows) if kernel in ("auto", "rbf", "polynomial") else None,
        "degree": estimator.degree,
        "coef0": estimator.coef0,
        "seed": estimator._seed(),
        "memory": estimator.memory,
    }


def kernel_unit(estimator: Any) -> int:
    """scikit-learn's kernel over ours: its linear kernel is x·y, and ours is x·y / p."""
    return estimator.n_features_in_ if estimator.kernel == "linear" else 1


def applying(estimator: Any) -> dict[str, Any]:
    """The options with which a result is applied to new rows."""
    kernel = getattr(estimator, "kernel", None)
    return {"kernel": kernel if callable(kernel) else None, "memory": estimator.memory}


def _gamma(gamma: Any, rows: Any) -> Any:
    """The two names are those of scikit-learn's SVC."""
    if not isinstance(gamma, str) or gamma not in ("auto", "scale"):
        return gamma
    if gamma == "auto":
        return 1 / rows.shape[1]
    moments = Samples(open_samples(rows)).moments
    return 1 / (rows.shape[1] * (moments.variance.mean() + moments.mean.var()) or 1)


def _refuse_a_function_of_two_rows(kernel: Any) -> None:
    try:
        inspect.signature(kernel).bind(None)
    except TypeError:
        raise InputError(
            "A kernel function takes one array, of squared distances, not two rows as in "
            "scikit-learn. Write it like lambda d: np.exp(-np.sqrt(d))."
        ) from None
