"""The command that estimates a covariance matrix."""

from typing import Annotated, Any

from typer import Option

from rmtdist.cli import options as o
from rmtdist.cli.reporting import run_method


@o.sharing(o.table, o.running)
def covariance(
    data: o.Data,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="auto, robust, sample, spiked, nonlinear, maronna, tyler or regularized-tyler.",
        ),
    ] = "auto",
    center: Annotated[bool, Option(help="Estimate the mean, or take it to be zero.")] = True,
    shrinkage: Annotated[
        float | None, Option(help="Of regularized-tyler, up to 1. [default: the estimated best]")
    ] = None,
    alpha: Annotated[
        float | None, Option(help="Of maronna's weights. [default: 0.2 if p/n allows]")
    ] = None,
    tol: Annotated[
        float | None, Option(help="The residual at which the weights have settled. [default: 1e-5]")
    ] = None,
    out: o.Store = None,
    **shared: Any,
) -> None:
    """Estimate the covariance, despite few samples, heavy tails and outliers."""
    given = o.given(locals())
    from rmtdist.methods.covariance import covariance, plan_covariance

    run_method(covariance, plan_covariance, has_labels=False, **given)
