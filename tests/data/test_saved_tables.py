"""Tables and label files with the marks of having been made by people."""

import contextlib
import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import rmtdist as rd
from rmtdist.data import delimited, open_samples
from rmtdist.data.targets import open_with_targets
from rmtdist.errors import InputError

RNG = np.random.default_rng(0)
IDS = [f"s{i}" for i in range(12)]
FRAME = pd.DataFrame({"id": IDS, **{name: RNG.random(12).round(2) + 1 for name in "abc"}})
NUMBERS = FRAME[list("abc")]
CLEAN = FRAME.to_csv(index=False)
SUMS = ",".join(f"{value:.2f}" for value in NUMBERS.sum())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")

    def save(content, name="table.csv"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NUMBERS.to_csv(index=False) + SUMS, "sum of the others"),
        (f"{CLEAN}Summe,{SUMS}", "sum of the others"),
        (CLEAN + "Mean,1,2,3\nSD,1,2,3\n", "'Mean', which looks like a summary"),
        (CLEAN + ",,,\nSource: the census,,,\n", "looks like a note"),
        (CLEAN.replace("\n", "\n,kg,m,s\n", 1), "line 2 has words where"),
        (CLEAN + CLEAN, "line 14 has words where"),
        (CLEAN.replace("s3,", '"s3,').replace("s7,", '"s7,'), "line 5 opens a quote"),
        ("a;b\n1.250;3\n980;4\n", "'1.250' could mark decimals or thousands"),
    ],
)
def test_what_would_be_misread_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        open_samples(saved(text))


def test_last_rows_that_are_samples_stay(saved):
    assert len(open_samples(saved(CLEAN + "SD,1,2,3\n"))) == 13
    assert len(open_samples(saved(CLEAN + "New York,,,\n"))) == 13
    assert len(open_samples(saved("a,b\n1,2\n2,3\n3,5\n"))) == 3


def test_a_title_may_hold_numbers(saved):
    assert_array_equal(open_samples(saved("2024,,,\nRows,12,,\nYear,7,,\n" + CLEAN)), NUMBERS)


def test_true_and_false_survive_gaps_and_blanks(saved):
    for cells in (["TRUE", "", "FALSE"], [" true", "N/A ", "false "], ["True", "#DIV/0!", "False"]):
        frame = FRAME.assign(flag=cells * 4)
        assert_array_equal(open_samples(saved(frame.to_csv()))[:, -1], [1, np.nan, 0] * 4)
    frame = FRAME.assign(flag=[True, None, False] * 4)
    assert_array_equal(open_samples(frame)[:, -1], [1, np.nan, 0] * 4)


