"""Find the structure in matrices too large for memory, and learn how far to trust it."""

from importlib import import_module
from typing import Any

from rmtdist.errors import ComputationError, ConvergenceError, InputError, RmtdistError

# Names load on first use, so that `import rmtdist` and `rmtdist --help` stay quick.
_HOMES = {
    "adjacency_matrix": "operators.adjacency",
    "as_operator": "operators",
    "assign": "methods.assigning",
    "cluster": "methods.clustering",
    "communities": "methods.communities",
    "eigenpairs": "solvers",
    "extract_features": "data.features",
    "kernel_matrix": "operators",
    "open_graph": "data",
    "open_results": "results",
    "open_samples": "data",
    "plot": "figures",
    "run_workflow": "sweeps",
    "save_results": "results",
    "spectrum": "methods.spectrum",
    "sweep": "sweeps",
}
_PACKAGES = ("data", "operators", "theory")

__all__ = ["ComputationError", "ConvergenceError", "InputError", "RmtdistError"]
__all__ += [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"rmtdist.{name}")
    if name in _HOMES:
        return getattr(import_module(f"rmtdist.{_HOMES[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("rmtdist")
    raise AttributeError(f"module 'rmtdist' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
