"""Whatever the history of a store, and however a workflow is mistyped."""

import json
import tempfile
import tomllib
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import rmtdist as rd
from rmtdist.errors import InputError
from rmtdist.sweeps.workflow import load_workflows, parse_settings
from rmtdist.sweeps.workflow.tables import AxisRange

GRID = {"a": [3, 0.1, 2.0], "b": ["x", "y;"]}
runs = st.tuples(
    st.fixed_dictionaries({k: st.lists(st.sampled_from(v), min_size=1) for k, v in GRID.items()}),
    st.integers(1, 2),
    st.booleans(),
    st.integers(0, 8),
)


@settings(max_examples=8)
@given(st.lists(runs, min_size=1, max_size=3))
def test_any_history_of_runs_and_interrupts_ends_as_one_clean_run(history):
    draws, allowed = Counter(), [np.inf]

    def cell(rng, a, b):
        allowed[0] -= 1
        if allowed[0] < 0:
            raise KeyboardInterrupt
        draws[draw := rng.random()] += 1
        return {"u": draw, "v": np.arange(a)}

    clean = rd.sweep(cell, grid=GRID, repeats=2)
    draws.clear()
    with tempfile.TemporaryDirectory() as store:
        for grid, repeats, backwards, allowed[0] in history:
            grid = dict(reversed(grid.items())) if backwards else grid
            with suppress(KeyboardInterrupt):
                rd.sweep(cell, grid=grid, repeats=repeats, store=store)
        allowed[0] = np.inf
        xr.testing.assert_equal(rd.sweep(cell, grid=GRID, repeats=2, store=store), clean)
    assert draws == Counter(clean.u.values.flat)


ends = st.floats(1e-6, 1e6)


@given(st.sampled_from(["linear", "log"]), ends, ends, st.integers(2, 40), st.booleans())
def test_a_range_is_numpys(spacing, first, last, count, integer):
    axis = AxisRange.of({spacing: [first, last], "count": count, "integer": integer})
    expected = (np.linspace if spacing == "linear" else np.geomspace)(first, last, count)
    if integer:
        assert sorted(axis.values()) == np.unique(expected.round()).tolist()
    else:
        np.testing.assert_allclose(axis.values(), expected, rtol=1e-13)


words = st.sampled_from(["a", "y", "log", "count", "x", "name", "path", "", "map", "é b"])
values = st.recursive(
    st.booleans() | st.integers(-3, 3) | st.sampled_from([0.5, -1e308, 1e308, 10**12]) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)


def as_toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_toml(k)} = {as_toml(v)}' for k, v in value.items())}}}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@given(values)
def test_a_setting_is_read_as_toml(value):
    assert parse_settings([f" key = {as_toml(value)} "]) == {"key": value}


WORKFLOW = {
    "cell": '"cells.py:cell"',
    "store": '"out.zarr"',
    "repeats": "2",
    "formats": '["png"]',
    "grid.a": "{ linear = [1, 2], count = 3 }",
    "grid.b": "[1, 2]",
    "fixed.c": "1",
    "figure": '[{ x = "a", y = "y" }]',
    "quick.repeats": "1",
}
KEYS = [
    *WORKFLOW,
    *("seed", "grid", "fixed", "inputs", "inputs.d", "quick", "cluster", "method", "options"),
    *("grid.a.linear", "grid.a.count", "grid.a.integer", "figure.select", "figure.log"),
    *("quick.grid", "quick.figure", "quick.store", "quick.cell", "quick.method"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workflow")
    (folder / "cells.py").write_text("def cell(rng, a, b, c=0, d=0):\n    return {'y': a}\n")
    return folder


@settings(max_examples=150)
@given(st.sampled_from(KEYS), values, st.booleans(), st.booleans())
def test_any_value_of_any_key_is_taken_or_explained(folder, key, value, in_file, quick):
    kept = {k: v for k, v in WORKFLOW.items() if not f"{k}.".startswith(f"{key}.")}
    lines = kept | {key: as_toml(value)} if in_file else WORKFLOW
    text = "".join(f"{name} = {line}\n" for name, line in lines.items())
    (folder / "study.toml").write_text(text, "utf-8")
    overrides = {} if in_file else {key: value}
    with suppress(InputError):
        (job,) = load_workflows([folder / "study.toml"], quick=quick, overrides=overrides)
        assert job.left > 0
        assert tomllib.loads(job.setting.provenance["text"]) == tomllib.loads(text)
    assert {path.name for path in folder.iterdir()} == {"cells.py", "study.toml"}
