"""scikit-learn estimators: thin faces of the same functions."""

from rmtdist.lazy import on_first_use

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
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
