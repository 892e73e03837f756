"""scikit-learn's kernel parameters as the methods' options."""

from typing import Any

_OUR_NAMES = {"poly": "polynomial", "nearest_neighbors": "knn"}


def kernel_options(estimator: Any, kernel: Any) -> dict[str, Any]:
    """As in scikit-learn, a kernel that has no ``gamma`` ignores it."""
    kernel = _OUR_NAMES.get(kernel, kernel) if isinstance(kernel, str) else kernel
    return {
        "kernel": kernel,
        "gamma": estimator.gamma if kernel in ("auto", "rbf", "polynomial") else None,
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
