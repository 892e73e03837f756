import inspect

import pytest
from scipy import sparse

import rmtdist as rd
from rmtdist.cli import options
from rmtdist.cli.app import app
from rmtdist.data import limits
from rmtdist.operators.options import KernelOptions

COMMANDS = {each.callback.__name__: each.callback for each in app.registered_commands}


def defaults(*functions):
    each = [inspect.signature(function).parameters for function in functions]
    return {name: option.default for found in each for name, option in found.items()}


@pytest.mark.parametrize("name", ["spectrum", "cluster", "assign", "covariance", "forecast"])
def test_options_are_the_functions_keywords(name):
    passed_on = [KernelOptions] if name in ("spectrum", "cluster") else []
    keywords = defaults(rd.open_samples, *passed_on, getattr(rd, name))
    declared = defaults(COMMANDS[name])
    for option in declared.keys() - defaults(options.running).keys():
        assert option in keywords
        assert declared[option] in (None, inspect.Parameter.empty, keywords[option])
    only_in_python = {"options", "kernel"} if name == "assign" else {"options"}
    assert defaults(getattr(rd, name)).keys() - declared.keys() <= only_in_python


def test_the_cap_holds_while_the_file_is_read(command, monkeypatch):
    monkeypatch.setattr(limits, "_NEGLIGIBLE_BYTES", 100)
    sparse.save_npz("x.npz", sparse.eye_array(20, format="csr"))
    done = command("spectrum", "x.npz", "--memory", "100MB")
    assert done.exit_code == 2
    assert "reading x.npz" in done.stderr
