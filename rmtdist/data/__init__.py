"""Files and random models in, labelled arrays and graphs out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rmtdist.data.examples import example_table
from rmtdist.data.generators import gaussian_mixture, spiked_model
from rmtdist.data.opening import open_like, open_samples, recorded_options, split_options

if TYPE_CHECKING:
    from rmtdist.data.graphs import Graph, Strip, block_model, open_graph, planted_partition
    from rmtdist.data.least_squares import spiked_least_squares

__all__ = [
    "Graph",
    "Strip",
    "block_model",
    "example_table",
    "gaussian_mixture",
    "open_graph",
    "open_like",
    "open_samples",
    "planted_partition",
    "recorded_options",
    "spiked_least_squares",
    "spiked_model",
    "split_options",
]


def __getattr__(name: str) -> Any:
    # These load on first use: they bring numba and SciPy, which reading a table does not need.
    if name in __all__:
        home = "least_squares" if name == "spiked_least_squares" else "graphs"
        return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module 'rmtdist.data' has no attribute {name!r}")
