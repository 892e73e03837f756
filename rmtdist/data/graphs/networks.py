"""NetworkX graphs, and the formats that NetworkX parses: GML, GraphML and GEXF."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rmtdist.data.binary import open_bytes
from rmtdist.data.graphs.building import Arcs
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.ids import sorted_nodes
from rmtdist.data.graphs.weights import (
    IGNORE_WEIGHTS,
    NOT_ASKED_FOR,
    Weight,
    checked_weights,
    choose_weight,
)
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.errors import InputError
from rmtdist.storage import Location

GML_START = r'(?m)^(?:[^"#\n]|"[^"\n]*")*?\bgraph\s*\['
_BYTES_A_CHARACTER = 30  # NetworkX keeps a dictionary for each edge


def read_markup(path: Location, kind: str, weight: Weight, space: Workspace) -> Graph:
    import networkx as nx

    with open_bytes(path) as file:
        size = 0
        while block := file.read(1 << 22):
            size += len(block)
            space.budget.require(
                size * _BYTES_A_CHARACTER, f"parsing {kind} (an edge list takes far less)"
            )
        file.seek(0)
        try:
            if kind == "GML":
                network = nx.parse_gml(_readable_gml(file.read().decode("utf-8-sig")), label="id")
            else:
                network = nx.read_gexf(file) if kind == "GEXF" else nx.read_graphml(file)
        except (nx.NetworkXError, SyntaxError, LookupError, TypeError, AttributeError) as error:
            cause = re.sub(r"at \((\d+), \d+\)", r"at line \1", str(error))
            raise InputError(f"{path} is not valid {kind} ({cause}). Correct it.") from None
    space.require_nodes(len(network))
    if kind == "GEXF":
        network.graph["edge_default"] = {"weight": 1.0}  # the format's own, which Gephi leaves out
    nodes, rows = sorted_nodes(pa.array(map(str, network), pa.string()), as_numbers=True)
    if len(nodes) < len(network):  # 1 and 1.0, say
        nodes, rows = sorted_nodes(pa.array(map(str, network), pa.string()), as_numbers=False)
    return _from_network(network, nodes, rows, weight, space)


def read_network(network: Any, weight: Weight, space: Workspace) -> Graph:
    space.require_nodes(len(network))
    nodes = pd.Index(list(network), tupleize_cols=False)
    return _from_network(network, nodes, np.arange(len(nodes), dtype=np.int32), weight, space)


def _readable_gml(text: str) -> str:
    """NetworkX refuses repeated edges unless they are announced, and reads 1e-05 as 1."""
    text = re.sub(GML_START, r"\g<0> multigraph 1 ", text, count=1)
    return re.sub(r'("[^"]*")|(?<=\s)([-+]?\d+)(?=[eE][-+]?\d)', lambda m: m[1] or f"{m[2]}.", text)


def _from_network(
    network: Any, nodes: pd.Index, rows: np.ndarray, weight: Weight, space: Workspace
) -> Graph:
    row_of = dict(zip(network, rows.tolist(), strict=True))
    edges = list(network.edges(data=True))
    keys = list({key: None for _, _, data in edges for key in data})
    chosen = choose_weight(weight, [str(key) for key in keys])
    weights = None
    if chosen is not None:
        fallbacks = network.graph.get("edge_default", {})
        weights = _weights(edges, keys[chosen], fallbacks, signed=space.signed)
    arcs = Arcs(space)
    sources, targets = (np.array([row_of[edge[end]] for edge in edges], np.int32) for end in (0, 1))
    arcs.add(sources, targets, weights)
    described = [data for _, data in network.nodes(data=True)]
    defaults, order = network.graph.get("node_default", {}), np.argsort(rows)
    attributes = {
        str(key): pd.Series([data.get(key, defaults.get(key)) for data in described]).to_numpy()
        for key in {key: None for data in described for key in data}
    }
    return Graph(
        nodes,
        *arcs.build(len(nodes), directed=network.is_directed()),
        attributes={name: values[order] for name, values in attributes.items()},
        set_aside={str(key): NOT_ASKED_FOR for j, key in enumerate(keys) if j != chosen},
    )


def _weights(
    edges: list[Any], key: Hashable, defaults: Mapping[Hashable, Any], *, signed: bool
) -> np.ndarray:
    def place(index: int) -> str:
        return f"The edge from {edges[index][0]!r} to {edges[index][1]!r}"

    values = np.empty(len(edges))
    for index, (_, _, data) in enumerate(edges):
        value = data.get(key, defaults.get(key))
        try:
            values[index] = np.nan if value is None else float(value)
        except TypeError, ValueError:
            raise InputError(
                f"{place(index)} has the {key} {value!r}, which is not a number. Correct it, or "
                f"{IGNORE_WEIGHTS}."
            ) from None
    return checked_weights(values, place, signed=signed)
