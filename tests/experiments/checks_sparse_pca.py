"""What the workflow on sparse PCA must show."""

from tests.experiments.agreement import assert_agrees, check


@check
def sparse_pca(result):
    assert_agrees(result, "plain", bias=0.08)
    assert_agrees(result, "group", bias=0.01)
    below = result.sel(strength=1.2).mean("repeat")
    assert below.strength < below.predicted_threshold
    assert below["plain"] < 0.15
    assert below["any"] > 0.6
    assert below["run"] > 0.9
