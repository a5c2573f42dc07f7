"""Types for config values that people write in more than one way."""

import unicodedata
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from fairpipe.data.keys import key_of

Value = bool | int | float | str

NAMES_SCHEMA = {"type": ["string", "array"], "items": {"type": "string"}}


def listed(value: Any) -> Any:
    """One name or value stands for a list of it."""
    is_one = isinstance(value, str) or not (value is None or isinstance(value, Iterable))
    return [value] if is_one else value


def as_name(value: Any) -> Any:
    if isinstance(value, date):
        return str(value)
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    is_finite = isinstance(value, int | float) and abs(value) < float("inf")
    return key_of(value) if is_finite else value


def distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    for position, name in enumerate(names):
        if name in names[:position]:
            raise ValueError(f"{name!r} is there twice")
    return names


def _ordered(bounds: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = bounds
    if low is not None and high is not None and low > high:
        raise ValueError(f"the lower bound {low:g} is above the upper bound {high:g}")
    return bounds


Key = Annotated[
    str, BeforeValidator(as_name), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
"""A value of a column, by its key."""
Keys = Annotated[tuple[Key, ...], AfterValidator(distinct)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(listed),
    AfterValidator(distinct),
    WithJsonSchema(NAMES_SCHEMA),
]
"""A column, or a list of them."""
SomeNames = Annotated[Names, Field(min_length=1), WithJsonSchema(NAMES_SCHEMA)]
Bounds = Annotated[tuple[float | None, float | None], AfterValidator(_ordered)]
