"""Each format that we parse gives back the graph that was written, or an `InputError`."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtdist.data import open_graph
from rmtdist.errors import InputError

N = 6
RING = {(i, (i + 1) % N) if i < N - 1 else (0, i) for i in range(N)}
pairs = st.sets(st.sampled_from([(i, j) for j in range(N) for i in range(j)]))
graphs = pairs.flatmap(
    lambda chords: st.fixed_dictionaries(
        dict.fromkeys(sorted(RING | chords), st.sampled_from([1, 0.5, 2.25, 30, 1e-05]))
    )
)
IDS = [
    [1, 2, 3, 4, 5, 6],
    [-7, 0, 12, 999, 10**15, 2**63 - 1],
    ["Ann", "Bo", "NA", "Zoë", "x-1", "李"],
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("graphs") / "graph.txt"


def dense(edges):
    matrix = np.zeros((N, N))
    matrix[tuple(np.transpose(list(edges)))] = list(edges.values())
    return matrix + matrix.T


def edge_list(edges):
    return ["source,target,weight", *(f"{i + 1},{j + 1},{w}" for (i, j), w in edges.items())]


def gset(edges):
    return [f"{N} {len(edges)}", *(f"{i + 1} {j + 1} {w}" for (i, j), w in edges.items())]


def matrix_market(edges):
    entries = [f"{j + 1} {i + 1} {w}" for (i, j), w in edges.items()]
    banner = "%%MatrixMarket matrix coordinate real symmetric"
    return [banner, "% note", f"{N} {N} {len(edges)}", *entries]


def named_matrix(edges):
    rows = (f"n{i};" + ";".join(map(str, row)) for i, row in enumerate(dense(edges)))
    return [";" + ";".join(f"n{i}" for i in range(N)), *rows]


def gml(edges):
    links = (f"edge [ source {i} target {j} value {w} ]" for (i, j), w in edges.items())
    return ["graph [", *(f"node [ id {i} ]" for i in range(N)), *links, "]"]


formats = st.sampled_from([edge_list, gset, matrix_market, named_matrix, gml])
line_ends = st.sampled_from(["\n", "\r\n", " \n", "\n\n"])
marks = st.sampled_from(["", "\ufeff"])


@settings(max_examples=60)
@given(
    graphs,
    st.sampled_from(IDS),
    st.sampled_from([",", ", ", ";", "\t", "|", " ", "   "]),
    st.sampled_from([None, ["source", "target", "weight"], ["FROM", "TO", "W"]]),
    st.sampled_from(["", "# Nodes: 6", "% sym positive"]),
    st.booleans(),
    line_ends,
    marks,
)
def test_an_edge_list_in_any_dialect(path, edges, ids, separator, header, remark, comma, end, mark):
    decimal = "," if comma and separator in ";\t" else "."
    rows = [[ids[i], ids[j], str(w).replace(".", decimal)] for (i, j), w in edges.items()]
    lines = [separator.join(map(str, row)) for row in filter(None, [header, *rows])]
    path.write_bytes((mark + end.join([remark, *lines])).encode())
    graph = open_graph(path)
    assert graph.nodes.tolist() == ids
    np.testing.assert_allclose(graph.to_scipy().toarray(), dense(edges), rtol=1e-7)


@settings(max_examples=40)
@given(graphs, formats, line_ends, marks)
def test_every_format_however_its_lines_end(path, edges, lines_of, end, mark):
    path.write_bytes((mark + end.join(lines_of(edges))).encode())
    np.testing.assert_allclose(open_graph(path).to_scipy().toarray(), dense(edges), rtol=1e-7)


@settings(max_examples=120)
@given(
    formats,
    st.integers(0, 250),
    st.integers(0, 400),
    st.text('"#%,; \t\n\r\0-.e19x[]é', max_size=3),
)
def test_a_damaged_file_opens_or_is_explained(path, lines_of, start, lost, typed):
    text = "\n".join(lines_of(dict.fromkeys(sorted(RING), 2.5)))
    start %= len(text)
    path.write_bytes((text[:start] + typed + text[start + lost // 8 :]).encode())
    with suppress(InputError):
        matrix = open_graph(path).to_scipy()
        assert (matrix != matrix.T).nnz == 0
        assert (matrix.data > 0).all()
