"""The command that finds a graph's largest cut."""

from typing import Annotated

from typer import Argument, Option

from rmtdist.cli import options as o
from rmtdist.cli.graphs import EdgeColumns, Weight
from rmtdist.cli.reporting import run_method


def cut(
    graph: Annotated[
        str, Argument(metavar="GRAPH", help="Gset, or any graph file. Weights may be negative.")
    ],
    tol: Annotated[
        float | None, Option(help="The bound's largest excess over the relaxation. [default: 1e-3]")
    ] = None,
    columns: EdgeColumns = None,
    weight: Weight = "auto",
    seed: o.Seed = None,
    memory: o.Memory = None,
    scheduler: o.Scheduler = "threads",
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    plot: o.Plot = None,
    as_json: o.Json = False,
    dry_run: o.DryRun = False,
) -> None:
    """Find a large cut of a graph, and a bound on the largest."""
    given = dict(locals())
    from rmtdist.methods.max_cut import max_cut, plan_max_cut

    run_method(max_cut, plan_max_cut, has_labels=True, **given)
