import csv
import errno
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from rmtdist.errors import ComputationError, InputError
from rmtdist.results import check_destination, describe, open_results, save_results

pytestmark = pytest.mark.filterwarnings("error")
both_formats = pytest.mark.parametrize("name", ["out.zarr", "out.csv"])


def clusters(ids=("a", "béton", "a much longer id"), seed=0):
    return xr.Dataset(
        {
            "label": ("sample", (np.arange(len(ids)) + seed) % 2),
            "bulk_fits": False,
            "predicted_error": np.nan,
            "alignment": ("spike", np.empty(0)),
        },
        {"sample": np.array(ids) if isinstance(ids, tuple) else ids},
        describe("cluster", {"k": 2, "seed": seed}) | {"withheld": {"predicted_error": "why"}},
    )


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_provenance_is_strict_json_and_names_callables():
    parameters = {
        "kernel": partial(np.multiply, 2),
        "seed": np.int64(3),
        "classes": np.array([1, 2]),
        "labels": Path("truth.csv"),
        "tol": float("inf"),
    }
    attributes = json.loads(json.dumps(describe("cluster", parameters), allow_nan=False))
    assert attributes["parameters"] == {
        "kernel": "multiply",
        "seed": 3,
        "classes": [1, 2],
        "labels": "truth.csv",
        "tol": "inf",
    }
    assert attributes["versions"]["numpy"] == np.__version__
    assert (attributes["kind"], attributes["format_version"]) == ("cluster", 1)


@pytest.mark.parametrize(
    "ids",
    [("a", "béton", ""), pd.Index(["x", "007"]), pd.date_range("2020", periods=3), (7, 3, 5)],
)
def test_a_result_round_trips_and_plain_xarray_reads_it(tmp_path, ids):
    result = clusters(ids)
    save_results(result, tmp_path / "out.zarr")
    xr.testing.assert_identical(open_results(tmp_path / "out.zarr"), result)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "out.zarr", consolidated=False), result)
    assert os.listdir(tmp_path) == ["out.zarr"]


def test_an_opened_result_can_be_saved_over_itself(tmp_path):
    save_results(clusters(), tmp_path / "out.zarr")
    save_results(open_results(tmp_path / "out.zarr"), tmp_path / "out.zarr", overwrite=True)
    assert open_results(tmp_path / "out.zarr").label.sel(sample="béton") == 1


def test_ids_of_several_levels_become_columns(tmp_path):
    index = pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["site", "visit"])
    result = clusters((0, 1)).drop_vars("sample")
    result = result.assign_coords(xr.Coordinates.from_pandas_multiindex(index, "sample"))
    save_results(result, tmp_path / "out.zarr")
    save_results(result, tmp_path / "out.csv")
    assert open_results(tmp_path / "out.zarr").site.values.tolist() == ["a", "b"]
    assert pd.read_csv(tmp_path / "out.csv").values.tolist() == [["a", 1, 0], ["b", 2, 1]]


def test_the_first_format_still_opens():
    result = open_results(Path(__file__).with_name("format-1.zarr"))
    assert result.label.to_series().to_dict() == {"ash": 0, "béton": 1, "cedar": 0}
    assert result.eigenvalue.values.tolist() == [2.5]
    assert result.attrs["parameters"] == {"k": 2, "seed": 0}


def test_a_sweep_is_sorted_along_numeric_axes_only(tmp_path):
    grid = {"c": [2.0, 0.5, 1.0], "mask": ["tiles", "bernoulli"]}
    values = {"error": (("c", "mask"), [[20, 21], [5, 6], [10, 11]])}
    save_results(xr.Dataset(values, grid, describe("sweep", {})), tmp_path / "out.zarr")
    result = open_results(tmp_path / "out.zarr")
    assert result.c.values.tolist() == [0.5, 1.0, 2.0]
    assert result.error.values.tolist() == [[5, 6], [10, 11], [20, 21]]


