"""The scikit-learn face of sparse PCA."""

import numpy as np
import pandas as pd

import rmtdist as rd
from tests.estimators.conformance import check_conformance


def test_conforms():
    check_conformance(rd.estimators.SparsePCA(), {"size": [2, 3]})


def test_groups_may_name_a_frames_columns_and_scores_invert():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((80, 6)) + 7, columns=list("abcdef"))
    frame[["b", "e"]] += 20 * rng.standard_normal((80, 1))
    model = rd.estimators.SparsePCA(support={"x": list("acd"), "y": list("be")}, scale=True)
    scores = model.fit_transform(frame)
    assert model.components_.astype(bool).tolist() == [[name in "be" for name in "abcdef"]]
    np.testing.assert_allclose(scores, model.result_.score, atol=1e-5)
    np.testing.assert_allclose(model.inverse_transform(scores)[:, 1], frame["b"], atol=3)


def test_new_rows_are_centred_and_scaled_as_the_training_rows_were():
    rng = np.random.default_rng(1)
    rows = rng.standard_normal((100, 8))
    rows[:, :3] += 3 * rng.standard_normal((100, 1))
    old, new = np.split(rows * np.arange(1, 9) + 5, [80])
    model = rd.estimators.SparsePCA(1, scale=True).fit(old)
    expected = (new - old.mean(axis=0)) / old.std(axis=0, ddof=1) @ model.components_.T
    np.testing.assert_allclose(model.transform(new), expected, atol=1e-5)
