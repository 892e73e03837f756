import json
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rmtdist as rd
from rmtdist.data import chunks, delimited, open_like, open_samples, stored, survey
from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError

NAMES = ["mass", "g1", "g2", "a,b", "x[0]"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (chunks, survey):
        monkeypatch.setattr(module, "CHUNK_BYTES", 400)


@pytest.fixture
def frame():
    values = np.random.default_rng(0).lognormal(size=(30, 5)).round(4)
    return pd.DataFrame(values, pd.Index([f"s{i}" for i in range(30)], name="name"), NAMES)


@pytest.fixture(params=["csv", "parquet", "frame"])
def saved(request, tmp_path):
    def save(frame):
        if request.param == "frame":
            return frame
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{request.param}"
        getattr(frame, f"to_{request.param}")(path)
        return path

    return save


def assert_holds(samples, frame):
    assert_allclose(samples.values, frame.to_numpy(float), rtol=1e-12, atol=1e-14)
    assert samples.indexes["sample"].astype(str).tolist() == frame.index.astype(str).tolist()
    assert samples.indexes["feature"].astype(str).tolist() == frame.columns.astype(str).tolist()


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"columns": "G*"}, ["g1", "g2"]),
        ({"columns": "g2, mass"}, ["mass", "g2"]),
        ({"columns": ["a,b", "x[0]"]}, ["a,b", "x[0]"]),
        ({"columns": "g?", "drop": "g1"}, ["g2"]),
        ({"drop": ["g*", "mass"]}, ["a,b", "x[0]"]),
    ],
)
def test_columns_are_chosen_by_name_or_pattern(frame, saved, options, kept):
    samples = open_samples(saved(frame), **options)
    assert_holds(samples, frame[kept])
    dropped = [name for name, why in samples.attrs["set_aside"].items() if why == "dropped"]
    assert dropped == [name for name in NAMES if name not in kept]


@pytest.mark.parametrize("option", ["columns", "drop", "index"])
def test_a_name_that_matches_nothing_is_refused(frame, saved, option):
    with pytest.raises(InputError, match=f"'weight' of --{option}.*'mass'"):
        open_samples(saved(frame), **{option: "weight"})


def test_a_dropped_column_is_not_parsed(frame, saved):
    spoiled = frame.assign(price=["3.5"] * 29 + ["<1"])
    with pytest.raises(InputError, match="--drop"):
        open_samples(saved(spoiled))
    assert_holds(open_samples(saved(spoiled), drop="price"), frame)


def test_the_index_names_the_rows_and_is_no_feature(frame, saved):
    codes = frame.assign(code=np.arange(30) * 7)
    assert_holds(open_samples(saved(codes), index="code"), codes.set_index("code"))


def test_columns_without_names_go_by_position(frame, tmp_path):
    assert_array_equal(open_samples(frame.to_numpy(), drop=[0, 4]), frame.iloc[:, 1:4])
    frame.to_csv(tmp_path / "bare.csv", header=False, index=False)
    samples = open_samples(tmp_path / "bare.csv", columns="column 2,column 3")
    assert_array_equal(samples, frame[["g1", "g2"]])
    assert_array_equal(open_like(tmp_path / "bare.csv", samples.attrs["shaping"]), samples)


@pytest.mark.parametrize("held", [0, 10**6])
def test_transposed_samples_join_their_labels_by_name(frame, saved, monkeypatch, held):
    monkeypatch.setattr(stored, "HELD_BYTES", held)
    labels = pd.Series(list("abcde"), NAMES)
    samples = open_samples(saved(frame), transpose=True, drop="g1", labels=labels[::-1])
    assert_holds(samples, frame.drop(columns="g1").T)
    assert samples.truth.values.tolist() == list("acde")


