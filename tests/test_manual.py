"""The examples of the README and of every page, from top to bottom in an empty folder.

- A `python` block runs. One of any language that starts with `# NAME.EXTENSION` becomes that file.
- A `rmtdist` line of a shell block runs if the page has made its input. Otherwise, as for a
  workflow at its full size, only its options are checked.
- A `text` block directly after an example is what that, or its last command, prints. In it,
  `...` stands for any stretch.
- After the line `<!-- not run: REASON -->`, a block is only compiled, or its options checked.
"""

import doctest
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from rmtdist.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?P<excuse><!-- not run: [^\n]+ -->\n+)?```(?P<language>\S*)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


def commands_in(code):
    lines = re.findall(r"^(?:\$ )?rmtdist (.+)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def can_run(name, *arguments):
    if name == "run" and not {"--quick", "--dry-run"} & {*arguments}:
        return False
    return name == "example" or Path(arguments[0]).exists()


def printed_by(words, *, run):
    name, *arguments = words
    get_command(app).commands[name].make_context(name, arguments)
    if not (run and can_run(*words)):
        return ""
    outcome = CliRunner().invoke(app, words, catch_exceptions=False)
    assert outcome.exit_code == 0, f"rmtdist {shlex.join(words)}\n{outcome.output}"
    return outcome.stdout


@pytest.mark.full
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_print_what_is_quoted(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RMTDIST_DATA", raising=False)
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        code, run, printed = block["code"], not block["excuse"], ""
        line = text.count("\n", 0, block.start("code"))
        if named := re.match(r"# (\w+\.\w+)\n", code):
            Path(named[1]).write_text(code, "utf-8")
        if block["language"] == "python":
            compiled = compile("\n" * line + code, page, "exec")
            if run:
                exec(compiled, vars(script))
            printed = capsys.readouterr().out
        elif block["language"] in ("sh", "console"):
            for words in commands_in(code):
                printed = printed_by(words, run=run)
        if run and block["output"]:
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            same = doctest.OutputChecker().check_output(block["output"], printed, flags)
            assert same, f"The example at {page.name}:{line} prints:\n{printed}"
