"""What every method's command does around the method: check, run, store, draw and print."""

import json
import shutil
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rmtdist.cli.tables import result_table
from rmtdist.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_MOST_LISTED = 10


def run_method(
    method: Callable[..., xr.Dataset],
    planner: Callable[..., Any] | None,
    /,
    *,
    has_labels: bool,
    scheduler: str,
    out: str | None,
    overwrite: bool,
    plot: str | None,
    as_json: bool,
    dry_run: bool = False,
    **options: Any,
) -> None:
    """Call ``method`` with the ``options`` that were given."""
    from rmtdist import figures
    from rmtdist.data.limits import reading_within
    from rmtdist.results import check_destination, save_results
    from rmtdist.runtime.scheduler import using_scheduler
    from rmtdist.storage import locate

    if out:
        check_destination(out, overwrite=overwrite)
        if locate(out).suffix.lower() == ".csv" and not has_labels:
            raise InputError(f"This command gives no labels to write to {out}. Use a .zarr name.")
    if plot:
        figures.check_figure_path(plot)
    given = {name: value for name, value in options.items() if value is not None}
    with using_scheduler(scheduler), reading_within(given.get("memory")):
        if planner and dry_run:
            plans = planner(**given)
            return _print_plans(plans if isinstance(plans, list) else [plans], as_json=as_json)
        result = method(**given)
    # Printed first, so that a full disk does not cost the answer too.
    print(_as_json(result) if as_json else _as_text(result), flush=True)
    if out:
        save_results(result, out, overwrite=overwrite)
    if plot:
        figures.plot(result, plot)
    return None


def _print_plans(plans: list[Any], *, as_json: bool) -> None:
    if not as_json:
        print("\n\nIf that finds no separate groups:\n".join(map(str, plans)))
        return
    fields = "matrix", "form", "reason", "memory", "disk", "seconds"
    print(json.dumps([{name: getattr(plan, name) for name in fields} for plan in plans]))


def _as_text(result: xr.Dataset) -> str:
    lines = [result.attrs["summary"]]
    if set_aside := result.attrs.get("set_aside"):
        lines.append(
            f"Set aside: {_listed([f'{name} ({why})' for name, why in set_aside.items()])}"
        )
    if not (table := result_table(result)) and "eigenvalue" in result:
        values = [f"{value:.4g}" for value in result.eigenvalue.values]
        lines.append(f"Eigenvalues: {_listed(values)}")
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    text = "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in lines)
    return f"{text}\n\n{table}" if table else text


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _as_json(result: xr.Dataset) -> str:
    """The attributes, and every variable but the large matrices. A missing value is null."""
    from rmtdist.results.provenance import json_safe

    large = [name for name, each in result.items() if each.ndim > 1 and "cluster" not in each.dims]
    result = result.drop_vars(large)
    used = {dimension for variable in result.values() for dimension in variable.dims}
    variables = {
        name: variable.values.astype(object)
        for name, variable in result.variables.items()
        if used.issuperset(variable.dims)
    }
    for name, values in variables.items():
        values[result[name].isnull().values] = None
    return json.dumps(json_safe(result.attrs | variables))