def test_a_column_cannot_label_transposed_samples(frame, saved):
    with pytest.raises(InputError, match=r"cannot hold their labels|no label|labels for"):
        open_samples(saved(frame.assign(kind="a")), transpose=True, labels="kind")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"transform": "log"}, np.log),
        ({"transform": "log-returns"}, lambda f: np.log(f).diff().iloc[1:]),
        ({"transform": "log-returns", "transpose": True}, lambda f: np.log(f).diff().iloc[1:].T),
        ({"transform": "unit-rows"}, lambda f: f.div(np.linalg.norm(f, axis=1), axis=0)),
        ({"scale": True}, lambda f: (f - f.mean()) / f.std(ddof=0)),
    ],
)
def test_transforms_agree_with_pandas_and_stay_lazy(frame, saved, options, expected):
    samples = open_samples(saved(frame), **options)
    assert isinstance(samples.data, da.Array)
    assert_holds(samples, expected(frame))


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y"])
def test_returns_follow_the_dates_whichever_way_they_run(frame, spelling):
    prices = frame.set_axis(pd.date_range("2020-12-20", periods=30).strftime(spelling))
    returns = np.log(prices).diff().iloc[1:]
    assert_holds(open_samples(prices[::-1], transform="log-returns"), returns[::-1])
    assert_holds(open_samples(prices.T, transform="log-returns"), returns.T)
    with pytest.raises(InputError, match="dates in order"):
        open_samples(prices.iloc[[0, 1, 15, 3]], transform="log-returns")


@pytest.mark.parametrize("transform", ["log", "log-returns"])
def test_a_value_without_a_logarithm_is_named(frame, saved, transform):
    frame.iloc[[17, 25], 2] = -1.5, 0
    with pytest.raises(InputError, match=r"2 are not.*-1.5 in row 's17', column 'g2'"):
        open_samples(saved(frame), transform=transform)


def test_a_row_without_a_direction_is_named(frame):
    frame.iloc[21] = 0
    with pytest.raises(InputError, match="'s21'"):
        open_samples(frame, transform="unit-rows")


@pytest.fixture
def gappy(frame):
    frame.iloc[[13, 22], 1] = frame.iloc[22, 3] = np.nan
    return frame


@pytest.mark.parametrize("transform", [None, "log", "log-returns", "unit-rows"])
def test_missing_values_are_refused_with_count_place_and_options(gappy, transform):
    with pytest.raises(InputError, match=r"3 missing.*'s13', column 'g1'.*drop-rows, drop-col"):
        rd.spectrum(gappy, transform=transform)


@pytest.mark.parametrize(
    ("missing", "expected", "said"),
    [
        ("drop-rows", pd.DataFrame.dropna, "Dropped 2 rows with missing values: 's13', 's22'"),
        ("drop-columns", lambda f: f.dropna(axis=1), "'g1': 'missing values'"),
        ("mean", lambda f: f.fillna(f.mean()), "Filled 3 missing values"),
    ],
)
def test_missing_values_are_treated_and_reported(gappy, saved, missing, expected, said):
    samples = open_samples(saved(gappy), missing=missing)
    assert_holds(samples, expected(gappy))
    assert said in str(samples.attrs)


def test_dropping_everything_is_refused():
    for missing in ("drop-rows", "drop-columns"):
        with pytest.raises(InputError, match=r"Every .* --missing mean"):
            open_samples(np.where(np.eye(3), np.nan, 1), missing=missing)


def test_new_rows_get_the_old_columns_fill_and_scale(frame, saved):
    old, new = frame[:20], frame[20:21].assign(g1=np.nan, extra=1.5).iloc[:, ::-1]
    opened = open_samples(saved(old), drop="mass", transform="log", missing="mean", scale=True)
    shaping = json.loads(json.dumps(opened.attrs["shaping"], allow_nan=False))
    logs = np.log(old.drop(columns="mass"))
    expected = (np.log(new[logs.columns]).fillna(logs.mean()) - logs.mean()) / logs.std(ddof=0)
    assert_holds(open_like(saved(new), shaping), expected)
    assert_array_equal(open_like(opened, shaping), opened)
    with pytest.raises(InputError, match="lack the column 'g2'"):
        open_like(saved(new.drop(columns="g2")), shaping)


