import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import rmtdist as rd

ALL = make_blobs([900, 500, 300], 30, cluster_std=7, random_state=0)[0] + 12
OLD, NEW = ALL[:1400], ALL[1400:]


def cauchy(distances):
    return 1 / (1 + distances / 4000)


@pytest.mark.parametrize("normalize", ["center", "degree"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "polynomial", cauchy])
def test_a_training_row_moved_a_little_keeps_its_place(kernel, normalize):
    result = rd.cluster(OLD, 3, kernel=kernel, normalize=normalize, scale=kernel == "rbf")
    again = {"kernel": kernel} if callable(kernel) else {}
    moved = rd.assign(result, OLD, OLD + 1e-6, **again)
    size = float(abs(result.embedding).max())
    assert moved.embedding.values == pytest.approx(result.embedding.values, abs=2e-3 * size)
    assert (moved.label == result.label).mean() >= 0.99


@pytest.mark.parametrize("p", [5, 30])
@pytest.mark.parametrize("far", [0, 1e6])
def test_the_graph_places_a_row_among_its_nearest(p, far):
    old, new = (x[:, :p] + far * (x[:, :1] > 12) for x in (OLD, NEW))
    result = rd.cluster(old, 3, kernel="knn")
    nearest = cdist(new, old).argsort(axis=1)[:, :9]
    expected = result.embedding.values[nearest].mean(axis=1) / result.eigenvalue.values
    assert rd.assign(result, old, new).embedding.values == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "knn"},
        {"kernel": "knn", "normalize": "center", "neighbors": 60},
        {"kernel": "rbf", "keep_kernel": 0.2, "keep_data": 0.6},
        {"kernel": "rbf", "keep_kernel": 0.2, "normalize": "degree"},
        {"kernel": "linear", "keep_kernel": 0.2, "keep_data": 0.6, "mask": "bernoulli"},
        {"kernel": "polynomial", "keep_data": 0.8},
    ],
)
def test_new_rows_do_as_well_as_the_training_rows(options):
    data = rd.data.gaussian_mixture(2600, 60, strength=5, proportions=[0.35, 0.65], seed=0)
    values, truth = data.values, data.truth.values
    result = rd.cluster(values[:1600], 2, labels=truth[:1600], **options)
    assert (rd.assign(result, values[:1600], values[:1600]).label == result.label).all()
    assigned = rd.assign(result, values[:1600], values[1600:], labels=truth[1600:])
    assert assigned.error < result.error + 0.015


@pytest.mark.parametrize("kernel", ["knn", "rbf", "linear"])
def test_chunks_and_schedulers_change_nothing(kernel, scheduler):
    result = rd.cluster(OLD, 3, kernel=kernel)
    lazy = rd.assign(result, da.from_array(OLD, (333, 30)), da.from_array(NEW, (70, 30)))
    assert (lazy.label == rd.assign(result, OLD, NEW).label).all()


def test_a_stored_result_finds_its_file_and_shapes_new_rows_alike(tmp_path):
    table = pd.DataFrame(np.exp(ALL / 10)).add_prefix("gene ").rename("cell {}".format)
    table = table.assign(kind=np.arange(len(table)) % 3)
    table[:1400].to_csv(tmp_path / "old.csv")
    table.iloc[1400:, ::-1].to_csv(tmp_path / "new.csv")
    chosen = {"labels": "kind", "classes": [0, 2], "transform": "log", "scale": True}
    result = rd.cluster(tmp_path / "old.csv", 3, kernel="rbf", **chosen)
    rd.save_results(result, tmp_path / "a.zarr")
    assigned = rd.assign(tmp_path / "a.zarr", tmp_path / "new.csv")
    old = OLD[np.arange(1400) % 3 != 1]
    plain = rd.assign(rd.cluster(old, 3, kernel="rbf", scale=True), old, NEW)
    assert list(assigned["sample"].values) == list(table.index[1400:])
    assert np.mean(assigned.label.values == plain.label.values) > 0.98
    (tmp_path / "old.csv").unlink()
    with pytest.raises(rd.InputError, match=r"old\.csv, which is not there"):
        rd.assign(tmp_path / "a.zarr", tmp_path / "new.csv")


def one_cell_changed():
    changed = OLD.copy()
    changed[700, 3] += 0.01
    return changed


@pytest.mark.parametrize(
    ("data", "new", "message"),
    [
        (one_cell_changed(), NEW, "do not match"),
        (OLD[::-1], NEW, "order of their rows"),
        (OLD + 1, NEW, "do not match"),
        (OLD[:-1], NEW, "1,399 rows"),
        (None, NEW, "were not a file"),
        (OLD, NEW[:, :-1], "column|feature"),
        (OLD, NEW * np.nan, "missing"),
    ],
)
def test_data_that_do_not_fit_are_refused(data, new, message):
    with pytest.raises(rd.InputError, match=message):
        rd.assign(rd.cluster(OLD, 3, kernel="linear"), data, new)


@pytest.mark.parametrize("normalize", ["center", "degree"])
def test_a_row_beyond_the_kernel_gets_no_label(normalize):
    result = rd.cluster(OLD, 3, kernel="rbf", normalize=normalize)
    assigned = rd.assign(result, OLD, np.vstack([NEW[:1], NEW[:1] + 1e4]))
    assert (assigned.label.values >= 0).tolist() == [True, False]
    assert "cannot place 1" in assigned.attrs["summary"]


@pytest.mark.full
def test_the_mnist_test_set_is_grouped_as_well_as_the_training_set(real_data):
    images, digits = (
        [real_data(f"mnist/{part}-{kind}-ubyte.gz") for part in ("train", "t10k")]
        for kind in ("images-idx3", "labels-idx1")
    )
    result = rd.cluster(images[0], 10, labels=digits[0], limit=20_000)
    assigned = rd.assign(result, images[1], labels=digits[1])
    assert abs(assigned.nmi - result.nmi) < 0.02
