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
