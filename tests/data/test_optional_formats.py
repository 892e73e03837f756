import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from rmtdist.data import chunks, open_samples
from rmtdist.errors import InputError

COUNTS = np.random.default_rng(0).poisson(1, (20, 4)).astype(np.float32)
GENES = ["a", "b", "c", "d"]


def test_a_sheet_with_a_title_opens_like_its_table(tmp_path):
    frame = pd.DataFrame(COUNTS / 4, columns=GENES).assign(
        id=np.arange(20) * 3, kind=["x", "y"] * 10
    )
    frame["when"] = pd.date_range("2020-01-01", periods=20)
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        frame.to_excel(book, sheet_name="Counts", index=False, startrow=3, startcol=1)
        book.sheets["Counts"]["B2"] = "Counts of the first trial"
        frame[["id", "kind"]][::-1].to_excel(book, sheet_name="Kinds", index=False)
    samples = open_samples(path, variable="Counts", labels="kind")
    assert_array_equal(samples, COUNTS / 4)
    assert_array_equal(samples["sample"], frame.id)
    assert samples.attrs["set_aside"] == {"id": "id", "kind": "labels", "when": "date"}
    with pytest.raises(InputError, match=r"'Counts', 'Kinds'. Pick one with --variable"):
        open_samples(path)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_keeps_its_names_and_annotations(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100)
    path, cells = tmp_path / "cells.h5ad", [f"cell{i}" for i in range(20)]
    anndata.AnnData(
        layout(COUNTS),
        pd.DataFrame({"kind": pd.Categorical(["T", "B"] * 10)}, cells),
        pd.DataFrame(index=GENES),
        layers={"doubled": layout(2 * COUNTS)},
    ).write_h5ad(path)
    samples = open_samples(path, labels="kind", drop="b")
    assert_array_equal(samples, COUNTS[:, [0, 2, 3]])
    assert samples["sample"].values.tolist() == cells
    assert samples.feature.values.tolist() == ["a", "c", "d"]
    assert samples.truth.values.tolist() == ["T", "B"] * 10
    assert_array_equal(open_samples(path, variable="doubled"), 2 * COUNTS)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.xlsx", "python_calamine", "excel"), ("a.h5ad", "anndata.io", "anndata")],
)
def test_damage_and_a_missing_library_are_named(tmp_path, monkeypatch, name, module, extra):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(InputError, match="cannot be read"):
        open_samples(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"rmtdist\[{extra}\]"):
        open_samples(tmp_path / name)
