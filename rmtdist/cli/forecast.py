"""The command that predicts a training run."""

from typing import Annotated, Any

from typer import Option

from rmtdist.cli import options as o
from rmtdist.cli.reporting import run_method


@o.sharing(o.table, o.running)
def forecast(
    data: o.Data,
    target: Annotated[
        str | None, Option(metavar="WHERE", help="The numbers to fit: a column or a file.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="gd, heavy-ball, nesterov or sgd.")] = "gd",
    step: Annotated[
        float | None, Option(metavar="SIZE", help="The step size. [default: recommended]")
    ] = None,
    steps: Annotated[int, Option(metavar="N", help="How many steps to forecast.")] = 1000,
    momentum: Annotated[
        float | None, Option(help="Of heavy-ball and nesterov. [default: 0.9]")
    ] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Of sgd. [default: 32]")] = None,
    tol: Annotated[
        float, Option(help="Count the steps until the gradient falls to this share.")
    ] = 1e-3,
    verify: Annotated[bool, Option("--verify", help="Also train, and compare.")] = False,
    max_passes: Annotated[
        int, Option(metavar="N", help="The most passes that Lanczos may take.")
    ] = 400,
    form: Annotated[
        str | None, Option(metavar="NAME", help="Overrule the plan: gram or lanczos.")
    ] = None,
    seed: Annotated[int, Option(help="For starting points and batches.")] = 0,
    dtype: o.Dtype = None,
    out: o.Store = None,
    **shared: Any,
) -> None:
    """Predict the loss of least-squares training, and its best step size."""
    given = o.given(locals())
    from rmtdist.methods.forecast import forecast, plan_forecast

    run_method(forecast, plan_forecast, has_labels=False, **given)
