"""`rmtdist features` with real pretrained weights, which come from the Hugging Face hub."""

import json
import shutil
import signal
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import rmtdist as rd

pytestmark = pytest.mark.full

RESNET = "resnet18.a1_in1k"
SMALL = "--model", RESNET, "--size", "64"
KILLED_AT_THE_SECOND_COMMIT = """
import os, signal, zarr
from rmtdist.cli import main

write = zarr.Array.__setitem__

def write_or_die(array, where, value):
    if array.path == "status" and value > 64:
        os.kill(os.getpid(), signal.SIGKILL)
    write(array, where, value)

zarr.Array.__setitem__ = write_or_die
main()
"""


@pytest.fixture(autouse=True)
def timm():
    return pytest.importorskip("timm")


@pytest.fixture
def pictures(tmp_path):
    """150 different images in two classes: three batches at 64 pixels."""
    rng = np.random.default_rng(0)
    for number in range(150):
        path = tmp_path / "pictures" / "ab"[number % 2] / f"{number:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8)).save(path)
    return tmp_path / "pictures"


def report(done):
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def assert_same(first, second):
    first, second = rd.open_samples(first), rd.open_samples(second)
    assert first["sample"].equals(second["sample"])
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_photographs_to_clusters_in_two_commands(command, real_data):
    assert command("features", real_data("flowers"), "--model", f"timm/{RESNET}").exit_code == 0
    found = report(command("cluster", "features.zarr", "-k", 3, "--json"))
    assert found["error"] < 0.25  # guessing misplaces two thirds
    assert found["sample"][0].startswith("daisy/")
    two = "--classes", "roses,daisy", "--out", "two.zarr", "--plot", "two.png", "--json"
    assert len(report(command("cluster", "features.zarr", "-k", 2, *two))["label"]) == 200
    assert report(command("spectrum", "features.zarr", "--json"))["n_features"] == 512


def test_the_default_is_the_input_of_vggs_classifier(command, real_data, timm):
    import torch

    report(command("features", real_data("flowers"), "--limit", 3, "--json"))
    rows = rd.open_samples("features.zarr")
    assert rows.shape == (3, 4096)
    whole = timm.create_model("vgg16.tv_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(whole))
    files = [real_data("flowers") / name for name in rows["sample"].values]
    with torch.inference_mode():
        expected = whole(torch.stack([prepare(Image.open(file)) for file in files]))
        scores = whole.head.fc(torch.tensor(rows.to_numpy()))
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert 985 in scores.argmax(1)  # ImageNet's daisy


def test_idx_images_take_their_labels_along(command, real_data):
    images, labels = (
        real_data(f"fashion-mnist/t10k-{name}-ubyte.gz") for name in ("images-idx3", "labels-idx1")
    )
    chosen = "--labels", labels, "--classes", "1,9", "--limit", 200
    report(command("features", images, *chosen, *SMALL, "--json"))
    assert report(command("cluster", "features.zarr", "-k", 2, "--json"))["error"] < 0.03


def test_workers_give_what_threads_give(command, pictures):
    report(command("features", pictures, *SMALL, "--out", "here.zarr", "--json"))
    report(command("features", pictures, *SMALL, "--scheduler", 2, "--json"))
    assert_same("here.zarr", "features.zarr")


def test_a_killed_run_resumes_but_not_with_other_images_or_another_model(command, pictures):
    for name in ("a/002.png", "a/140.png"):  # before the last commit, and after it
        (pictures / name).write_bytes((pictures / name).read_bytes()[:60])
    words = ["features", pictures, *SMALL, "--json"]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_SECOND_COMMIT, *words])
    assert killed.returncode == -signal.SIGKILL
    assert "unfinished" in command("cluster", "features.zarr", "-k", 2).stderr
    assert "different model or size" in command(*words, "--size", 96).stderr
    shutil.copy(pictures / "a/000.png", pictures / "a/new.png")
    assert "different images" in command(*words).stderr
    (pictures / "a/new.png").unlink()

    resumed = report(command(*words))
    assert (resumed["resumed"], resumed["n_samples"]) == (64, 148)
    assert list(resumed["unreadable"]) == ["a/002.png", "a/140.png"]
    assert report(command(*words)) == resumed | {"resumed": 150}
    for name in resumed["unreadable"]:
        (pictures / name).unlink()
    report(command(*words, "--out", "clean.zarr"))
    assert_same("features.zarr", "clean.zarr")


def test_one_picture_gives_one_row_however_it_was_saved(command, tmp_path):
    grey = np.random.default_rng(0).integers(256, size=(30, 40), dtype=np.uint8)
    grey[:10] = 255
    picture, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    picture.save("grey.png")
    picture.convert("RGB").save("colour.BMP")
    picture.convert("P").save("palette.gif")
    picture.convert("CMYK").save("print.tif")
    picture.rotate(90, expand=True).save("turned.png", exif=turned)
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    opaque = grey < 255
    Image.fromarray(np.dstack([grey * opaque, opaque * np.uint8(255)])).save("clear.png")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "gone.jpg").symlink_to("nowhere")
    done = command("features", ".", *SMALL)
    assert done.exit_code == 0
    assert "'empty.jpg': not an image" in done.stderr
    assert "'gone.jpg'" in done.stderr
    rows = rd.open_samples("features.zarr").to_numpy()
    np.testing.assert_allclose(rows, rows[[0] * 7], atol=1e-4)


def test_local_weights_are_used_and_pickled_objects_are_not(command, pictures, timm):
    import torch
    from safetensors.torch import save_file

    weights = timm.create_model(RESNET, pretrained=True).state_dict()
    save_file({name: weights[name] for name in weights if "fc." not in name}, "same.safetensors")
    torch.save(weights | {"fc.weight": torch.ones(3, 512), "fc.bias": torch.ones(3)}, "tuned.pth")
    torch.save(weights | {"conv1.weight": -weights["conv1.weight"]}, "other.pth")
    torch.save(weights | {"note": Fraction(1, 2)}, "objects.pth")
    torch.save({"conv1.weight": weights["conv1.weight"]}, "part.pth")
    words = "features", pictures, *SMALL, "--limit", 4, "--json"
    report(command(*words))
    for name in ("same.safetensors", "tuned.pth"):  # the classifier plays no part
        assert report(command(*words, "--weights", name))["resumed"] == 4
    causes = {"other": "different model", "objects": "never loaded", "part": "Missing key"}
    for name, cause in causes.items():
        refused = command(*words, "--weights", f"{name}.pth")
        assert refused.exit_code == 2
        assert cause in refused.stderr


def test_an_unknown_model_is_refused_before_anything_is_written(command, pictures, tmp_path):
    refused = command("features", pictures, "--model", "no_such_network")
    assert refused.exit_code == 2
    assert "no_such_network" in refused.stderr
    assert not (tmp_path / "features.zarr").exists()
