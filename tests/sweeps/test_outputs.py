import sys

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rmtdist as rd
from rmtdist.errors import InputError
from rmtdist.sweeps import DONE, FAILED, FailedCellsWarning, sweep_status

nan = np.nan


@pytest.fixture(params=["at once", "one by one"])
def collect(request, tmp_path):
    """Sweep over given outputs, in memory or by extending a store with each in turn."""

    def run(*outputs):
        def cell(rng, i):
            return outputs[i]

        if request.param == "at once":
            return rd.sweep(cell, grid={"i": range(len(outputs))}).isel(repeat=0)
        for i in range(len(outputs)):
            rd.sweep(cell, grid={"i": [i]}, store=tmp_path / "s")
        return rd.open_results(tmp_path / "s").isel(repeat=0)

    return run


def test_numbers_of_mixed_types_and_keys_are_all_kept(collect):
    result = collect({"x": 1}, {"x": 2.5, "y": True}, {"x": nan, "y": None}, {"x": 1j}, {})
    np.testing.assert_array_equal(result.x, [1, 2.5, nan, 1j, nan])
    np.testing.assert_array_equal(result.y, [nan, 1, nan, nan, nan])
    assert (result.status == DONE).all()


def test_strings_keep_their_length(collect):
    result = collect({"s": "a", "t": ["x"]}, {"s": "é" * 500, "t": ["long", "longer"]})
    assert result.s.values.tolist() == ["a", "é" * 500]
    assert result.t.values.tolist() == [["x", ""], ["long", "longer"]]


def test_shorter_arrays_are_padded(collect):
    masked = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    result = collect({"v": []}, {"v": [7]}, {"v": np.arange(100)}, {"v": masked})
    expected = np.full((4, 100), nan)
    expected[1, 0], expected[2], expected[3, :3] = 7, np.arange(100), [1, nan, 3]
    np.testing.assert_array_equal(result.v, expected)


def test_labelled_arrays_are_aligned_by_label(collect):
    first = xr.DataArray([[1, 2]], {"method": ["exact"], "x": [3, 1]}, attrs={"units": "seconds"})
    second = xr.DataArray([[4, 5], [6, 7]], {"method": ["sampled", "exact"], "x": [1.0, 0.5]})
    result = collect({"v": first}, {"v": second.assign_attrs(first.attrs)})
    expected = xr.concat([first, second], "i", join="outer").sortby("x")
    np.testing.assert_array_equal(result.v.sortby("method"), expected)
    assert result.x.values.tolist() == [0.5, 1, 3]
    assert result.v.attrs == {"units": "seconds"}


def test_other_coordinates_series_and_datasets_are_kept(collect):
    density = xr.DataArray([1, 2], {"centre": ("bin", [0.1, 0.2])}, "bin")
    result = collect(xr.Dataset({"d": density}), {"s": pd.Series({"p": 1.0, "q": 2.0})})
    assert result.d_centre[0].values.tolist() == [0.1, 0.2]
    assert result.s.sel(i=1, s_dim_0="q") == 2


def test_a_reused_buffer_is_copied():
    buffer, output = np.zeros(2), {}

    def cell(rng, a):
        buffer[:] = output["x"] = a
        return output if a % 2 else {"v": buffer}

    with dask.config.set(num_workers=1):
        result = rd.sweep(cell, grid={"a": range(100)}).isel(repeat=0)
    np.testing.assert_array_equal(result.x[1::2], range(1, 100, 2))
    np.testing.assert_array_equal(result.v[::2, 0], range(0, 100, 2))


def test_a_parameter_returned_unchanged_is_not_stored_twice():
    with pytest.warns(FailedCellsWarning, match="hides a grid parameter"):
        result = rd.sweep(lambda rng, a: {"a": min(a, 48), "y": a}, grid={"a": range(50)})
    np.testing.assert_array_equal(result.y[:, 0], [*range(49), nan])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (3.0, "Return a dict"),
        ({"x": "text"}, "is a string here, but a number"),
        ({"x": [1, 2]}, "array of numbers"),
        ({"x": 2**53 + 1}, "would round"),
        ({"x": 10**400}, "would round"),
        ({"y": np.array([2**63 - 1])}, "would round"),
        ({"y": [1, "a"]}, "neither numbers alone"),
        ({"y": {"nested": 1}}, "neither numbers alone"),
        ({"y": [[1], [1, 2]]}, "unequal length"),
        ({"status": 1}, "itself"),
        ({"a/b": 1}, "cannot name"),
        ({"y": xr.DataArray([1, 2], {"k": [1, 1]})}, "label twice"),
        ({"y": xr.DataArray([1, 2], dims="i")}, "dimension of the grid"),
        ({"y": xr.DataArray([1, 2], dims="x")}, "both an output and a dimension"),
    ],
)
def test_what_cannot_be_stored_fails_its_cell_and_says_why(tmp_path, output, message):
    def cell(rng, i):
        return output if i else {"x": 2**53}

    rd.sweep(cell, grid={"i": [0]}, store=tmp_path / "s")
    with pytest.warns(FailedCellsWarning, match="1 of 2 cells failed"):
        result = rd.sweep(cell, grid={"i": [0, 1]}, store=tmp_path / "s").isel(repeat=0)
    assert result.status.values.tolist() == [DONE, FAILED]
    assert message in result.failure.item(1)
    np.testing.assert_array_equal(result.x, [2**53, nan])


def test_labels_that_never_repeat_cannot_blow_up_the_store():
    def cell(rng):
        return {"density": xr.DataArray(np.ones(100), {"x": rng.random(100)})}

    with pytest.warns(FailedCellsWarning, match="keep changing"):
        assert rd.sweep(cell, grid={}, repeats=30).sizes["x"] == 2000


def test_failures_are_recorded_and_the_rest_goes_on(scheduler, tmp_path):
    def cell(rng, a):
        return {"y": sys.exit("gave up") if a == 3 else 1 / (a % 2)}

    with pytest.warns(FailedCellsWarning, match=r"(?s)3 of 4 cells failed.*ZeroDivisionError"):
        result = rd.sweep(cell, grid={"a": range(4)}, store=tmp_path / "s").isel(repeat=0)
    assert result.status.values.tolist() == [FAILED, DONE, FAILED, FAILED]
    assert result.failure.item(3).startswith("SystemExit: gave up\n  in cell, ")
    status = sweep_status(tmp_path / "s")
    assert (status.done, status.failed, status.missing, status.running) == (1, 3, 0, False)
    assert status.failures == {result.failure.item(0): 2, result.failure.item(3): 1}


def test_results_too_large_for_memory_ask_for_a_store():
    with pytest.raises(InputError, match="Give store="):
        rd.sweep(lambda rng, a: {"v": np.zeros(10**6)}, grid={"a": range(10**5)}, memory="8GB")
