import gzip
import json
import shutil
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv as arrow_csv
from scipy import sparse
from scipy.io import mmwrite

from rmtdist.data import open_graph
from rmtdist.errors import InputError

EDGES = {(1, 2): 1, (2, 3): 1, (1, 3): 1, (3, 10): 1}
NAMED = {("ann", "bo"): 1, ("bo", "cy"): 1, ("cy", "di"): 1}


def edges_of(graph):
    matrix = graph.to_scipy()
    assert (matrix != matrix.T).nnz == 0
    upper = sparse.triu(matrix).tocoo()
    ends = zip(graph.nodes[upper.row], graph.nodes[upper.col], strict=True)
    return dict(zip(ends, upper.data, strict=True))


@pytest.fixture
def write(tmp_path):
    def write(text, name="edges.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 3\n1 3\n3 10",
        "  1   2\n2\t3 \n\n1 3\n3 10\n",
        "\ufeffSource,Target\r\n1,2\r\n2,3\r\n,\r\n1,3\r\n3,10\r\n",
        "1\t2\n2\t3\n" * 200 + "1 3\n3\t10\n",
        "a;b\n1;2\n2;3\n1;3\n3;10\n",
        "1|2\n2|3\n1|3\n3|10\n",
        "1, 2,\n2, 3,\n1, 3,\n3, 10,\n",
        '# A "graph\n# Nodes: 4\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n#5\t6\n1\t3\n3\t10\n',
        "% sym unweighted\n% 4 4 4\n1 2\n# note here\n2 3\n1 3\n3 10\n",
        "# note\n" * 500 + "1 2\n2 3\n1 3\n3 10\n",
        "Friends in 2019,\n\nfrom,to\n1,2\n2,3\n1,3\n3,10\n",
        "My friends\nfrom to\n1 2\n2 3\n1 3\n3 10\n",
        ",0,1\n0,1,2\n1,2,3\n2,1,3\n3,3,10\n",
        '"V1" "V2"\n"1" 1 2\n"2" 2 3\n"3" 1 3\n"4" 3 10\n',
        "id,type,target,source\n0,a,2,1\n1,a,3,2\n2,b,3,1\n3,a,10,3\n",
        "1.0e+00 2.0e+00\n2.0e+00 3.0e+00\n1.0e+00 3.0e+00\n3.0e+00 1.0e+01\n",
        "1,2.0\n2,3.0\n1,3.0\n3,10.0\n",
        "1 2 {}\n2 3 {}\n1 3 {}\n3 10 {}\n",
        "1 2 1082040961\n2 3 1082155839\n1 3 1082414391\n3 10 1082439619\n",
        "1 2 1999\n2 3 2004\n1 3 2004\n3 10 2011\n",
        "1 2 2020-01-01\n2 3 2020-01-02\n1 3 2020-01-03\n3 10 2020-01-04\n",
        "1,2,likes\n2,3,likes\n1,3,knows\n3,10,likes\n",
        "u,v,time\n1,2,5\n2,3,6\n1,3,7\n3,10,8\n",
        "# src dst time\n1 2 5\n2 3 6\n1 3 7\n3 10 8\n",
        "1 2 1\n1 2 1\n2 3 1\n1 3 1\n3 10 1\n",
    ],
    ids=lambda text: text[:24],
)
def test_edge_lists_as_people_save_them(write, text):
    graph = open_graph(write(text))
    assert edges_of(graph) == EDGES
    assert graph.nodes.tolist() == [1, 2, 3, 10]
    assert not graph.weighted


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize(
    "header", [None, ("source", "target"), ("gene_a", "gene_b"), ("Node1", "Node2"), ("u", "v")]
)
def test_names_as_ids(write, separator, header):
    rows = [header, *NAMED] if header else NAMED
    assert edges_of(open_graph(write("\n".join(map(separator.join, rows))))) == NAMED


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("node1 node2\nnode3 node4\n", ["node1", "node2", "node3", "node4"]),
        ("u v\nv w\n", ["u", "v", "w"]),
        ("0,1,2\n1,2,3\n", [0, 1, 2]),
        ("NA,US\nnull,NA\n", ["NA", "US", "null"]),
        ("007 7\n7 8\n", ["007", "7", "8"]),
        ("#cats,#dogs\n# a comment\n#dogs,bees\n", ["#cats", "#dogs", "bees"]),
        ('"Doe, J.",Zoë\nRoute 66,Zoë\n', ["Doe, J.", "Route 66", "Zoë"]),
        ("Node 1\tNode 7\nNode 7\tNode 3\n", ["Node 1", "Node 3", "Node 7"]),
        (f"{10**15} -4\n{2**63 - 1} {2**63 - 2}\n", [-4, 10**15, 2**63 - 2, 2**63 - 1]),
        (f"{2**64 - 1} 3\n", [3, 2**64 - 1]),
        (f"{10**30} 3\n", [str(10**30), "3"]),
    ],
)
def test_ids_are_kept_as_they_are(write, text, nodes):
    assert open_graph(write(text)).nodes.tolist() == nodes


