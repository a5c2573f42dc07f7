"""The small mappings inside a config."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fairpipe.base.errors import InputError
from fairpipe.base.schema import Section
from fairpipe.data.values import Grouping, Key, Name, Names, or_off


class Columns(Section):
    """Which column plays which part."""

    label: Name | None = None
    """The true outcome. Without it only label-free statistics exist."""
    prediction: Name | None = None
    """The model's decisions, or its outputs in a regression."""
    score: Name | None = None
    """The model's scores. With `threshold` they give the decisions."""
    weight: Name | None = None
    """Each row's weight."""
    cluster: Annotated[str | Literal[False] | None, or_off(Name)] = None
    """Rows with one value, such as a customer's, may depend on each other. By default it is the
    key of a join that brings the groups, if that repeats; false turns that off."""


class Positive(Section):
    """The positive class, where labels and predictions spell it differently."""

    label: Key | None = None
    prediction: Key | None = None


class Within(Section):
    """Keep only the worlds within this W∞ distance of the current one."""

    epsilon: float = Field(ge=0)
    """The greatest distance, under the Euclidean norm."""
    columns: Grouping
    """The numeric columns that the distance is measured on."""


class Relation(Section):
    """The worlds that `known` and `possible` range over."""

    worlds: Names | None = None
    """Transformations; `self` is the current world."""
    repeats: int = Field(1, ge=1)
    """How many draws of each random transformation."""
    sources: Name | None = None
    """A glob or folder: each file is a world, read in place of the audit's source."""
    within: Within | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_list(cls, given: Any) -> Any:
        return {"worlds": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _reaches_something(self) -> Self:
        if self.worlds is None and self.sources is None:
            raise ValueError("give `worlds`, `sources` or both")
        return self


class Limits(Section):
    """Sizes past which an audit is refused, since they are more often mistakes than meant."""

    max_worlds: int = Field(1_000, ge=1)
    """Worlds that are read."""
    max_groups: int = Field(200_000, ge=1)
    """Groups in one grouping."""
    max_classes: int = Field(1_000, ge=2)
    """Classes in a multiclass audit."""
    max_cells: int = Field(5_000_000, ge=1)
    """Cells in one cube."""
    max_clusters: int = Field(20_000_000, ge=1)
    """Clusters in one world."""
    max_tests: int = Field(250_000, ge=1)
    """Parts of one check, counted once for each group and world that they are judged in."""

    def refuse_groups(self, grouping: str, groups: int) -> None:
        if groups > self.max_groups:
            raise InputError(
                f"{grouping} has more than {self.max_groups:,} groups; if it is an id or a "
                "measurement, group by something else or `bin` it; otherwise raise "
                "`limits.max_groups`"
            )
