"""The command that labels new rows from a stored clustering."""

from typing import Annotated, Any

from typer import Argument, Option

from rmtdist.cli import options as o
from rmtdist.cli.reporting import run_method


@o.sharing(o.running, without=["dry_run"])
def assign(
    result: Annotated[str, Argument(metavar="RESULT", help="What cluster stored with --out.")],
    new: Annotated[str, Argument(metavar="NEW", help="The new rows, with the same columns.")],
    data: Annotated[
        str | None,
        Option(metavar="FILE", help="The data that were clustered, if they have moved."),
    ] = None,
    variable: o.Variable = None,
    labels: o.Labels = None,
    classes: o.Classes = None,
    limit: o.Limit = None,
    index: o.Index = None,
    missing: Annotated[
        str | None, Option(metavar="HOW", help="drop-rows. [default: as for the result]")
    ] = None,
    **shared: Any,
) -> None:
    """Give new rows the labels of a stored clustering."""
    given = o.given(locals())
    from rmtdist.methods.assigning import assign

    run_method(assign, None, has_labels=True, **given)
