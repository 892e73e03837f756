"""What the workflows on gradient methods must show."""

from tests.experiments.agreement import assert_agrees, check


@check
def loss_curves(result):
    assert_agrees(result.isel(n=[-1]), "loss", share=0.05)
    deviation = result.deviation.mean("repeat")
    # Sixteen times the samples should leave about a quarter of the scatter.
    assert (deviation.isel(n=-1) < 0.5 * deviation.isel(n=0)).all()


@check
def halting_time(result):
    assert result.halted.mean() > 0.9
    assert_agrees(result, "halting_time", share=0.1, bias=1)
    time = result.halting_time.mean("repeat")
    assert (time.isel(strength=-1) > time.isel(strength=0)).all()


@check
def mnist_forecast(result):
    assert (result.largest_error.drop_sel(method="sgd") < 1e-3).all()
    sgd = result.sel({"method": "sgd"})
    assert abs((sgd.loss / sgd.predicted_loss).median() - 1) < 0.05
