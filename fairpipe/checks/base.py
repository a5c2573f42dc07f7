"""What every kind of check has."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from fairpipe.base.errors import naming
from fairpipe.base.schema import Section
from fairpipe.checks import messages
from fairpipe.checks.estimators import agreed
from fairpipe.checks.planner import Planner, limit_tests
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.checks.waiting import must_wait
from fairpipe.checks.waivers import Waiver
from fairpipe.data.timing import Window
from fairpipe.data.values import Confidence, Name, or_off
from fairpipe.statel import syntax as s
from fairpipe.statel.evaluator import evaluate
from fairpipe.statel.evidence import Finding
from fairpipe.statel.presets import Classes
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope, scope_text

ANY_CLASS = "…"


class Check(Section):
    keyword: ClassVar[str]
    default_confidence: ClassVar[float | None] = None
    """Of a kind of check that has no meaning without one."""
    is_a_survey: ClassVar[bool] = False
    """It only asks for cubes, in a read after which no guard or table is worked out."""

    name: Name
    description: str | None = None
    """Why the check is made, in your words, for the report."""
    severity: Literal["error", "warn"] = "error"
    """With `warn` the check is reported, but never changes the exit status."""
    confidence: Annotated[float | Literal[False] | None, or_off(Confidence)] = None
    """Judge the population at this confidence, in place of the audit's; with false, the rows."""
    window: Window | None = None
    """How far back its rows reach, in place of the audit's window; `all` has no limit."""
    min_coverage: float | None = Field(None, ge=0, le=1)
    """The least share of its cases that it must be able to use, in place of the audit's."""
    waiver: Waiver | None = None
    """Accept a failure for a time, in somebody's name."""

    @model_validator(mode="after")
    def _may_go_without_confidence(self) -> Self:
        if self.confidence is False and self.default_confidence:
            raise ValueError(f"a {self.keyword} weighs evidence, so its `confidence` is a number")
        return self

    @abstractmethod
    def expand(self, settings: CheckSettings, classes: Classes) -> s.Formula:
        """The formula that the check stands for, given the classes in the data."""

    def outline(self, settings: CheckSettings) -> s.Formula:
        """The formula before any row is read. What it needs does not depend on the classes."""
        return self.expand(
            settings, [s.Literal(ANY_CLASS) if settings.task == "multiclass" else None]
        )

    def problems(self, settings: CheckSettings) -> list[str]:
        """Mistakes in the light of the whole config, besides those in its formula."""
        return []

    def confidence_in(self, settings: CheckSettings) -> float | None:
        if self.confidence is False:
            return None
        return self.confidence or settings.confidence or self.default_confidence

    def waits(self, settings: CheckSettings) -> bool:
        """Whether it is judged on the rows that are mature."""
        if settings.maturity is None:
            return False
        return must_wait(self.outline(settings), settings, settings.lineage)

    def start(self, settings: CheckSettings) -> Scope:
        """The world that it is judged in."""
        return self.window_start(settings)

    def window_start(self, settings: CheckSettings) -> Scope:
        """The world of the newest rows that it rests on."""
        return settings.start_at(self.window, needs_labels=self.waits(settings))

    def plan(self, planner: Planner) -> None:
        settings = planner.settings
        paired = self.confidence_in(settings) is not None
        planner.formula(self.outline(settings), self.start(settings), paired=paired)

    def without_rows(self, structure: CubeStructure) -> Verdict | None:
        """Its verdict if its own window is empty, where `count(…) == 0` would pass."""
        settings, start = structure.settings, self.start(structure.settings)
        if not start or structure.emptiness(start) is None:
            return None
        formula, where = self.expand(settings, structure.cubes.classes(start)), scope_text(start)
        blank = self.blank(settings, to_text(formula))
        return replace(blank, message=f"{where}: there is no row in it", witness=where)

    def blank(self, settings: CheckSettings, formula: str) -> Verdict:
        confidence = self.confidence_in(settings)
        return Verdict(self.name, "no_data", None, formula, "", self.severity, None, confidence)

    def judge(self, structure: CubeStructure) -> Verdict:
        settings, steps = structure.settings, count(1)
        start, confidence = self.start(settings), self.confidence_in(settings)
        formula = self.expand(settings, structure.cubes.classes(start))
        with naming(f"check {self.name!r}"):
            finding = evaluate(
                formula,
                structure,
                scope=start,
                definitions=settings.named_formulas.formulas,
                confidence=confidence,
                on_step=lambda ahead: limit_tests(next(steps) + ahead, settings),
                settle=partial(agreed, structure) if settings.probabilities else None,
            )
        return replace(
            self.blank(settings, to_text(formula)),
            status=finding.status,
            value=_single_value(finding),
            message=messages.message(finding, structure.cubes, confidence),
            witness=messages.witness(finding),
            finding=finding,
        )


def chosen_classes(of_class: str | None, classes: Classes) -> Classes:
    return classes if of_class is None else [s.Literal(of_class)]


def _single_value(finding: Finding) -> float | None:
    while isinstance(finding.formula, s.Given | s.After | s.Reference) and finding.parts:
        finding = finding.parts[0]
    if not isinstance(finding.formula, s.Test) or finding.measure is None:
        return None
    return None if finding.measure.value is None else float(finding.measure.value)
