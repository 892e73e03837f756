import json

import numpy as np
import pytest

import rmtdist as rd


@pytest.fixture
def table(command):
    frame = rd.data.example_table("wine").select_dtypes("number")
    frame.to_csv("wine.csv", index=False)
    return frame


def test_a_column_is_the_target_and_the_result_is_stored_and_drawn(command, table, tmp_path):
    words = "--target", "alcohol", "--scale", "--verify", "--out", "f.zarr", "--plot", "f.svg"
    done = command("forecast", "wine.csv", "--steps", 50, *words)
    assert done.exit_code == 0
    assert "is recommended" in " ".join(done.stdout.split())
    stored = rd.open_results("f.zarr")
    assert stored.n_features == table.shape[1] - 1
    assert stored.loss[0] == pytest.approx((table.alcohol**2).mean() / 2)
    np.testing.assert_allclose(stored.predicted_loss, stored.loss)
    assert "Real run" in (tmp_path / "f.svg").read_text()


@pytest.mark.parametrize("method", ["gd", "sgd"])
def test_a_step_that_diverges(command, table, method):
    words = "--target", "alcohol", "--step", 1, "--method", method, "--json", "--plot", "f.svg"
    found = json.loads(command("forecast", "wine.csv", *words).stdout)
    assert found["stable"] is False
    assert "will diverge" in found["summary"]


def test_the_plan_and_a_missing_target(command, table):
    assert "gram:" in command("forecast", "wine.csv", "--target", "alcohol", "--dry-run").stdout
    assert command("forecast", "wine.csv").exit_code == 2
