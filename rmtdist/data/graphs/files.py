"""Recognises a graph file by its contents, and hands it to that format's reader."""

import re
import zipfile
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rmtdist.data.binary import Header, open_bytes
from rmtdist.data.delimited import DelimitedFile
from rmtdist.data.files import file_format, reading
from rmtdist.data.graphs.edge_layout import MatrixLayout, edge_layout, stated_counts
from rmtdist.data.graphs.edge_lists import Columns, read_edge_list
from rmtdist.data.graphs.edge_tables import ParquetEdges, TextEdges, read_cells
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.ids import sorted_nodes
from rmtdist.data.graphs.matrices import read_labelled_matrix, read_matrix
from rmtdist.data.graphs.networks import GML_START, read_markup
from rmtdist.data.graphs.numbered import read_matrix_market, read_numbered
from rmtdist.data.graphs.objects import read_graph_object, refuse_columns
from rmtdist.data.graphs.weights import Weight
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.data.sparse_files import load_sparse_npz
from rmtdist.errors import InputError
from rmtdist.storage import Location, opened

_FORMATS = "an edge list (text or Parquet), Matrix Market, GML, GraphML, GEXF, SciPy .npz or .npy"
_JUDGED_BYTES = 20_000
_BYTES_A_CELL = 40  # of a matrix in text, while it is parsed
_ADVICE = {
    "a web page": "Download the file itself, and not the page that links to it.",
    "an archive": "Unpack it, and name the file of edges.",
}
_TEXT_FORMATS = {
    "Matrix Market": r"(?i)\A%%?MatrixMarket",
    "GraphML": r"\A\s*(?:<[?!](?s:.*))?<graphml\b",
    "GEXF": r"\A\s*(?:<[?!](?s:.*))?<gexf\b",
    "GML": GML_START,
    "a web page": r"(?i)\A\s*<(?:!doctype html|html)",
    "markup": r"(?i)\A\s*<(?:\?xml|!doctype)",
    "an archive": r"(?s)\ABZh\d1AY&SY|\A.7zXZ\0|\A7z..'\x1c|\0ustar[ \0]",
    "Pajek": r"(?im)^\*vertices\s+\d",
}


def read_graph_file(path: Location, columns: Columns, weight: Weight, space: Workspace) -> Graph:
    with reading(path, _FORMATS):
        kind = file_format(path, _FORMATS)
        if kind == "text":
            kind = _text_format(path)
        if kind == "parquet":
            return read_edge_list(ParquetEdges(path), columns, weight, space)
        if kind == "edges":
            file = DelimitedFile(path, partial(edge_layout, columns=columns))
            if isinstance(file.layout, MatrixLayout):
                return read_labelled_matrix(_load_table(file, space), weight, space)
            if counts := stated_counts(file.layout):
                return read_numbered(file, *counts, weight, space, directed=False)
            return read_edge_list(TextEdges(file), columns, weight, space)
        if kind == "array":
            return read_graph_object(_load_array(path, space), columns, weight, space)
        refuse_columns(columns)
        if kind == "Matrix Market":
            return read_matrix_market(path, weight, space)
        if kind in ("GML", "GraphML", "GEXF"):
            return read_markup(path, kind, weight, space)
        if kind == "npz":
            return read_matrix(_load_sparse(path, space), weight, space)
        raise _unread(path, kind)


def _unread(path: Location, kind: str) -> InputError:
    advice = _ADVICE.get(kind, f"Save it as {_FORMATS}.")
    return InputError(f"{path}: a graph is not read from {kind}. {advice}")


def _text_format(path: Location) -> str:
    with open_bytes(path) as file:
        start = file.read(_JUDGED_BYTES).decode("utf-8-sig", "replace")
    return next((kind for kind, sign in _TEXT_FORMATS.items() if re.search(sign, start)), "edges")


def _load_table(file: DelimitedFile, space: Workspace) -> pd.DataFrame:
    """The matrix under its nodes' names. An empty cell is no edge."""
    names = file.layout.names[1:]
    space.budget.require(_BYTES_A_CELL * len(names) ** 2, f"a matrix of {len(names):,} rows")
    blocks = list(read_cells(TextEdges(file), range(len(names) + 1)))
    if [name for block in blocks for name in block[0].values.to_pylist()] != names:
        raise InputError(
            f"{file.path} starts as an adjacency matrix, but its rows do not name the same "
            f"{len(names):,} nodes as its columns. Give each node one row, in the same order."
        )
    values = np.vstack([np.column_stack([cells.numbers() for cells in row[1:]]) for row in blocks])
    values[np.isnan(values)] = 0
    nodes, rows = sorted_nodes(pa.array(names), as_numbers=True)
    return pd.DataFrame(values, nodes[rows], nodes[rows])


def _load_array(path: Location, space: Workspace) -> np.ndarray:
    with open_bytes(path) as file:
        header = Header.read(file)
        space.budget.require(2 * header.nbytes, f"an array of the shape {header.shape}")
        return header.whole(path, file)


def _load_sparse(path: Location, space: Workspace) -> Any:
    with opened(path) as source, zipfile.ZipFile(source) as archive:
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise _unread(path, "an archive")
        if "format.npy" not in archive.namelist():
            raise InputError(f"{path} holds no sparse matrix. Save it with scipy.sparse.save_npz.")
        size = 0
        for name in archive.namelist():
            with archive.open(name) as member:
                size += Header.read(member).nbytes
    space.budget.require(2 * size, "the sparse matrix (an edge list takes far less)")
    matrix = load_sparse_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix
