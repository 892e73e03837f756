"""Listing images and storing their features: the parts that need no PyTorch."""

import gzip
import os
import struct
import sys

import numpy as np
import pytest

import rmtdist as rd
from rmtdist.data.features import extract_features
from rmtdist.data.images import open_images
from rmtdist.results.feature_store import open_feature_store


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(name))
    return folder


def store(path, ids="abcde", **fingerprints):
    coordinates = {"sample": np.array(list(ids), object), "truth": np.arange(len(ids)) % 2}
    return open_feature_store(
        path, coordinates=coordinates, width=2, parameters={}, fingerprints=fingerprints
    )


def test_subfolders_are_classes_and_clutter_is_passed_over(tmp_path):
    names = ["all/cat/1.JPG", "all/cat/old/2.png", "all/dog/1.JPG", "all/loose.jpeg"]
    write(tmp_path, *names, "all/cat/._1.JPG", "all/.cache/3.png", "all/LICENSE.txt")
    (tmp_path / "all/dog/loop").symlink_to(tmp_path / "all")
    images = open_images(tmp_path)
    assert images.coordinates["sample"].tolist() == names
    assert images.coordinates["truth"].tolist() == ["cat", "cat", "dog", "(none)"]
    assert images.other_files == 1
    dogs = open_images(tmp_path, classes="dog")
    assert dogs.fingerprint != images.fingerprint
    assert list(dogs.contents()) == [b"all/dog/1.JPG"]


def test_a_flat_folder_has_labels_only_from_a_table_joined_by_name(tmp_path):
    write(tmp_path, "a.png", "b.png", "c.png")
    assert "truth" not in open_images(tmp_path).coordinates
    (tmp_path / "labels.csv").write_text("id,label\nc.png,x\na.png,y\nb.png,x\n")
    images = open_images(tmp_path, labels=tmp_path / "labels.csv")
    assert images.coordinates["truth"].tolist() == ["y", "x", "x"]


def test_idx_images_keep_their_shape_and_row_numbers(tmp_path):
    pixels = np.arange(4 * 2 * 3, dtype=np.uint8).reshape(4, 2, 3)
    path = tmp_path / "images.gz"
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x0803, 4, 2, 3) + pixels.tobytes()))
    images = open_images(path, labels=[0, 1, 0, 1], classes=[1])
    assert images.coordinates["sample"].tolist() == [1, 3]
    np.testing.assert_array_equal(list(images.contents(1)), pixels[[3]])


def test_what_holds_no_images_is_refused(tmp_path):
    write(tmp_path, "table.csv")
    np.save(tmp_path / "flat.npy", np.zeros((3, 4), np.uint8))
    for name, cause in {".": "no images", "table.csv": "IDX", "flat.npy": "height"}.items():
        with pytest.raises(rd.InputError, match=cause):
            open_images(tmp_path / name)


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    here, there = (open_images(write(tmp_path / name, "a.png", "b.png")) for name in "12")
    assert here.fingerprint == there.fingerprint
    (tmp_path / "1/b.png").write_bytes(b"other")
    assert open_images(tmp_path / "1").fingerprint != there.fingerprint
    with pytest.raises(rd.ComputationError, match=r"b\.png changed"):
        list(here.contents())


def test_a_store_is_read_only_when_finished_and_has_no_row_for_an_unreadable_image(tmp_path):
    path, rows = tmp_path / "f.zarr", np.arange(8, dtype=np.float32).reshape(4, 2)
    with store(path) as writer:
        writer.append(rows[:2], {1: "torn"})
        with pytest.raises(rd.InputError, match="Another run"), store(path):
            pass
    for read in (rd.open_samples, rd.open_results):
        with pytest.raises(rd.InputError, match="unfinished"):
            read(path)
    with store(path) as writer:
        assert (writer.done, writer.unreadable) == (3, {"b": "torn"})
        writer.append(rows[2:], {})
        writer.finish()
    samples = rd.open_samples(path)
    np.testing.assert_array_equal(samples, rows)
    assert samples["sample"].values.tolist() == list("acde")
    assert samples["truth"].values.tolist() == [0, 0, 1, 0]


def test_a_path_that_is_not_ours_is_left_alone(tmp_path):
    write(tmp_path, "a.png", "mine.zarr/notes.txt", "file.zarr")
    rd.save_results(rd.spectrum(np.random.default_rng(0).random((30, 4))), tmp_path / "result.zarr")
    before = sorted(tmp_path.rglob("*"))
    for name in ("mine.zarr", "file.zarr", "result.zarr"):
        with pytest.raises(rd.InputError, match="never written to"):
            extract_features(tmp_path, tmp_path / name)
    assert sorted(tmp_path.rglob("*")) == before


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.delitem(sys.modules, "rmtdist.data.image_network", raising=False)
    with pytest.raises(rd.InputError, match=r"\[features\]"):
        extract_features(write(tmp_path, "a.png"), tmp_path / "f.zarr")
    assert not (tmp_path / "f.zarr").exists()
