"""A graph from a table with one edge a row."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rmtdist.data.columns import MISSING
from rmtdist.data.graphs.building import Arcs
from rmtdist.data.graphs.edge_layout import is_number, named_ends
from rmtdist.data.graphs.edge_tables import Cells, EdgeTable, read_cells
from rmtdist.data.graphs.graph import Graph
from rmtdist.data.graphs.ids import SHEET_ERROR, IdNumbers, lookalike_ids, sorted_nodes, stray_ids
from rmtdist.data.graphs.weights import (
    NOT_ASKED_FOR,
    UnnamedColumn,
    Weight,
    checked_weights,
    choose_weight,
    find_column,
)
from rmtdist.data.graphs.workspace import Workspace
from rmtdist.data.table import listing
from rmtdist.errors import InputError
from rmtdist.runtime.progress import stage

Columns = Sequence[str | int] | None

_JUDGED_ROWS = 1000
_JUDGED_COLUMNS = 12
_FEWEST_EDGES_TO_JUDGE = 4


def read_edge_list(table: EdgeTable, columns: Columns, weight: Weight, space: Workspace) -> Graph:
    ends = _ends(table, columns)
    head = next(read_cells(table, sorted({*range(len(table.names))[:_JUDGED_COLUMNS], *ends})), [])
    if not head:
        raise InputError(f"{table.source} has no edges. Give two nodes in each row.")
    if columns is None and not (table.has_header and named_ends(table.names)):
        _refuse_measurements(table, head[ends[0]])
        _refuse_node_table(table)
    weight_column, unnamed = _weight_column(table, head, ends, weight)
    first_row = [str(cells.values[0].as_py()) for cells in head[:2]]
    del head

    arcs, numbers = Arcs(space), IdNumbers(space)
    as_numbers = table.all_text
    positions = [*ends] if weight_column is None else [*ends, weight_column]
    with stage("Reading the edges") as advance:
        for sources, targets, *rest in read_cells(table, positions):
            weights = None
            if rest:
                values = rest[0].numbers()
                weights = checked_weights(values, rest[0].place, signed=space.signed)
                if unnamed:
                    unnamed.see(values)
            left, right = sources.ids(), targets.ids()
            if table.bipartite:
                left, right = _prefixed("left ", left), _prefixed("right ", right)
            arcs.add(numbers.number(left), numbers.number(right), weights)
            as_numbers |= not (sources.is_text or targets.is_text)
            advance(note=f"{arcs.count:,} so far")

    set_aside = {
        name: NOT_ASKED_FOR for j, name in enumerate(table.names) if j not in positions and name
    }
    if unnamed and unnamed.holds_times(table.source):
        arcs.forget_weights()
        set_aside[table.names[positions[2]]] = "looks like times"
    ids = numbers.finish()
    if table.all_text:
        _refuse_malformed_ids(table, ends, ids, named=columns is not None)
    nodes, rows = sorted_nodes(ids, as_numbers=as_numbers)
    del ids, numbers
    pa.default_memory_pool().release_unused()
    graph = Graph(nodes, *arcs.build(len(nodes), directed=None, rows=rows), set_aside=set_aside)
    if table.all_text and not table.has_header and columns is None and weight_column is None:
        _refuse_possible_header(table, first_row, graph)
    return graph


def _prefixed(prefix: str, ids: pa.LargeStringArray) -> pa.LargeStringArray:
    return pc.utf8_replace_slice(ids, 0, 0, prefix)


def _ends(table: EdgeTable, columns: Columns) -> tuple[int, int]:
    names = table.names
    if columns is not None:
        first, second = (find_column(column, names, "columns") for column in columns)
        if first == second:
            raise InputError(f"columns={columns!r} names one column twice. Name two.")
        return first, second
    if len(names) < 2:
        raise InputError(
            f"{table.source} has one column, where an edge needs two nodes. Put a comma, a tab or "
            "a blank between them."
        )
    has_index = len(names) > 2 and names[0] in ("", "Unnamed: 0", "index")
    return named_ends(names) or ((1, 2) if has_index else (0, 1))


def _weight_column(
    table: EdgeTable, head: list[Cells], ends: tuple[int, int], weight: Weight
) -> tuple[int | None, UnnamedColumn | None]:
    """The column of weights and, if nothing but its place says so, what watches its values."""
    chosen = choose_weight(weight, table.names)
    if chosen in ends and weight != "auto":
        raise InputError(f"weight={weight!r} is one of the two columns of nodes. Name another.")
    if weight != "auto" or (chosen is not None and chosen not in ends):
        return chosen, None
    for j, cells in enumerate(head[:-1]):
        if str(cells.values[0].as_py()).lstrip("{") == "'weight':":
            return j + 1, None
    third = max(ends) + 1
    unnamed = not table.has_header or all(name.isdecimal() or not name for name in table.names)
    if unnamed and third < len(head) and _share(_sample(head[third]), is_number) > 0.5:
        return third, UnnamedColumn()
    return None, None


def _sample(cells: Cells) -> list[str]:
    values = cells.values[:_JUDGED_ROWS].drop_null().to_pylist()
    return [text for text in map(str, values) if text not in MISSING]


def _share(cells: list[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(cell)) for cell in cells) / max(len(cells), 1)


def _refuse_measurements(table: EdgeTable, sources: Cells) -> None:
    def is_fraction(cell: str) -> bool:
        return bool(is_number(cell)) and not float(cell.replace(",", ".")).is_integer()

    if _share(_sample(sources), is_fraction) > 0.5:
        raise InputError(
            f"{table.source} starts with fractions such as {listing(_sample(sources)[:2])}, not "
            "with nodes. If it lists edges, say which two columns hold them, as in columns=(1, 2)."
        )


def _refuse_node_table(table: EdgeTable) -> None:
    if [name.lower() for name in table.names[:2]] in (["id", "label"], ["id", "name"]):
        raise InputError(
            f"{table.source} starts with the columns {listing(table.names[:2])}, as a table of "
            "nodes does. Give the table of edges as the graph, and this one as its labels. If it "
            "lists edges, say which two columns hold the nodes, as in columns=(1, 2)."
        )


def _refuse_malformed_ids(
    table: EdgeTable, ends: tuple[int, int], ids: pa.Array, *, named: bool
) -> None:
    for broken in ids.filter(pc.match_substring(ids, "\n"))[:1].to_pylist():
        place = table.place(0, ends, broken.partition("\n")[0])
        raise InputError(f"{place}: a quote is not closed. Correct or remove the line.")
    for error in ids.filter(pc.match_substring_regex(ids, f"^{SHEET_ERROR}$"))[:1].to_pylist():
        raise InputError(
            f"{table.place(0, ends, error)}: {error} is a spreadsheet's error, and not a node. "
            "Correct or remove the line."
        )
    if named:
        return
    keep = f"give columns=({ends[0] + 1}, {ends[1] + 1})"
    if twins := lookalike_ids(ids):
        raise InputError(
            f"{table.place(0, ends, twins[0])}: {twins[0]!a} looks like the node {twins[1]!a}, "
            f"but is spelt with other characters. Use one spelling or, if they differ, {keep}."
        )
    if strays := stray_ids(ids):
        raise InputError(
            f"{table.place(0, ends, strays[0])}: {strays[0][:60]!r} is not a whole number, as the "
            f"other nodes are. Correct or remove the line. If it is a node, {keep}."
        )


def _refuse_possible_header(table: EdgeTable, first_row: list[str], graph: Graph) -> None:
    """Two words that no other line uses, in a graph where a pair on its own is a rarity."""
    if graph.n_edges < _FEWEST_EDGES_TO_JUDGE or any(map(str.isdigit, "".join(first_row))):
        return
    sizes, rows = np.bincount(graph.component), graph.nodes.isin(first_row)
    alone = (sizes[graph.component[rows]] == 2).all()
    if alone and (sizes == 2).sum() <= max(1, graph.n_edges // 100):
        raise InputError(
            f"{table.source} starts with {listing(first_row)}, which no other edge uses, so that "
            f"line could be a header or an edge. Give columns={tuple(first_row)} if it is a "
            "header, or columns=(1, 2) if it is an edge."
        )
