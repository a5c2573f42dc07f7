"""An alarm that can be looked at every night."""

from datetime import date
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from fairpipe.audit import catalog
from fairpipe.audit.checks.base import Check, chosen_classes
from fairpipe.audit.config.values import Grouping, Key, Keys, Name, Share
from fairpipe.audit.nightly.labels import needs_labels
from fairpipe.statel import presets
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Period, Scope, Start
from fairpipe.wording import did_you_mean

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.planning.planner import Planner
    from fairpipe.audit.results.verdict import Verdict

DEFAULT_CONFIDENCE = 0.95
_NOT_SHARES = ("f_score", "false_negative_false_positive_fraction")


class MonitorCheck(Check):
    """Fails once all days together give strong evidence that a disparity is beyond its bound."""

    keyword = "monitor"

    monitor: Name
    """A statistic that is a share of rows, or a fairness notion as for `parity`."""
    by: Grouping
    """A column, or a list for an intersection."""
    min_ratio: Share | None = None
    """The least that the smallest rate over the largest may be."""
    max_gap: Share | None = None
    """The most that the largest rate less the smallest may be."""
    reference: Keys | None = None
    """Compare each other group with this one."""
    since: date | None = None
    """The first day that counts. Move it to start afresh after an alarm."""
    of_class: Key | None = Field(None, alias="class")
    """One class against the rest; the default is the positive class, or each of several."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.limits:
            raise ValueError("give `min_ratio` or `max_gap`")
        if self.reference is not None and len(self.reference) != len(self.by):
            raise ValueError("`reference` needs one value for each column of `by`")
        if self.window is not None:
            raise ValueError("a monitor counts every day once, so give `since` and no `window`")
        return self

    @property
    def limits(self) -> list[tuple[Literal["ratio", "gap"], Fraction]]:
        limits: dict[Literal["ratio", "gap"], Fraction | None]
        usual = Fraction(4, 5) if self.monitor == "four_fifths" else None
        limits = {"ratio": usual if self.min_ratio is None else self.min_ratio, "gap": self.max_gap}
        return [(kind, limit) for kind, limit in limits.items() if limit is not None]

    def statistics(self, classes: presets.Classes) -> list[s.Statistic]:
        classes = [None] if self.monitor == "accuracy" else classes
        return presets.statistics_of(self.monitor, chosen_classes(self.of_class, classes))

    def problems(self, config: "Config") -> list[str]:
        shares = [name for name in (*catalog.RATES, *catalog.ALIASES) if name not in _NOT_SHARES]
        known, found = [*presets.PARITIES, *shares], []
        if self.monitor not in known:
            hint = did_you_mean(self.monitor, known) or f"; choose from: {', '.join(known)}"
            found.append(f"a monitor watches a share of rows, which {self.monitor!r} is not{hint}")
        if config.time is None:
            found.append("a monitor tells rows apart by their day, so name a `time` column")
        if not config.roles.has_decisions:
            found.append("a monitor needs decisions, which soft scores and regressions lack")
        if config.columns.weight is not None and config.weights != "counts":
            found.append("a monitor takes each row for one case, so sampling weights do not fit it")
        return found

    def expand(self, config: "Config", classes: presets.Classes) -> s.Formula:
        reference = None if self.reference is None else tuple(map(s.Literal, self.reference))
        return presets.parity(self.statistics(classes), self.by, self.limits, reference=reference)

    def confidence_in(self, config: "Config") -> float:
        return super().confidence_in(config) or DEFAULT_CONFIDENCE

    def start(self, config: "Config") -> Scope:
        lag = config.maturity if needs_labels(self.outline(config), config) else None
        return (Start(period=Period(None, lag, self.since)),)

    def plan(self, planner: "Planner") -> None:
        from fairpipe.audit.nightly.monitoring import ledger_need

        planner.require(self.start(planner.config), ledger_need(self))
        planner.groups((), self.by)

    def judge(self, model: "Model") -> "Verdict":
        from fairpipe.audit.nightly.monitoring import judge_monitor

        return judge_monitor(self, model)
