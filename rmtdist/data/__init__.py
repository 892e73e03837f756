"""Files and random models in, labelled arrays and graphs out."""

from typing import TYPE_CHECKING

from rmtdist.data.examples import example_table
from rmtdist.data.generators import gaussian_mixture, spiked_model
from rmtdist.data.opening import open_like, open_samples, recorded_options, split_options
from rmtdist.lazy import on_first_use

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

# These bring numba and SciPy, which reading a table does not need.
_HOMES = dict.fromkeys(
    ("Graph", "Strip", "block_model", "open_graph", "planted_partition"), "graphs"
)
__getattr__ = on_first_use(__name__, _HOMES | {"spiked_least_squares": "least_squares"})
