"""One way in for every graph."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rmtdist.data.graphs.edge_lists import Columns
from rmtdist.data.graphs.files import read_graph_file
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.objects import read_graph_object, refuse_columns
from rmtdist.data.graphs.weights import IGNORE_WEIGHTS, Weight, refuse_weight_name
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.data.labels import find_labels, join_labels
from rmtdist.data.objects import own_ids
from rmtdist.data.table import Table, listing
from rmtdist.errors import InputError
from rmtdist.redaction import without_secrets
from rmtdist.runtime.memory import Memory
from rmtdist.storage import locate

_FEWEST_NODES_TO_JUDGE = 10


def open_graph(
    source: Any,
    *,
    labels: Any = None,
    label_column: str | None = None,
    weight: Weight = "auto",
    columns: str | Sequence[str | int] | None = None,
    signed: bool = False,
    memory: Memory = None,
) -> Graph:
    """Open a graph as an undirected one without loops or repeats, under its own node ids.

    ``cleaning`` counts what was dropped or merged. Repeats of an arc add their weights, and an
    edge takes the larger of its two directions; a graph without weights stays 0/1.

    Parameters
    ----------
    source
        A path (an edge list in text or Parquet, Matrix Market, Gset, GML, GraphML, GEXF, SciPy
        .npz, .npy), a SciPy sparse or NumPy adjacency matrix, a NetworkX graph, or a DataFrame.
    labels
        The known classes, which become ``truth``: the name of a node attribute; a file, table,
        mapping or Series, joined by node id; or an array in the order of ``nodes``.
    label_column
        The column that holds the classes, where the labels have several.
    weight
        The column (a name, or a number from 1) or edge attribute that holds the weights. "auto"
        takes one named like a weight, or an unnamed third column of numbers that are not times.
        None or "none" ignores weights.
    columns
        The two columns of an edge list that hold the nodes, by name or by number from 1.
    signed
        Accept negative weights. The larger of two directions is then the larger in size.
    memory
        The cap on this process's memory. Edges that do not fit are kept in scratch space.
    """
    weight = None if weight is False or weight == "none" else weight
    pair = _checked_pair(columns)
    space = replace(Workspace.of(memory), signed=signed)
    if isinstance(source, Graph):
        refuse_columns(pair)
        refuse_weight_name(weight)
        graph = source
        if weight is None and graph.weighted:
            graph = replace(graph, adjacency=replace(graph.adjacency, weights=None))
        if not signed and graph.signed:
            raise InputError(
                "This graph has negative weights, which only max_cut takes. Remove those edges, or "
                f"{IGNORE_WEIGHTS}."
            )
    elif isinstance(source, str | os.PathLike):
        graph = read_graph_file(locate(source), pair, weight, space)
        graph = replace(graph, source=without_secrets(os.fspath(source)))
    else:
        graph = read_graph_object(source, pair, weight, space)
    if labels is None and label_column is None:
        return graph
    return replace(graph, truth=_node_labels(graph, labels, label_column))


def _checked_pair(columns: str | Sequence[str | int] | None) -> Columns:
    pair = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
    if pair is not None and np.array(pair, dtype=object).shape != (2,):
        raise InputError(f"columns must name the two columns that hold nodes; got {columns!r}.")
    return pair


def _node_labels(graph: Graph, labels: Any, column: str | None) -> np.ndarray:
    nodes = graph.nodes
    table = Table(np.empty((graph.n, 0)), nodes, columns=graph.attributes, unit="node")
    if isinstance(labels, Mapping):
        labels = pd.Series(list(labels.values()), pd.Index(list(labels), tupleize_cols=False))
    found = find_labels(table, labels, column)
    if isinstance(found, pd.Series) and own_ids(found.index) is None:
        if nodes.dtype.kind in "iu" and 0 <= nodes.min() <= nodes.max() < len(found):
            found = found.set_axis(found.index.to_numpy())  # 0, 1, 2, ... are the nodes' ids
        elif isinstance(labels, str | os.PathLike) and not _are_consecutive(nodes):
            raise InputError(
                f"{labels} has no column of node ids, and the nodes are not numbered in a row, so "
                "it is not clear which label is whose. Put each node's id before its label."
            )
    truth = join_labels(table, found)
    guessed = column is None and isinstance(labels, str | os.PathLike | pd.DataFrame)
    if guessed and len(pd.unique(truth)) == graph.n >= _FEWEST_NODES_TO_JUDGE:
        raise InputError(
            f"Every node has a label of its own ({listing(truth, 3)}), so these are names and not "
            "classes. Name the attribute of classes, or pick their column with label_column."
        )
    return truth


def _are_consecutive(nodes: pd.Index) -> bool:
    return nodes.dtype.kind in "iu" and bool((np.diff(nodes) == 1).all())