def test_numbers_that_measure_nothing_are_set_aside():
    whole = RNG.permutation(9000)[:12]
    days = 20240101 + 2 * np.arange(12)
    more = {"Customer No": whole, "Zip": whole // 9, "seen": days, "cell number": whole}
    samples = open_samples(NUMBERS.assign(**more, revenue=days + 40))
    assert samples.attrs["set_aside"] == {"Customer No": "id", "Zip": "id", "seen": "date"}
    assert_array_equal(samples["sample"], whole)


def test_names_match_in_either_letter_case(saved):
    path = saved(FRAME.assign(Kind=["Owl", "Fox"] * 6, key=IDS[::-1]).to_csv(index=False))
    samples = open_samples(path, labels="kind", index="KEY", classes="owl")
    assert samples["sample"].values.tolist() == IDS[::-2]
    twins = NUMBERS.assign(A=[0, 1] * 6)
    assert_array_equal(open_samples(twins, labels="A").truth, twins["A"])


def test_a_misspelt_option_is_named():
    with pytest.raises(InputError, match=r"Did you mean missing\?"):
        rd.cluster(FRAME, 2, mising="mean")


def test_a_class_has_one_spelling(saved):
    def truth(*classes):
        labels = saved("\n".join(["label", *classes * 4]), "labels.csv")
        return set(open_samples(FRAME, labels=labels).truth.values)

    assert truth("caf\u00e9", "cafe\u0301", "tea") == {"caf\u00e9", "tea"}
    assert truth("AA", "Aa", "aa") == {"AA", "Aa", "aa"}
    with pytest.raises(InputError, match="both 'bad' and 'BAD'"):
        truth("bad", "good", "BAD")
    with pytest.raises(InputError, match="only the ids"):
        open_samples(FRAME, labels=saved(FRAME[["id"]].to_csv(index=False), "labels.csv"))


def test_a_target_file_gives_its_numbers(saved):
    def target(**columns):
        path = saved(pd.DataFrame(columns).to_csv(index=False), "target.csv")
        return open_with_targets(NUMBERS, path)[1]

    prices = np.arange(12) * 700.25
    assert_array_equal(target(id=IDS, price=prices, note=["checked"] * 12), prices)
    with pytest.raises(InputError, match="Name that one 'target'"):
        target(price=prices, group=[1, 2] * 6)
    with pytest.raises(InputError, match=r"'1,400\.50' is not a plain number"):
        target(price=[f"{price:,.2f}" for price in prices])


@st.composite
def ways_to_save(draw):
    """A function from rows of cells to a file's bytes."""
    separator = draw(st.sampled_from(",;\t|"))
    decimal = draw(st.sampled_from(".,")) if separator == ";" else "."
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    above = draw(st.sampled_from(["", "\n", "# exported\n", "Survey of the north\n\n"]))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig"]))
    gap, packed = draw(st.integers(1, 30)), draw(st.booleans())

    def as_bytes(rows):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
        for number, row in enumerate(rows, 1):
            writer.writerow(
                f"{cell:.17e}".replace(".", decimal) if isinstance(cell, float) else cell
                for cell in row
            )
            text.write("\n" * (number == gap))
        content = (above + text.getvalue()).replace("\n", ending).encode(encoding)
        return gzip.compress(content) if packed else content

    return as_bytes


NOTES = st.text('abé猫 ,;|"\n', max_size=8).map("note {}.".format)
SHAPES = st.tuples(st.integers(3, 12), st.integers(2, 5))


@given(ways_to_save(), SHAPES, st.lists(NOTES, min_size=12, max_size=12), st.integers(150, 900))
def test_any_way_of_saving_gives_the_same_table(saved, as_bytes, shape, notes, block):
    values = np.random.default_rng(block).normal(size=shape)
    names = [f"x{j}" for j in range(shape[1])]
    rows = [[IDS[i], *row, notes[i]] for i, row in enumerate(values.tolist())]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        samples = open_samples(saved(as_bytes([["id", *names, "note"], *rows])))
    assert_array_equal(samples, values)
    assert samples["sample"].values.tolist() == IDS[: shape[0]]
    assert samples.feature.values.tolist() == names


@given(ways_to_save(), st.permutations(range(12)), st.booleans(), st.booleans())
def test_any_way_of_saving_gives_the_same_labels(saved, as_bytes, order, numeric, swapped):
    classes = [i % 3 if numeric else ["red fox", "owl, barn", "猫"][i % 3] for i in range(12)]
    rows = [("id", "kind"), *((IDS[i], classes[i]) for i in order)]
    path = saved(as_bytes([row[::-1] if swapped else row for row in rows]), "labels.csv")
    assert open_samples(FRAME, labels=path).truth.values.tolist() == classes


@given(st.lists(st.sampled_from([*'1,;\t "#\n\r\0', "2.5", "a", "NA", "id", "\n1,2", "\n3;4"])))
@example(["a,b\n1,", '"', "\n"])
def test_any_text_opens_or_is_refused_in_words(saved, pieces):
    path = saved("".join(pieces))
    with contextlib.suppress(InputError):
        assert open_samples(path).values.dtype == np.float64
    with contextlib.suppress(InputError):
        assert open_samples(np.eye(2), labels=path).truth.shape == (2,)


STORED_TYPES = st.sampled_from(["u1", "i1", ">i2", ">i4", ">f4", ">f8"])


@given(arrays.arrays(STORED_TYPES, arrays.array_shapes()), st.booleans(), st.data())
def test_binary_arrays_open_whole_or_not_at_all(saved, array, packed, data):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    idx = bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    np.save(npy := io.BytesIO(), np.asfortranarray(array))
    pack = gzip.compress if packed else bytes
    for content in (idx, npy.getvalue()):
        assert_array_equal(open_samples(saved(pack(content))), array.reshape(len(array), -1))
        with pytest.raises(InputError):
            open_samples(saved(pack(content[: data.draw(st.integers(0, len(content) - 1))])))


SIGNED = NUMBERS - 1.4
COUNTS = np.array([0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 4])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"size": 2 ** np.arange(12), "seconds": 0.37 * 2 ** np.arange(12)}),
        SIGNED.assign(visits=COUNTS),
        pd.concat([NUMBERS - NUMBERS.mean(), NUMBERS[:1] * 0]),
        NUMBERS.assign(zip=COUNTS, order_num=COUNTS, employee_number=COUNTS * 40),
    ],
)
def test_samples_and_counts_that_resemble_totals_and_codes_stay(saved, frame):
    assert_array_equal(open_samples(saved(frame.to_csv(index=False))), frame)


