import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmtdist as rd


def write_edges(graph, path):
    rows, columns = graph.to_scipy(dtype=np.int8).nonzero()
    pd.DataFrame({"from": rows, "to": columns})[rows < columns].to_parquet(path)


def test_from_an_edge_list_to_labels_under_its_own_ids(command):
    graph = rd.data.planted_partition(200, 2, mean_degree=30, epsilon=0.8)
    lines = [f"u{a} u{b}" for a, b in np.transpose(graph.to_scipy().nonzero())]
    Path("edges.txt").write_text("\n".join(["# friends", *lines, "lone lone"]))
    done = command("communities", "edges.txt", "--out", "labels.csv", "--plot", "a.png")
    assert "2 communities of 100 nodes" in " ".join(done.stdout.split())
    labels = pd.read_csv("labels.csv", index_col="node").label
    assert labels.pop("lone") == -1
    assert labels.groupby(lambda node: graph.truth[int(node[1:])]).nunique().tolist() == [1, 1]
    assert "Form    resident" in command("communities", "edges.txt", "--dry-run").stdout

    Path("edges.txt").write_text("\n".join([*lines[:40], "u7", *lines[40:]]))
    done = command("communities", "edges.txt")
    assert done.exit_code == 2
    assert "line 41" in done.stderr.lower()


@pytest.mark.full
def test_a_graph_that_does_not_fit_stays_within_the_budget(measured_command, tmp_path):
    graph = rd.data.planted_partition(400_000, 4, mean_degree=80, epsilon=0.3, weights="pareto")
    write_edges(graph, tmp_path / "edges.parquet")
    np.save(tmp_path / "truth.npy", graph.truth)
    line = "communities edges.parquet -k 4 --labels truth.npy --memory 600MB --json"
    done = measured_command(*line.split())
    result = json.loads(done.stdout)
    assert result["form"] == "on disk"
    assert result["error"] == pytest.approx(float(rd.communities(graph, 4).error), abs=1e-4)
    assert done.peak < 600e6
