import functools
import json
import runpy
import shutil
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rmtdist as rd
from rmtdist.errors import InputError
from rmtdist.sweeps import DONE, MISSING, FailedCellsWarning, plan_sweep, sweep_status

FORMAT_1 = Path(__file__).parent / "format_1.zarr"
calls = []


@pytest.fixture
def store(tmp_path):
    calls.clear()
    return tmp_path / "new" / "out.zarr"


def counted(rng, a, b="x", scale=1):
    calls.append((a, b))
    return {"u": rng.random(), "v": rng.random(3)}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_store_grows_and_computes_nothing_twice(store):
    rd.sweep(counted, grid={"a": [4, 2], "b": ["x"]}, store=store)
    rd.sweep(counted, grid={"b": ["a longer one"], "a": [2.5, 4]}, repeats=2, store=store)
    status = sweep_status(store)
    assert (status.done, status.missing, status.sizes) == (6, 6, {"a": 3, "b": 2, "repeat": 2})
    grid = {"a": [2, 2.5, 4], "b": ["x", "a longer one"]}
    result = rd.sweep(counted, grid=grid, repeats=3, store=store)
    assert len(calls) == 18
    xr.testing.assert_equal(result, rd.sweep(counted, grid=grid, repeats=3))
    xr.testing.assert_equal(result, rd.open_results(store))
    for options in ({}, {"consolidated": False}):
        with warnings.catch_warnings(action="error"):
            plain = xr.open_zarr(store, **options)
        np.testing.assert_array_equal(plain.v.sortby("a"), result.v)


def test_a_subset_is_returned_and_the_rest_is_kept(store):
    whole = rd.sweep(counted, grid={"a": [1, 2, 3]}, repeats=2, store=store)
    before = contents(store)
    part = rd.sweep(counted, grid={"a": [3, 1]}, store=store)
    xr.testing.assert_equal(part, whole.sel(a=[3, 1], repeat=[0]))
    assert contents(store) == before
    assert len(calls) == 6


def test_failed_cells_alone_are_tried_again(store):
    broken = {2}

    def cell(rng, a):
        calls.append(a)
        return {"y": 1 / (a not in broken)}

    with pytest.warns(FailedCellsWarning):
        rd.sweep(cell, grid={"a": [1, 2, 3]}, store=store)
    broken.clear()
    result = rd.sweep(cell, grid={"a": [1, 2, 3]}, store=store)
    assert sorted(calls) == [1, 2, 2, 3]
    assert ((result.status == DONE) & (result.failure == "") & (result.y == 1)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed: 0 in the store, 1 now"),
        ({"fixed": {"scale": 2}}, "fixed scale: 1 in the store, 2 now"),
        ({"fixed": {"scale": True}}, "1 in the store, True now"),
        ({"fixed": {}}, "1 in the store, absent now"),
        ({"inputs": {"X": "b2"}}, "input X: 'a1' in the store, 'b2' now"),
        ({"grid": {"a": [1], "b": ["x"]}}, "grid's parameters"),
        ({"grid": {"a": [True]}}, "holds numbers"),
        ({"cell": lambda rng, a, scale: {}}, "'counted' in the store, '<lambda>' now"),
        ({"cell": functools.partial(counted, b="y")}, "bound value b"),
    ],
)
def test_another_sweep_is_refused_and_the_store_untouched(store, change, message):
    options = {"cell": counted, "grid": {"a": [1]}, "fixed": {"scale": 1}, "inputs": {"X": "a1"}}
    rd.sweep(**options, store=store)
    before = contents(store)
    for action in (rd.sweep, plan_sweep):
        with pytest.raises(InputError, match=message):
            action(**options | change, repeats=2, store=store)
    assert contents(store) == before


def test_fixed_values_are_compared_by_content(store):
    def run(scale):
        return rd.sweep(counted, grid={"a": [1]}, fixed={"scale": scale}, store=store)

    data = np.zeros(5000)
    run({"data": data, "n": 1, "missing": np.nan, "f": counted})
    run({"n": 1.0, "data": data.copy(), "missing": np.nan, "f": counted})
    data[2500] = 1
    with pytest.raises(InputError, match="fixed scale"):
        run({"data": data, "n": 1, "missing": np.nan, "f": counted})


