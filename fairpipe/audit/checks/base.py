"""What every kind of check has."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal

from fairpipe.audit.config.timing import Window
from fairpipe.audit.config.values import Confidence, Name
from fairpipe.audit.planning.waiting import needs_labels
from fairpipe.schema import Section
from fairpipe.statel import syntax as s
from fairpipe.statel.presets import Classes
from fairpipe.statel.scope import Scope

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.planning.planner import Planner
    from fairpipe.audit.results.verdict import Verdict

ANY_CLASS = "…"


class Check(Section):
    keyword: ClassVar[str]

    name: Name
    severity: Literal["error", "warn"] = "error"
    """With `warn` the check is reported, but never changes the exit status."""
    confidence: Confidence | None = None
    """Judge the population at this confidence, in place of the audit's."""
    window: Window | None = None
    """How far back its rows reach, in place of the audit's window; `all` has no limit."""

    @abstractmethod
    def expand(self, config: "Config", classes: Classes) -> s.Formula:
        """The formula that the check stands for, given the classes in the data."""

    def outline(self, config: "Config") -> s.Formula:
        """The formula before any row is read. What it needs does not depend on the classes."""
        return self.expand(config, [s.Literal(ANY_CLASS) if config.task == "multiclass" else None])

    def problems(self, config: "Config") -> list[str]:
        """Mistakes in the light of the whole config, besides those in its formula."""
        return []

    def confidence_in(self, config: "Config") -> float | None:
        return self.confidence or config.confidence

    def start(self, config: "Config") -> Scope:
        """The world that it is judged in."""
        waits = config.maturity is not None and needs_labels(self.outline(config), config)
        return config.start_at(self.window, needs_labels=waits)

    def plan(self, planner: "Planner") -> None:
        config = planner.config
        paired = self.confidence_in(config) is not None
        planner.formula(self.outline(config), self.start(config), paired=paired)

    def judge(self, model: "Model") -> "Verdict":
        from fairpipe.audit.results.verdict import judge_formula

        return judge_formula(self, model)


def chosen_classes(of_class: str | None, classes: Classes) -> Classes:
    return classes if of_class is None else [s.Literal(of_class)]
