"""From workflow files to jobs. Everything that can be refused is refused here, before any work."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from rmtdist.errors import InputError
from rmtdist.results.provenance import json_safe
from rmtdist.results.replacing import check_folder
from rmtdist.runtime.memory import Memory
from rmtdist.storage import Location, address, is_url
from rmtdist.sweeps.identity import ChangedInputError
from rmtdist.sweeps.running import memory_in_bytes
from rmtdist.sweeps.workflow.cells import find_cell
from rmtdist.sweeps.workflow.inputs import digest, find_input, fingerprint, seen_from, stamp
from rmtdist.sweeps.workflow.job import Job, Setting, WorkflowRun
from rmtdist.sweeps.workflow.method_job import MethodJob, check_method
from rmtdist.sweeps.workflow.overrides import Document, nested, overridden
from rmtdist.sweeps.workflow.sweep_job import SweepJob, check_sweep
from rmtdist.sweeps.workflow.tables import MethodWorkflow, SweepWorkflow, kind_of

File = str | os.PathLike[str]

_FINGERPRINT = "{fingerprint}"
_LARGEST_FILE = 10_000_000


def run_workflow(
    path: File,
    *,
    quick: bool = False,
    overrides: Mapping[str, Any] | None = None,
    memory: Memory = None,
) -> WorkflowRun:
    """Compute what the workflow's store lacks, and draw its figures, as ``rmtdist run`` does.

    ``quick`` applies the file's ``[quick]`` table, and ``overrides`` are those of ``--set``.
    """
    (job,) = load_workflows([path], quick=quick, overrides=overrides, memory=memory)
    with job.own_workers():
        result = job.compute()
    return WorkflowRun(result, job.setting.store, job.draw(result), job.left)


def load_workflows(
    paths: Sequence[File],
    *,
    quick: bool = False,
    overrides: Mapping[str, Any] | None = None,
    memory: Memory = None,
) -> list[Job]:
    """Check every workflow, with its inputs and its store, and write nothing."""
    memory_in_bytes(memory)
    jobs: list[Job] = []
    writers: dict[str, File] = {}
    for path in {os.path.realpath(path): path for path in paths}.values():
        with _blaming(f"{path}"):
            if is_url(path):
                raise InputError("A workflow must be a local file. Download it first.")
            job = _load(
                Path(os.path.expanduser(path)).absolute(), quick, dict(overrides or {}), memory
            )
            for target in (job.setting.store, *(figure.path for figure in job.figures)):
                place = os.path.realpath(target) if isinstance(target, Path) else str(target)
                if (other := writers.setdefault(place, path)) is not path:
                    raise InputError(f"{other} writes {target} too. Give each its own store.")
            if jobs and isinstance(job, MethodJob):
                job.plan()  # it opens the data, so that a bad file is not met after hours of work
        jobs.append(job)
    return jobs


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        advice = f" With {_FINGERPRINT} in its name, each version of the inputs gets a store."
        raise InputError(
            f"{place}: {error}{advice * isinstance(error, ChangedInputError)}"
        ) from error.__cause__


def _load(file: Path, quick: bool, overrides: dict[str, Any], memory: Memory) -> Job:
    text, full = _read(file)
    small = _quick_size(full)
    document = small if quick else full
    given: Document = {}
    for key, value in overrides.items():
        change = nested(document, key, value)
        document, given = overridden(document, change), overridden(given, change)
    workflow = kind_of(document).of(document)

    def folder(is_given: bool) -> Path:
        return Path.cwd() if is_given else file.parent

    cell = None
    if isinstance(workflow, SweepWorkflow):
        cell = find_cell(workflow.cell, folder("cell" in given))
    _check(workflow, cell)
    # The other size may rely on settings that this run does not have.
    if "quick" in full and not overrides:
        with _blaming("At full size" if quick else "With [quick]"):
            other = kind_of(full if quick else small).of(full if quick else small)
            if isinstance(other, SweepWorkflow) and other.cell != document.get("cell"):
                _check(other, find_cell(other.cell, file.parent))
            else:
                _check(other, cell)

    paths = {
        name: find_input(name, entry, folder(name in given.get("inputs", {})))
        for name, entry in workflow.files().items()
    }
    stamps = {name: stamp(path) for name, path in paths.items()}
    fingerprints = {name: fingerprint(path) for name, path in paths.items()}
    store = _store(workflow.store, folder("store" in given), paths, fingerprints)
    inputs = {name: address(path) for name, path in paths.items()}
    record = {"file": file, "text": text, "quick": quick, "overrides": overrides}
    provenance = json_safe(record | {"inputs": inputs, "fingerprints": fingerprints})
    setting = Setting(
        file,
        store,
        inputs,
        fingerprints,
        stamps,
        [*workflow.formats],
        memory,
        provenance,
        workflow.cluster,
    )
    if isinstance(workflow, SweepWorkflow):
        return SweepJob(workflow, setting, cell)
    return MethodJob(workflow, setting)


def _check(workflow: SweepWorkflow | MethodWorkflow, cell: Any) -> None:
    workflow.files()
    if isinstance(workflow, SweepWorkflow):
        check_sweep(workflow, cell)
    else:
        check_method(workflow)


def _read(file: Path) -> tuple[str, Document]:
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise InputError("This is too large to be a workflow. Give the .toml file.")
        text = file.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read it ({error.strerror}). Give a workflow file.") from None
    except UnicodeDecodeError:
        raise InputError("This is not UTF-8 text. Save the workflow as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"This is not valid TOML: {error}. Mend that line.") from None


def _quick_size(full: Document) -> Document:
    changes, store = full.get("quick", {}), full.get("store")
    if not isinstance(changes, dict) or not isinstance(store, str):
        return full  # the check of its keys says what is wrong
    if changes.get("store") == store:
        raise InputError("A quick run needs its own store. Take store out of [quick].")
    stem, suffix = os.path.splitext(store.rstrip("/"))
    return overridden(full, {"store": f"{stem}-quick{suffix}"} | changes)


def _store(
    name: str, folder: Path, inputs: dict[str, Location], fingerprints: dict[str, str]
) -> Location:
    if _FINGERPRINT in name and not inputs:
        raise InputError(f"store has {_FINGERPRINT}, and there are no [inputs]. Take it out.")
    filled = name.replace(_FINGERPRINT, digest(fingerprints)[:12])
    store = seen_from(folder, filled)
    if "{" in filled or store.suffix.lower() != ".zarr":
        raise InputError(
            f"store must be a path or a URL that ends in .zarr, whose only placeholder is "
            f"{_FINGERPRINT}; got {name!r}."
        )
    first_missing = store
    if isinstance(store, Path):
        store = Path(os.path.realpath(store.parent), store.name)
        first_missing = next(at for at in (store, *store.parents) if os.path.lexists(at.parent))
    for key, path in inputs.items():
        if type(path) is type(store) and store.is_relative_to(cast(Any, path.resolve())):
            raise InputError(f"The store lies in the input {key!r}, and would change it. Move it.")
    check_folder(first_missing)
    return store
