import hashlib
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rmtdist as rd
from rmtdist.errors import ComputationError, InputError
from rmtdist.sweeps import run_workflow
from rmtdist.sweeps.workflow import load_workflows, parse_settings

CELLS = """
from pathlib import Path

def cell(rng, ratio, size, shift=0, table=None):
    total = float(Path(table).read_text()) if table else 0
    return {"y": ratio * size + shift + total, "noise": rng.random()}
"""
WORKFLOW = """
cell = "cells.py:cell"
store = "out/study.zarr"
repeats = 2
formats = []

[grid]
ratio = { linear = [0, 0.6], count = 3 }

[fixed]
size = 10

[quick]
repeats = 1
grid.ratio.count = 2
"""
FIGURE = '\n[[figure]]\nname = "trend"\nx = "ratio"\ny = "y"\n'
METHOD = """
method = "spectrum"
store = "result.zarr"
formats = []
inputs.data = "table.npy"
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "cells.py").write_text(CELLS)

    def write(text=WORKFLOW, name="study.toml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_workflow_may_ignore_a_global(write, tmp_path):
    text = 'ignore_globals = ["LOGS"]' + WORKFLOW
    for logs, computed in (("monday", 6), ("tuesday", 0)):
        cell = "def cell(rng, ratio, size): return {'y': ratio * bool(LOGS)}"
        (tmp_path / "cells.py").write_text(f"LOGS = {logs!r}\n{cell}\n")
        assert run_workflow(write(text)).computed == computed


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_workflow_is_the_sweep_that_it_describes(write, tmp_path):
    run, names = run_workflow(write()), {}
    exec(CELLS, names)
    direct = rd.sweep(names["cell"], grid={"ratio": [0, 0.3, 0.6]}, fixed={"size": 10}, repeats=2)
    xr.testing.assert_equal(run.result, direct)
    assert (run.store, run.computed, run.failed) == (tmp_path / "out/study.zarr", 6, 0)
    assert rd.open_results(run.store).attrs["workflow"]["text"] == WORKFLOW
    assert run_workflow(write()).computed == 0
    assert run_workflow(write(), overrides={"ratio.count": 5}).computed == 4


def test_the_quick_size_has_its_own_store(write):
    run = run_workflow(write(), quick=True)
    assert (run.store.name, run.result.ratio.values.tolist()) == ("study-quick.zarr", [0, 0.6])
    assert list(run.store.parent.iterdir()) == [run.store]


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("ratio={ log = [0.01, 1], count = 3 }", [0.01, 0.1, 1]),
        ("ratio={ log = [1, 100] }", [1, 10, 100]),
        ("grid.ratio={ log = [1, 3], count = 6, integer = true }", [1, 2, 3]),
        ("ratio={ linear = [-0.3, 0.1], count = 5 }", [-0.3, -0.2, -0.1, 0, 0.1]),
        ("ratio = [3, 1]", [3, 1]),
        ("ratio=0.5", [0.5]),
    ],
)
def test_settings_and_ranges(write, setting, values):
    run = run_workflow(write(), overrides=parse_settings([setting, "size=1"]))
    assert run.result.y.sel(repeat=0).values.tolist() == values


def test_a_setting_moves_a_parameter_and_its_paths_start_here(write, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    settings = ["grid.size=[1, 2]", "fixed.ratio=3", "fixed.shift=1", "store=mine.zarr"]
    run = run_workflow(write(), quick=True, overrides=parse_settings(settings))
    assert (run.store, run.result.y.values.tolist()) == (tmp_path / "here/mine.zarr", [[4], [7]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("repeats = 2", "repeets = 2", "Unknown key 'repeets'. Did you mean 'repeats'"),
        ("repeats = 2", 'repeats = "2"', "repeats: It should be a valid integer"),
        ("repeats = 2", "repeats = ", "not valid TOML.*line 4"),
        ("repeats = 2", 'method = "cluster"', "not both"),
        ("repeats = 1", "repeat = 1", r"With \[quick\].*Did you mean 'repeats'"),
        ("repeats = 1", "fixed.sise = 1", r"With \[quick\].*Did you mean 'size'"),
        ("repeats = 1", 'store = "out/study.zarr"', "its own store"),
        ("repeats = 1", "figure.trand.x = 'a'", "Did you mean 'trend'"),
        ("linear", "lineer", "grid.ratio: Unknown key 'lineer'. Did you mean 'linear'"),
        ("linear", "log", "above 0"),
        ("count = 3", "count = 1_000_000_000_000", "1,000,000,000,000 cells"),
        ("size = 10", "sise = 10", "no parameter 'sise'. Did you mean 'size'"),
        ("size = 10", "", "missing a required argument: 'size'"),
        (":cell", ":cel", "Did you mean 'cell'"),
        ("cells.py", "cell.py", "Did you mean 'cells.py'"),
        ("cells.py", "no_such.module", "No module named 'no_such'"),
        ('store = "out/study.zarr"', "", "store is missing"),
        ("study.zarr", "{date}.zarr", "only placeholder"),
        ("study.zarr", "{fingerprint}.zarr", r"no \[inputs\]"),
        ("out/", "cells.py/", "Cannot write"),
        ('x = "ratio"', 'x = "ration"', "Figure 'trend': 'ration' is not an axis.*mean 'ratio'"),
        ('x = "ratio"', 'x = "ratio"\ncolour = "a"', "Did you mean 'color'"),
        ('x = "ratio"', 'x = "ratio"\nkind = "line"', "Did you mean 'lines'"),
        ('x = "ratio"', 'x = "ratio"\nlog = "x"', "above 0"),
        ('x = "ratio"', 'x = "ratio"\npanels = "ratio"', "used twice"),
        ('x = "ratio"', 'x = "repeat"\nselect.ratio = 0.4', "the grid has 0.0, 0.3, 0.6"),
        ('y = "y"', 'y = "y"' + FIGURE, "own name"),
        ("[[figure]]", "[figure]", r"\[\[figure\]\]"),
    ],
)
def test_a_mistake_is_named_before_any_work(write, tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"study.toml: .*{message}"):
        run_workflow(write((WORKFLOW + FIGURE).replace(old, new)))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("sise=1", "Did you mean 'size'"), ("size", "KEY=VALUE"), ("ratio=[a]", "not valid TOML")],
)
def test_a_bad_setting_is_explained(write, setting, message):
    with pytest.raises(InputError, match=message):
        run_workflow(write(), overrides=parse_settings([setting]))


@pytest.mark.parametrize("setting", ["ratio=0.1,0.2", "size=0,5", "size=False", "size=.5"])
def test_a_number_is_not_mistyped_into_text(write, setting):
    with pytest.raises(InputError, match="would become the text"):
        load_workflows([write()], overrides=parse_settings([setting]))


def test_two_workflows_may_not_share_a_store(write):
    assert len(load_workflows([write(), write()])) == 1
    with pytest.raises(InputError, match=r"study\.toml writes .* too"):
        load_workflows([write(), write(name="other.toml")])


def test_a_fault_in_the_users_file_is_located(write):
    write("import math\nmath.sqrt(-1)\n", "cells.py")
    with pytest.raises(InputError, match=r"cells\.py, line 2: ValueError"):
        run_workflow(write())


def test_a_users_file_and_its_neighbours_reach_the_workers(tmp_path, scheduler):
    for offset in (1, 2):
        (folder := tmp_path / f"folder {offset}").mkdir()
        (folder / "neighbour.py").write_text(f"def shift(x):\n    return x + {offset}\n")
        (folder / "cells.py").write_text(
            "import neighbour\n\ndef cell(rng, ratio, size):\n"
            "    return {'y': neighbour.shift(size)}\n"
        )
        (folder / "study.toml").write_text(WORKFLOW.replace("cells.py", "cells"))
        assert (run_workflow(folder / "study.toml").result.y == 10 + offset).all()


def test_an_edited_cell_is_refused(write):
    run_workflow(write())
    write(CELLS.replace("ratio * size", "ratio / size"), "cells.py")
    with pytest.raises(InputError, match=r"\+.*ratio / size"):
        run_workflow(write())


def test_inputs_are_known_by_their_content(write, tmp_path, monkeypatch):
    text = WORKFLOW + '[inputs]\ntable = { path = "$RMTDIST_DATA/t.txt", help = "Ask for it." }'
    monkeypatch.delenv("RMTDIST_DATA", raising=False)
    with pytest.raises(InputError, match=r"RMTDIST_DATA is not set.*Ask for it"):
        run_workflow(write(text))
    monkeypatch.setenv("RMTDIST_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"there is no .*t\.txt\. Ask for it"):
        run_workflow(write(text))
    write("100", "t.txt")
    run = run_workflow(write(text))
    assert run.result.y.min() == 100
    assert run.result.attrs["parameters"]["inputs"] == {"table": hashlib.sha256(b"100").hexdigest()}

    (tmp_path / "moved").mkdir()
    shutil.move(tmp_path / "t.txt", tmp_path / "moved")
    monkeypatch.setenv("RMTDIST_DATA", str(tmp_path / "moved"))
    assert run_workflow(write(text)).computed == 0
    write("200", "moved/t.txt")
    before = content(run.store)
    with pytest.raises(InputError, match=r"(?s)The input table.*\{fingerprint\}"):
        run_workflow(write(text))
    assert content(run.store) == before
    assert run_workflow(write(text.replace("study.", "{fingerprint}."))).result.y.min() == 200


def test_an_input_that_changes_during_the_run_is_noticed(write):
    table = write("1", "t.txt")
    (job,) = load_workflows([write(WORKFLOW + '[inputs]\ntable = "t.txt"')])
    table.write_text("22")
    with pytest.raises(ComputationError, match="changed during the run"):
        job.compute()
    assert not job.setting.store.exists()
    write(CELLS.replace("    return", "    Path(table).write_text('333')\n    return"), "cells.py")
    with pytest.raises(ComputationError, match="either version"):
        run_workflow(job.setting.file, overrides={"ratio": 1, "repeats": 1})


def test_a_change_anywhere_in_a_folder_changes_its_fingerprint(write, tmp_path):
    text = WORKFLOW.replace("study.", "{fingerprint}.") + '[inputs]\ntable = "data"'
    (tmp_path / "data/deep").mkdir(parents=True)
    stores = []
    for value in ("1", "2", "1"):
        write(value, "data/deep/.part")
        stores.append(load_workflows([write(text)])[0].setting.store)
    assert stores[0] == stores[2] != stores[1]
    with pytest.raises(InputError, match="lies in the input"):
        run_workflow(write(text.replace("out/", "data/")))


@pytest.mark.parametrize(("method", "options"), [("spectrum", {}), ("cluster", {"k": 2})])
def test_a_method_runs_once_for_each_version_of_its_file(write, tmp_path, method, options):
    X = np.random.default_rng(0).standard_normal((60, 5)) + 9 * (np.arange(60) % 2)[:, None]
    np.save(tmp_path / "table.npy", X)
    file = write(METHOD.replace("spectrum", method) + "options.k = 2" * bool(options))
    run = run_workflow(file)
    direct = getattr(rd, method)(X, **options)
    np.testing.assert_allclose(run.result.eigenvalue, direct.eigenvalue, rtol=1e-5)
    before = content(run.store)
    assert (run.computed, run_workflow(file, memory="3GB").computed) == (1, 0)
    with pytest.raises(InputError, match="The option scale: absent in the store, True now"):
        run_workflow(file, overrides={"options.scale": True})
    np.save(tmp_path / "table.npy", 2 * X)
    with pytest.raises(InputError, match=r"(?s)The input data.*\{fingerprint\}"):
        run_workflow(file)
    assert content(run.store) == before
    versioned = {"store": tmp_path / "new/{fingerprint}.zarr"}
    assert [run_workflow(file, overrides=versioned).computed for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("spectrum", "spectra", "Did you mean 'spectrum'"),
        ("inputs.data", "inputs.file", "needs a file"),
        ("formats = []", "options.gama = 1", "Did you mean 'gamma'"),
        ("formats = []", "repeats = 1", "Unknown key 'repeats'"),
        ("result.zarr", "mine.zarr", "never replaced"),
    ],
)
def test_a_mistake_in_a_methods_workflow_is_named(write, old, new, message):
    write("never read", "table.npy")
    write("mine", "mine.zarr")
    with pytest.raises(InputError, match=message):
        run_workflow(write(METHOD.replace(old, new)))


def test_a_file_of_the_users_is_not_drawn_over(write, tmp_path):
    (tmp_path / "out").mkdir()
    paper = write("my paper", "out/study.pdf")
    with pytest.raises(InputError, match="not a figure that rmtdist drew"):
        run_workflow(write(), overrides={"formats": "pdf"})
    assert paper.read_text() == "my paper"
    paper.unlink()
    for _ in range(2):
        run = run_workflow(write(), overrides={"formats": ["pdf", "svg"]})
    assert run.figures == [paper, paper.with_suffix(".svg")]


def test_the_example_in_the_manual_runs(write):
    manual = (Path(__file__).parents[2] / "docs/workflows.md").read_text(encoding="utf-8")
    tables = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert all(map(tomllib.loads, tables))
    write(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], "edge.py")
    run = run_workflow(write(tables[0]), quick=True)
    assert ([path.name for path in run.figures], run.failed) == (["edge-quick.png"], 0)
