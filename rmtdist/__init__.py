"""Find the structure in matrices too large for memory, and learn how far to trust it."""

from importlib import import_module
from typing import Any

from rmtdist.errors import ComputationError, ConvergenceError, InputError, RmtdistError
from rmtdist.lazy import on_first_use

# Names load on first use, so that `import rmtdist` and `rmtdist --help` stay quick.
_HOMES = {
    "GraphCut": "methods.set_functions",
    "adjacency_matrix": "operators.adjacency",
    "as_operator": "operators",
    "assign": "methods.assigning",
    "choose_kernel": "methods.kernel_choice",
    "cluster": "methods.clustering",
    "communities": "methods.communities",
    "covariance": "methods.covariance",
    "detect": "methods.detection",
    "eigenpairs": "solvers",
    "extract_features": "data.features",
    "find_directions": "methods.directions",
    "forecast": "methods.forecast",
    "kernel_matrix": "methods.kernel_matrix",
    "kernel_pca": "methods.kernel_pca",
    "kernel_ridge": "methods.kernel_ridge",
    "learn_dictionary": "methods.dictionary",
    "line_array": "methods.directions",
    "lovasz_extension": "methods.set_functions",
    "lssvm": "methods.lssvm",
    "max_cut": "methods.max_cut",
    "minimize_submodular": "methods.submodular",
    "minimum_variance": "methods.portfolio",
    "nmf": "methods.nmf",
    "normalized_cut": "methods.normalized_cut",
    "open_graph": "data",
    "open_results": "results",
    "open_samples": "data",
    "pca": "methods.pca",
    "plot": "figures",
    "predict": "methods.predicting",
    "random_feature_errors": "methods.random_feature_errors",
    "random_feature_ridge": "methods.random_features",
    "regularization_path": "methods.regularization",
    "ridge": "methods.ridge",
    "run_workflow": "sweeps",
    "save_results": "results",
    "semi_supervised": "methods.semi_supervised",
    "sparse_codes": "methods.dictionary",
    "sparse_pca": "methods.sparse_pca",
    "spectral_density": "methods.density",
    "spectrum": "methods.spectrum",
    "sweep": "sweeps",
    "total_variation_prox": "solvers.total_variation",
    "transform": "methods.predicting",
}
_PACKAGES = ("data", "estimators", "operators", "sweeps", "theory")

__all__ = ["ComputationError", "ConvergenceError", "InputError", "RmtdistError"]
__all__ += [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"rmtdist.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("rmtdist")
    return on_first_use(__name__, _HOMES)(name)


def __dir__() -> list[str]:
    return sorted(__all__)
