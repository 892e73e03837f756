"""The commands that take a table of samples."""

import inspect
from typing import Annotated, Any

from typer import Argument, Option

from rmtdist.cli import options as o
from rmtdist.cli.reporting import run_method
from rmtdist.errors import InputError


@o.sharing(o.table, o.kernel, o.running)
def spectrum(
    data: o.Data,
    components: Annotated[
        int | None, Option(metavar="N", help="How many get scores and loadings. [default: 2 to 10]")
    ] = None,
    kernel: Annotated[
        str | None,
        Option(metavar="NAME", help="Use the n x n kernel instead: any of cluster's, such as rbf."),
    ] = None,
    **shared: Any,
) -> None:
    """Eigenvalues of the covariance, and how many stand out of the noise."""
    given = o.given(locals())
    from rmtdist.methods.spectrum import plan_spectrum, spectrum

    of_kernel = "kernel", *inspect.signature(o.kernel).parameters
    has_scores = components != 0 and all(given[name] is None for name in of_kernel)
    run_method(spectrum, plan_spectrum, has_labels=has_scores, **given)


@o.sharing(o.table, o.kernel, o.running)
def cluster(
    data: o.Data,
    k: Annotated[
        int | None, Option("-k", metavar="K", help="The number of clusters. [default: estimated]")
    ] = None,
    kernel: Annotated[
        str,
        Option(
            metavar="NAME",
            help="auto, knn, rbf, linear, polynomial, shape or quadratic:VALUE,SLOPE,CURVATURE.",
        ),
    ] = "auto",
    normalize: Annotated[
        str | None, Option(metavar="HOW", help="center or degree. [default: degree for knn]")
    ] = None,
    accuracy: Annotated[
        float | None,
        Option(metavar="A", help="Approximate the rbf kernel to this overlap, such as 0.98."),
    ] = None,
    form: o.Form = None,
    tol: o.Tol = None,
    **shared: Any,
) -> None:
    """Group the samples by the eigenvectors of their kernel."""
    given = o.given(locals())
    from rmtdist.methods.clustering import cluster, plan_cluster

    run_method(cluster, plan_cluster, has_labels=True, **given)


def example(
    name: Annotated[str, Argument(metavar="NAME", help="digits, iris or wine.")],
    file: Annotated[str, Argument(metavar="FILE", help="The CSV file to write.")],
) -> None:
    """Write a small real data set to try the other commands on."""
    from rmtdist.data import example_table
    from rmtdist.results.replacing import check_folder, replacing, write_durably
    from rmtdist.storage import locate

    path, table = locate(file), example_table(name)
    content = table.to_csv(index=False).encode()
    check_folder(path)
    if path.exists() and not (path.is_file() and path.read_bytes() == content):
        raise InputError(f"{path} exists and holds something else. Choose another name.")
    with replacing(path) as draft:
        write_durably(draft, content)
    print(f"Wrote {len(table):,} rows to {path}. The classes are in column {table.columns[-1]}.")
