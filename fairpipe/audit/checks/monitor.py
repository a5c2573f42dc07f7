"""An alarm that can be looked at every night."""

from datetime import date
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from fairpipe.audit import catalog
from fairpipe.audit.checks.disparity import DisparityCheck
from fairpipe.audit.config.values import Name, Share
from fairpipe.audit.planning.waiting import needs_labels
from fairpipe.data.world import Roles
from fairpipe.statel import presets
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Period, Scope, Start
from fairpipe.wording import choices

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.planning.planner import Planner
    from fairpipe.audit.results.verdict import Verdict

DEFAULT_CONFIDENCE = 0.95
_NOT_SHARES = ("f_score", "false_negative_false_positive_fraction")


class MonitorCheck(DisparityCheck):
    """Fails once all days together give strong evidence that a disparity is beyond its bound."""

    keyword = "monitor"

    monitor: Name
    """A statistic that is a share of rows, or a fairness notion as for `parity`."""
    max_gap: Share | None = None
    """The most that the largest rate less the smallest may be."""
    since: date | None = None
    """The first day that counts. Move it to start afresh after an alarm."""

    @model_validator(mode="after")
    def _has_no_window(self) -> Self:
        if self.window is not None:
            raise ValueError("a monitor counts every day once, so give `since` and no `window`")
        return self

    def problems(self, config: "Config") -> list[str]:
        shares = [name for name in (*catalog.RATES, *catalog.ALIASES) if name not in _NOT_SHARES]
        known, found = [*presets.PARITIES, *shares], []
        if self.monitor not in known:
            hint = choices(self.monitor, known)
            found.append(f"a monitor watches a share of rows, which {self.monitor!r} is not{hint}")
        if config.time is None:
            found.append("a monitor tells rows apart by their day, so name a `time` column")
        return found + self.misfits(config.roles)

    def misfits(self, roles: Roles) -> list[str]:
        """Why its guarantee would not hold for such rows."""
        found = []
        if not roles.has_decisions:
            found.append("a monitor needs decisions, which soft scores and regressions lack")
        if roles.weight is not None and roles.weights != "counts":
            found.append("a monitor takes each row for one case, so sampling weights do not fit it")
        return found

    def expand(self, config: "Config", classes: presets.Classes) -> s.Formula:
        return self._bounded(classes)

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
