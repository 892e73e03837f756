"""The errors a user can meet. Each message names the cause and the next step."""

from typing import Any

from rmtdist.redaction import without_secrets


class RmtdistError(Exception):
    """Base of every error that rmtdist raises on purpose. No message holds a URL's secrets."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*(without_secrets(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(RmtdistError, ValueError):
    """The data or an argument cannot be used. Commands exit with status 2."""


class ComputationError(RmtdistError, RuntimeError):
    """The work began and could not finish. Commands exit with status 1."""


class ConvergenceError(ComputationError):
    """A solver stopped short of its tolerance. ``partial`` holds what it had reached."""

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial
