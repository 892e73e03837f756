import gc
import gzip
import pickle
import signal
import struct
import subprocess
import sys

import dask
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

from rmtdist.data import open_samples
from rmtdist.errors import ComputationError, InputError

IMAGES = np.random.default_rng(0).integers(0, 255, (50, 3, 4)).astype(np.int16)
MATRIX = IMAGES.reshape(50, 12)
LABELS = np.arange(50) % 3


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("rmtdist.data.chunks.CHUNK_BYTES", 400)


@pytest.fixture
def spooling(monkeypatch):
    monkeypatch.setattr("rmtdist.data.stored.HELD_BYTES", 100)


def idx(array, code):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("train/images", data=IMAGES, chunks=(7, 3, 4), compression="gzip")
        file["y"] = LABELS


def write_zarr_group(path):
    group = zarr.open_group(path, mode="w-")
    group.create_array("images", data=IMAGES, chunks=(7, 3, 2))
    group.create_array("y", data=LABELS)


def write_xarray(path, **options):
    dataset = xr.Dataset({"images": (("i", "a", "b"), IMAGES), "y": ("i", LABELS)})
    dataset.to_zarr(path, consolidated=False, encoding={"images": {"chunks": (7, 3, 4)}}, **options)


def write_parquet_folder(path):
    path.mkdir()
    for part in range(13):
        frame = pd.DataFrame(MATRIX[4 * part : 4 * part + 4]).rename(columns=str)
        frame.to_parquet(path / f"part.{part}.parquet")


WRITERS = {
    "a.npy": lambda path: np.save(path, IMAGES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(IMAGES)),
    "big-endian.npy": lambda path: np.save(path, IMAGES.astype(">i2")),
    "a.npz": lambda path: np.savez(path, y=LABELS, images=IMAGES),
    "packed.npz": lambda path: np.savez_compressed(path, y=LABELS, x=np.asfortranarray(IMAGES)),
    "images.idx3-ubyte": lambda path: path.write_bytes(idx(IMAGES.astype(">i2"), 0x0B)),
    "images.GZ": lambda path: path.write_bytes(gzip.compress(idx(IMAGES.astype(">i2"), 0x0B))),
    "a.h5": write_hdf5,
    "array.zarr": lambda path: zarr.create_array(path, data=IMAGES, chunks=(7, 3, 4)),
    "group.zarr": write_zarr_group,
    "xarray.zarr": write_xarray,
    "xarray2.zarr": lambda path: write_xarray(path, zarr_format=2),
    "a.parquet": lambda path: pd.DataFrame(MATRIX).to_parquet(path, row_group_size=7),
    "folder": write_parquet_folder,
}


@pytest.fixture
def written(tmp_path):
    def write(name):
        WRITERS[name](tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_lazy_matrix(written, name, scheduler):
    path = written(name)
    samples = open_samples(path)
    assert samples.dims == ("sample", "feature")
    assert samples.dtype == np.int16
    assert len(samples.chunks[0]) > 1
    assert samples.chunks[1] == (12,)
    assert samples.attrs["source"] == str(path)
    assert samples["sample"].values.tolist() == list(range(50))
    np.testing.assert_array_equal(samples, MATRIX)


@pytest.mark.parametrize("name", ["a.h5", "array.zarr", "xarray.zarr", "a.parquet"])
def test_chunks_align_with_those_of_the_file(written, name):
    assert open_samples(written(name)).chunks[0] == (14, 14, 14, 8)


@pytest.mark.parametrize("name", ["a.npz", "packed.npz", "a.h5", "group.zarr", "xarray.zarr"])
def test_labels_from_the_same_container(written, name):
    samples = open_samples(written(name), labels="y", classes=["2", "0"], limit=21)
    rows = np.flatnonzero(LABELS != 1)[:21]
    assert samples.chunks is not None
    np.testing.assert_array_equal(samples, MATRIX[rows])
    np.testing.assert_array_equal(samples["sample"], rows)
    np.testing.assert_array_equal(samples.truth, LABELS[rows])


def test_a_large_npy_is_not_read_on_opening(tmp_path, monkeypatch):
    monkeypatch.undo()
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (250_000, 1000))  # sparse
    samples = open_samples(tmp_path / "a.npy")
    assert len(pickle.dumps(samples.data)) < 20_000
    assert samples.chunks[0][0] == 4000
    with open(tmp_path / "a.npy", "r+b") as file:
        file.seek(-4, 2)
        file.write(np.float32(7).tobytes())
    assert samples[-1, -1] == 7


def test_several_arrays_are_listed(tmp_path):
    np.savez(tmp_path / "a.npz", train=MATRIX, test=MATRIX[:5])
    with pytest.raises(InputError, match=r"train \(50, 12\).*test \(5, 12\).*--variable"):
        open_samples(tmp_path / "a.npz")
    with pytest.raises(InputError, match="no array named 'tset'"):
        open_samples(tmp_path / "a.npz", variable="tset")
    assert open_samples(tmp_path / "a.npz", variable="test").shape == (5, 12)


def test_xarray_store_is_decoded_and_keeps_its_names(tmp_path):
    coords = {"sample": np.array(["a", "b", "c"], object), "gene": np.array(["g", "h"], object)}
    array = xr.DataArray([[1.5, 2, 3], [4, np.nan, 6]], coords, ("gene", "sample"), name="x")
    packed = {"x": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    array.to_zarr(tmp_path / "a.zarr", consolidated=False, encoding=packed)
    samples = open_samples(tmp_path / "a.zarr")
    np.testing.assert_array_equal(samples, array.T)
    assert samples["sample"].values.tolist() == ["a", "b", "c"]
    assert samples.feature.values.tolist() == ["g", "h"]


@pytest.mark.parametrize("largest_group", [10, 10**6])
def test_parquet_ids_text_gaps_and_vectors(tmp_path, monkeypatch, largest_group):
    monkeypatch.setattr("rmtdist.data.parquet._LARGEST_GROUP_BYTES", largest_group)
    counts = pd.array([*LABELS[:-1], None], dtype="Int32")
    frame = pd.DataFrame(
        {"kind": ["u", "v"] * 25, "count": counts, "vector": list(MATRIX), "y": LABELS},
        index=[f"s{i}" for i in range(50)],
    )
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=20)
    samples = open_samples(tmp_path / "a.parquet", labels="y")
    np.testing.assert_array_equal(samples, np.c_[counts.to_numpy(float, na_value=np.nan), MATRIX])
    assert samples.feature.values.tolist()[:2] == ["count", "vector[0]"]
    assert samples["sample"].values.tolist() == frame.index.tolist()
    assert samples.attrs["set_aside"] == {"kind": "text", "y": "labels"}


def test_large_row_groups_are_spooled(written, monkeypatch, spooling):
    monkeypatch.setattr("rmtdist.data.parquet._LARGEST_GROUP_BYTES", 10)
    for name in ("a.parquet", "folder"):
        np.testing.assert_array_equal(open_samples(written(name)), MATRIX)


def test_ragged_vectors_are_refused(tmp_path):
    pq.write_table(pa.table({"v": [[1.0, 2.0], [3.0], [4.0, 5.0, 6.0]]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="differ in length"):
        open_samples(tmp_path / "a.parquet")


@pytest.mark.parametrize("name", [name for name in WRITERS if "zarr" not in name][:-1])
def test_a_file_cut_short_is_refused(written, name):
    path = written(name)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"cut short|damaged"):
        open_samples(path)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", lambda path: np.save(path, np.array([{}], object)), "pickled"),
        ("a.npz", lambda path: np.savez(path, x=np.array([{}], object)), "pickled"),
        ("a.npy", lambda path: np.save(path, MATRIX * 1j), "complex"),
        ("a.npy", lambda path: np.save(path, MATRIX[:0]), "empty"),
        ("a.npy", lambda path: None, "does not exist"),
        ("a.npy", lambda path: path.touch(), "is empty"),
        ("a.bin", lambda path: path.write_bytes(pickle.dumps(MATRIX)), "formats read are"),
        ("folder", lambda path: path.mkdir(), "is a folder"),
    ],
)
def test_unusable_files_are_refused(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        open_samples(tmp_path / name)


@pytest.mark.parametrize("name", ["packed.npz", "images.GZ"])
def test_spooled_streams_reach_the_workers(written, name, spooling, scheduler):
    rows = open_samples(written(name)).data[3:]
    gc.collect()
    np.testing.assert_array_equal(rows, MATRIX[3:])


def test_the_spool_goes_with_its_array(written, spooling):
    samples = open_samples(written("packed.npz"))
    copy = pickle.loads(pickle.dumps(samples))
    np.testing.assert_array_equal(copy, MATRIX)
    del samples
    gc.collect()
    other = open_samples(written("images.GZ"))  # may be given the same descriptor
    with pytest.raises(ComputationError, match="dropped"):
        copy.compute()
    np.testing.assert_array_equal(other, MATRIX)


SPOOL_AND_WAIT = """
import sys, time, rmtdist.data.stored as stored
from rmtdist.data import open_samples
stored.HELD_BYTES = 1
samples = open_samples(sys.argv[1])
print("open", flush=True)
time.sleep(60)
"""


@pytest.mark.full
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_process_leaves_no_spool(written, tmp_path, monkeypatch, sent):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path / "scratch"))
    command = [sys.executable, "-c", SPOOL_AND_WAIT, written("packed.npz")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == b"open\n"
        process.send_signal(sent)
    assert not list((tmp_path / "scratch").iterdir())


def test_a_full_scratch_disk_is_named(written, spooling, monkeypatch, tmp_path):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("rmtdist.data.stored.Spool.write", full)
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        pytest.raises(ComputationError, match="is full"),
    ):
        open_samples(written("packed.npz"))


@pytest.mark.full
def test_mnist(real_data, monkeypatch):
    monkeypatch.undo()
    images = real_data("mnist/train-images-idx3-ubyte.gz")
    samples = open_samples(images, labels=real_data("mnist/train-labels-idx1-ubyte.gz"))
    expected = np.frombuffer(gzip.decompress(images.read_bytes()), np.uint8, offset=16)
    assert np.array_equal(samples, expected.reshape(60_000, 784))
    assert samples.truth.values[:5].tolist() == [5, 0, 4, 1, 9]