@pytest.mark.parametrize("in_file", [True, False])
def test_comments_may_change_but_code_may_not(tmp_path, store, in_file):
    def run(name, source):
        (tmp_path / name).write_text(source)
        scope = runpy.run_path(tmp_path / name) if in_file else {}
        exec("" if in_file else source, scope)
        rd.sweep(scope["cell"], grid={"a": [1]}, store=store)

    run("first.py", "def cell(rng, a):\n    return {'y': a + 1}\n")
    run("second.py", '\n\ndef cell(rng,a):\n  """Add."""\n  # one\n  return {"y": (a+1)}\n')
    shown = r"- +return \{'y': a \+ 1\}\n +\+ +return \{'y': a - 1\}" if in_file else "compiled"
    with pytest.raises(InputError, match=shown):
        run("third.py", "def cell(rng, a):\n    return {'y': a - 1}\n")


def test_a_file_edited_after_import_does_not_pass_for_the_code_that_ran(tmp_path, store):
    file = tmp_path / "cells.py"
    file.write_text("def cell(rng):\n    return {'y': 1}\n")
    stale = runpy.run_path(file)["cell"]
    file.write_text("def cell(rng):\n    return {'y': 22}\n")
    rd.sweep(stale, grid={}, store=store)
    with pytest.raises(InputError, match="different sweep"):
        rd.sweep(runpy.run_path(file)["cell"], grid={}, store=store)


def test_functions_from_one_factory_are_told_apart(store):
    def power(exponent):
        return lambda rng, a: {"y": a**exponent}

    rd.sweep(power(2), grid={"a": [3]}, store=store)
    assert rd.sweep(power(2), grid={"a": [3]}, store=store).y == 9
    with pytest.raises(InputError, match="exponent: 2 in the store, 3 now"):
        rd.sweep(power(3), grid={"a": [3]}, store=store)


NOTEBOOK = """
import numpy as np
SCALE, MODE, DATA, UNUSED, runs, log = 2, "secret", np.ones(200), 1, 0, []

def helper(a):
    return sum(SCALE * a for _ in range(1))

def cell(rng, a):
    global runs
    runs += 1
    log.append(a)
    return {"y": helper(a) + DATA.sum() + len(MODE)}
"""


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("SCALE = 3", "global SCALE: 2 in the store, 3 now"),
        ("MODE = 'other'", "global MODE"),
        ("DATA[150] = 0", "global DATA"),
        ("def helper(a): return a", "global helper"),
    ],
)
def test_what_a_cell_reads_from_its_notebook_may_not_change(store, edit, message):
    scope = {"__name__": "__main__"}
    exec(NOTEBOOK, scope)
    rd.sweep(scope["cell"], grid={"a": [1]}, store=store)
    assert "secret" not in (store / "zarr.json").read_text()
    exec("UNUSED = 2", scope)
    assert plan_sweep(scope["cell"], grid={"a": [1, 2]}, store=store).left == 1
    exec(edit, scope)
    with pytest.raises(InputError, match=message):
        rd.sweep(scope["cell"], grid={"a": [1, 2]}, store=store)


def test_a_token_and_ignored_globals_may_change(store):
    scope = {"__name__": "__main__", "HF_TOKEN": "old", "LOGS": "monday"}
    exec("def cell(rng, a): return {'y': a * bool(HF_TOKEN and LOGS)}", scope)
    rd.sweep(scope["cell"], grid={"a": [1]}, store=store)
    assert list(rd.open_results(store).attrs["cell"]["globals"]) == ["LOGS"]
    scope.update(HF_TOKEN="new", LOGS="tuesday")
    with pytest.raises(InputError, match=r"(?s)global LOGS.*ignore_globals"):
        rd.sweep(scope["cell"], grid={"a": [1, 2]}, store=store)
    result = rd.sweep(scope["cell"], grid={"a": [1, 2]}, store=store, ignore_globals=["LOGS"])
    assert result["y"].values.ravel().tolist() == [1, 2]


def test_attributes_are_recorded_and_may_change(store):
    rd.sweep(counted, grid={"a": [1]}, store=store, attrs={"workflow": "v1", "figures": [{"x": 1}]})
    rd.sweep(counted, grid={"a": [1]}, store=store, attrs={"workflow": "v2"})
    attrs = rd.open_results(store).attrs
    assert (attrs["kind"], attrs["workflow"], attrs["figures"]) == ("sweep", "v2", [{"x": 1}])


