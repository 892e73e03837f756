"""Values and functions as JSON that changes when they do, and not from process to process."""

import ast
import dataclasses
import dis
import functools
import hashlib
import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from rmtdist.redaction import identifying
from rmtdist.results.provenance import json_safe

_LONGEST_LISTED = 100
_LONGEST_EXPANDED_RANGE = 10_000_000
_SCALARS = bool | int | float | str | np.number
_names_a_secret = re.compile(
    r"(?i)(?:.*_)?(?:token|secret|password|passwd|credentials?|(?:api|access|secret)_?key(?:_id)?)"
).fullmatch


def describe_value(value: Any) -> Any:
    """A value as JSON if it is small and plain, and otherwise a digest of all of it."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str | os.PathLike):
        return json_safe(value, text=identifying)
    if isinstance(value, Mapping):
        return {identifying(str(key)): describe_value(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(describe_value, value), key=repr)
    if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufcU":
        if value.size > _LONGEST_LISTED or value.dtype.kind == "c":
            content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return f"{value.dtype} array {value.shape} {_digest(content.data)}"
        return describe_value(value.tolist())
    if isinstance(value, range) and value[_LONGEST_EXPANDED_RANGE:]:
        return repr(value)
    if isinstance(value, list | tuple | range):
        items = [describe_value(item) for item in value]
        if len(items) > _LONGEST_LISTED:
            return f"{len(items)} items {_digest(json.dumps(items).encode())}"
        return items
    if inspect.isfunction(value) or isinstance(value, functools.partial):
        found = describe_function(value)
        code = json.dumps([found["source"] or found["bytecode"], found["bound"]], sort_keys=True)
        return f"function {found['name']} {_digest(code.encode())}"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {type(value).__name__: describe_value(fields)}
    return f"{type(value).__name__} {tokenize(value)}"


def _digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def describe_function(function: Any) -> dict[str, Any]:
    bound: dict[str, Any] = {}
    while isinstance(function := inspect.unwrap(function), functools.partial):
        leading = {f"argument {at}": value for at, value in enumerate(function.args)}
        bound = leading | function.keywords | bound
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    if not inspect.isfunction(function):  # a method, or an object that can be called
        owner = getattr(function, "__self__", function)
        bound |= _constants(getattr(owner, "__dict__", {}))
        function = getattr(function, "__func__", type(function).__call__)
    code = getattr(function, "__code__", None)
    if code is None:
        return {"name": name, "source": None, "bytecode": None, "bound": describe_value(bound)}
    # Functions from one factory share their code, and differ only in what they close over.
    assigned = {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_DEREF"}
    for variable, held in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet set
            bound |= {} if variable in assigned else _constants({variable: held.cell_contents})
    positional, given = code.co_varnames[: code.co_argcount], function.__defaults__ or ()
    defaults = dict(zip(positional[::-1], given[::-1], strict=False))
    bound = _constants(defaults | (function.__kwdefaults__ or {})) | bound
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {
        "name": name,
        "source": _source(code),
        "bytecode": f"{version} {_digest(repr(_operations(code)).encode())}",
        "bound": describe_value(bound),
    }


def describe_globals(function: Any) -> dict[str, Any]:
    """The constants and functions of its own file or notebook that a function reaches by name."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    function = getattr(function, "__func__", function)
    # What rmtdist's own cells call is told by its version.
    if not inspect.isfunction(function) or str(function.__module__).startswith("rmtdist."):
        return {}
    scope, waiting = function.__globals__, [function]
    found: dict[str, Any] = {}
    assigned: set[str] = set()
    while waiting:
        for step in _instructions(waiting.pop().__code__):
            name = step.argval
            if step.opname == "STORE_GLOBAL":
                assigned.add(name)
            if step.opname != "LOAD_GLOBAL" or name in found or name.startswith("__"):
                continue
            value: Any = scope.get(name)
            helper = inspect.getattr_static(value, "__wrapped__", value)
            if inspect.isfunction(helper) and helper.__globals__ is scope:
                waiting.append(helper)
                found[name] = describe_value(helper)
            elif _is_constant(value) and not (isinstance(value, str) and _names_a_secret(name)):
                found[name] = _without_text(value)
    return {name: value for name, value in found.items() if name not in assigned}


def _is_constant(value: Any) -> bool:
    """Lists and dicts are not: cells keep caches and logs in them."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, _SCALARS) or (
        type(value) is np.ndarray and value.dtype.kind in "biufc"
    )


def _without_text(value: Any) -> Any:
    """A global string may be a password, so only its digest is stored."""
    if isinstance(value, tuple):
        return describe_value([_without_text(item) for item in value])
    described = describe_value(value)
    return f"text {_digest(ascii(described).encode())}" if isinstance(value, str) else described


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _constants(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if isinstance(value, _SCALARS)}


def _operations(code: CodeType) -> list[Any]:
    """What compiled code does, without its line numbers or its docstring."""

    def plain(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _operations(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    steps = [(op.opname, plain(op.argval)) for op in dis.get_instructions(code)]
    return [code.co_varnames, *steps]


def _source(code: CodeType) -> str | None:
    """The function's syntax tree as text, or None if the source is not surely that of ``code``."""
    try:
        lines, _ = inspect.findsource(code)
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("".join(lines))
            # A file may have been edited since it was imported. A notebook's cells cannot be.
            if os.path.exists(code.co_filename):
                fresh = compile(tree, code.co_filename, "exec", dont_inherit=True)
                if _operations(code) not in map(_operations, _named(fresh, code.co_name)):
                    return None
    except OSError, SyntaxError, ValueError:
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
        == code.co_firstlineno
    ]
    if len(found) != 1:
        return None
    for node in ast.walk(found[0]):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    for node in ast.walk(found[0]):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = identifying(node.value)
    return ast.unparse(found[0])


def _named(code: CodeType, name: str) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if constant.co_name == name:
                yield constant
            yield from _named(constant, name)
