"""The commands, and how each way of ending becomes one message and an exit status."""

import atexit
import functools
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from rmtdist.cli import assign, covariance, cut, features, forecast, graphs, samples, workflows
from rmtdist.errors import InputError, RmtdistError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        import rmtdist

        print(rmtdist.__version__)
        raise typer.Exit


@app.callback()
def _rmtdist(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find the structure in matrices too large for memory, and learn how far to trust it."""


def _with_plain_endings(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            return command(**arguments)
        except RmtdistError as error:
            message, status = f"Error: {error}", 2 if isinstance(error, InputError) else 1
        except MemoryError:
            message, status = "Error: Out of memory. Set --memory to what is free.", 1
        except KeyboardInterrupt:
            message, status = "Interrupted.", 128 + signal.SIGINT
        print(message, file=sys.stderr)
        raise typer.Exit(status)

    return run


for _command in (
    samples.spectrum,
    samples.cluster,
    assign.assign,
    features.features,
    graphs.communities,
    covariance.covariance,
    forecast.forecast,
    cut.cut,
    samples.example,
    workflows.run,
    workflows.status,
    workflows.plot,
):
    # Left to itself, Typer cuts the summary short in the list of commands.
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(short_help=_summary)(_with_plain_endings(_command))


def main() -> None:
    # A job scheduler's SIGTERM then cleans up just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit outlasts a small job
    app(prog_name="rmtdist")
