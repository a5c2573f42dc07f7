"""A new model is no worse than the one in service."""

from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from fairpipe.audit import catalog
from fairpipe.audit.checks.base import Check
from fairpipe.audit.checks.disparity import statistics_named
from fairpipe.audit.config.values import Grouping, Key, Keys, Margin, Name
from fairpipe.statel import presets
from fairpipe.statel import syntax as s
from fairpipe.wording import choices

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.results.verdict import Verdict

_HIGHER_IS_BETTER = (
    "accuracy",
    "auc",
    "f_score",
    "negative_predictive_value",
    "positive_predictive_value",
    "true_negative_rate",
    "true_positive_rate",
)
_LOWER_IS_BETTER = (
    "calibration_error",
    "false_discovery_rate",
    "false_negative_rate",
    "false_omission_rate",
    "false_positive_rate",
    "mean_absolute_error",
    "mean_squared_error",
)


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
        return self

    @property
    def _is_of_disparity(self) -> bool:
        return self.by is not None and self.compare != "each"

    def problems(self, config: "Config") -> list[str]:
        known = [*presets.PARITIES, *catalog.BUILT_IN, *config.statistics]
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
            if catalog.main_name(term.name) not in _HIGHER_IS_BETTER + _LOWER_IS_BETTER
        ]

    def expand(self, config: "Config", classes: presets.Classes) -> s.Formula:
        terms = statistics_named(self.no_worse, self.of_class, classes)
        body = presets.all_of(map(self._test, terms))
        return body if self.by is None or self._is_of_disparity else s.ForEach(self.by, body)

    def judge(self, model: "Model") -> "Verdict":
        from fairpipe.audit.profiles.decisions import changes_in_words

        verdict = super().judge(model)
        changes = changes_in_words(model, self.start(model.config), self.than, self.by or ())
        return replace(verdict, message=". ".join(filter(None, [verdict.message, changes])))

    def _test(self, statistic: s.Statistic) -> s.Test:
        term: s.Term = statistic
        must_not_rise = catalog.main_name(statistic.name) in _LOWER_IS_BETTER
        if self.by is not None and self.compare != "each":
            reference = None if self.reference is None else tuple(map(s.Literal, self.reference))
            term = s.Disparity(self.compare, statistic, self.by, reference)
            must_not_rise = self.compare == "gap"
        bound = s.Bound("<=", self.margin) if must_not_rise else s.Bound(">=", -self.margin)
        return s.Test(s.Change(term, self.than), bound)
