"""A new model is no worse than the one in service."""

from dataclasses import replace
from fractions import Fraction
from typing import Literal, Self

from pydantic import Field, model_validator

from fairpipe.base.wording import choices
from fairpipe.checks.base import Check
from fairpipe.checks.decision_changes import changes_in_words
from fairpipe.checks.disparity import statistics_named
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.data.values import Grouping, Key, Keys, Margin, Name
from fairpipe.metrics.catalog import BUILT_IN, named
from fairpipe.statel import presets
from fairpipe.statel import syntax as s


class GateCheck(Check):
    """A statistic, or its disparity between groups, is no worse than in another world."""

    keyword = "no_worse"

    no_worse: Name
    """A statistic, or a fairness notion as for `parity`."""
    than: Name = "champion"
    """The transformation that swaps in the model in service, or `previous`."""
    margin: Margin = Fraction(0)
    """How much worse it may be."""
    by: Grouping | None = None
    """A column, or a list for an intersection."""
    compare: Literal["gap", "ratio", "each"] = "gap"
    """With `by`: the gap between the groups, their ratio, or each group's own value."""
    reference: Keys | None = None
    """Take gaps and ratios against this group."""
    direction: s.Direction | None = None
    """Count only the groups on this side of the reference."""
    of_class: Key | None = Field(None, alias="class")
    """One class against the rest; the default is the positive class, or each of several."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.by is None and self.compare != "gap":
            raise ValueError("`compare` goes with `by`")
        if self.reference is not None and not self._is_of_disparity:
            raise ValueError("`reference` goes with `by`, and with a gap or a ratio")
        if self.reference is not None and len(self.reference) != len(self.by or ()):
            raise ValueError("`reference` needs one value for each column of `by`")
        if self.direction is not None and self.reference is None:
            raise ValueError(f"`direction` needs a `reference`, for groups to be {self.direction}")
        return self

    @property
    def _is_of_disparity(self) -> bool:
        return self.by is not None and self.compare != "each"

    def problems(self, settings: CheckSettings) -> list[str]:
        known = [*presets.PARITIES, *BUILT_IN, *settings.statistics]
        if self.no_worse not in known:
            return [f"unknown statistic {self.no_worse!r}{choices(self.no_worse, known)}"]
        if self._is_of_disparity:
            return []
        if self.by is None and self.no_worse in presets.PARITIES:
            return [f"{self.no_worse} compares groups, so give `by`"]
        return [
            f"neither more nor less {term.name} is better as such; compare its gap `by` a "
            f"column, or write a formula with change({term.name} from {self.than})"
            for term in presets.statistics_of(self.no_worse, [None])
            if not named(term.name).better
        ]

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        terms = statistics_named(self.no_worse, self.of_class, classes)
        body = presets.all_of(map(self._test, terms))
        return body if self.by is None or self._is_of_disparity else s.ForEach(self.by, body)

    def judge(self, structure: CubeStructure) -> Verdict:
        verdict, start = super().judge(structure), self.start(structure.settings)
        by = () if self.by is None or structure.settings.is_guessed(self.by) else self.by
        changes = changes_in_words(structure.cubes, start, self.than, by)
        return replace(verdict, message=". ".join(filter(None, [verdict.message, changes])))

    def _test(self, statistic: s.Statistic) -> s.Test:
        term: s.Term = statistic
        must_not_rise = named(statistic.name).better < 0
        if self.by is not None and self.compare != "each":
            reference = None if self.reference is None else tuple(map(s.Literal, self.reference))
            term = s.Disparity(
                self.compare, statistic, self.by, reference, direction=self.direction
            )
            must_not_rise = self.compare == "gap"
        bound = s.Bound("<=", self.margin) if must_not_rise else s.Bound(">=", -self.margin)
        return s.Test(s.Change(term, self.than), bound)
