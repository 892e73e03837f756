"""Cutting an axis into strips, so that the temporaries of each stay small."""


def strips_of(length: int, step: int) -> list[slice]:
    """The last may reach past ``length``."""
    return [slice(start, start + step) for start in range(0, length, step)]
