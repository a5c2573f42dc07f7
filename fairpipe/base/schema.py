"""The base of every part of a config."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    """Unchangeable, and strict about unknown keys. A field's docstring is its help in editors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        # Most audits use few of the sections, and building all validators slows every start.
        defer_build=True,
    )


def written_as(
    spellings: object, spell_out: Callable[[Any], Any] = lambda given: given
) -> BeforeValidator:
    """Tells the JSON Schema of short spellings, which `spell_out` or the section itself reads."""
    return BeforeValidator(spell_out, json_schema_input_type=spellings)
