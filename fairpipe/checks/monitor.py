"""An alarm that can be looked at every night."""

from datetime import date
from functools import partial
from typing import Self

from pydantic import model_validator

from fairpipe.base.errors import ConfigError, naming
from fairpipe.base.wording import choices
from fairpipe.checks.alarm import judge_ledger
from fairpipe.checks.disparity import DisparityCheck
from fairpipe.checks.ledger import ledger_spec, read_ledger
from fairpipe.checks.planner import Planner
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.values import Name, Share
from fairpipe.data.world import Roles
from fairpipe.metrics.catalog import BUILT_IN, named
from fairpipe.statel import presets
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Period, Scope, Start


class MonitorCheck(DisparityCheck):
    """Fails once all days together give strong evidence that a disparity is beyond its bound."""

    keyword = "monitor"
    default_confidence = 0.95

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

    def problems(self, settings: CheckSettings) -> list[str]:
        shares = [name for name in BUILT_IN if named(name).is_proportion]
        known, found = [*presets.PARITIES, *shares], []
        if self.monitor not in known:
            hint = choices(self.monitor, known)
            found.append(f"a monitor watches a share of rows, which {self.monitor!r} is not{hint}")
        if settings.time is None:
            found.append("a monitor tells rows apart by their day, so name a `time` column")
        return found + self.misfits(settings.roles)

    def misfits(self, roles: Roles) -> list[str]:
        """Why its guarantee would not hold for such rows."""
        found = []
        if not roles.has_decisions:
            found.append("a monitor needs decisions, which soft scores and regressions lack")
        if roles.weight is not None and roles.weights != "counts":
            found.append("a monitor takes each row for one case, so sampling weights do not fit it")
        return found

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        return self._bounded(classes)

    def start(self, settings: CheckSettings) -> Scope:
        lag = settings.maturity if self.waits(settings) else None
        return (Start(period=Period(None, lag, self.since)),)

    def plan(self, planner: Planner) -> None:
        settings = planner.settings
        start, groups = self.start(settings), AggregateSpec.by(self.by)
        planner.require(start, ledger_spec(self.by))
        if planner.may_have_clusters:
            planner.require(start, groups)
            planner.cluster(start, groups)
        planner.groups((), self.by)
        # Its rows are accounted for as those of a parity check are.
        planner.formula(self.outline(settings), self.window_start(settings))

    def without_rows(self, structure: CubeStructure) -> None:
        """It has its ledger to go on."""

    def judge(self, structure: CubeStructure) -> Verdict:
        settings, cubes, start = structure.settings, structure.cubes, self.start(structure.settings)
        classes, end = (
            cubes.classes(start),
            settings.interval(settings.period_of(start), structure.as_of).end,
        )
        blank = self.blank(settings, f"monitor({to_text(self.expand(settings, classes))})")
        with naming(f"check {self.name!r}"):
            if misfits := self.misfits(cubes.roles(start)):
                raise ConfigError(f"after `prepare`, {misfits[0]}")
            today = end.astimezone(settings.zone).date()
            ledger = read_ledger(cubes, start, self.by, self.statistics(classes), today)
            groups_now = partial(structure.groups, (), self.by)
            least = settings.min_group_size
            return judge_ledger(
                blank, ledger, self.limits, self.reference, self.direction, least, groups_now
            )