def test_columns_names_a_header_that_cannot_be_told_from_an_edge(write):
    path = write("follower,followed\nann,bo\nbo,cy\ncy,di\n")
    with pytest.raises(InputError, match="header or an edge"):
        open_graph(path)
    assert edges_of(open_graph(path, columns="follower,followed")) == NAMED
    assert open_graph(path, columns=(1, 2)).n_edges == 4
    assert open_graph(write("1 2\n2 3\n3 x\n"), columns=(1, 2)).n == 4


def test_cleaning_is_counted(write):
    graph = open_graph(write("1 2 2\n1 2 3\n2 1 4\n2 3 0.5\n3 4 0\n5 5 1\n"))
    assert edges_of(graph) == {(1, 2): 5, (2, 3): 0.5}
    assert graph.degrees.tolist() == [5, 5.5, 0.5, 0, 0]
    assert graph.cleaning == {
        "loops": 1,
        "zero_weights": 1,
        "repeats": 1,
        "reciprocal_arcs": 1,
        "one_way_arcs": 1,
        "isolated_nodes": 2,
    }


@pytest.mark.parametrize(
    ("text", "weight"),
    [
        ("1 2 0.5\n2 3 4\n", "auto"),
        ("1 2 0.5 1082040961\n2 3 4 1082040961\n", "auto"),
        ("1;2;0,5\n2;3;4\n", "auto"),
        ("from,to,year,Weight\n1,2,1999,0.5\n2,3,1999,4\n", "auto"),
        ("1 2 {'weight': 0.5}\n2 3 {'weight': 4}\n", "auto"),
        ("from,to,rating\n1,2,0.5\n2,3,4\n", "rating"),
        ("from,to,Rating\n1,2,0.5\n2,3,4\n", "rating"),
        ("1 2 9 0.5\n2 3 9 4\n", 4),
    ],
)
def test_weights(write, text, weight):
    assert edges_of(open_graph(write(text), weight=weight)) == {(1, 2): 0.5, (2, 3): 4}
    assert edges_of(open_graph(write(text), weight=None)) == {(1, 2): 1, (2, 3): 1}


def test_unused_columns_are_reported(write):
    assert list(open_graph(write("from,to,rating\n1,2,5\n")).set_aside) == ["rating"]
    assert open_graph(write("1 2 1082040961\n")).set_aside == {"column 3": "looks like times"}


