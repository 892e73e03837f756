import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmtdist as rd


def test_a_table_is_estimated_stored_and_drawn(command):
    rows = np.random.default_rng(0).standard_normal((60, 3))
    rows[7] = 1e6
    frame = pd.DataFrame(rows, columns=["a", "$x^$", "c"])
    frame.set_index(pd.date_range("2020-01-01", periods=60, name="day")).to_csv("rows.csv")
    done = command("covariance", "rows.csv", "--out", "result.zarr", "--plot", "result.png")
    assert "1 row is left out: '2020-01-08'" in " ".join(done.stdout.split())
    assert list(rd.open_results("result.zarr").other_feature) == ["a", "$x^$", "c"]
    assert Path("result.png").stat().st_size
    assert "3 × 3 covariance" in command("covariance", "rows.csv", "--dry-run").stdout
    assert command("covariance", "rows.csv", "--alpha", 1).exit_code == 2


def test_complex_rows_are_printed_and_drawn(command):
    rows = np.random.default_rng(0).standard_normal((60, 8)).view(complex)
    np.save("rows.npy", rows)
    done = command("covariance", "rows.npy", "--method", "sample", "--json", "--plot", "out.png")
    printed = json.loads(done.stdout)
    assert printed["eigenvalue"] == pytest.approx(np.linalg.eigvalsh(np.cov(rows.T))[::-1])
    assert [complex(each) for each in printed["location"]] == pytest.approx(rows.mean(axis=0))
