"""The ``rmtdist`` command. Its modules import the library only once a command runs."""

from rmtdist.cli.app import main

__all__ = ["main"]
