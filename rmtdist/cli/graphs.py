"""The command that finds a graph's communities."""

from typing import Annotated

from typer import Argument, Option

from rmtdist.cli import options as o
from rmtdist.cli.reporting import run_method

EdgeColumns = Annotated[
    str | None, Option(metavar="A,B", help="The two columns of nodes, by name or from 1.")
]
Weight = Annotated[str, Option(metavar="NAME", help="The column or attribute of weights, or none.")]


def communities(
    graph: Annotated[
        str,
        Argument(metavar="GRAPH", help="An edge list, Matrix Market, GML, GraphML, GEXF or .npz."),
    ],
    k: Annotated[
        int | None,
        Option("-k", metavar="K", help="The number of communities. [default: estimated]"),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="auto, laplacian, modularity, l-alpha, regularized or bethe-hessian.",
        ),
    ] = "auto",
    alpha: Annotated[float | None, Option(help="For l-alpha. [default: estimated]")] = None,
    labels: Annotated[
        str | None, Option(metavar="WHERE", help="Known classes: a node attribute or a file.")
    ] = None,
    label_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of --labels that holds the classes.")
    ] = None,
    columns: EdgeColumns = None,
    weight: Weight = "auto",
    keep_edges: Annotated[
        float | None, Option(metavar="SHARE", help="Use only this share of the edges.")
    ] = None,
    seed: o.Seed = None,
    tol: o.Tol = None,
    memory: o.Memory = None,
    scheduler: o.Scheduler = "threads",
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    plot: o.Plot = None,
    as_json: o.Json = False,
    dry_run: o.DryRun = False,
) -> None:
    """Group a graph's nodes into communities."""
    given = dict(locals())
    from rmtdist.methods.communities import communities, plan_communities

    run_method(communities, plan_communities, has_labels=True, density=bool(plot or out), **given)