def test_what_cannot_be_opened_is_explained(tmp_path):
    with pytest.raises(InputError, match="no result at"):
        open_results(tmp_path / "missing.zarr")
    xr.Dataset({"x": 1.0}).to_zarr(tmp_path / "theirs.zarr", consolidated=False)
    with pytest.raises(InputError, match="not an rmtdist result"):
        open_results(tmp_path / "theirs.zarr")
    save_results(clusters().assign_attrs(format_version=2), tmp_path / "new.zarr")
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        open_results(tmp_path / "new.zarr")
    save_results(clusters(), tmp_path / "cut.zarr")
    (tmp_path / "cut.zarr/label/c/0").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        open_results(tmp_path / "cut.zarr")


def test_label_table_keeps_ids_as_text(tmp_path):
    ids = ("=SUM(A1)", "@home", "-x", " +y", "-5", 'say "a,b"', "béton")
    save_results(clusters(ids), tmp_path / "out.CSV")
    with open(tmp_path / "out.CSV", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["sample", "label"]
    assert [row[0] for row in rows] == ["'=SUM(A1)", "'@home", "'-x", "' +y", *ids[4:]]
    assert pd.read_csv(tmp_path / "out.CSV")["label"].tolist() == [0, 1, 0, 1, 0, 1, 0]


def test_a_result_without_labels_is_not_a_table(tmp_path):
    with pytest.raises(InputError, match="no labels"):
        save_results(clusters().drop_vars("label"), tmp_path / "out.csv")
    assert not contents(tmp_path)


def test_bad_destinations_are_refused(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        check_destination(tmp_path / "missing/out.zarr")
    with pytest.raises(InputError, match=r"End the name in \.zarr"):
        check_destination(tmp_path / "out.xlsx")


@pytest.mark.skipif(os.geteuid() == 0, reason="root writes anywhere")
def test_a_read_only_folder_is_refused(tmp_path):
    (tmp_path / "locked").mkdir(mode=0o500)
    with pytest.raises(InputError, match="not writable"):
        check_destination(tmp_path / "locked/out.zarr")


@both_formats
def test_a_result_is_replaced_only_on_request(tmp_path, name):
    save_results(clusters(), tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        save_results(clusters(seed=1), tmp_path / name)
    assert contents(tmp_path) == before
    save_results(clusters(seed=1), tmp_path / name, overwrite=True)
    read = pd.read_csv if name.endswith("csv") else open_results
    assert read(tmp_path / name)["label"].values.tolist() == [1, 0, 1]
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("folder.zarr", "folder.zarr/thesis.tex"),
        ("ours.zarr", "ours.zarr/notes.txt"),
        ("ours.zarr", "ours.zarr/label/notes.txt"),
        ("ours.zarr", "ours.zarr/figures/a.png"),
        ("truth.csv", "truth.csv"),
    ],
)
def test_overwrite_never_removes_the_users_files(tmp_path, name, theirs):
    save_results(clusters(), tmp_path / "ours.zarr")
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_text("sample,label\na,0\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="another name"):
        save_results(clusters(), tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


def test_a_linked_result_is_replaced_through_the_link(tmp_path):
    save_results(clusters(), tmp_path / "real.zarr")
    (tmp_path / "link.zarr").symlink_to("real.zarr")
    save_results(clusters(seed=1), tmp_path / "link.zarr", overwrite=True)
    assert (tmp_path / "link.zarr").is_symlink()
    assert open_results(tmp_path / "real.zarr").attrs["parameters"]["seed"] == 1


@both_formats
@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize(
    ("fault", "seen"),
    [(OSError(errno.ENOSPC, "full"), ComputationError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_changes_nothing(tmp_path, monkeypatch, name, step, fault, seen):
    def fail(*_):
        raise fault

    save_results(clusters(), tmp_path / name)
    before = contents(tmp_path)
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(seen, match="disk is full" if seen is ComputationError else None):
        save_results(clusters(seed=1), tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before
