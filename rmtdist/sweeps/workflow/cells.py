"""Finding the function that a workflow names, in a form that worker processes can receive."""

import hashlib
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType

import cloudpickle

from rmtdist.checks import suggestion
from rmtdist.errors import InputError
from rmtdist.sweeps.study import Cell


def find_cell(reference: str, folder: Path) -> Cell:
    """The function at ``module:function`` or ``file.py:function``, looking in ``folder`` first."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"cell must be module:function or file.py:function; got {reference!r}.")
    file = folder / os.path.expanduser(where if where.endswith(".py") else f"{where}.py")
    if where.endswith(".py") and not file.is_file():
        others = (other.name for other in file.parent.glob("*.py"))
        raise InputError(f"The cell's file {file} does not exist. {suggestion(file.name, others)}")
    try:
        module = _run_file(file.resolve()) if file.is_file() else import_module(where)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {at.lineno}" for at in frames if Path(at.filename) == file.resolve()]
        raise InputError(
            f"Could not load {where}{lines[-1] if lines else ''}: "
            f"{type(error).__name__}: {error}. Mend it, or correct the cell's name."
        ) from error
    if not hasattr(module, name):
        functions = [key for key, item in vars(module).items() if callable(item)]
        raise InputError(f"{where} has no function {name!r}. {suggestion(name, functions)}")
    return getattr(module, name)


def _run_file(file: Path) -> ModuleType:
    """Run a user's file as a module that is pickled by value, since no worker can import it."""
    module = ModuleType(f"{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    known = set(sys.modules)
    sys.path.insert(0, str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(file.parent))
        # Once forgotten, its neighbours travel by value too, and another folder may reuse a name.
        for name in sys.modules.keys() - known:
            if _is_neighbour(name, file.parent):
                del sys.modules[name]
    cloudpickle.register_pickle_by_value(module)
    return module


def _is_neighbour(name: str, folder: Path) -> bool:
    top = name.partition(".")[0]
    source = Path(getattr(sys.modules[name], "__file__", None) or "")
    own = source == folder / f"{top}.py" or source.is_relative_to(folder / top)
    return own and top != "rmtdist"
