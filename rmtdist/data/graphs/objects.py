"""Graphs that are already Python objects."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from rmtdist.data.graphs.edge_lists import Columns, read_edge_list
from rmtdist.data.graphs.edge_tables import FrameEdges
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.matrices import read_labelled_matrix, read_matrix
from rmtdist.data.graphs.networks import read_network
from rmtdist.data.graphs.weights import Weight
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.errors import InputError


def read_graph_object(source: Any, columns: Columns, weight: Weight, space: Workspace) -> Graph:
    if isinstance(source, list) and source:
        try:
            source = pd.DataFrame(source) if isinstance(source[0], tuple) else np.array(source)
        except TypeError, ValueError:
            raise InputError("The rows of this list differ in length. Even them.") from None
        if isinstance(source, pd.DataFrame):
            return read_edge_list(FrameEdges(source), columns, weight, space)
    if isinstance(source, np.ndarray) and source.ndim == 2:
        rows, width = source.shape
        if columns is not None or (width in (2, 3) and rows != width):
            source = pd.DataFrame(source, copy=False)
    if isinstance(source, pd.DataFrame):
        if columns is None and _is_adjacency(source):
            return read_labelled_matrix(source, weight, space)
        return read_edge_list(FrameEdges(source), columns, weight, space)
    refuse_columns(columns)
    if issparse(source):
        return read_matrix(source, weight, space)
    if isinstance(source, np.ndarray):
        return read_matrix(np.ma.filled(source, 0), weight, space)
    if hasattr(source, "is_multigraph"):
        return read_network(source, weight, space)
    raise InputError(
        f"A graph cannot be read from this {type(source).__name__}. Give a path, a SciPy sparse "
        "or NumPy matrix, a NetworkX graph, or a pandas DataFrame of edges."
    )


def refuse_columns(columns: Columns) -> None:
    if columns is not None:
        raise InputError("columns picks from a list of edges, and this is none. Leave it out.")


def _is_adjacency(frame: pd.DataFrame) -> bool:
    """Whether the rows and the columns name the same nodes."""
    if frame.empty or len(frame) != frame.shape[1]:
        return False
    if set(map(str, frame.index)) != set(map(str, frame.columns)):
        return False
    # Two or three edges in a table without names are square too.
    unnamed = isinstance(frame.columns, pd.RangeIndex) and len(frame) <= 3
    return not unnamed or frame.equals(frame.T) or (np.diag(frame) == 0).all()
