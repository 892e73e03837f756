"""What the workflows on spectra, puncturing and graphs must show."""

import numpy as np
import pytest

from tests.experiments.agreement import assert_agrees, check, misplaced_mass


def clear_of_threshold(result):
    """Convergence is slow near a transition."""
    margin = result.predicted_margin.mean("repeat")
    return (margin < 0.5) | (margin > 1.5)


@check
def marchenko_pastur(result):
    assert_agrees(result, "variance", share=1 / result.p)  # the exact mean is c·(1 + O(1/p))
    assert (misplaced_mass(result.sel(p=1024)) < 0.01).all()
    # Independent draws would converge with slope -1/2.
    slopes = np.polyfit(np.log(result.p), np.log(result.distance.mean("repeat").T), 1)[0]
    assert slopes == pytest.approx(-0.9, abs=0.1)


@check
def noise_edge(result):
    # Two huge entries in one row or column make one outlier, and weak ones are blurred.
    assert_agrees(result, "outliers", bias=0.02, share=0.1)
    assert_agrees(result.sel(n=[800]), "top", share=0.02)
    assert result.outliers.sel(degrees=30).sum() == 0
    assert (result.outliers.sel(degrees=3.5).mean("repeat") > 0.4).all()


@check
def spike_transition(result):
    assert_agrees(result, "eigenvalue", share=0.01)
    assert_agrees(result, "alignment", bias=0.01, where=clear_of_threshold(result))


@check
def equal_cost(result):
    predicted = result.predicted_alignment.mean("repeat")
    assert_agrees(result, "alignment", bias=0.02, where=predicted > 0.25)
    cheapest = result.alignment.sel(strength=1.5).isel(cost=0).mean("repeat")
    order = ["unpunctured", "project", "puncture_kernel", "sample_blocks"]
    assert (cheapest.sel({"method": order}).diff("method") < 0).all()


@check
def two_way_puncturing(result):
    clear = clear_of_threshold(result)
    assert_agrees(result, "alignment", bias=0.02, where=clear)
    assert_agrees(result, "error", bias=0.02, where=clear)
    # Where two rows share few features their product has heavy tails, which lifts the edge.
    assert_agrees(result, "eigenvalue", share=0.02, where=400 * result.keep_data**2 >= 50)


@check
def punctured_spectrum(result):
    assert_agrees(result, "spike", share=0.02)
    assert (misplaced_mass(result) < 0.02).all()


@check
def fashion_mnist(result):
    little_lost = result.predicted_overlap.mean("repeat") > 0.85
    first_order = little_lost & (result.n * result.keep_kernel >= 50)
    assert_agrees(result, "overlap", bias=0.02, where=first_order)
    assert_agrees(result, "error", bias=0.02, where=first_order)
    assert (result.error.sel(keep_data=0.2, keep_kernel=0.1) < 0.12).all()


@check
def deep_features(result):
    little_lost = result.predicted_overlap.mean("repeat") > 0.85
    first_order = little_lost & (2500 * result.keep_kernel >= 50)  # as for the pixels
    assert_agrees(result, "overlap", bias=0.02, where=first_order)
    assert_agrees(result, "error", bias=0.02, where=first_order)
    # The pixels of these images misplace a tenth of them.
    assert (result.error.sel(keep_data=1).sel(keep_kernel=0.01, method="nearest") < 0.05).all()


@check
def mnist_spectrum(result):
    intact, shuffled = (result.sel(pixels=pixels, n=4000) for pixels in ("intact", "shuffled"))
    assert (shuffled.n_spikes.item(), shuffled.bulk_fits.item()) == (0, 1)
    assert misplaced_mass(shuffled) < 0.05
    assert intact.n_spikes > 50
    assert not intact.bulk_fits
    assert misplaced_mass(intact) > 0.4


@check
def uniform_concentration(result):
    assert_agrees(result, "quadratic", share=result.p ** (-2 / 3))
    for exact in ("linear", "sparse", "fixed"):
        assert_agrees(result, exact)


@check
def block_models(result):
    # The empty diagonal moves every eigenvalue up by about p_in over the mean degree.
    assert_agrees(result, "outlier", bias=0.01)
    assert (abs(misplaced_mass(result)) < 0.05).all()
    assert result.error.sel(p_in=0.7).mean() < 0.005


@check
def alpha_transition(result):
    assert_agrees(result, "eigenvalue", share=0.02)
    assert_agrees(result, "alignment", bias=0.01, where=clear_of_threshold(result))
    assert_agrees(result, "error", bias=0.015, where=clear_of_threshold(result))


def assert_found_only_above(error, above):
    assert (error.where(~above, 0.5) > 0.45).all()
    assert (error.where(above, 0) < 0.3).all()


@check
def graph_methods(result):
    mean = result[["error", "predicted_threshold"]].mean("repeat")
    sound = mean.drop_sel(method=["modularity", "laplacian"])
    assert_found_only_above(sound.error, sound.epsilon > sound.predicted_threshold)
    assert (mean.error.sel({"method": "auto"}) < mean.error.min("method") + 0.02).all()


@check
def edges_kept(result):
    mean = result[["error", "predicted_least_share"]].mean("repeat")
    margin = mean.keep_edges / mean.predicted_least_share
    clear = (margin < 0.5) | (margin > 2)
    assert_found_only_above(mean.error.where(clear, 0), (margin > 1) | ~clear)


@check
def political_blogs(result):
    assert (result.eigenvalue_over_edge > 1).all()
    whole = result.sel(keep_edges=1)
    assert (whole.clustered == 1222).all()
    assert (1222 * whole.error.sel({"method": "auto"}) <= 60).all()
