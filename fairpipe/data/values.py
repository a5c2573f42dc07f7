"""Kinds of value that several config keys share."""

from fractions import Fraction
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
)

from fairpipe.base.errors import FormulaError
from fairpipe.base.wording import did_you_mean
from fairpipe.data.spelling import Key as Key
from fairpipe.data.spelling import distinct, listed
from fairpipe.statel.cursor import Cursor
from fairpipe.statel.parser import parse
from fairpipe.statel.printer import number_text


def _exact(value: Any) -> Fraction:
    """0.8 means 4/5, not the float nearest to it."""
    if isinstance(value, int | float | str | Fraction) and not isinstance(value, bool):
        try:
            cursor = Cursor(str(value))
            number = cursor.number()
            if cursor.peek().kind == "end":
                return number
        except FormulaError:
            pass
    raise ValueError(f"must be a number such as 0.8 or 4/5, not {value!r}")


def _not_negative(value: Fraction) -> Fraction:
    if value < 0:
        raise ValueError("must not be negative")
    return value


def _at_most_one(value: Fraction) -> Fraction:
    if value > 1:
        raise ValueError("must lie between 0 and 1; write 80% as 0.8")
    return value


def listed_section(value: Any) -> Any:
    """One mapping stands for a list of it."""
    return [value] if isinstance(value, dict) else value


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones())
        raise ValueError(f"{name!r} is not an IANA time zone such as Europe/Paris{hint}") from None
    return name


def _formula(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else value
    if not isinstance(text, str):
        raise ValueError("must be a formula as text; put it in quotes if it holds ': '")
    try:
        parse(text)
    except FormulaError as error:
        raise ValueError(str(error)) from None
    return text


def _one_or_many(*kinds: str) -> WithJsonSchema:
    one = {"type": list(kinds)}
    return WithJsonSchema({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})


Exact = Annotated[
    Fraction,
    PlainValidator(_exact),
    PlainSerializer(number_text),
    WithJsonSchema({"type": ["number", "string"]}),
]
Margin = Annotated[Exact, AfterValidator(_not_negative)]
Share = Annotated[Margin, AfterValidator(_at_most_one)]


def or_off(kind: Any) -> PlainValidator:
    """Takes false, null or that kind. A plain union would take 0 for false, and complain twice."""
    adapter = TypeAdapter(kind)
    return PlainValidator(
        lambda given: given if given is None or given is False else adapter.validate_python(given),
        json_schema_input_type=kind | Literal[False] | None,
    )


Confidence = Annotated[float, Field(ge=0.5, lt=1)]
Name = Annotated[str, Field(min_length=1)]
Keys = Annotated[
    tuple[Key, ...],
    Field(min_length=1),
    BeforeValidator(listed),
    _one_or_many("string", "number", "boolean"),
]
Names = Annotated[
    tuple[Name, ...], Field(min_length=1), BeforeValidator(listed), _one_or_many("string")
]
Grouping = Annotated[Names, AfterValidator(distinct)]
Zone = Annotated[str, AfterValidator(_zone)]
FormulaText = Annotated[str, PlainValidator(_formula), WithJsonSchema({"type": "string"})]
