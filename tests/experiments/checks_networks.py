"""What the workflows on random features and echo-state networks must show."""

from tests.experiments.agreement import assert_agrees, check


@check
def random_features(result):
    assert_agrees(result, "training_error", share=0.03)
    assert_agrees(result, "test_error", share=0.03)


@check
def double_descent(result):
    off_the_peak = (result.width != 256) | (result.alpha >= 1)
    assert_agrees(result, "training_error", share=0.03, where=off_the_peak)
    assert_agrees(result, "test_error", share=0.03, where=off_the_peak)
    error = result.test_error.mean("repeat")
    assert error.sel(alpha=0.01).idxmax("width") == 256
    assert (error.sel(alpha=30).diff("width") < 0).all()


@check
def echo_state(result):
    assert_agrees(result, "training_error", share=0.03)
    assert_agrees(result, "test_error", share=0.03)
    recalled = result.test_error.mean("repeat").sel(noise=0.001, delay=3)
    assert recalled.idxmin("reservoir") == "orthogonal"
    assert recalled.idxmax("reservoir") == "symmetric"
