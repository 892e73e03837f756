"""The commands that run workflows, and that look at stored results."""

import json
import os
import sys
import textwrap
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from rmtdist.cli import options as o
from rmtdist.errors import InputError, RmtdistError

if TYPE_CHECKING:
    from rmtdist.sweeps.workflow import Job

Store = Annotated[str, Argument(metavar="STORE", help="The .zarr folder or URL of a result.")]
Report = dict[str, Any]

_FAILURES_SHOWN = 5


def run(
    workflows: Annotated[list[str], Argument(metavar="WORKFLOW.toml...", help="Run in order.")],
    quick: Annotated[bool, Option("--quick", help="Use the [quick] size, and its store.")] = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a key or parameter. May be repeated."),
    ] = None,
    memory: o.Memory = None,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="WHERE",
            help="threads, a number of local workers, an address or a scheduler file. "
            "[default: the workflow's cluster, else threads]",
        ),
    ] = None,
    as_json: o.Json = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count and cost the cells, and stop.")
    ] = False,
) -> None:
    """Compute what each workflow's store lacks, and draw its figures."""
    from rmtdist.runtime.scheduler import using_scheduler
    from rmtdist.sweeps.workflow import load_workflows, parse_settings

    reports, worst, stdout = [], 0, sys.stdout
    # What a user's cell prints must not get into the JSON.
    with redirect_stdout(sys.stderr if as_json else stdout):
        overrides = parse_settings(settings or [])
        jobs = load_workflows(workflows, quick=quick, overrides=overrides, memory=memory)
        with using_scheduler(scheduler or "threads"):
            for job in jobs:
                report: Report = {
                    "workflow": str(job.setting.file),
                    "store": str(job.setting.store),
                }
                print(f"{job.setting.file.name} -> {_near(job.setting.store)}", flush=True)
                try:
                    with nullcontext() if dry_run or scheduler else job.own_workers():
                        (_plan if dry_run else _run)(job, report)
                except RmtdistError as error:  # it must not cost the night's other workflows
                    report["error"] = str(error)
                    worst = max(worst, 2 if isinstance(error, InputError) else 1)
                    print(f"Error: {job.setting.file.name}: {error}", file=sys.stderr)
                worst = max(worst, int(bool(report.get("failed") or report.get("failures"))))
                reports.append(report)
    if as_json:
        print(json.dumps(reports))
    raise Exit(worst)


def _run(job: Job, report: Report) -> None:
    from rmtdist.sweeps import FAILED, FailedCellsWarning

    try:
        with warnings.catch_warnings(action="ignore", category=FailedCellsWarning):
            result = job.compute()
    except KeyboardInterrupt as stop:
        _say(str(stop))
        raise
    report["computed"] = job.left
    if result.attrs["kind"] == "sweep":
        failed = result["status"].values == FAILED
        failures = Counter(result["failure"].values[failed] if failed.any() else [])
        count, cells = failures.total(), failed.size
        report |= {"cells": cells, "failed": count, "failures": dict(failures.most_common())}
        _say(
            f"{_cells(cells)}: {job.left - count:,} computed, {cells - job.left:,} already "
            f"stored, {count:,} failed."
        )
        _say(_failures(report["failures"]))
    else:
        report["summary"] = result.attrs["summary"]
        _say("" if job.left else "Already stored, and nothing has changed.")
        _say(textwrap.fill(report["summary"], 98))
    report["figures"] = [str(path) for path in job.draw(result)]
    for path in report["figures"]:
        _say(f"Drew {_near(path)}")


def _plan(job: Job, report: Report) -> None:
    plan = job.plan()
    if isinstance(plan, list):
        report |= {"left": job.left, "plans": [str(each) for each in plan]}
        _say("\n\nIf that finds no separate groups:\n".join(report["plans"]) or "Already stored.")
        return
    fields = "cells", "left", "threads", "seconds_per_cell", "seconds", "failures"
    report |= {name: getattr(plan, name) for name in fields}
    _say(f"{_cells(plan.cells)}, of which {plan.left:,} left to compute.")
    if plan.left:
        source = f"timing {_cells(plan.sampled)}" if plan.sampled else "the stored cells"
        threads = f"{plan.threads} thread{'s' * (plan.threads != 1)}"
        _say(f"About {_duration(plan.seconds)} on {threads}, going by {source}.")
    for failure in plan.failures[:_FAILURES_SHOWN]:
        _say(f"A cell that was tried failed: {failure}")


def status(store: Store, as_json: o.Json = False) -> None:
    """Say how far a sweep has come and why cells failed, or what another result holds."""
    from rmtdist.results.store import is_sweep_store, open_results, stored_attributes
    from rmtdist.results.sweep_reading import sweep_status
    from rmtdist.storage import locate

    path = locate(store)
    if stored_attributes(path) is None or not is_sweep_store(path):
        attrs = open_results(store).attrs
        heading = f"A {attrs['kind']} result, made {attrs['created']}."
        text = f"{heading}\n{textwrap.fill(attrs.get('summary', ''), 100)}".strip()
        print(json.dumps(attrs) if as_json else text)
        return
    found = sweep_status(store)
    if as_json:
        fields = {name: value for name, value in vars(found).items() if name != "attrs"}
        print(json.dumps(found.attrs | fields | {"cells": found.cells}))
        return
    shape = " x ".join(f"{size:,} {name}" for name, size in found.sizes.items())
    print(f"A sweep of {found.attrs['parameters']['cell']} over {shape or 'no cells yet'}.")
    print(
        f"{_cells(found.cells)}: {found.done:,} done, {found.failed:,} failed, "
        f"{found.missing:,} missing.{' A run is writing to it now.' * bool(found.running)}"
    )
    if (left := found.failed + found.missing) and found.seconds_per_cell:
        print(f"The rest would take one thread about {_duration(left * found.seconds_per_cell)}.")
    _say(_failures(found.failures))


def plot(
    store: Store,
    target: Annotated[
        str | None,
        Option(
            "--out",
            "--plot",
            metavar="FILE",
            help="A .png, .pdf or .svg file. Several figures get their names added to it. "
            "[default: a .png beside the store]",
        ),
    ] = None,
    figure: Annotated[
        str | None, Option(metavar="NAME", help="Draw only this figure of a sweep.")
    ] = None,
) -> None:
    """Draw a stored result, a sweep in progress included."""
    from rmtdist.figures import check_figure_path
    from rmtdist.figures.files import FigureFile, figure_files, write_figures
    from rmtdist.figures.sweep_spec import read_specs
    from rmtdist.results import open_results
    from rmtdist.storage import locate

    if target:
        check_figure_path(target)
    result = open_results(store)
    names = [figure] if figure else [s.name for s in read_specs(result.attrs.get("figures", []))]
    if target and len(names) <= 1:
        files = [FigureFile(figure, locate(target))]
    else:
        place = locate(target or store).absolute()
        files = figure_files(place, names, [place.suffix[1:] if target else "png"])
    for path in write_figures(result, files):
        print(f"Drew {_near(path)}")


def _say(text: str) -> None:
    if text:
        print(textwrap.indent(text, "  "), flush=True)


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * (count != 1)}"


def _failures(failures: Mapping[str, int]) -> str:
    lines = [f"{_cells(count)}: {text}" for text, count in failures.items()][:_FAILURES_SHOWN]
    if (more := len(failures) - len(lines)) > 0:
        lines.append(f"and {more:,} other errors, which --json lists.")
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _near(path: object) -> str:
    """A path as short as it can be from the current folder."""
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))