def test_a_feature_that_counts_up_in_new_rows_is_still_a_feature(frame, saved):
    new = frame.assign(mass=np.arange(30))
    assert_holds(open_like(saved(new), open_samples(frame).attrs["shaping"]), new)


def test_new_transposed_samples_are_matched_by_row_name(frame, saved):
    shaping = open_samples(saved(frame), transpose=True, drop="mass").attrs["shaping"]
    assert_holds(open_like(saved(frame[::-1]), shaping), frame.drop(columns="mass").T)


def test_shaping_in_two_steps_is_repeated_in_full(gappy):
    twice = open_samples(open_samples(gappy, transform="log"), missing="mean")
    assert_array_equal(open_like(gappy, twice.attrs["shaping"]), twice)


def test_new_rows_without_names_need_the_same_width(frame):
    shaping = open_samples(frame).attrs["shaping"]
    assert_array_equal(open_like(frame.to_numpy(), shaping), frame)
    with pytest.raises(InputError, match="4 features and the earlier data had 5"):
        open_like(frame.to_numpy()[:, :4], shaping)


@pytest.mark.parametrize("method", [rd.spectrum, lambda data, **kw: rd.cluster(data, 2, **kw)])
def test_a_dominant_row_or_column_is_named_with_the_option_that_helps(frame, method):
    summary = method(frame.assign(mass=frame.mass * 1000)).attrs["summary"]
    assert "in column mass" in summary
    assert "--scale" in summary
    frame.iloc[23] = 9999
    assert "Row 's23' carries 97% of the variance" in method(frame, scale=True).attrs["summary"]


def test_ordinary_data_cost_no_pass_for_the_notes(monkeypatch):
    samples = Samples(open_samples(np.random.default_rng(0).normal(size=(200, 20))))
    assert samples.moments.variance.all()
    monkeypatch.delattr(Samples, "map_rows")
    assert table_notes(samples, scale=False) == ""


def test_a_column_of_numbers_with_a_unit_is_refused_rather_than_set_aside(frame, saved):
    with pytest.raises(InputError, match=r"column 'mass'.* kg' is not a plain number"):
        open_samples(saved(frame.assign(mass=frame.mass.astype(str) + " kg")))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("oddity", ["", ",,,,,", "  "])
def test_text_that_turns_untidy_after_clean_blocks(frame, tmp_path, monkeypatch, ending, oddity):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 300)
    lines = frame.to_csv().splitlines()
    lines.insert(25, oddity)
    (tmp_path / "a.csv").write_bytes(ending.join(["A title", *lines]).encode())
    assert_holds(open_samples(tmp_path / "a.csv"), frame)


def test_transposing_and_transforming_never_hold_the_table(tmp_path, monkeypatch):
    for module, name in ((chunks, "CHUNK_BYTES"), (survey, "CHUNK_BYTES"), (stored, "HELD_BYTES")):
        monkeypatch.setattr(module, name, 400_000)
    values = np.random.default_rng(0).lognormal(size=(4000, 1000))
    np.save(tmp_path / "a.npy", values)
    options = {"transpose": True, "transform": "log", "missing": "mean"}
    open_samples(values[:9], **options)  # the imports are not the table's doing
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        sums = open_samples(tmp_path / "a.npy", **options).sum("feature").values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(sums, np.log(values).sum(axis=0))
    assert peak < values.nbytes / 2


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%b %Y", "%d %B %Y", '"%B %d, %Y"'])
@pytest.mark.parametrize("direction", [1, -1])
def test_returns_run_forward_in_time_however_dates_are_spelt(tmp_path, spelling, direction):
    dates = pd.date_range("2020-01-01", periods=30, freq="MS").strftime(spelling)
    lines = [f"{date},{1.5**i},{2.5 * 0.9**i}" for i, date in enumerate(dates)]
    (path := tmp_path / "prices.csv").write_text("\n".join(["Date,up,down", *lines[::direction]]))
    returns = open_samples(path, transform="log-returns").to_numpy()
    assert returns == pytest.approx(np.log([[1.5, 0.9]] * 29))
