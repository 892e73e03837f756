"""A workflow that runs one method on a file."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import xarray as xr

from rmtdist.checks import suggestion
from rmtdist.errors import InputError
from rmtdist.figures.files import figure_files
from rmtdist.results import open_results, save_results
from rmtdist.results.provenance import json_safe
from rmtdist.results.store import stored_attributes
from rmtdist.results.uploading import whole_copy
from rmtdist.runtime.plan import Plan
from rmtdist.storage import is_taken, is_url
from rmtdist.sweeps.identity import changed, refusal
from rmtdist.sweeps.workflow.job import Job, Setting
from rmtdist.sweeps.workflow.tables import MethodWorkflow


class _Method(NamedTuple):
    module: str
    """It holds the method and ``plan_<method>``."""
    passes_options_to: str | None = None


_METHODS = {
    "spectrum": _Method("rmtdist.methods.spectrum", "rmtdist.operators:kernel_matrix"),
    "cluster": _Method("rmtdist.methods.clustering", "rmtdist.operators:kernel_matrix"),
    "communities": _Method("rmtdist.methods.communities"),
    "covariance": _Method("rmtdist.methods.covariance"),
    "forecast": _Method("rmtdist.methods.forecast"),
}


def check_method(workflow: MethodWorkflow) -> tuple[Callable[..., xr.Dataset], Callable[..., Any]]:
    """Refuse inputs and options that the method does not take. Returns it and its planner."""
    name = workflow.method
    if name not in _METHODS:
        raise InputError(f"Unknown method {name!r}. {suggestion(name, _METHODS)}")
    module, other = _METHODS[name]
    method = resolve_name(f"{module}:{name}")
    own = list(inspect.signature(method).parameters.values())[1:]
    passed = list(inspect.signature(resolve_name(other)).parameters.values())[1:] if other else []
    known = [item.name for item in (*own, *passed) if item.kind is not item.VAR_KEYWORD]
    if "data" not in workflow.inputs:
        raise InputError(f'{name} needs a file. Add data = "PATH" under [inputs].')
    given = [*(key for key in workflow.inputs if key != "data"), *workflow.options]
    for key in given:
        if key not in known:
            raise InputError(f"{name} has no option {key!r}. {suggestion(key, known)}")
        if given.count(key) > 1:
            raise InputError(f"{key!r} is in both inputs and options. Keep one.")
    for item in own:
        if item.default is item.empty and item.name in known and item.name not in given:
            raise InputError(f"{name} needs {item.name}. Add it under [options].")
    labels = workflow.options.get("labels")
    if isinstance(labels, str) and (is_url(labels) or os.path.isfile(os.path.expanduser(labels))):
        raise InputError("A file of labels belongs under [inputs], where its changes are noticed.")
    return method, resolve_name(f"{module}:plan_{name}")


class MethodJob(Job):
    def __init__(self, workflow: MethodWorkflow, setting: Setting) -> None:
        self.setting = setting
        self._method, self._planner = check_method(workflow)
        self.figures = figure_files(setting.store, [], setting.formats)
        budget = {} if setting.memory is None else {"memory": setting.memory}
        self._keywords = workflow.options | setting.inputs | budget
        self._data = self._keywords.pop("data")
        options = {key: value for key, value in workflow.options.items() if key != "memory"}
        self._record = setting.provenance | {"options": json_safe(options)}
        self.left = int(not is_taken(whole_copy(setting.store)))
        if not self.left:
            self._check_store(workflow.method)

    def _check_store(self, method: str) -> None:
        store, new = self.setting.store, self._record
        attributes = stored_attributes(whole_copy(store)) or {}
        if attributes.get("kind") != method or "workflow" not in attributes:
            raise InputError(
                f"{store} exists and is not the result of a {method} workflow, so it is never "
                "replaced. Choose another store."
            )
        old = attributes["workflow"]
        differences = [
            *changed("input", old["fingerprints"], new["fingerprints"]),
            *changed("option", old["options"], new["options"]),
        ]
        if differences:
            raise refusal(store, "result", differences)

    def plan(self) -> list[Plan]:
        plans = self._planner(self._data, **self._keywords) if self.left else []
        return plans if isinstance(plans, list) else [plans]

    def compute(self) -> xr.Dataset:
        if not self.left:
            return open_results(self.setting.store)
        result = self._method(self._data, **self._keywords).assign_attrs(workflow=self._record)
        self.setting.require_same_inputs("Nothing was stored. Run again.")
        if isinstance(self.setting.store, Path):
            self.setting.store.parent.mkdir(parents=True, exist_ok=True)
        save_results(result, self.setting.store)
        return result
