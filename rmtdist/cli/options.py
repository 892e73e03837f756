"""Options that several commands share. One that is left out takes the library's default."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option


def _option(text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, show_default=False)


# Paths are strings, since pathlib would turn s3://bucket into s3:/bucket.
Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="Samples in rows: .npy, .npz, Zarr, HDF5, Parquet, CSV/TSV or IDX."
    ),
]
Variable = Annotated[str | None, _option("The array to read from a container.", "NAME")]
Labels = Annotated[str | None, _option("Known classes: a column or a file.", "WHERE")]
Classes = Annotated[str | None, _option("Keep only these classes of --labels.", "A,B")]
Limit = Annotated[int | None, _option("Keep only the first N samples.", "N")]
Scale = Annotated[bool, _option("Give each column unit variance.", None, "--scale")]
Transpose = Annotated[bool, _option("The samples are the file's columns.", None, "--transpose")]
Index = Annotated[str | None, _option("The column that names the file's rows.", "NAME")]
Columns = Annotated[list[str] | None, _option("Use only these columns; * is a wildcard.", "A,B*")]
Drop = Annotated[list[str] | None, _option("Leave out these columns; * is a wildcard.", "A,B*")]
Transform = Annotated[str | None, _option("log, log-returns or unit-rows (cosine).", "NAME")]
Missing = Annotated[
    str | None, _option("drop-rows, drop-columns or mean. [default: refuse them]", "HOW")
]

Gamma = Annotated[float | None, _option("The rbf kernel is exp(-gamma |x - y|^2).")]
Degree = Annotated[int | None, _option("Of the polynomial kernel. [default: 3]")]
Coef0 = Annotated[float | None, _option("Of the polynomial kernel. [default: 1]")]
Neighbors = Annotated[int | None, _option("Of the knn graph, self included. [default: 10]")]
KeepKernel = Annotated[float | None, _option("Compute only this share of the kernel.", "SHARE")]
KeepData = Annotated[float | None, _option("Use only this share of the data's entries.", "SHARE")]
Mask = Annotated[str | None, _option("tiles or bernoulli. [default: tiles]", "NAME")]
Seed = Annotated[int | None, _option("For masks and starting points. [default: 0]")]
Dtype = Annotated[str | None, _option("float32 or float64. [default: float32 if safe]", "TYPE")]
Form = Annotated[
    str | None, _option("Overrule the plan: factored, resident, on-disk or recomputed.", "NAME")
]
Tol = Annotated[float | None, _option("Bound on the eigenvectors' relative residuals.")]

Memory = Annotated[str | None, _option("Cap on each process's peak, such as 2GB.", "SIZE")]
Scheduler = Annotated[
    str, _option("threads, a number of local workers, an address or a scheduler file.", "WHERE")
]
Out = Annotated[str | None, _option("Store the result (.zarr), or its labels (.csv).", "FILE")]
Overwrite = Annotated[bool, _option("Replace an earlier result at --out.", None, "--overwrite")]
Plot = Annotated[str | None, _option("Draw the result (.png, .pdf or .svg).", "FILE")]
Json = Annotated[bool, _option("Print JSON instead of sentences.", None, "--json")]
DryRun = Annotated[bool, _option("Print the plan, and stop.", None, "--dry-run")]


def _table_options(
    *,
    variable: Variable = None,
    labels: Labels = None,
    classes: Classes = None,
    limit: Limit = None,
    transpose: Transpose = False,
    index: Index = None,
    columns: Columns = None,
    drop: Drop = None,
    transform: Transform = None,
    missing: Missing = None,
    scale: Scale = False,
) -> None:
    """The options of `open_samples`, as Typer reads them."""


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Declare the options of `open_samples`, which ``command`` receives as ``**table``."""
    signature = inspect.signature(command)
    data, *own, _ = signature.parameters.values()
    shared = inspect.signature(_table_options).parameters.values()
    named = [option.replace(kind=option.KEYWORD_ONLY) for option in own]
    command.__signature__ = signature.replace(parameters=[data, *shared, *named])  # type: ignore[attr-defined]
    return command


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's ``locals()``, with its table options among the rest."""
    options = arguments | arguments["table"]
    del options["table"]
    return options
