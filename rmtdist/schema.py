"""Tables that a user writes, checked by pydantic and explained in the user's own keys."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rmtdist.checks import suggestion
from rmtdist.errors import InputError


class Table(BaseModel):
    """A table with no unknown key, and no value converted from another type."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise InputError(f"This must be a table, not {table!r}.")
        for key in table:
            if key not in cls.model_fields:
                raise InputError(f"Unknown key {key!r}. {suggestion(key, cls.model_fields)}")
        return table

    @classmethod
    def of(cls, table: Any, where: str = "") -> Self:
        """Check ``table``, which the user knows as ``where``."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            faults = (_explain(fault, where) for fault in error.errors())
            raise InputError("\n".join(faults)) from None


def _explain(fault: Any, where: str) -> str:
    key = ".".join(part for part in (where, *fault["loc"]) if part and isinstance(part, str))
    if fault["type"] == "missing":
        return f"{key} is missing. Add it."
    if fault["type"] == "value_error":
        text = str(fault["ctx"]["error"])
    else:
        text = f"{fault['msg'].replace('Input', 'It', 1)}; got {fault['input']!r}."
    return f"{key}: {text}" if key else text
