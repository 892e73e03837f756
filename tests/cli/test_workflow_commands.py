import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import rmtdist as rd
from rmtdist.cli.app import app

CELLS = """
def cell(rng, a):
    print("chatter")
    return {"y": 1 / a}
"""
WORKFLOW = """
cell = "cells.py:cell"
store = "study.zarr"
formats = []
grid.a = [1, 2, 4]
"""
FIGURES = 'figure = [{ name = "one", x = "a", y = "y" }, { name = "two", x = "a", y = "y" }]'


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cells.py").write_text(CELLS)
    Path("study.toml").write_text(WORKFLOW + FIGURES)


def rmtdist(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def names():
    return sorted(path.name for path in Path().iterdir())


def test_a_dry_run_counts_and_writes_nothing():
    before = names()
    assert "6 cells, of which 6 left" in rmtdist("run study.toml --dry-run --set repeats=2").stdout
    assert names() == before
    assert "3 computed, 0 already stored" in rmtdist("run study.toml").stdout
    (plan,) = json.loads(rmtdist("run study.toml --dry-run --json --set repeats=2").stdout)
    assert (plan["cells"], plan["left"]) == (6, 3)
    assert plan["seconds"] > 0


def test_an_interrupted_run_says_how_to_go_on():
    Path("cells.py").write_text("def cell(rng, a):\n    raise KeyboardInterrupt\n")
    assert "0 of 3 cells are stored. Run it again" in rmtdist("run study.toml", 130).stdout


def test_failed_cells_give_status_1_and_do_not_stop_other_workflows():
    Path("bad.toml").write_text(WORKFLOW.replace("study", "bad").replace("[1", "[0"))
    bad, good = json.loads(rmtdist("run bad.toml study.toml --json", 1).stdout)
    assert (bad["failed"], good["failed"], good["computed"]) == (1, 0, 3)
    again = rmtdist("run bad.toml", 1).stdout
    assert "0 computed, 2 already stored, 1 failed" in again
    assert "1 cell: ZeroDivisionError" in again
    text = rmtdist("status bad.zarr").stdout
    assert "3 cells: 2 done, 1 failed, 0 missing" in text
    assert "cells.py line 4" in text
    status = json.loads(rmtdist("status bad.zarr --json").stdout)
    assert (status["done"], status["failed"], status["running"]) == (2, 1, False)


def test_every_file_is_checked_before_the_first_runs():
    Path("bad.toml").write_text(WORKFLOW.replace("grid", "gird"))
    error = rmtdist("run study.toml bad.toml", 2).stderr
    assert error == "Error: bad.toml: Unknown key 'gird'. Did you mean 'grid'?\n"
    assert "study.zarr" not in names()


def test_a_misspelt_variable_costs_neither_the_cells_nor_the_other_figure():
    error = rmtdist("run study.toml --set formats=svg --set figure.one.y=yy", 2).stderr
    assert "Did you mean 'y'" in error
    assert "study-two.svg" in names()
    assert "0 computed" in rmtdist("run study.toml").stdout


def test_a_store_is_drawn_without_its_workflow():
    rmtdist("run study.toml")
    Path("study.toml").unlink()
    Path("cells.py").unlink()
    rmtdist("plot study.zarr --out all.svg")
    rmtdist("plot study.zarr --figure two --out just.svg")
    rmtdist("plot study.zarr --figure one")
    assert names() == ["all-one.svg", "all-two.svg", "just.svg", "study-one.png", "study.zarr"]
    assert "Did you mean 'two'" in rmtdist("plot study.zarr --figure twoo", 2).stderr


def test_status_and_plot_take_any_result():
    np.save("X.npy", np.random.default_rng(0).standard_normal((80, 10)))
    Path("m.toml").write_text('method = "spectrum"\nstore = "m.zarr"\ninputs.data = "X.npy"')
    assert json.loads(rmtdist("run m.toml --dry-run --json").stdout)[0]["plans"]
    assert "Drew m.png" in rmtdist("run m.toml").stdout
    summary = rd.open_results("m.zarr").attrs["summary"]
    assert summary in " ".join(rmtdist("status m.zarr").stdout.split())
    assert rmtdist("plot m.zarr --out m.svg").stdout == "Drew m.svg\n"
    for command in ("status", "plot"):
        assert "no result at" in rmtdist(f"{command} absent.zarr", 2).stderr
        assert "not an rmtdist result" in rmtdist(f"{command} X.npy", 2).stderr
