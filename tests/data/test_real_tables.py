"""Each public table goes from its file, unedited, to an answer by one command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import rmtdist as rd
from rmtdist.cli.app import app

pytestmark = pytest.mark.full


@pytest.fixture
def run(tmp_path):
    def run(*arguments):
        out = tmp_path / "result.zarr"
        done = CliRunner().invoke(app, [*map(str, arguments), "--out", str(out), "--overwrite"])
        assert done.exit_code == 0, done.output
        return rd.open_results(out).load(), " ".join(done.output.split())

    return run


def eigenvalues(frame):
    return np.linalg.svd(frame - frame.mean(), compute_uv=False) ** 2 / (len(frame) - 1)


@pytest.mark.parametrize("part", ["train", "independent"])
def test_golub(real_data, run, part):
    path = real_data(f"tables/golub/data_set_ALL_AML_{part}.csv")
    actual = real_data("tables/golub/actual.csv")
    patients = pd.read_csv(path, index_col=1).select_dtypes("number").T
    result, printed = run("spectrum", path, "--transpose")
    assert_allclose(result.eigenvalue, eigenvalues(patients)[:-1], rtol=1e-8)
    assert "call (text)" in printed

    result, _ = run("cluster", path, "--transpose", "--labels", actual, "-k", 2)
    numbers = patients.index.astype(int)
    assert not numbers.is_monotonic_increasing
    assert result["sample"].values.tolist() == patients.index.tolist()
    assert result.truth.values.tolist() == pd.read_csv(actual, index_col=0).cancer[numbers].tolist()
    assert (result.label == rd.cluster(patients.to_numpy(), 2).label.values).all()


def test_ftse(real_data, run):
    path = real_data("tables/ftse100_dataset.csv.gz")
    returns = np.log(pd.read_csv(path, index_col="Date")).diff().dropna()
    refused = CliRunner().invoke(app, ["spectrum", str(path), "--transform", "log-returns"])
    assert "29 missing" in refused.output

    options = path, "--transform", "log-returns", "--missing"
    result, printed = run("spectrum", *options, "drop-rows")
    assert_allclose(result.eigenvalue, eigenvalues(returns), rtol=1e-8)
    assert f"Dropped {5959 - len(returns)} rows" in printed

    days, _ = run("cluster", *options, "drop-rows", "-k", 2)
    assert days["sample"].values.tolist() == returns.index.tolist()

    graph = "--kernel", "knn", "--neighbors", 5
    shares, _ = run("cluster", *options, "mean", "--transpose", "-k", 6, *graph)
    assert shares["sample"].values.tolist() == returns.columns.tolist()
    label = shares.label.to_series()
    assert label["BARC.L"] == label["LLOY.L"] != label["SVT.L"] == label["UU.L"]
