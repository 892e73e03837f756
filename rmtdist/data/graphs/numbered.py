"""Files that state their size and number the nodes from 1: Matrix Market and Gset.

No memory is set aside on a header's word, so a false one costs nothing.
"""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from rmtdist.data.binary import open_bytes
from rmtdist.data.delimited import DelimitedFile
from rmtdist.data.graphs.building import Arcs
from rmtdist.data.graphs.edge_layout import ANY_COMMENT
from rmtdist.data.graphs.edge_tables import Cells, TextEdges, read_cells
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.matrices import check_square, read_matrix
from rmtdist.data.graphs.weights import Weight, checked_weights, refuse_weight_name
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.data.layout import Layout
from rmtdist.data.lines import with_short_lines
from rmtdist.errors import InputError
from rmtdist.storage import Location

_MOST_ENTRIES_A_BYTE = 260  # four characters a line, and gzip shrinks 1,032 times at best


def read_numbered(
    file: DelimitedFile, n: int, lines: int, weight: Weight, space: Workspace, *, directed: bool
) -> Graph:
    """The ``lines`` rows ``i j`` or ``i j weight`` of a graph of ``n`` nodes."""
    refuse_weight_name("auto" if weight in (3, "3") else weight)
    size, header = file.path.stat().st_size, file.layout.skipped
    if lines > size * _MOST_ENTRIES_A_BYTE:
        raise _miscounted(file.path, header, lines, f"has only {size:,} bytes")
    space.require_nodes(n)
    arcs = Arcs(space)
    for sources, targets, *rest in read_cells(TextEdges(file), range(len(file.layout.names))):
        weights = None
        if rest:
            values = rest[0].numbers() != 0 if weight is None else rest[0].numbers()
            weights = checked_weights(values, rest[0].place, signed=space.signed)
        arcs.add(_rows(sources, n, header), _rows(targets, n, header), weights)
    if arcs.count != lines:
        raise _miscounted(file.path, header, lines, f"holds {arcs.count:,}")
    return Graph(pd.RangeIndex(1, n + 1), *arcs.build(n, directed=directed))


def read_matrix_market(path: Location, weight: Weight, space: Workspace) -> Graph:
    with with_short_lines(open_bytes(path), path) as text:
        kind = text.readline().decode().lower().split()[1:]
        filled = ((k, line.split()) for k, line in enumerate(text, 2) if line.strip())
        number, sizes = next((each for each in filled if each[1][0][:1] != b"%"), (2, []))
    known = ("matrix",), ("coordinate", "array"), ("pattern", "integer", "real", "double")
    if tuple(kind) not in set(itertools.product(*known, ("general", "symmetric"))):
        raise InputError(
            f"{path}, line 1: a graph is a general or symmetric matrix of real numbers, not "
            f"{' '.join(kind)!r}. Save it as one."
        )
    _, form, field, symmetry = kind
    if len(sizes) != 2 + (form == "coordinate") or not all(size.isdigit() for size in sizes):
        raise InputError(f"{path}, line {number}: the size of the matrix is due here. Correct it.")
    n, columns, *entries = map(int, sizes)
    check_square((n, columns), space)
    if not entries:
        return _read_dense(path, number, n, weight, space)
    names = ["row", "column"] if field == "pattern" else ["row", "column", "value"]

    def layout(lines: Iterable[str], path: Location) -> Layout:
        return Layout(" ", ".", names, False, number, ANY_COMMENT)

    file = DelimitedFile(path, layout)
    return read_numbered(file, n, entries[0], weight, space, directed=symmetry == "general")


def _read_dense(path: Location, header: int, n: int, weight: Weight, space: Workspace) -> Graph:
    from scipy.io import mmread

    if n * n > 4 * path.stat().st_size * _MOST_ENTRIES_A_BYTE:
        raise _miscounted(path, header, n * n, f"has only {path.stat().st_size:,} bytes")
    space.budget.require(8 * n * n, f"a dense matrix of {n:,} rows")
    with open_bytes(path) as file:
        return replace(read_matrix(mmread(file), weight, space), nodes=pd.RangeIndex(1, n + 1))


def _rows(cells: Cells, n: int, header: int) -> np.ndarray:
    numbers = cells.numbers()
    bad = ~((numbers >= 1) & (numbers <= n) & (numbers == np.floor(numbers)))
    if bad.any():
        first = int(bad.argmax())
        raise InputError(
            f"{cells.place(first)}: there is no node {cells.values[first]}, since line {header} "
            f"numbers them from 1 to {n:,}. Correct one of the two lines."
        )
    return numbers.astype(np.int32) - 1


def _miscounted(path: Location, header: int, stated: int, found: str) -> InputError:
    return InputError(
        f"{path}, line {header} states {stated:,} entries, but the file {found}. If it is cut "
        "short, copy it again; otherwise correct that line."
    )
