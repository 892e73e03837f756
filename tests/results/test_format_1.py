"""Stores that the first release wrote must open whole, and today's must be laid out as they are.

`format-1-stores.zip` is what `write_stores` gave under that release. Never write it again.
"""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rmtdist as rd
from rmtdist.results.provenance import describe
from rmtdist.sweeps import FailedCellsWarning

FIGURES = [{"x": "c", "y": "u", "color": "model"}]
GRID = {"c": [2, 0.5, 1], "model": ["wishart", "göe"], "centred": [True, False]}


def cell(rng, c, model, centred, scale):
    if (c, model, centred) == (0.5, "göe", False):
        raise ValueError("no such case")
    at = ("order", [c, c + 1])
    moments = xr.DataArray([c, c * c], {"order": [1, 2], "at": at}, "order", attrs={"units": "m"})
    return {
        "u": rng.random(),
        "root": complex(c, 1) if c == 1 else c,
        "ragged": np.arange(2 * c),
        "moment": scale * moments,
        "name": model.upper() if centred else None,
    }


def sweep(grid, repeats, store=None):
    with warnings.catch_warnings(action="ignore", category=FailedCellsWarning):
        return rd.sweep(
            cell,
            grid=grid,
            fixed={"scale": 10},
            repeats=repeats,
            seed=7,
            store=store,
            inputs={"table": "ab12"},
            attrs={"figures": FIGURES},
        )


def result():
    variables = {
        "label": ("node", np.array([0, -1, 1], np.int32)),
        "embedding": (("node", "component"), np.array([[1, 2], [np.nan] * 2, [5, 6]], np.float32)),
        "kept": ("node", [True, False, True]),
        "modularity": 0.25,
    }
    coords = {"node": np.array(["ash", "béton", "007"], object), "truth": ("node", [10**15, 2, 3])}
    attrs = describe("communities", {"k": 2, "alpha": None}) | {"cleaning": {"loops": 1}}
    return xr.Dataset(variables, coords, attrs)


def write_stores(folder):
    sweep(GRID | {"c": [2]}, 1, folder / "sweep.zarr")  # the next run extends and promotes it
    sweep(GRID, 2, folder / "sweep.zarr")
    rd.save_results(result(), folder / "result.zarr")


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1-stores.zip"), tmp_path / "old")
    return tmp_path / "old"


def test_a_saved_result_opens_whole(old):
    opened, expected = rd.open_results(old / "result.zarr"), result()
    expected.attrs |= {key: opened.attrs[key] for key in ("created", "versions")}
    xr.testing.assert_identical(opened, expected)
    assert dict(opened.dtypes) == dict(expected.dtypes)


def test_a_sweep_opens_whole_and_resumes(old):
    opened, expected = rd.open_results(old / "sweep.zarr"), sweep(GRID, 2).sortby("c")
    # A failure's text ends with a line number of this file.
    xr.testing.assert_equal(opened.drop_vars("failure"), expected.drop_vars("failure"))
    xr.testing.assert_equal(opened.failure.str[:24], expected.failure.str[:24])
    assert opened.moment.attrs == {"units": "m"}
    assert opened.attrs["figures"] == FIGURES
    assert opened.attrs["parameters"] == expected.attrs["parameters"]
    wider = GRID | {"c": [0.5, 3]}
    resumed = sweep(wider, 3, old / "sweep.zarr")
    xr.testing.assert_equal(resumed.u, sweep(wider, 3).u)
    assert resumed.attrs["cost"]["cells"] == opened.attrs["cost"]["cells"] + 16 + 2


def test_new_stores_are_laid_out_alike(old, tmp_path):
    def layout(folder):
        arrays = folder.glob("*/*/zarr.json")
        files = {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
        roots = {path.parent.name: path.read_bytes() for path in folder.glob("*/zarr.json")}
        names = {name: set(json.loads(root)["attributes"]) for name, root in roots.items()}
        return files, names, {a.relative_to(folder): json.loads(a.read_bytes()) for a in arrays}

    write_stores(tmp_path / "new")
    assert layout(tmp_path / "new") == layout(old)
