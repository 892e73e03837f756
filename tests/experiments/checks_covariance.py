"""What the workflows on covariance and its applications must show."""

import numpy as np

from tests.experiments.agreement import assert_agrees, check


@check
def covariance_loss(result):
    loss = result.mean("repeat")
    assert (loss.auto < loss.linear).all()
    assert (loss.linear < loss["sample"]).all()
    gaussian = result.sel(tails="gaussian")
    assert_agrees(gaussian, "sample")
    assert_agrees(gaussian, "linear", share=0.02)
    assert_agrees(gaussian, "auto", bias=0.3)  # estimating the density costs about 30/p


@check
def robust_equivalents(result):
    mean = result.mean("repeat")
    slopes = np.polyfit(np.log(result.p), np.log(mean.to_equivalent.transpose("p", ...)), 1)[0]
    assert (slopes < -0.4).all()
    assert (mean.to_truth > 10 * mean.to_equivalent).sel(p=100).all()
    assert_agrees(result.sel(p=100), "eigenvalue", share=0.02)


@check
def outlier_weights(result):
    # At finite p the distances vary, and the weight is convex in them.
    assert_agrees(result, "weight", share=0.03)
    assert (result.weight.sel(size=0.25) > 1).all()


@check
def false_alarms(result):
    assert_agrees(result, "rate", bias=2e-4, share=0.05)
    assert_agrees(result, "variance", share=0.02)
    assert (result.uncorrected_rate.mean("repeat") > 1.8 * result.asked).all()
    gap = result.estimated_variance / result.predicted_variance - 1
    assert (abs(gap.mean("repeat")) < 0.03).all()


@check
def direction_finding(result):
    covered = result.predicted_at_source.notnull().all("repeat")
    assert_agrees(result, "at_source", bias=0.01, where=covered)
    assert_agrees(result, "projection", bias=0.02, where=covered)
    bursts = result.at_source.sel(tails="student", power=3).mean("repeat")
    assert bursts.sel(estimator="g-music") < 0.7 < 0.95 < bursts.sel(estimator="robust-g-music")
