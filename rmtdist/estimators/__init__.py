"""scikit-learn estimators: thin faces of the same functions."""

from importlib import import_module
from typing import Any

# Each loads on first use, with only the method that it needs.
_HOMES = {
    "KernelPCA": "decomposition",
    "KernelRidge": "kernel_ridge",
    "LSSVC": "kernel_ridge",
    "PCA": "decomposition",
    "RandomFeatureRidge": "random_features",
    "RobustCovariance": "covariance",
    "SemiSupervisedClassifier": "semi_supervised",
    "ShrunkCovariance": "covariance",
    "SparsePCA": "sparse_pca",
    "SpectralClustering": "clustering",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
