"""What the reports say and share."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fairpipe.base.schema import Section, written_as
from fairpipe.base.wording import figure
from fairpipe.cubes.grid import Floats
from fairpipe.data.sources.files import scheme_in
from fairpipe.data.values import Grouping, Keys, Name
from fairpipe.metrics.groups import SET_ASIDE
from fairpipe.statel.printer import column_text, grouping_text
from fairpipe.statel.scope import Key
from fairpipe.store.manifest import HIRING_CHECK


def _as_text(value: Any) -> Any:
    """YAML reads `2026-03-01` as a date and `true` as a Boolean."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) if isinstance(value, date) else value


Words = Annotated[str, written_as(str | float | bool, _as_text)]


class HiringSummary(Section):
    """Your words for the summary of results that an employer posts."""

    tool: Words | None = None
    """The tool's name."""
    auditor: Words | None = None
    distribution_date: Words | None = None
    """When the employer began to use the tool."""
    data: Words | None = None
    """The source of the data, and an explanation of it."""
    exclusions: Words | None = None
    """Why the categories under 2% are left out."""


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
    applies_to_checks: bool = True
    """Checks by these columns leave out the unknown and the excluded, as the tables do."""
    by: Grouping | None = None
    """The column of jobs, or several: each job gets tables of its own."""
    summary: HiringSummary = Field(default_factory=HiringSummary)

    @model_validator(mode="after")
    def _names_columns(self) -> Self:
        if self.sex == self.race:
            raise ValueError("name a column for `sex`, another for `race`, or both")
        if set(self.by or ()) & set(self.columns):
            raise ValueError("`by` names the column of jobs, which is not that of sex or race")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.sex, self.race) if name is not None)

    @property
    def groupings(self) -> list[tuple[str, ...]]:
        return list(dict.fromkeys([*((name,) for name in self.columns), self.columns]))

    @property
    def default_check(self) -> dict[str, str]:
        """The law sets no pass mark, but tables that compare nobody must not pass for an audit."""
        ratios = (f"ratio(positive_rate by {column_text(name)}) >= 0" for name in self.columns)
        # Some category has someone selected: the counts differ, or none is 0.
        selected = (
            f"(gap(count(predicted) by {by}) > 0 or (for each {by}: count(predicted) > 0))"
            for by in map(grouping_text, self.groupings)
        )
        return {
            "name": HIRING_CHECK,
            "description": "There is no pass mark, but someone must be selected, and compared.",
            "formula": " and ".join([*ratios, *selected]),
        }

    def set_aside(
        self, grouping: Sequence[str], keys: Sequence[Key], sizes: Floats
    ) -> dict[int, str]:
        """`sizes` count those with a decision, as the tables do."""
        categories = [place for place, name in enumerate(grouping) if name in self.columns]
        jobs = [place for place, name in enumerate(grouping) if name in (self.by or ())]
        if not (self.applies_to_checks and categories and len(categories + jobs) == len(grouping)):
            return {}
        own_jobs, totals = [tuple(key[at] for at in jobs) for key in keys], Counter[Key]()
        for job, size in zip(own_jobs, sizes.tolist(), strict=True):
            totals[job] += size
        found = {}
        for place, (key, job, size) in enumerate(zip(keys, own_jobs, sizes, strict=True)):
            if any(key[at] in (self.unknown or ()) for at in categories):
                found[place] = f"{SET_ASIDE}: its category is unknown ({figure(size)})"
            elif self.exclude_under_2_percent and 0 < size * 50 < totals[job]:
                found[place] = f"{SET_ASIDE}: under 2% ({figure(size)} of {figure(totals[job])})"
        return found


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

    def set_aside(
        self, grouping: Sequence[str], keys: Sequence[Key], sizes: Floats
    ) -> dict[int, str]:
        return {} if self.hiring is None else self.hiring.set_aside(grouping, keys, sizes)

    @field_validator("great_expectations")
    @classmethod
    def _is_local(cls, folder: Path | None) -> Path | None:
        if folder is not None and (scheme := scheme_in(folder)):
            raise ValueError(
                f"must be a local folder, as Great Expectations keeps no project at {scheme}://"
            )
        return folder
