import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rmtdist.data import open_samples
from rmtdist.errors import InputError

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(30, 4))
IDS = [f"s{i}" for i in range(30)]
KINDS = ["red fox", "owl", "hare"] * 10
FRAME = pd.DataFrame(MATRIX, pd.Index(IDS, name="id"), list("abcd")).assign(kind=KINDS)
CLEAN = FRAME.to_csv()
PLAIN = pd.DataFrame(MATRIX)


@pytest.fixture(params=["one block", "many blocks"])
def saved(request, tmp_path, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr("rmtdist.data.delimited.BLOCK_CHARACTERS", 700)
        monkeypatch.setattr("rmtdist.data.stored.HELD_BYTES", 300)

    def save(text, name="table.CSV"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


SAME_TABLE = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "tabs": FRAME.to_csv(sep="\t"),
    "blanks": FRAME.to_csv(sep=" ").replace(" -", "   -"),
    "blank after comma": CLEAN.replace(",", ", "),
    "byte-order mark, CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "all quoted": FRAME.to_csv(quoting=1),
    "title": "Survey of 2024, north\n\n" + CLEAN,
    "padded title": "Survey,,,,,\nSaved:,2024,,,,\n,,,,,\n" + CLEAN,
    "comments": "# one\n# two, three\n" + CLEAN + "# end\n",
    "empty rows": CLEAN.replace("\ns1", "\n\n,,,,,\n  \ns1") + ",,,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "unnamed ids": CLEAN.removeprefix("id"),
    "row names from R": CLEAN.removeprefix("id,"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "no final newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_however_it_was_saved(saved, form):
    samples = open_samples(saved(SAME_TABLE[form]), labels="kind")
    np.testing.assert_array_equal(samples, MATRIX)
    assert samples.chunks is not None
    assert samples["sample"].values.tolist() == IDS
    assert samples.feature.values.tolist() == list("abcd")
    assert samples.truth.values.tolist() == KINDS
    assert list(samples.attrs["set_aside"].values()) == ["id", "labels"]


SAME_NUMBERS = {
    "no header": PLAIN.to_csv(header=False, index=False),
    "no header, blanks": PLAIN.to_csv(header=False, index=False, sep=" "),
    "no header, blanks and commas": PLAIN.to_csv(header=False, index=False, sep=" ", decimal=","),
    "no header, text": FRAME.to_csv(header=False),
    "no header, title": "My data\n" + PLAIN.to_csv(header=False, index=False),
    "pandas": PLAIN.to_csv(),
    "pandas without index": PLAIN.to_csv(index=False),
    "savetxt": "# a b c d\n" + PLAIN.to_csv(header=False, index=False, sep=" "),
    "years": FRAME.rename_axis("country").to_csv(header=[2001, 2002, 2003, 2004, "kind"]),
    "repeated names": PLAIN.to_csv(header=list("aabb"), index=False),
    "cells of several lines": FRAME.assign(kind='a "b"\nc,\nd').to_csv(),
    "inch marks": CLEAN.replace("owl", '5" owl'),
    "dates": PLAIN.set_axis(pd.date_range("2020-01-01", periods=30)).to_csv(date_format="%d.%m.%Y"),
}


@pytest.mark.parametrize("form", SAME_NUMBERS)
def test_headers_are_told_from_data(saved, form):
    np.testing.assert_array_equal(open_samples(saved(SAME_NUMBERS[form])), MATRIX)


def test_one_column(saved):
    np.testing.assert_array_equal(open_samples(saved("1.5\n2\n\n-3\n")), [[1.5], [2], [-3]])
    assert open_samples(saved("body mass\n1.5\n2\n")).feature.values.tolist() == ["body mass"]


def test_missing_cells_become_nan(saved):
    samples = open_samples(saved("a,b,c\n1,,2\nNA,3,4\nnan,nan,nan\n"))
    np.testing.assert_array_equal(samples, [[1, np.nan, 2], [np.nan, 3, 4], [np.nan] * 3])


def test_a_wide_table_with_gaps(saved):
    wide = RNG.normal(size=(3, 1200))
    wide[2, 7] = np.nan
    np.testing.assert_array_equal(open_samples(saved(pd.DataFrame(wide).to_csv(na_rep="NA"))), wide)


def test_columns_are_judged_on_all_their_rows(saved):
    frame = FRAME.assign(step=[*range(29), 5], late=[None] * 29 + [2.5], note=[None] * 29 + ["x"])
    samples = open_samples(saved(frame[["step", "a", "late", "note", "b"]].to_csv()))
    np.testing.assert_array_equal(samples, frame[["step", "a", "late", "b"]].astype(float))
    assert samples.attrs["set_aside"] == {"id": "id", "note": "text"}


def test_ids_keep_their_spelling(saved):
    samples = open_samples(saved("id,x\n007,1.5\n010,2.5\n"))
    assert samples["sample"].values.tolist() == ["007", "010"]
    samples = open_samples(saved("id,x\n9007199254740993,1.5\n9007199254740992,2.5\n"))
    assert samples["sample"].values.tolist() == [9007199254740993, 9007199254740992]


@pytest.mark.parametrize("row", [0, 27])
@pytest.mark.parametrize("header", [True, False])
def test_stray_text_is_named(saved, row, header):
    text = FRAME.to_csv(header=header).replace(str(MATRIX[row, 1]), "<0.01")
    column = "b" if header else "column 3"
    with pytest.raises(InputError, match=f"line {row + 2 + header}, column '{column}': '<0.01'"):
        open_samples(saved("\n" + text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("s25,", "s25,1,"), "line 27 has 7 cells where the table has 6"),
        ("1,2\n" + SAME_NUMBERS["no header"], "line 1 has 2 cells"),
        (CLEAN + "Total,1,2,3,4,\n", "looks like a summary"),
        ("a,b\n1,12%\n2,15%\n", "line 2, column 'b': '12%'"),
        ("a\tb\n1,234\t2\n5,678\t7\n", "decimals or thousands"),
        ("a;b\n1,5;1.234\n2,5;567\n", "line 2, column 'b': '1.234'"),
        ("0,1,2\n5,3,4\n7,7,1\n", "data or the header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("a,b,c\n", "no rows of data"),
        ("\n \n", "is empty"),
        ("name,kind\nx,u\ny,u\n", "no column of numbers"),
    ],
)
def test_unclear_files_name_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        open_samples(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(KINDS),
        "\n".join(["animal", *KINDS]),
        FRAME["kind"].iloc[::-1].to_csv(),
        FRAME["kind"].iloc[::-1].to_csv(header=False, sep="\t"),
        FRAME["kind"].reset_index(drop=True).to_csv(),
        FRAME[["kind"]].reset_index().iloc[::-1, ::-1].to_csv(index=False, sep=";"),
        FRAME["kind"].to_csv() + "s99,owl\n",
    ],
)
def test_label_files(saved, text):
    samples = open_samples(saved(CLEAN), labels=saved(text, "labels.csv"))
    assert samples.truth.values.tolist() == KINDS


def test_numeric_label_files(tmp_path):
    labels = np.arange(30) % 3
    np.savetxt(tmp_path / "y.txt", labels)
    np.save(tmp_path / "y.npy", labels[:, None])
    for name in ("y.txt", "y.npy"):
        samples = open_samples(MATRIX, labels=str(tmp_path / name), classes=["1"])
        np.testing.assert_array_equal(samples, MATRIX[labels == 1])


@pytest.mark.full
def test_golub_and_ftse_open_unedited(real_data):
    path = real_data("tables/golub/data_set_ALL_AML_train.csv")
    genes = open_samples(path)
    expected = pd.read_csv(path, index_col=1).select_dtypes("number")
    np.testing.assert_array_equal(genes, expected)
    assert genes["sample"].values.tolist() == expected.index.tolist()
    patients = open_samples(genes.to_pandas().T, labels=real_data("tables/golub/actual.csv"))
    assert patients.truth.values.tolist() == ["ALL"] * 27 + ["AML"] * 11

    prices = open_samples(real_data("tables/ftse100_dataset.csv.gz"))
    assert prices.shape == (5960, 64)
    assert prices.attrs["set_aside"] == {"Date": "date"}
    assert np.isnan(prices.values).sum() == 29


OPEN_AND_SUM = """
import sys
from rmtdist.data import open_samples
total = open_samples(sys.argv[1]).data.sum().compute(num_workers=2)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(total, peak.split()[1])
"""


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_large_table_opens_in_bounded_memory(tmp_path):
    block = RNG.integers(0, 100, (1000, 100))
    text = pd.DataFrame(block).to_csv(header=False, index=False)
    with open(tmp_path / "large.csv", "w") as file:
        file.writelines([text] * 1000)  # 800 MB as float64
    command = [sys.executable, "-c", OPEN_AND_SUM, tmp_path / "large.csv"]
    total, peak_kb = subprocess.check_output(command).split()
    assert float(total) == 1000 * block.sum()
    assert int(peak_kb) < 600_000
