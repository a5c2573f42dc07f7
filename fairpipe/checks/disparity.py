"""What the checks that bound a disparity have in common."""

from fractions import Fraction
from typing import Self

from pydantic import Field, model_validator

from fairpipe.checks.base import Check, chosen_classes
from fairpipe.data.values import Grouping, Key, Keys, Margin, Share
from fairpipe.metrics.catalog import is_overall
from fairpipe.statel import presets
from fairpipe.statel import syntax as s


class DisparityCheck(Check):
    """Its keyword names a statistic or a fairness notion."""

    by: Grouping
    """A column, or a list for an intersection."""
    min_ratio: Share | None = None
    """The least that the smallest value over the largest may be."""
    max_gap: Margin | None = None
    """The most that the largest value less the smallest may be."""
    reference: Keys | None = None
    """Compare each other group with this one."""
    direction: s.Direction | None = None
    """Object only to groups on this side of the reference."""
    of_class: Key | None = Field(None, alias="class")
    """One class against the rest; the default is the positive class, or each of several."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.limits:
            raise ValueError("give `min_ratio` or `max_gap`")
        if self.reference is not None and len(self.reference) != len(self.by):
            raise ValueError("`reference` needs one value for each column of `by`")
        if self.direction is not None and self.reference is None:
            raise ValueError(f"`direction` needs a `reference`, for groups to be {self.direction}")
        return self

    @property
    def limits(self) -> list[tuple[s.DisparityKind, Fraction]]:
        usual = Fraction(4, 5) if getattr(self, self.keyword) == "four_fifths" else None
        limits: dict[s.DisparityKind, Fraction | None]
        limits = {"ratio": usual if self.min_ratio is None else self.min_ratio, "gap": self.max_gap}
        return [(kind, limit) for kind, limit in limits.items() if limit is not None]

    def statistics(self, classes: presets.Classes) -> list[s.Statistic]:
        return statistics_named(getattr(self, self.keyword), self.of_class, classes)

    def _bounded(
        self, classes: presets.Classes, control: s.Grouping = (), *, is_adjusted: bool = False
    ) -> s.Formula:
        reference = None if self.reference is None else tuple(map(s.Literal, self.reference))
        terms = self.statistics(classes)
        return presets.parity(
            terms,
            self.by,
            self.limits,
            reference=reference,
            control=control,
            direction=self.direction,
            is_adjusted=is_adjusted,
        )


def statistics_named(
    name: str, of_class: str | None, classes: presets.Classes
) -> list[s.Statistic]:
    """Accuracy is of all classes at once, unless one is chosen."""
    classes = [None] if is_overall(name) else classes
    return presets.statistics_of(name, chosen_classes(of_class, classes))
