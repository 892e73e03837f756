"""What makes two runs the same sweep: the cell, the seed, the fixed values and the inputs."""

import ast
import difflib
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from typing import Any

from rmtdist.errors import InputError
from rmtdist.results.provenance import describe, json_safe
from rmtdist.storage import Location
from rmtdist.sweeps.fingerprints import describe_function, describe_globals, describe_value
from rmtdist.sweeps.study import Study

_OWN_ATTRIBUTES = ("cell", "cost", "store_id", "later_versions")
_LONGEST_DIFFERENCE = 30


class ChangedInputError(InputError):
    """A store was made from other inputs, and is the same in all else."""


class Identity:
    """The attributes of a study, and the check that a store holds the same one."""

    def __init__(
        self,
        study: Study,
        path: Location | None,
        inputs: Mapping[str, Any] | None,
        attrs: Mapping[str, Any] | None = None,
        ignore_globals: Collection[str] = (),
    ) -> None:
        self.path, self.extra = path, json_safe(attrs or {})
        cell = describe_function(study.cell)
        ignored = [ignore_globals] if isinstance(ignore_globals, str) else ignore_globals
        read = describe_globals(study.cell)
        cell["globals"] = {name: value for name, value in read.items() if name not in ignored}
        # A path that has a fingerprint may move: its content is what counts.
        fixed = {
            name: value
            for name, value in study.fixed.items()
            if name not in (inputs or {}) or not isinstance(value, str | PathLike)
        }
        parameters = {
            "cell": cell.pop("name"),
            "grid": sorted(study.axes.keys() - {"repeat"}),
            "fixed": describe_value(fixed),
            "seed": study.seed,
            "inputs": describe_value(dict(inputs or {})),
        }
        self.own: dict[str, Any] = describe("sweep", parameters) | {"cell": cell}
        if taken := sorted(self.extra.keys() & {*self.own, *_OWN_ATTRIBUTES}):
            raise InputError(f"A sweep sets the attribute {taken[0]!r} itself. Rename yours.")

    def attributes(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The store's attributes after this run. Raises if the store holds another sweep."""
        if not stored:
            return self.own | self.extra
        if differences := list(self._differences(stored)):
            raise refusal(self.path, "sweep", differences)
        later = stored.get("later_versions", [])
        if self.own["versions"] not in (stored["versions"], *later):
            stored = {**stored, "later_versions": [*later, self.own["versions"]]}
        known = self.own["cell"]["globals"] | stored["cell"].get("globals", {})
        return {**stored, "cell": stored["cell"] | {"globals": known}, **self.extra}

    def _differences(self, stored: Mapping[str, Any]) -> Iterator[str]:
        old, new = stored["parameters"], self.own["parameters"]
        for key, title in (("cell", "function"), ("seed", "seed"), ("grid", "grid's parameters")):
            if old[key] != new[key]:
                yield f"  The {title}: {old[key]!r} in the store, {new[key]!r} now."
        yield from changed("fixed", old["fixed"], new["fixed"])
        yield from changed("input", old["inputs"], new["inputs"])
        old, new = stored["cell"], self.own["cell"]
        yield from changed("bound value", old["bound"], new["bound"])
        shared = old.get("globals", {}).keys() & new["globals"].keys()
        yield from changed("global", *({k: c["globals"][k] for k in shared} for c in (old, new)))
        if old["source"] and new["source"]:
            # Parsed again, because Python's versions print one tree in different ways.
            before, after = (ast.unparse(ast.parse(cell["source"])) for cell in (old, new))
            if before != after:
                lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=1)
                yield "  The function's code (- in the store, + now):"
                shown = [f"    {line}" for line in list(lines)[2:] if not line.startswith("@@")]
                yield from shown[:_LONGEST_DIFFERENCE]
        elif old["bytecode"] != new["bytecode"]:
            yield "  The function's compiled code differs, and there is no source to compare."


def refusal(path: Location | None, kind: str, differences: list[str]) -> InputError:
    of_inputs = all(line.startswith("  The input ") for line in differences)
    advice = "Use another store, or undo the change."
    if any(line.startswith("  The global ") for line in differences):
        advice += " Name a global that does not affect the results in ignore_globals."
    return (ChangedInputError if of_inputs else InputError)(
        f"{path} holds a different {kind}, and was left as it is.\n"
        + "\n".join(differences)
        + f"\n{advice}"
    )


def changed(title: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if name not in old or name not in new or not _same(old[name], new[name]):
            before, after = (repr(side[name]) if name in side else "absent" for side in (old, new))
            yield f"  The {title} {name}: {before} in the store, {after} now."


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new, strict=True))
    if isinstance(old, dict) and isinstance(new, dict):
        return not any(changed("", old, new))
    return old == new and isinstance(old, bool) == isinstance(new, bool)
