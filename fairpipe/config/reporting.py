"""What the reports say and share."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fairpipe.base.schema import Section, written_as
from fairpipe.data.sources.files import scheme_in
from fairpipe.data.values import Keys, Name


def _as_text(value: Any) -> Any:
    """YAML reads `2026-03-01` as a date and `true` as a Boolean."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) if isinstance(value, date) else value


Words = Annotated[str, written_as(str | float | bool, _as_text)]


class Hiring(Section):
    """The tables of New York City's Local Law 144: by sex, by race or ethnicity, and by both."""

    sex: Name | None = None
    """The column of sex categories."""
    race: Name | None = None
    """The column of race or ethnicity categories."""
    unknown: Keys | None = None
    """Values that stand for an unknown category, as a missing value does."""
    exclude_under_2_percent: bool = False
    """List categories under 2% of all people, but leave them out of the impact ratios."""

    @model_validator(mode="after")
    def _names_columns(self) -> Self:
        if self.sex == self.race:
            raise ValueError("name a column for `sex`, another for `race`, or both")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.sex, self.race) if name is not None)

    @property
    def groupings(self) -> list[tuple[str, ...]]:
        return list(dict.fromkeys([*((name,) for name in self.columns), self.columns]))


class ReportSettings(Section):
    """What the reports say and share."""

    about: dict[Name, Words] = Field(default_factory=dict)
    """Your words for the report, under any headings: purpose, model, owner, data, limitations."""
    great_expectations: Path | None = None
    """The folder of a Great Expectations project that also gets each run's suite and result."""
    positive_is: Literal["favourable", "adverse"] | None = None
    """What a positive decision is for the person, so that the report can say who is harmed."""
    profiles: bool = True
    """Count scores in bins, for the report's threshold curves and calibration."""
    hiring: Hiring | None = None

    @field_validator("great_expectations")
    @classmethod
    def _is_local(cls, folder: Path | None) -> Path | None:
        if folder is not None and (scheme := scheme_in(folder)):
            raise ValueError(
                f"must be a local folder, as Great Expectations keeps no project at {scheme}://"
            )
        return folder
