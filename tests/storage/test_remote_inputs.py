import gzip

import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr

import rmtdist as rd
from rmtdist.data.graphs import open_graph
from rmtdist.storage.ranges import RangeFile

X = np.random.default_rng(0).standard_normal((60, 5))
TABLE = pd.DataFrame(X, columns=list("abcde"))


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["x"] = X


def parts(path):
    path.mkdir()
    TABLE[:20].to_parquet(path / "part.2.parquet", index=False)
    TABLE[20:].to_parquet(path / "part.10.parquet", index=False)


WRITERS = {
    "x.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "x.npz": lambda path: np.savez(path, x=X),
    "x.h5": hdf5,
    "x.zarr": lambda path: zarr.save_array(path, X),
    "set.zarr": lambda path: xr.Dataset({"x": (("i", "j"), X)}).to_zarr(path, consolidated=False),
    "x.parquet": lambda path: TABLE.to_parquet(path, row_group_size=16),
    "parts": parts,
    "x.csv.gz": lambda path: TABLE.to_csv(path, index=False),
    "x.idx.gz": lambda path: path.write_bytes(
        gzip.compress(
            b"\0\0\x0e\2" + np.array(X.shape, ">u4").tobytes() + X.astype(">f8").tobytes()
        )
    ),
}


@pytest.mark.parametrize("kind", ["bucket", pytest.param("s3", marks=pytest.mark.full)])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_is_read_from_a_url(name, kind, request, tmp_path):
    root = request.getfixturevalue(kind)
    WRITERS[name](tmp_path / name)
    np.save(tmp_path / "y.npy", np.arange(60) % 3)
    fsspec.url_to_fs(root)[0].put(f"{tmp_path}/", f"{root}/in", recursive=True)
    samples = rd.open_samples(f"{root}/in/{name}", labels=f"{root}/in/y.npy")
    np.testing.assert_allclose(samples, X, rtol=1e-14)
    np.testing.assert_array_equal(samples.truth, np.arange(60) % 3)


@pytest.mark.parametrize("name", ["g.csv", "g.parquet", "g.npz"])
def test_graphs_are_read_from_a_url(name, bucket, tmp_path):
    edges = pd.DataFrame({"source": [0, 1, 2], "target": [1, 2, 3]})
    edges.to_csv(tmp_path / "g.csv", index=False)
    edges.to_parquet(tmp_path / "g.parquet")
    sp.save_npz(tmp_path / "g.npz", sp.csr_array(np.eye(4, k=1) + np.eye(4, k=-1)))
    fsspec.filesystem("memory").put_file(tmp_path / name, f"{bucket}/{name}")
    assert open_graph(f"{bucket}/{name}").n == 4


def test_a_header_is_one_small_request_and_a_stream_a_few_large_ones():
    content, asked = np.random.default_rng(0).bytes(5_000_000), []
    file = RangeFile(lambda a, b: asked.append(b - a) or content[a:b], len(content))
    assert file.read(128) == content[:128]
    assert sum(asked) < 100_000
    assert file.readall() == content[128:]
    assert len(asked) < 10
    assert sum(asked) == len(content)