MTX = "%%MatrixMarket matrix coordinate pattern symmetric\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n2 3\n7\n3 4\n", "line 3 has 1 cells"),
        ("7\n1 2\n2 3\n3 4\n", "line 1 has 1 cells"),
        ("ann\nann bo\nbo cy\ncy di\n", "line 1 has 1 cells"),
        ("# x\n1 2\n\n2 3 4\n3 4\n4 5\n", "line 4 has 3 cells"),
        ("1 2\n# x\n2 x\n3 4\n", "line 3: 'x' is not a whole number"),
        ("source,target\n1,2,3\n2,3,4\n", "line 1 has 2 cells"),
        ("1 x\n2 3\n3 4\n", "line 1: 'x'"),
        ("a,b\n1,2\n2,3\na,b\n3,4\n", "line 4: 'a'"),
        ("1 2\n2 3.5\n3 4\n", "line 2: '3.5'"),
        ("1,2\n,\n2,\n3,4\n", "line 3: the edge lacks"),
        ('a,b\nb,"c\nc,d\nd,e\n', "line 2: a quote"),
        ("1 2 1\n2 3 -1\n", "line 2: the weight -1 is negative"),
        ("1,2,1\n2,3,\n3,4,2\n", "line 2: the weight is missing"),
        ("1,2,1\n2,3,NA\n3,4,2\n", "line 2: the weight is missing"),
        ("1,2,1\n2,3,high\n3,4,2\n", "line 2: 'high' is not a number"),
        ("1 2 1\n2 3 inf\n3 4 1\n", "line 2: the weight inf is outside"),
        ("1 2 1e-60\n", "line 1: the weight 1e-60 is outside"),
        ("1 2 3e38\n1 2 3e38\n1 3 0.5\n", "add up to"),
        ("1 2 0\n2 3 6945925\n", "weights or times"),
        ("source,target\n", "no edges"),
        ("# nothing\n", "no edges"),
        ("", "empty"),
        ("1\n2\n3\n", "one column"),
        ("0,1,1\n1,0,0\n1,0,0\n", "looks like a matrix"),
        (",0,1\n0,0,1\n1,1,0\n", "looks like a matrix"),
        (",a,b\na,0,1\nb,1,0\nc,1,1\n", "do not name the same 2 nodes"),
        ("1,2\n#N/A,3\n3,4\n4,5\n", "line 2: #N/A is a spreadsheet's error"),
        ("from,to\nann,bo\nbo,#REF!\n", "line 3: #REF! is a spreadsheet's error"),
        ("from,to\nAnn Lee,Bo\nAnn\xa0Lee,Cy\n", "line 3: .* looks like the node 'Ann Lee'"),
        ("from,to\nZoë,Bo\nZoe\u0308,Cy\n", "line 3: .* looks like the node"),
        ("Id,Label,class\nn1,Ann,0\nn2,Bo,1\n", "table of nodes"),
        ("5.1,3.5,setosa\n4.9,3.1,setosa\n", "fractions"),
        ("*Vertices 2\n*Edges\n1 2\n", "Pajek"),
        ("<!DOCTYPE html>\n<html></html>", "a web page"),
        ("4 3\n1 2 1\n2 3 1\n", "states 3 entries, but the file holds 2"),
        ("4 2\n1 2 1\n2 5 1\n", "line 3: there is no node 5"),
        (MTX + "3 3 2\n2 1\n3 x\n", "line 4: 'x'"),
        (MTX + "3 3 2\n2 1\n3 0\n", "line 4: there is no node 0"),
        (MTX + "3 4 1\n2 1\n", "square"),
        (MTX + "3 3\n2 1\n", "line 2: the size"),
        (MTX + f"1000 1000 {10**11}\n2 1\n", "has only"),
        (MTX + f"{10**12} {10**12} 1\n2 1\n", "1,000,000,000,000 nodes"),
        (MTX + f"{10**9} {10**9} 1\n2 1\n", "too small"),
        ("%%MatrixMarket matrix array real general\n400000 400000\n1\n", "has only"),
        ("%%MatrixMarket matrix coordinate complex general\n2 2 1\n2 1 1 1\n", "real numbers"),
        ("graph [\n node [ id 1 ]\n node [ id 2 ; ]\n]\n", "at line 3"),
        ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "undefined target 2"),
        ("<graphml>\n<graph>\n</graphml>", "line 3"),
    ],
)
def test_bad_files_are_refused_with_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        open_graph(write(text), memory="8GB")


def test_a_bad_line_far_into_a_gzipped_file(tmp_path, monkeypatch):
    monkeypatch.setattr("rmtdist.data.delimited.BLOCK_CHARACTERS", 1000)
    lines = [f"{i}\t{i + 1}\n" for i in range(3000)]
    path = tmp_path / "edges.gz"
    path.write_bytes(gzip.compress("".join(lines).encode()))
    assert open_graph(path).n_edges == 3000
    lines[2500] = "2500\t25O1\n"
    path.write_bytes(gzip.compress("".join(lines).encode()))
    with pytest.raises(InputError, match="line 2,501"):
        open_graph(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="damaged"):
        open_graph(path)


def _matrix(network):
    return nx.to_scipy_sparse_array(network, nodelist=range(34))


