"""Changing a workflow as it is read: its quick size, and the settings of one run."""

import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from rmtdist.checks import suggestion
from rmtdist.errors import InputError
from rmtdist.results.provenance import json_safe
from rmtdist.sweeps.study import check_grid
from rmtdist.sweeps.workflow.tables import kind_of

Document = dict[str, Any]

_PARAMETER_TABLES = ("grid", "fixed", "inputs", "options")
_NEARLY_TOML = r"(?i)true|false|[-+(.]*\d[-+\d.,;:e )]*"


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """``KEY=VALUE`` texts as overrides. A value is TOML, or else plain text."""
    overrides = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not key or not equals:
            raise InputError(f"--set needs KEY=VALUE, such as repeats=5; got {setting!r}.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError as error:
            if text.startswith(("[", "{")):
                raise InputError(
                    f"--set {setting} is not valid TOML ({error}). Quote the strings in a list, "
                    "and the whole setting against the shell."
                ) from None
            overrides[key] = text
    return overrides


def nested(document: Document, key: str, value: Any) -> Document:
    """One setting as tables. A bare name is looked up among the document's parameters."""
    path = key.split(".")
    homes = {
        name: table
        for table in _PARAMETER_TABLES
        if isinstance(document.get(table), dict)
        for name in document[table]
    }
    keys = kind_of(document).model_fields.keys() - {"quick"}
    if path[0] in homes and (path[0] not in keys or len(path) == 1):
        if path[0] in keys:
            raise InputError(
                f"{key!r} is a key of the workflow and also a parameter. Write "
                f"{homes[key]}.{key} for the parameter, or change the other in the file."
            )
        path.insert(0, homes[path[0]])
    elif path[0] not in keys:
        table = "options" if "method" in document else "fixed"
        raise InputError(
            f"Cannot set {key!r}. {suggestion(path[0], sorted({*keys, *homes}))} "
            f"To add a parameter, write {table}.{key}."
        )
    if isinstance(value, str):
        _refuse_mistyped(key, value, reduce(_entry, path, document))
    elif isinstance(value, range) and path[0] == "grid":
        check_grid({path[-1]: len(value[: sys.maxsize])})
    value = json_safe(value, text=str) if path[0] != "fixed" else value
    if path[:-1] == ["grid"] and not isinstance(value, list | dict):
        value = [value]
    return reduce(lambda inner, name: {name: inner}, reversed(path), value)


def _entry(table: Any, name: str) -> Any:
    return table.get(name) if isinstance(table, dict) else None


def _refuse_mistyped(key: str, text: str, old: Any) -> None:
    """What is not TOML passes for text, and the text "False" would count as true."""
    sample = old[0] if isinstance(old, list) and old else old
    if isinstance(sample, int | float | dict) and re.fullmatch(_NEARLY_TOML, text):
        raise InputError(
            f"{key} would become the text {text!r}. Write a list as [10, 20], a fraction as 0.5, "
            "and a boolean as true or false."
        )


def overridden(document: Document, changes: Mapping[str, Any]) -> Document:
    """``document`` with ``changes`` merged in. A parameter moves to the table that sets it."""
    document, changes = dict(document), dict(changes)
    for table, other in (("grid", "fixed"), ("fixed", "grid")):
        if isinstance(changes.get(table), dict) and isinstance(document.get(other), dict):
            document[other] = {k: v for k, v in document[other].items() if k not in changes[table]}
    if isinstance(changes.get("figure"), dict) and isinstance(document.get("figure"), list):
        changes["figure"] = _figures(document["figure"], changes["figure"])
    return _merged(document, changes)


def _figures(figures: list[Any], changes: Document) -> list[Any]:
    names = [figure.get("name", "") if isinstance(figure, dict) else "" for figure in figures]
    if names == [""]:
        return [_merged(figures[0], changes)]
    for name in changes:
        if name not in names:
            raise InputError(
                f"No figure is named {name!r}. {suggestion(name, filter(None, names))}"
            )
    return [
        _merged(old, changes.get(str(name), {})) for old, name in zip(figures, names, strict=True)
    ]


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    if "count" in old and {"linear", "log"} & new.keys():  # a range has one spacing
        old = {key: value for key, value in old.items() if key not in ("linear", "log")}
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
