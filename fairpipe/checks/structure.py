"""The evaluator's questions, answered from the cubes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from fairpipe.base.wording import figure
from fairpipe.checks.nearness import nearness
from fairpipe.checks.relations import candidates
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.settling import bounds
from fairpipe.checks.shown import shown
from fairpipe.data.keys import key_of
from fairpipe.data.rows import classes_named
from fairpipe.metrics.adjustment import adjusted
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.limits import disparity_of_spans
from fairpipe.metrics.probabilities import ESTIMATORS, guessed
from fairpipe.metrics.selection import possible_values, skew
from fairpipe.metrics.smd import with_dispersions
from fairpipe.metrics.strata import standardised
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Bounds, Breakdown, Groups, Measure, Shown
from fairpipe.statel.scope import Key, Member, Scope, is_previous

_MOST_GROUPS_BOUNDED = 100


@dataclass(frozen=True, eq=False)
class CubeStructure:
    settings: CheckSettings
    cubes: Cubes
    as_of: datetime
    without_previous: str | None = None
    """Why all of the previous run's worlds are taken for empty."""
    estimator: str = ESTIMATORS[0]
    """For groups that are known only as probabilities."""

    def emptiness(self, scope: Scope) -> str | None:
        if self.without_previous and is_previous(scope):
            return self.without_previous
        return None if self.cubes.size(scope) else "no row is left"

    def groups(self, scope: Scope, grouping: s.Grouping) -> Groups:
        return self.cubes.compared(scope, grouping)[0]

    def reach(self, scope: Scope, relation: str) -> list[Scope]:
        if self.settings.relations[relation].within is None:
            return list(candidates(scope, relation, self.settings, self.cubes.files))
        return [each.world for each in nearness(self.cubes, scope, relation) if each.is_near]

    def key(self, literals: Sequence[s.Literal]) -> Key:
        return tuple(key_of(literal.value) for literal in literals)

    def measure(self, scope: Scope, term: s.Term) -> Measure:
        measure = self.cubes.measure(scope, term)
        if reason := self._skewed(scope, term):
            if ends := possible_values(self.cubes, scope, term):
                reason += f"; the missing labels allow {figure(ends[0])} to {figure(ends[1])}"
            return replace(measure, value=None, reason=reason)
        return measure

    def breakdown(self, scope: Scope, disparity: s.Disparity) -> Breakdown | None:
        cubes, term, by = self.cubes, disparity.term, disparity.by
        # The rate of no class is zero in every group, which would pass for parity.
        unknown = [name for name in classes_named(term) if not cubes.may_have_class(name, scope)]
        reason = f"there is no class {unknown[0]!r}" if unknown else ""
        if self.settings.is_guessed(by):
            found = guessed(cubes, scope, disparity)[self.estimator]
            reason = reason or self._skewed(scope, term, by)
            return Breakdown.undefined(term, scope, found.groups, reason) if reason else found
        if reason:
            return Breakdown.undefined(term, scope, self.groups(scope, by), reason)
        metric = metric_of(term)
        is_direct = metric is not None and metric.world(term, scope) == scope
        if is_direct and (reason := self._skewed(scope, term, by, disparity.control)):
            reason += self._possible_gaps(scope, disparity)
            return Breakdown.undefined(term, scope, self.groups(scope, by), reason)
        if disparity.kind == "smd":
            return with_dispersions(cubes, scope, disparity)
        if disparity.is_adjusted:
            return adjusted(cubes, scope, disparity)
        if disparity.control:
            return standardised(cubes, scope, disparity)
        if not is_direct:
            return None

        def work_out() -> Breakdown | None:
            estimate, (groups, places) = cubes.estimate(scope, term, by), cubes.compared(scope, by)
            if (counts := estimate.counts(places)) is None:
                return None
            return Breakdown(term, scope, groups, estimate.values[places].tolist(), counts)

        return cubes.remember(("breakdown", scope, term, by), work_out)

    def shown(self, measure: Measure) -> Shown | None:
        return shown(self.cubes, measure)

    def bounds(self, test: s.Test, measure: Measure, alpha: float) -> Bounds:
        return bounds(self.cubes, test, measure, alpha)

    def _skewed(
        self, scope: Scope, term: s.Term, by: s.Grouping = (), control: s.Grouping = ()
    ) -> str:
        if self.settings.selective_labels == "accept":
            return ""
        shortage = skew(self.cubes, scope, term, by, control)
        return f"{shortage}, and `selective_labels` is not `accept`" if shortage else ""

    def _possible_gaps(self, scope: Scope, disparity: s.Disparity) -> str:
        keys = self.groups(scope, disparity.by).keys
        if disparity.control or disparity.against or not 1 < len(keys) <= _MOST_GROUPS_BOUNDED:
            return ""
        members = ((*scope, Member(disparity.by, key)) for key in keys)
        spans = [possible_values(self.cubes, member, disparity.term) for member in members]
        if None in spans:
            return ""
        ends = disparity_of_spans(disparity, [*filter(None, spans)], None)
        return f"; the missing labels allow a {disparity.kind} of {' to '.join(map(figure, ends))}"