WRITERS = {
    "a.gml": nx.write_gml,
    "a.gml.gz": nx.write_gml,
    "a.graphml": nx.write_graphml,
    "a.gexf": nx.write_gexf,
    "a.edges": nx.write_edgelist,
    "a.weighted": nx.write_weighted_edgelist,
    "a.csv": lambda network, path: nx.to_pandas_edgelist(network).to_csv(path),
    "a.parquet": lambda network, path: nx.to_pandas_edgelist(network).to_parquet(path),
    "a.mtx": lambda network, path: mmwrite(path, _matrix(network), symmetry="symmetric"),
    "general.mtx": lambda network, path: mmwrite(path, _matrix(network), symmetry="general"),
    "dense.mtx": lambda network, path: mmwrite(path, _matrix(network).toarray()),
    "a.npz": lambda network, path: sparse.save_npz(path, _matrix(network)),
    "coo.npz": lambda network, path: sparse.save_npz(path, _matrix(network).tocoo()),
    "a.npy": lambda network, path: np.save(path, _matrix(network).toarray()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_graph_that_was_saved(tmp_path, name):
    network, path = nx.karate_club_graph(), tmp_path / name
    WRITERS[name](network, path)
    graph = open_graph(path)
    np.testing.assert_array_equal(graph.to_scipy().toarray(), _matrix(network).toarray())
    assert graph.nodes.tolist() == [i + name.endswith("mtx") for i in range(34)]
    assert graph.source == str(path)
    assert open_graph(path, weight=None).degrees.tolist() == [d for _, d in network.degree]
    if name in ("a.gml", "a.graphml", "a.gexf"):
        assert open_graph(path, labels="club").truth.tolist() == [
            club for _, club in network.nodes(data="club")
        ]


def test_the_sides_of_a_bipartite_graph_stay_apart(write):
    graph = open_graph(write("% bip posweighted\n% 3 2 2\n1 1 5\n1 2 6\n2 1 7\n"))
    assert edges_of(graph) == {
        ("left 1", "right 1"): 5,
        ("left 1", "right 2"): 6,
        ("left 2", "right 1"): 7,
    }


@pytest.mark.parametrize("names", [[f"n{i}" for i in range(1, 251)], list(range(6))])
def test_an_adjacency_matrix_with_names(tmp_path, names):
    ring = np.roll(np.diag(np.arange(1.0, len(names) + 1)), 1, axis=1)
    frame = pd.DataFrame(ring + ring.T, names, names)
    frame.replace(0, np.nan).to_csv(tmp_path / "matrix.csv", sep=";")
    assert edges_of(open_graph(tmp_path / "matrix.csv")) == edges_of(open_graph(frame))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_named_as_one(write, tmp_path, kind):
    write("1 2\n2 3\n")
    with pytest.raises(InputError, match="Unpack it"):
        open_graph(shutil.make_archive(tmp_path / "download", kind, tmp_path, "edges.txt"))


def test_names_are_not_taken_for_classes(write):
    edges = write("".join(f"{i} {i + 1}\n" for i in range(11)))
    names = write("id,who\n" + "".join(f"{i},person {i}\n" for i in range(12)), "nodes.csv")
    with pytest.raises(InputError, match="names and not classes"):
        open_graph(edges, labels=names)


def test_gset_keeps_the_nodes_that_no_edge_names(write):
    graph = open_graph(write("5 2 \n1 2 1\n4 2 1\n"))
    assert graph.nodes.tolist() == [1, 2, 3, 4, 5]
    assert edges_of(graph) == {(1, 2): 1, (2, 4): 1}


def test_gml_with_repeats_accents_and_bare_exponents(write):
    text = """Creator "graph [ 1e5" graph [ directed 1
    node [ id 9 side "é" ] node [ id 2 side "b 1e5" ] node [ id 5 side "c" ]
    edge [ source 9 target 2 value 25e-2 ] edge [ source 9 target 2 value 1 ] ]"""
    graph = open_graph(write(text), labels="side")
    assert edges_of(graph) == {(2, 9): 1.25}
    assert graph.truth.tolist() == ["b 1e5", "c", "é"]


def test_gexf_edges_without_a_weight_have_1(tmp_path):
    nx.write_gexf(nx.Graph([("a", "b"), ("b", "c", {"weight": 3.0})]), tmp_path / "a.gexf")
    assert edges_of(open_graph(tmp_path / "a.gexf")) == {("a", "b"): 1, ("b", "c"): 3}


def test_a_folder_of_parquet_files(tmp_path):
    pd.DataFrame({"src": [1, 2], "dst": [2, 3]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"src": [1, 3], "dst": [3, 10]}, index=[7, 2]).to_parquet(tmp_path / "1.parquet")
    assert edges_of(open_graph(tmp_path)) == EDGES


def test_labels_are_joined_by_id(write):
    graph = open_graph(write("10 3\n3 2\n2 1\n"))
    expected = ["a", "a", "b", "b"]
    classes = {10: "b", 2: "a", 99: "z", 3: "b", 1: "a"}
    for labels in (
        write("node,club\n10,b\n2,a\n99,z\n3,b\n1,a\n", "named.csv"),
        write("10 b\n2 a\n3 b\n1 a\n", "bare.txt"),
        classes,
        {str(node): label for node, label in classes.items()},
        pd.Series(classes),
        expected,
    ):
        assert open_graph(graph, labels=labels).truth.tolist() == expected
    several = write("id,size,club\n10,7,b\n2,8,a\n3,7,b\n1,8,a\n", "several.csv")
    assert open_graph(graph, labels=several, label_column="club").truth.tolist() == expected
    for options, message in (
        ({"labels": several}, "label_column"),
        ({"labels": several, "label_column": "team"}, "no column 'team'"),
        ({"labels": {0: "a", 1: "a", 2: "b", 3: "b"}}, "1 of 4 nodes have no label: ids '10'"),
        ({"labels": write("a\na\nb\nb\n", "plain.txt")}, "no column of node ids"),
        ({"labels": "club"}, "neither a file nor"),
        ({"label_column": "club"}, "label_column picks"),
    ):
        with pytest.raises(InputError, match=message):
            open_graph(graph, **options)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "labels", "n", "lines", "loops", "giant", "classes"),
    [
        ("graphs/polblogs.gml", "value", 1490, 19090, 3, (1222, 16714), 2),
        ("graphs/football.gml", "value", 115, 613, 0, (115, 613), 12),
        ("graphs/dolphins.gml", "gt", 62, 159, 0, (62, 159), 2),
        ("graphs/karate.mtx", "karate_labels.csv", 34, 78, 0, (34, 78), 2),
        (
            "graphs/email-Eu-core.txt",
            "email-Eu-core-department-labels.txt",
            *(1005, 25571, 642, (986, 16064), 42),
        ),
        ("graphs/cora.cites", "cora_labels.csv", 2708, 5429, 0, (2485, 5069), 7),
        (
            "graphs/facebook_edges.csv",
            "facebook_target.csv",
            *(22470, 171002, 179, (22470, 170823), 4),
        ),
        ("graphs/CA-GrQc.txt", None, 5242, 28980, 12, (4158, 13422), None),
        ("gset/G1.txt", None, 800, 19176, 0, (800, 19176), None),
        ("gset/G14.txt", None, 800, 4694, 0, (800, 4694), None),
    ],
)
def test_public_graphs_open_as_they_are(real_data, name, labels, n, lines, loops, giant, classes):
    if labels and "." in labels:
        labels = real_data(f"graphs/{labels}")
    graph = open_graph(real_data(name), labels=labels)
    cleaning, inside = graph.cleaning, graph.component == 0
    assert (graph.n, cleaning["loops"], graph.weighted) == (n, loops, False)
    assert graph.n_edges + loops + cleaning["repeats"] + cleaning["reciprocal_arcs"] == lines
    assert (inside.sum(), graph.degrees[inside].sum() / 2) == giant
    assert (labels and len(set(graph.truth))) == classes
    if "polblogs" in name:
        assert (cleaning["repeats"], cleaning["isolated_nodes"]) == (65, 266)
        assert np.bincount(graph.truth[inside]).tolist() == [586, 636]


MEASURE = """
import json, sys
from rmtdist.data import open_graph
graph = open_graph(sys.argv[1], memory="600MB")
found = graph.n_edges, int(graph.component.max()), graph.adjacency.in_memory
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([*found, 1024 * int(peak.split()[1])]))
"""


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_large_file_opens_within_its_budget(tmp_path):
    ends = np.random.default_rng(0).integers(400_000, size=(2, 10_000_000))
    arrow_csv.write_csv(pa.table({"source": ends[0], "target": ends[1]}), tmp_path / "edges.csv")
    ends.sort(axis=0)
    pairs = np.sort((ends[0] << 32 | ends[1])[ends[0] != ends[1]])
    command = [sys.executable, "-c", MEASURE, tmp_path / "edges.csv"]
    edges, last_component, in_memory, peak = json.loads(subprocess.check_output(command))
    assert (edges, last_component, in_memory) == (np.count_nonzero(np.diff(pairs)) + 1, 0, False)
    assert peak < 600e6
