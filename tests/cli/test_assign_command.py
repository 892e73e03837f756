import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs


def test_from_a_table_without_k_to_labels_for_new_rows(command):
    values, kinds = make_blobs(400, 6, centers=3, random_state=2)
    table = pd.DataFrame(values, columns=[*"abcde", "bell\a"]).rename("s{}".format)
    table.assign(kind=kinds)[:300].to_csv("old.csv")
    table.assign(kind=kinds)[300:].to_csv("new.csv")
    done = command("cluster", "old.csv", "--labels", "kind", "--out", "a.zarr", "--plot", "a.png")
    text, rows = done.stdout.split("\n\n")
    assert "in 3 clusters" in text
    assert rows.startswith("Cluster  Samples  Confidence  Set apart by")
    assert (rows.count("\n"), "\a" in rows) == (4, False)
    line = "assign", "a.zarr", "new.csv", "--labels", "kind"
    printed = json.loads(command(*line, "--json", "--out", "b.csv", "--plot", "b.png").stdout)
    assert printed["error"] == 0
    assert pd.read_csv("b.csv")["sample"].tolist() == list(table.index[300:])
    Path("old.csv").rename("moved.csv")
    assert command(*line).exit_code == 2
    assert "100 new samples" in command(*line, "--data", "moved.csv").stdout


def test_spectrum_prints_its_components_and_writes_their_scores(command):
    command("example", "iris", "iris.csv")
    done = command("spectrum", "iris.csv", "--components", 3, "--out", "scores.csv")
    assert "92.5%" in done.stdout.splitlines()[-3]
    assert pd.read_csv("scores.csv").shape == (150, 4)
    assert command("spectrum", "iris.csv", "--kernel", "rbf", "--out", "k.csv").exit_code == 2


@pytest.mark.full
def test_counting_and_assigning_stay_within_the_budget(measured_command, tmp_path):
    values = make_blobs(26_000, 1500, centers=4, random_state=0)[0].astype(np.float32)
    np.save(tmp_path / "old.npy", values[:24_000])
    np.save(tmp_path / "new.npy", values[24_000:])
    common = "--memory", "700MB", "--json"
    fitted = measured_command(
        "cluster", "old.npy", "--kernel", "linear", "--out", "a.zarr", *common
    )
    assigned = measured_command("assign", "a.zarr", "new.npy", *common)
    assert json.loads(fitted.stdout)["k"] == 4
    assert min(json.loads(assigned.stdout)["confidence"]) > 0.9
    assert max(fitted.peak, assigned.peak) < 700e6
