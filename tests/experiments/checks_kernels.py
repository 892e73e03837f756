"""What the workflows on kernels in high dimension must show."""

import numpy as np
import pytest

from tests.experiments.agreement import assert_agrees, check


@check
def kernel_equivalent(result):
    norms = result.mean("repeat")
    for size, distance in (("size", "distance"), ("normalized_size", "normalized_distance")):
        rate = np.polyfit(np.log(result.n), np.log(norms[distance]), 1)[0]
        assert rate == pytest.approx(-0.5, abs=0.15)
        assert (norms[distance] / norms[size]).sel(n=512) < 0.1


@check
def mnist_eigenvectors(result):
    # The digits are far from Gaussian, and their covariances far from bounded.
    assert_agrees(result, "eigenvalue", share=0.05)
    assert_agrees(result, "mean", bias=0.15)
    assert_agrees(result, "deviation", bias=0.1)


@check
def kernel_slope(result):
    assert_agrees(result, "error", bias=0.03)
    assert result.error.mean("repeat").idxmin("slope") == 0


@check
def svm_scores(result):
    assert_agrees(result, "mean", bias=0.03)
    assert_agrees(result, "deviation", share=0.03)
    assert_agrees(result, "error", bias=0.01)
    assert (result.sign_error.sel(share=0.25) == 0.25).all()


@check
def label_exponent(result):
    assert_agrees(result, "error", bias=0.03)
    error = result.error.mean("repeat")
    assert (error.sel(alpha=-1.1) > 2 * error.sel(alpha=-1)).all()


@check
def unlabeled_rows(result):
    assert_agrees(result, "pagerank", bias=0.01)
    assert_agrees(result, "centered", bias=0.01)
    errors = result.mean("repeat").isel(unlabeled=-1)
    assert errors.centered < errors.pagerank - 0.04
