"""The keys of a config that say what is measured, and in which groups."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated

from pydantic import Field, StrictInt

from fairpipe.base.schema import written_as
from fairpipe.cubes.grid import Floats
from fairpipe.data.imports import Reference
from fairpipe.data.lineage import DECISION
from fairpipe.data.settings import DataSettings
from fairpipe.data.spelling import listed
from fairpipe.data.values import Confidence, Grouping, Key, Keys, Name
from fairpipe.statel import scope
from fairpipe.statel import syntax as s


class MetricSettings(DataSettings):
    groups: Annotated[tuple[Grouping, ...], written_as(str | list[Grouping], listed)] = ()
    """The groupings that every statistic is reported for; a list is an intersection."""
    min_group_size: int = Field(1, ge=1, le=10**15)
    """Smaller groups are reported, but not compared."""
    expect_groups: dict[Name, Keys] = Field(default_factory=dict)
    """Values that must occur: if one vanishes, the checks on its column cannot pass."""
    confidence: Confidence | None = None
    """Judge the population that the rows were drawn from, at this confidence."""
    statistics: dict[Name, Reference] = Field(default_factory=dict)
    """Custom linear-fractional statistics, as module:Class."""
    probabilities: dict[Name, dict[Key, Name]] = Field(default_factory=dict)
    """Groupings that are known only as probabilities: for each group, the column that has its."""
    withhold_under: StrictInt | None = Field(None, ge=0)
    """Publish and send nothing about fewer people: 5 by default, and 0 turns it off. A stated
    number holds for the terminal too, and `min_group_size` must be at least as large."""

    def is_guessed(self, by: s.Grouping) -> bool:
        return any(name in self.probabilities for name in by)

    def is_fitted(self, term: s.Disparity) -> bool:
        """Whether its groups' values come from a fit to the rows, and not from their own sums."""
        return term.is_adjusted or self.is_guessed(term.by)

    def set_aside(
        self, grouping: Sequence[str], keys: Sequence[scope.Key], sizes: Floats
    ) -> dict[int, str]:
        """The places of the groups that some rule keeps from being compared, with the reason."""
        return {}

    def columns_behind(self, names: Iterable[str]) -> list[str]:
        """With the columns of its probabilities in the place of each such grouping."""
        return [c for name in names for c in self.probabilities.get(name, {"": name}).values()]

    @cached_property
    def label_columns(self) -> frozenset[str]:
        """The label's column, those that `prepare` makes it from, and all that it makes of these.

        A step that blanks the label by the decision or the group does not make those a label.
        """
        if (label := self.columns.label) is None:
            return frozenset()
        lineage = self.lineage
        others = lineage.origins([DECISION, *(name for by in self.groups for name in by)])
        own = lineage.origins([label]) - others | {label}
        return own.union(name for name in lineage.made_from if own & lineage.origins([name]))

    @property
    def least_published(self) -> int:
        return 5 if self.withhold_under is None else self.withhold_under
