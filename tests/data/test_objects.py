import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from rmtdist.data import open_samples
from rmtdist.errors import InputError

MATRIX = np.random.default_rng(0).normal(size=(12, 4))
IDS = [f"s{i}" for i in range(12)]
LABELS = np.arange(12) % 3
FRAME = pd.DataFrame(MATRIX, IDS, list("abcd"))


@pytest.mark.parametrize("source", [MATRIX, MATRIX.reshape(12, 2, 2), xr.DataArray(MATRIX), FRAME])
def test_objects_in_memory_are_not_copied(source):
    samples = open_samples(source)
    assert np.shares_memory(samples.data, np.asarray(source))
    np.testing.assert_array_equal(samples, MATRIX)
    assert open_samples(samples) is samples


def test_one_dimension_is_one_feature():
    assert open_samples(MATRIX[:, 0]).shape == open_samples(FRAME["a"]).shape == (12, 1)


def test_dask_arrays_stay_lazy():
    def refuse(*_):
        raise AssertionError("computed")

    lazy = da.zeros((12, 2, 2), chunks=(5, 1, 2)).map_blocks(refuse, meta=np.empty((0, 0, 0)))
    assert open_samples(lazy, labels=LABELS, classes=[1], limit=3).shape == (3, 4)


def test_dask_frames():
    samples = open_samples(dd.from_pandas(FRAME.assign(y=LABELS), 3, sort=False), labels="y")
    assert samples.compute().identical(open_samples(FRAME.assign(y=LABELS), labels="y"))


def test_masked_values_become_nan():
    samples = open_samples(np.ma.masked_greater(MATRIX, 1))
    np.testing.assert_array_equal(np.isnan(samples), MATRIX > 1)


def test_only_measurements_are_features():
    frame = FRAME.reset_index(drop=True).assign(
        position=range(1, 13),
        patient_id=np.arange(12) * 7,
        day=pd.date_range("2020-01-01", periods=12),
        site=["north", "south"] * 6,
        notes=np.nan,
        smoker=LABELS == 0,
        visits=pd.array([None, *LABELS[1:]], dtype="Int64"),
    )
    samples = open_samples(frame)
    assert samples.attrs["set_aside"] == {
        "position": "row number",
        "patient_id": "id",
        "day": "date",
        "site": "text",
        "notes": "empty",
    }
    assert samples.feature.values.tolist() == [*"abcd", "smoker", "visits"]
    np.testing.assert_array_equal(samples["sample"], frame["patient_id"])
    np.testing.assert_array_equal(samples, np.c_[MATRIX, LABELS == 0, [np.nan, *LABELS[1:]]])


def test_long_columns_name_the_rows_only_if_no_id_repeats(monkeypatch):
    monkeypatch.setattr("rmtdist.data.columns._SLICE", 5)
    frame = pd.DataFrame(MATRIX).assign(first=[*IDS[:-1], "s0"], second=IDS)
    assert open_samples(frame)["sample"].values.tolist() == IDS


def test_numbers_stored_as_text_count_and_a_stray_word_is_named():
    frame = FRAME.astype({"b": str})
    np.testing.assert_array_equal(open_samples(frame), MATRIX)
    frame.loc["s4", "b"] = "oops"
    with pytest.raises(InputError, match="Row s4, column 'b': 'oops'"):
        open_samples(frame)


def test_labels_join_by_id_and_survive_reopening():
    samples = open_samples(FRAME, labels=pd.Series(LABELS, IDS).iloc[::-1])
    np.testing.assert_array_equal(samples.truth, LABELS)
    chosen = open_samples(samples, classes="1,2.0", limit=3)
    assert chosen["sample"].values.tolist() == ["s1", "s2", "s4"]
    np.testing.assert_array_equal(chosen, MATRIX[[1, 2, 4]])


def test_a_feature_that_holds_the_labels_is_removed():
    opened = open_samples(FRAME.assign(y=LABELS))
    samples = open_samples(opened, labels="y")
    np.testing.assert_array_equal(samples, MATRIX)
    np.testing.assert_array_equal(samples.truth, LABELS)
    assert opened.attrs["set_aside"] == {}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (MATRIX * 1j, {}, "complex"),
        (FRAME * 1j, {}, "complex"),
        (MATRIX[:0], {}, "empty"),
        ({"a": 1}, {}, "not a table of numbers"),
        (pd.DataFrame({"name": IDS}), {}, "no column of numbers"),
        (MATRIX, {"variable": "x"}, "single table"),
        (MATRIX, {"limit": 0}, "at least 1"),
        (MATRIX, {"classes": [1]}, "needs the labels"),
        (MATRIX, {"labels": LABELS, "classes": [1, 5]}, "class '5'"),
        (MATRIX, {"labels": LABELS[1:]}, "11 labels for 12 samples"),
        (MATRIX, {"labels": [None, *LABELS[1:]]}, "missing for 1 of"),
        (MATRIX, {"labels": pd.Series(LABELS).iloc[::-1]}, "out of order"),
        (FRAME, {"labels": "e"}, "neither a file nor a column.*'a'"),
        (FRAME, {"labels": pd.Series(LABELS, ["x", *IDS[1:]])}, "no label: ids 's0'"),
        (FRAME, {"labels": pd.Series(LABELS, ["s1", *IDS[1:]])}, "repeat the ids 's1'"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(InputError, match=message):
        open_samples(source, **options)