def test_a_total_under_columns_of_both_signs_is_refused(saved):
    frame = SIGNED.assign(visits=COUNTS + 3)
    with pytest.raises(InputError, match="sum of the others"):
        open_samples(saved(pd.concat([frame, frame.sum().to_frame().T]).to_csv(index=False)))


def test_statistics_and_titles_are_not_footers(saved):
    statistics = NUMBERS.describe().loc[["mean", "std", "min", "max"]]
    assert open_samples(saved(statistics.to_csv()), transpose=True).shape == (3, 4)
    films = NUMBERS[:11].reindex(range(12)).assign(title=[f"{id}: the return" for id in IDS])
    assert len(open_samples(saved(films.to_csv(index=False)), missing="drop-rows")) == 11


def test_naming_a_column_overrules_a_guess(saved):
    frame = NUMBERS.assign(zip=COUNTS + 10_000, seen=20240101 + 2 * np.arange(12))
    for source in (frame, saved(frame.to_csv(index=False))):
        assert open_samples(source).attrs["set_aside"] == {"zip": "id", "seen": "date"}
        assert_array_equal(open_samples(source, columns="a,zip,seen"), frame[["a", "zip", "seen"]])


@pytest.mark.parametrize(
    "classes", [("AaBb", "AABB", "aabb"), ("A/A", "A/a", "a/a"), ("CD4", "Cd4", "x")]
)
def test_letter_case_tells_genotypes_apart(classes):
    assert_array_equal(open_samples(NUMBERS.assign(k=classes * 4), labels="k").truth, classes * 4)


def test_labels_and_targets_whose_names_resemble_ids(saved):
    pages = pd.DataFrame({"page": IDS, "product code": ["x", "y"] * 6})
    labels = saved(pages.to_csv(index=False), "labels.csv")
    assert_array_equal(open_samples(NUMBERS, labels=labels).truth, pages["product code"])
    values = np.arange(12) * 0.25
    for columns in ({"NO": values}, {"id": IDS, "label": values, "fold": [0, 1] * 6}):
        target = saved(pd.DataFrame(columns).to_csv(index=False), "target.csv")
        assert_array_equal(open_with_targets(NUMBERS, target)[1], values)


def test_ragged_labels_are_refused():
    with pytest.raises(InputError, match="different lengths"):
        open_samples(NUMBERS[:2], labels=[[1, 2], [3]])
    with pytest.raises(InputError, match="different lengths"):
        open_with_targets(NUMBERS[:2], [[1, 2], [3]])
