"""Semi-supervised learning against dense solves, and on the data that break the textbook rules."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rmtdist as rd
from rmtdist.estimators import SemiSupervisedClassifier
from rmtdist.theory.kernel_mixture import Mixture
from tests.estimators.conformance import check_conformance


def some_labels(truth, counts, seed=0):
    rng, known = np.random.default_rng(seed), np.full(len(truth), -1)
    for label, count in enumerate(counts):
        known[rng.choice(np.flatnonzero(truth == label), count, replace=False)] = label
    return known


def classes(sizes, gap=4.0, p=128, trace=0.0, seed=0):
    k = len(sizes)
    mixture = Mixture(sizes, np.eye(k, p) * gap / 2**0.5, [1] + [1 + trace / p**0.5] * (k - 1))
    return mixture.draw(seed), mixture.labels


@pytest.mark.parametrize("alpha", [0, -0.5, -1])
def test_the_alpha_family_is_the_dense_solution(alpha):
    rows, truth = classes((50, 60, 40), p=20)
    known = some_labels(truth, (3, 9, 5))
    result = rd.semi_supervised(rows, known, alpha=alpha, gamma=0.05)
    kernel, free = rbf_kernel(rows, gamma=0.05), known < 0
    degrees, given = kernel.sum(axis=1), known[:, None] == np.arange(3)
    walk = kernel * degrees**alpha / degrees[:, None] ** (1 + alpha)
    scores = np.linalg.solve(np.eye(free.sum()) - walk[free][:, free], walk[free] @ given)
    scores /= given.sum(axis=0)
    assert result.score[free].values == pytest.approx(scores / scores.sum(1)[:, None], abs=1e-5)
    assert (result.label[~free] == known[~free]).all()


def test_the_centred_kernel_ranks_rows_as_the_dense_solution_does():
    rows, truth = classes((150, 150), gap=3)
    known = some_labels(truth, (6, 6))
    result, free = rd.semi_supervised(rows, known, kernel="rbf"), known < 0
    centring = np.eye(300) - 1 / 300
    kernel = centring @ rbf_kernel(rows, gamma=result.gamma) @ centring
    values = np.linalg.eigvalsh(kernel)
    system = (1.1 * values[-1] - 0.1 * values.mean()) * np.eye(288) - kernel[free][:, free]
    scores = np.linalg.solve(system, kernel[free][:, ~free] @ (known[~free] - 0.5))
    odds = np.diff(np.log(result.score[free].values)).ravel()
    assert np.corrcoef(scores, odds)[0, 1] > 0.9999


def test_unequal_labels_in_high_dimension():
    rows, truth = classes((544, 480), p=512, trace=3)
    known = some_labels(truth, (96, 32))
    plain = rd.semi_supervised(rows, known, labels=truth, kernel="rbf", alpha=-1)
    textbook = (plain.score * plain.n_labeled).argmax("class")
    assert (textbook != truth)[known < 0].mean() == 0.5
    improved = rd.semi_supervised(rows, known, labels=truth, kernel="rbf", method="pagerank")
    default = rd.semi_supervised(rows, known, labels=truth)
    assert default.error < 0.05 < improved.error < plain.error < 0.2
    assert (default.method, default.kernel) == ("centered", "rbf")


def rare_class(seed):
    return classes((540, 60), seed=seed)


def three_unequal(seed):
    return classes((360, 150, 90), gap=5, seed=seed)


def outliers(seed):
    rows, truth = classes((300, 300), seed=seed)
    rows[::100] *= 10
    return rows, truth


def unequal_lengths(seed):
    rows, truth = classes((300, 300), seed=seed)
    return rows * np.random.default_rng(seed).lognormal(0, 0.3, (600, 1)), truth


def stronger_unrelated_groups(seed):
    rows, truth = classes((300, 300), seed=seed)
    rows[::2, 5] += 10
    return rows, truth


@pytest.mark.parametrize(
    "draw", [rare_class, three_unequal, outliers, unequal_lengths, stronger_unrelated_groups]
)
def test_data_that_mislead_a_cut_at_zero(draw):
    (rows, truth), (new, _) = draw(0), draw(1)
    known = some_labels(truth, (30, 20, 10)[: truth.max() + 1])
    model = SemiSupervisedClassifier("rbf").fit(rows, known)
    assert np.mean(model.transduction_ != truth) < 0.06
    assert 1 - model.score(new, truth) < 0.06


def test_the_predicted_error_is_the_error():
    results = []
    for seed in range(8):
        rows, truth = classes((200, 200), gap=2, p=64, seed=seed)
        known = some_labels(truth, (70, 30), seed)
        results.append(rd.semi_supervised(rows, known, labels=truth, kernel="rbf"))
    misses = [(r.error - r.predicted_error) / r.predicted_error_deviation for r in results]
    assert abs(np.mean(misses)) < 3 / np.sqrt(8)
    assert 0.4 < np.std(misses) < 2


@pytest.mark.parametrize(("kernel", "most"), [("auto", 0.12), ("rbf", 0.2)])
def test_ten_classes_of_real_digits(kernel, most):
    rows, truth = load_digits(return_X_y=True)
    result = rd.semi_supervised(rows, some_labels(truth, [3] * 10), labels=truth, kernel=kernel)
    assert result.error < most


def test_curved_classes_take_the_graph():
    (rows, truth), (new, classes_of_new) = (
        make_moons(500, noise=0.08, random_state=s) for s in (0, 1)
    )
    model = SemiSupervisedClassifier().fit(rows, some_labels(truth, (1, 20)))
    assert (model.result_.method, model.result_.kernel) == ("pagerank", "knn")
    assert np.mean(model.transduction_ != truth) < 0.01
    assert model.score(new, classes_of_new) > 0.99
    assert np.isnan(model.predicted_error_)
    assert "3 of each class" in model.result_.withheld["predicted_error"]


def test_rows_that_no_label_reaches_follow_the_nearest():
    rows, group = make_blobs([60] * 3, centers=[[0, 0], [50, 0], [65, 0]], random_state=0)
    result = rd.semi_supervised(rows, some_labels(group, (2, 2)))
    assert (result.label == group.clip(max=1)).all()
    assert "No label is linked to 60 samples" in result.summary
    narrow = SemiSupervisedClassifier("rbf", gamma=1, method="pagerank")
    narrow.fit(rows[:120], some_labels(group[:120], (2, 2)))
    assert narrow.predict([[-900, 0], [900, 0]]).tolist() == [0, 1]


def test_labels_come_as_a_column_a_file_or_ids(tmp_path):
    rows, truth = classes((30, 30), gap=8, p=4)
    names = np.array(["cat", "dog"], object)[truth]
    table = pd.DataFrame(rows, [f"pet {i}" for i in range(60)], list("abcd")).rename_axis("id")
    few = pd.Series(names, table.index, name="kind").iloc[[55, 3, 40, 9]]
    table.assign(kind=few, species=names).to_csv(tmp_path / "pets.csv")
    table.assign(kind=few.map({"cat": 3, "dog": 7})).to_csv(tmp_path / "coded.csv")
    few.to_csv(tmp_path / "few.csv")
    result = rd.semi_supervised(tmp_path / "pets.csv", "kind", labels="species", limit=58)
    assert (result.error, result.n_features, result.sample[5]) == (0, 4, "pet 5")
    for known in (few, few.to_dict(), tmp_path / "few.csv"):
        assert (rd.semi_supervised(table, known).label == names).all()
    assert (rd.semi_supervised(tmp_path / "coded.csv", "kind").label == 3 + 4 * truth).all()
    assert (rd.semi_supervised(rows, {0: -1, 59: 1}).label == 2 * truth - 1).all()
    rd.save_results(result, tmp_path / "out.zarr")
    xr.testing.assert_equal(rd.open_results(tmp_path / "out.zarr"), result)


@pytest.mark.full
def test_every_form_and_scheduler_agrees(scheduler):
    rows, truth = classes((150, 150), p=32)
    known = some_labels(truth, (20, 10))
    lazy = rd.semi_supervised(da.from_array(rows, chunks=(70, 32)), known, form="recomputed")
    held = rd.semi_supervised(rows, known, kernel="rbf")
    assert lazy.form == "recomputed"
    assert lazy.score.values == pytest.approx(held.score.values, abs=1e-2)


@pytest.mark.parametrize(
    ("known", "options", "cause"),
    [
        ([-1] * 20, {}, "no class"),
        ([0] + [-1] * 19, {}, "only one class"),
        ([0, 1], {}, "2 known labels for 20"),
        (np.linspace(0, 1, 20), {}, "continuous"),
        ({0: "a", 25: "b"}, {}, "'25'"),
        ([0, 1] * 10, {"alpha": 0, "method": "centered"}, "no alpha"),
        ([0, 1] * 10, {"kernel": "linear", "alpha": 0}, "negative entries"),
        ([0, 1] * 10, {"keep_kernel": 0.5}, "whole kernel"),
        ([0, 1] * 10, {"gamma": 1e4}, "underflowed"),
        ([0, 1] * 10, {"classes": [0]}, "every sample's class"),
        ([0, 1] * 10, {"memory": "1MB"}, "too small"),
    ],
)
def test_refusals(known, options, cause):
    with pytest.raises(rd.InputError, match=cause):
        rd.semi_supervised(classes((10, 10), p=3)[0], known, **options)


@pytest.mark.full
def test_the_estimator_conforms():
    check_conformance(SemiSupervisedClassifier(), {"kernel": ["knn", "rbf"]})


def test_the_estimator_in_a_search():
    rows, truth = classes((100, 100), gap=6, p=20)
    known = some_labels(truth, (15, 15))
    pipeline = make_pipeline(StandardScaler(with_std=False), SemiSupervisedClassifier())
    grid = {"semisupervisedclassifier__kernel": ["knn", "rbf"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(rows, known)
    assert search.best_score_ > 0.9  # the rows without a label are not counted as wrong
    copy = pickle.loads(pickle.dumps(search))
    assert (copy.predict(rows) == search.best_estimator_[-1].transduction_).all()
    lazy = SemiSupervisedClassifier().fit(da.from_array(rows), da.from_array(known))
    assert lazy.score(da.from_array(rows + 0.01), truth) > 0.97
