"""Options that several commands share. One that is left out takes the library's default."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

from typer import Argument, Option

type Command = Callable[..., None]


def _option(text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, show_default=False)


# Paths are strings, since pathlib would turn s3://bucket into s3:/bucket.
Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="Samples in rows: CSV, TSV, Excel, Parquet, .npy, .npz, Zarr, HDF5, AnnData, Matrix "
        "Market or IDX.",
    ),
]
Variable = Annotated[str | None, _option("The array or sheet, if there are several.", "NAME")]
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
Out = Annotated[str | None, _option("Store the result (.zarr), or its table (.csv).", "FILE")]
Store = Annotated[str | None, _option("Store the result (.zarr).", "FILE")]
Overwrite = Annotated[bool, _option("Replace an earlier result at --out.", None, "--overwrite")]
Plot = Annotated[str | None, _option("Draw the result (.png, .pdf or .svg).", "FILE")]
Json = Annotated[bool, _option("Print JSON instead of sentences.", None, "--json")]
DryRun = Annotated[bool, _option("Print the plan, and stop.", None, "--dry-run")]


def table(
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
    """The options of `open_samples`."""


def kernel(
    gamma: Gamma = None,
    degree: Degree = None,
    coef0: Coef0 = None,
    neighbors: Neighbors = None,
    keep_kernel: KeepKernel = None,
    keep_data: KeepData = None,
    mask: Mask = None,
    seed: Seed = None,
    dtype: Dtype = None,
) -> None:
    """The options of `kernel_matrix`."""


def running(
    memory: Memory = None,
    scheduler: Scheduler = "threads",
    out: Out = None,
    overwrite: Overwrite = False,
    plot: Plot = None,
    as_json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """The options of `run_method`."""


def sharing(*groups: Command, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Declare the parameters of ``groups`` too. The command receives them as ``**shared``.

    Where the command has a parameter of the same name, its own wording is kept.
    """

    def declare(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        shared = [
            option.replace(kind=option.KEYWORD_ONLY)
            for group in groups
            for name, option in inspect.signature(group).parameters.items()
            if name not in signature.parameters and name not in without
        ]
        command.__signature__ = signature.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
        return command

    return declare


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's ``locals()``, with its shared options among the rest."""
    options = arguments | arguments["shared"]
    del options["shared"]
    return options
