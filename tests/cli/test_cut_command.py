import json
from pathlib import Path

import pandas as pd

SQUARE = "4 5 \n1 2 1\n2 3 1\n3 4 1\n4 1 1\n1 3 -1\n"


def test_a_gset_file_is_cut_stored_and_drawn(command):
    Path("G0.txt").write_text(SQUARE)
    done = command("cut", "G0.txt", "--out", "sides.csv", "--plot", "cut.png")
    assert "A cut of weight 4 among 5 edges" in done.stdout
    assert pd.read_csv("sides.csv").to_dict("list") == {"node": [1, 2, 3, 4], "side": [0, 1, 0, 1]}
    assert Path("cut.png").stat().st_size
    again = command("cut", "G0.txt", "--out", "sides.csv", "--overwrite", "--json")
    assert json.loads(again.stdout)["upper_bound"] == 4
    assert command("cut", "G0.txt", "--out", "cut.zarr").exit_code == 0
    assert "4 nodes and 5 edges" in command("cut", "G0.txt", "--dry-run").stdout
