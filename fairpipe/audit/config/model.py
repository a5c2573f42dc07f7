"""The keys of a config."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from fairpipe.audit.checks import AnyCheck
from fairpipe.audit.config.operations import OperationSettings
from fairpipe.audit.config.reporting import ReportSettings
from fairpipe.audit.config.sections import Columns, Limits, Positive, Relation
from fairpipe.audit.config.timing import TimeSettings
from fairpipe.audit.config.values import Confidence, FormulaText, Grouping, Key, Keys, Name
from fairpipe.data.imports import Reference
from fairpipe.data.sources import SourceSpec
from fairpipe.data.spelling import listed
from fairpipe.data.steps import AnyModel, AnyStep, Step
from fairpipe.data.world import Roles, Task
from fairpipe.schema import written_as
from fairpipe.statel.definitions import Definitions
from fairpipe.statel.parser import parse

PREPARE = "prepare"

Failure = Literal["fail", "no_data", "inconclusive"]


class Config(TimeSettings, OperationSettings, ReportSettings):
    """A fairpipe audit. Paths are relative to the config file."""

    name: Name
    """Names the audit, and its folder of published runs."""
    source: Annotated[SourceSpec, written_as(str | SourceSpec)] | None = None
    """The rows: a file, folder or glob, or a mapping for options and databases."""
    task: Task = "binary"
    columns: Columns = Field(default_factory=Columns)
    threshold: float | Literal["soft"] | None = None
    """A score at or above it is a positive decision; `soft` takes the score as a probability."""
    positive: Key | Positive | None = None
    """The positive class, unless it is 1 or true."""
    weights: Literal["sampling", "counts"] = "sampling"
    """With `counts`, a row stands for as many cases as its weight."""
    missing: Literal["error", "skip"] = "error"
    """What to do with rows that lack a label, prediction, score or weight."""
    groups: Annotated[tuple[Grouping, ...], written_as(str | list[Grouping], listed)] = ()
    """The groupings that every statistic is reported for; a list is an intersection."""
    min_group_size: int = Field(1, ge=1, le=10**15)
    """Smaller groups are reported, but not compared."""
    expect_groups: dict[Name, Keys] = Field(default_factory=dict)
    """Values that must occur: if one vanishes, the checks on its column cannot pass."""
    confidence: Confidence | None = None
    """Judge the population that the rows were drawn from, at this confidence."""
    prepare: tuple[AnyStep, ...] = ()
    """Steps applied before everything else."""
    transforms: dict[Name, tuple[AnyStep, ...]] = Field(default_factory=dict)
    """Named lists of steps, for `after`, `change` and relations."""
    relations: dict[Name, Annotated[Relation, written_as(list[str] | Relation)]] = Field(
        default_factory=dict
    )
    definitions: dict[Name, FormulaText] = Field(default_factory=dict)
    """Named formulas, for use in other formulas."""
    models: dict[Name, AnyModel] = Field(default_factory=dict)
    """Models for the `predict` and `attack` steps."""
    statistics: dict[Name, Reference] = Field(default_factory=dict)
    """Custom linear-fractional statistics, as module:Class."""
    checks: tuple[AnyCheck, ...]
    fail_on: Annotated[tuple[Failure, ...], written_as(Failure | list[Failure], listed)] = (
        "fail",
        "no_data",
        "inconclusive",
    )
    """The statuses that make the audit fail."""
    output: Path | str | None = None
    """Where runs are published; the default is audits/ in the working directory."""
    seed: int = Field(0, ge=0)
    """Seeds every random step and resampling."""
    limits: Limits = Field(default_factory=Limits)

    @field_validator("name")
    @classmethod
    def _fits_a_folder(cls, name: str) -> str:
        if re.search(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$', name) or len(name.encode()) > 100:
            raise ValueError(
                'names a folder, so keep it under 100 bytes, without / \\ : * ? " < > |, '
                "and without a dot or a space at either end"
            )
        if name.casefold() == "index.html":
            raise ValueError("is taken by the page that lists the audits; choose another")
        return name

    @field_validator("threshold", mode="plain", json_schema_input_type=float | Literal["soft"])
    @classmethod
    def _is_a_number_or_soft(cls, given: Any) -> Any:
        if given is None or given == "soft":
            return given
        try:
            if not isinstance(given, bool) and abs(float(given)) < float("inf"):
                return float(given)
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError(f"must be a number such as 0.5, or `soft`, not {given!r}")

    @cached_property
    def roles(self) -> Roles:
        positive = self.positive
        if not isinstance(positive, Positive):
            positive = Positive(label=positive, prediction=positive)
        return Roles(
            task=self.task,
            threshold=self.threshold,
            weights=self.weights,
            positive_label=positive.label,
            positive_prediction=positive.prediction,
            **dict(self.columns),
        )

    @cached_property
    def named_formulas(self) -> Definitions:
        return Definitions({name: parse(text) for name, text in self.definitions.items()})

    @cached_property
    def step_lists(self) -> dict[str, tuple[Step, ...]]:
        return {PREPARE: self.prepare, **self.transforms}
