"""The base of every part of a config."""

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


def written_as(spellings: object) -> BeforeValidator:
    """Tells the JSON Schema of the short spellings that a section's own validator accepts."""
    return BeforeValidator(lambda given: given, json_schema_input_type=spellings)
