"""A formula as written, and the presets for performance, generalization and robustness."""

from typing import Self

from pydantic import Field, model_validator

from fairpipe.checks.base import Check, chosen_classes
from fairpipe.checks.settings import CheckSettings
from fairpipe.data.values import Exact, FormulaText, Grouping, Key, Margin, Name, Share
from fairpipe.metrics.catalog import is_overall
from fairpipe.statel import presets
from fairpipe.statel import syntax as s


class FormulaCheck(Check):
    """A StatEL formula holds."""

    keyword = "formula"

    formula: FormulaText

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        return settings.parsed(self.formula)


class PerformanceCheck(Check):
    """A statistic lies within bounds, overall or in each group."""

    keyword = "performance"

    performance: Name
    """The statistic, such as precision, recall or accuracy."""
    at_least: Exact | None = None
    at_most: Exact | None = None
    by: Grouping | None = None
    """Demand it of each group."""
    of_class: Key | None = Field(None, alias="class")
    """One class against the rest; the default is the positive class, or each of several."""

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("give `at_least`, `at_most` or both")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError("`at_least` is above `at_most`")
        return self

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        classes = [None] if is_overall(self.performance) else classes
        body = presets.all_of(
            presets.between(s.Statistic(self.performance, each), self.at_least, self.at_most)
            for each in chosen_classes(self.of_class, classes)
        )
        return body if self.by is None else s.ForEach(self.by, body)


class GeneralizationCheck(Check):
    """The expected loss on held-out rows is small."""

    keyword = "generalization_error"

    generalization_error: Margin
    """The most that the share of wrong decisions, or the mean squared error, may be."""
    after: Name | None = None
    """The transformation that keeps the held-out rows, unless the source holds no others."""

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        regression = settings.task == "regression"
        body = presets.generalization_error(self.generalization_error, regression=regression)
        return body if self.after is None else s.After(self.after, body)


class RobustnessCheck(Check):
    """A class is still recognised, or is not taken for a target, in every nearby world."""

    keyword = "robustness"

    robustness: Name
    """The relation that reaches the nearby worlds."""
    of_class: Key | None = Field(None, alias="class")
    """The true class; the default is the positive class, or each of several."""
    at_least: Share | None = None
    """The least share of the class that is decided rightly."""
    target: Key | None = None
    """The class that an attacker wants."""
    at_most: Share | None = None
    """The greatest share of the class that is decided as the target."""

    @model_validator(mode="after")
    def _is_one_of_the_two_forms(self) -> Self:
        is_targeted = self.target is not None
        if (self.at_least is None, self.at_most is not None) != (is_targeted, is_targeted):
            raise ValueError("give either `at_least`, or `target` and `at_most`")
        return self

    def problems(self, settings: CheckSettings) -> list[str]:
        if self.target is not None and self.of_class is None and settings.task == "binary":
            return ["with `target`, name the true class under attack in `class`"]
        return []

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        classes = chosen_classes(self.of_class, classes)
        if self.at_least is not None:
            return presets.robustness(self.robustness, classes, self.at_least)
        assert self.target is not None
        assert self.at_most is not None
        target = s.Literal(self.target)
        others = [each for each in classes if each != target] or classes
        return presets.targeted_robustness(self.robustness, others, target, self.at_most)
