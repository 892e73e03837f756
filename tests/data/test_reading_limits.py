"""Small files that stand for more than fits are refused before they are held."""

import gzip
import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from numpy.lib import format as npy
from scipy import sparse

from rmtdist.data import limits, lines, open_samples, stored
from rmtdist.errors import InputError

HUGE = 10**13
MARKET = b"%%MatrixMarket matrix coordinate real general\n"


def header(*shape):
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize("shape", [(10**16, 100), (10, HUGE)])
def test_a_container_that_claims_too_much(tmp_path, shape):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("X", shape, "f8", chunks=(10, 100))
    zarr.create_array(tmp_path / "x.zarr", shape=shape, chunks=(10, 100), dtype="f8")
    for name in ("x.h5", "x.zarr"):
        with pytest.raises(InputError, match=f"opening {shape[0]:,} ×"):
            open_samples(tmp_path / name)


def test_labels_that_claim_too_much(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["X"] = np.eye(3)
        file.create_dataset("y", (HUGE,), "i8", chunks=(10,))
    (tmp_path / "y.npy").write_bytes(header(HUGE))
    for labels in ("y", tmp_path / "y.npy"):
        with pytest.raises(InputError, match=r"too small.*holding"):
            open_samples(tmp_path / "x.h5", labels=labels)


def test_sparse_files_that_claim_too_much(tmp_path):
    sparse.save_npz(tmp_path / "tall.npz", sparse.coo_array(([1.0], ([0], [0])), (HUGE, 2)))
    with zipfile.ZipFile(tmp_path / "entries.npz", "w") as archive:
        for name in ("data", "format", "shape"):
            archive.writestr(f"{name}.npy", header(HUGE))
    (tmp_path / "wide.mtx").write_bytes(MARKET + b"2 %d 1\n1 1 1\n" % HUGE)
    (tmp_path / "entries.mtx").write_bytes(MARKET + b"2 2 %d\n1 1 1\n" % HUGE)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="too small"):
            open_samples(path)


def test_a_header_that_claims_to_be_long(tmp_path):
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\xff" + bytes(20_000))
    with pytest.raises(InputError, match="got 10000"):
        open_samples(tmp_path / "x.npy")


@pytest.mark.parametrize("start", [b"", b"a,b\n" + b"1.5,2\n2.5,7\n" * 200, MARKET + b"%"])
def test_an_endless_line(tmp_path, monkeypatch, start):
    monkeypatch.setattr(lines, "LONGEST_LINE", 10**6)
    (tmp_path / "x.gz").write_bytes(gzip.compress(start + b"1" * 2 * 10**6, 1))
    with pytest.raises(InputError, match="a line of more than 1 MB"):
        open_samples(tmp_path / "x.gz")


def test_unpacking_stops_before_the_disk_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 100)
    monkeypatch.setattr(stored, "free_scratch_bytes", lambda: 1000)
    for content in (header(100, 2) + bytes(1600), b"1.5,-2\n" * 100):
        (tmp_path / "x.gz").write_bytes(gzip.compress(content))
        with pytest.raises(InputError, match=r"unpack to at least 1\.6 kB"):
            open_samples(tmp_path / "x.gz")


FRAME = pd.DataFrame({"id": [f"s{i}" for i in range(20)], "x": np.linspace(-1, 1, 20)})
WRITERS = {
    "x.csv": lambda path: FRAME.to_csv(path, index=False),
    "wide.csv": lambda path: path.write_text(",".join(["1.5"] * 30_000)),
    "x.parquet": FRAME.to_parquet,
    "x.xlsx": FRAME.to_excel,
    "x.npz": lambda path: sparse.save_npz(path, sparse.eye_array(20, format="csr")),
    "x.mtx": lambda path: path.write_bytes(MARKET + b"20 2 1\n1 1 1\n"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_is_read_whole_answers_to_the_cap(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "_NEGLIGIBLE_BYTES", 100)
    WRITERS[name](tmp_path / name)
    with pytest.raises(InputError, match=rf"too small.*({name}|columns|characters)"):
        open_samples(tmp_path / name, memory=psutil.Process().memory_info().rss)


def test_a_parquet_file_with_fewer_rows_than_it_says(tmp_path):
    FRAME[["x"]].iloc[:19].to_parquet(path := tmp_path / "x.parquet")
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    # In the footer, 19 rows become about 10¹¹.
    footer = content[start:-8].replace(b"\x16\x26", b"\x16\x80\x80\x80\x80\x80\x06")
    path.write_bytes(content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    with pytest.raises(InputError, match="cannot be read"):
        open_samples(path)


def test_a_very_wide_sparse_matrix_costs_only_a_task_a_row():
    hashed = sparse.csr_array(([1.0], ([0], [0])), (50_000, 2**24))
    memory = max(psutil.Process().memory_info().rss + 80e6, 400e6) + 250e6
    assert open_samples(hashed, memory=memory).shape == hashed.shape