def test_what_is_not_a_sweep_is_never_written_to(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/thesis.tex").write_text("mine")
    rd.save_results(rd.sweep(counted, grid={"a": [1]}), tmp_path / "saved.zarr")
    before = contents(tmp_path)
    for name in ("folder", "folder/thesis.tex", "saved.zarr"):
        with pytest.raises(InputError, match="Choose another name"):
            rd.sweep(counted, grid={"a": [1]}, store=tmp_path / name)
    assert contents(tmp_path) == before
    with pytest.raises(InputError, match="no sweep"):
        sweep_status(tmp_path / "folder")


def test_a_damaged_or_newer_store_is_explained(store):
    rd.sweep(counted, grid={"a": [1]}, store=store)
    (store / "status/c/0/0").write_bytes(b"cut short")
    for action in (rd.open_results, sweep_status):
        with pytest.raises(InputError, match="damaged"):
            action(store)
    with pytest.raises(InputError, match="damaged"):
        rd.sweep(counted, grid={"a": [1]}, store=store)
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["format_version"] = 2
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(InputError, match="Upgrade"):
        rd.sweep(counted, grid={"a": [1]}, store=store)


def test_a_running_sweep_can_be_read_but_not_written(store):
    release = threading.Event()

    def cell(rng, a):
        return {"y": a == 1 or release.wait(60)}

    options = {"grid": {"a": [1, 2]}, "store": store}
    writer = threading.Thread(target=rd.sweep, args=[cell], kwargs=options)
    writer.start()
    try:
        while not ((store / "zarr.json").exists() and sweep_status(store).done):
            assert writer.is_alive()
        assert sweep_status(store).running
        seen = xr.open_zarr(store).isel(repeat=0)
        assert seen.status.values.tolist() == [DONE, MISSING]
        np.testing.assert_array_equal(seen.y, [1, np.nan])
        with pytest.raises(InputError, match="Another run is writing"):
            rd.sweep(cell, **options)
    finally:
        release.set()
        writer.join()
    assert (sweep_status(store).done, sweep_status(store).running) == (2, False)


def test_a_plan_counts_and_costs_but_writes_nothing(store):
    plan = plan_sweep(counted, grid={"a": range(100)}, repeats=3, store=store)
    assert (plan.cells, plan.left, plan.failures) == (300, 300, ())
    assert 0 < plan.sampled <= 16
    assert plan.seconds > 0
    assert not store.parent.exists()
    rd.sweep(counted, grid={"a": [5, 500, 7]}, repeats=2, store=store)
    before, count = contents(store), len(calls)
    plan = plan_sweep(counted, grid={"a": range(100)}, repeats=3, store=store)
    assert (plan.left, plan.sampled) == (296, 0)
    assert plan.seconds_per_cell == sweep_status(store).seconds_per_cell
    assert (contents(store), len(calls)) == (before, count)
    assert "ZeroDivision" in plan_sweep(lambda rng: 1 / 0, grid={}).failures[0]


def archived(rng, c, model, scale):
    if (c, model) == (2, "goe"):
        raise ValueError("no such case")
    moments = xr.DataArray([c, c * c], {"order": [1, 2]})
    return {"u": rng.random(), "moment": scale * moments, "name": model.upper()}


def test_a_store_of_format_1_opens_and_resumes(store):
    old = rd.open_results(FORMAT_1)
    assert old.attrs["format_version"] == 1
    assert old.status.values[..., 0].tolist() == [[1, 1], [1, 2]]
    assert old.moment.sel(c=0.5, model="wishart", repeat=1).values.tolist() == [5, 2.5]
    assert old.name.sel(c=2, model="wishart", repeat=0) == "WISHART"
    assert old.failure.sel(c=2, model="goe", repeat=0).item().startswith("ValueError: no such")
    shutil.copytree(FORMAT_1, store)
    options = {"grid": {"c": [0.5, 1], "model": ["wishart", "goe"]}, "fixed": {"scale": 10}}
    extended = rd.sweep(archived, **options, repeats=3, seed=7, store=store)
    xr.testing.assert_equal(extended, rd.sweep(archived, **options, repeats=3, seed=7))
