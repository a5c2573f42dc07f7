"""A statistic is alike across groups."""

from fractions import Fraction
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from fairpipe.audit.catalog import BUILT_IN
from fairpipe.audit.checks.base import Check, chosen_classes
from fairpipe.audit.config.values import Grouping, Key, Keys, Margin, Name, Share
from fairpipe.statel import presets
from fairpipe.statel import syntax as s
from fairpipe.wording import did_you_mean

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.results.verdict import Verdict


class ParityCheck(Check):
    """A statistic, or those of a fairness notion, is alike across groups."""

    keyword = "parity"

    parity: Name
    """A statistic, or demographic_parity, equal_opportunity, equalized_odds, sufficiency or
    four_fifths."""
    by: Grouping
    """A column, or a list for an intersection."""
    min_ratio: Share | None = None
    """The least that the smallest value over the largest may be."""
    max_gap: Margin | None = None
    """The most that the largest value less the smallest may be."""
    reference: Keys | None = None
    """Compare each other group with this one."""
    control: Grouping | None = None
    """Compare like with like within the strata of these columns."""
    of_class: Key | None = Field(None, alias="class")
    """One class against the rest; the default is the positive class, or each of several."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.limits:
            raise ValueError("give `min_ratio` or `max_gap`")
        if self.reference is not None and len(self.reference) != len(self.by):
            raise ValueError("`reference` needs one value for each column of `by`")
        if set(self.control or ()) & set(self.by):
            raise ValueError("`control` and `by` share a column")
        return self

    @property
    def limits(self) -> list[tuple[Literal["ratio", "gap"], Fraction]]:
        min_ratio = self.min_ratio
        if min_ratio is None and self.parity == "four_fifths":
            min_ratio = Fraction(4, 5)
        limits: dict[Literal["ratio", "gap"], Fraction | None]
        limits = {"ratio": min_ratio, "gap": self.max_gap}
        return [(kind, limit) for kind, limit in limits.items() if limit is not None]

    def problems(self, config: "Config") -> list[str]:
        known = [*presets.PARITIES, *BUILT_IN, *config.statistics]
        if self.parity in known:
            return []
        hint = did_you_mean(self.parity, known) or f"; choose from: {', '.join(known)}"
        return [f"unknown parity {self.parity!r}{hint}"]

    def expand(self, config: "Config", classes: presets.Classes) -> s.Formula:
        if self.parity == "accuracy":
            classes = [None]
        return presets.parity(
            presets.statistics_of(self.parity, chosen_classes(self.of_class, classes)),
            self.by,
            self.limits,
            reference=None if self.reference is None else tuple(map(s.Literal, self.reference)),
            control=self.control or (),
        )

    def judge(self, model: "Model") -> "Verdict":
        from fairpipe.audit.inference.parity_notes import annotated

        return annotated(super().judge(model), model)
