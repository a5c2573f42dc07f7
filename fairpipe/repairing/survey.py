"""One read: the checks as they stand, and histograms of the scores behind their terms."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from fairpipe.audit import stages
from fairpipe.audit.engines import sample_of
from fairpipe.audit.plan import Plan
from fairpipe.base.errors import ConfigError
from fairpipe.checks.base import Check
from fairpipe.checks.gate import GateCheck
from fairpipe.checks.planner import Planner
from fairpipe.checks.previous import judged, nodes_in
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.config.model import Config
from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.specs import TOTALS, AggregateSpec
from fairpipe.data.steps import Step
from fairpipe.data.steps.selection import Filter
from fairpipe.data.steps.threshold import Threshold
from fairpipe.data.steps.use import Use
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.rates import Rate
from fairpipe.metrics.routes import route
from fairpipe.metrics.shares import Count, Probability
from fairpipe.repairing.bins import DIGITS, FineBin, bins_for
from fairpipe.statel import syntax as s
from fairpipe.statel.presets import Classes, all_of
from fairpipe.statel.scope import (
    BASELINE_FILE,
    Restrict,
    Scope,
    is_previous,
    scope_id,
    start_of,
)

ROWS_SAMPLED = 10_000


def with_keys(plan: Plan, **keys: Any) -> Plan:
    """The plan with other values of its config. A plain copy would keep what it has cached."""
    fields = {name: getattr(plan.config, name) for name in Config.model_fields}
    return replace(plan, config=Config.model_construct(**fields | keys))


class _Asking(Check):
    """The last of the checks. It names the further columns, and asks for the histograms."""

    is_a_survey = True

    terms: Any
    planning: Callable[[Planner], None]

    def expand(self, settings: CheckSettings, classes: Classes) -> s.Formula:
        tests = (s.Test(term, s.Bound(">=", Fraction(0))) for term in self.terms)
        return all_of([s.Constant(True), *tests])

    def plan(self, planner: Planner) -> None:
        self.planning(planner)


class Survey:
    """`scores` are columns, with None for the audit's own. Each cut is for a group of `by`."""

    def __init__(
        self, plan: Plan, by: s.Grouping, scores: Sequence[str | None], objective: s.Term | None
    ) -> None:
        self.config, self.by, self._objective = plan.config, by, objective
        self.asked: dict[tuple[Scope, AggregateSpec], None] = {}
        """The world and the spec of each histogram, without its bins."""
        # Loading from a database plans once already, to learn the windows.
        self._bins = {name: FineBin(DIGITS[0], name) for name in scores}
        terms = [*(s.Mean(name) for name in scores if name), *filter(None, [objective])]
        checks = (*self.config.checks, _Asking(name="the repair", terms=terms, planning=self._plan))
        groups = (*self.config.groups, *filter(None, [by]))
        source = stages.load(with_keys(plan, checks=checks, groups=groups, features=()))
        sample = sample_of(source.prepared, ROWS_SAMPLED)
        if sample.roles.score is None or not sample.roles.has_decisions:
            raise ConfigError(
                "a repair moves a threshold, so it needs scores and decisions: name columns.score, "
                "with a number as `threshold` or with columns.prediction"
            )
        self.own_score = sample.roles.score
        numbers = (sample.number(name or self.own_score).drop_nulls() for name in scores)
        firsts = (sample.frame.head(ROWS_SAMPLED).select(each).collect() for each in numbers)
        for name, first in zip(scores, firsts, strict=True):
            self._bins[name] = replace(bins_for(first.to_series().to_numpy()), column=name)

        aggregates = stages.aggregate(source)
        self.cubes = aggregates.cubes
        self.structure = CubeStructure(self.config, self.cubes, plan.as_of)
        worlds = map(scope_id, filter(self.is_baseline, aggregates.planner.specs))
        self.baseline: dict[str, WorldCubes] = {name: self.cubes.worlds[name] for name in worlds}
        """Its worlds as they are decided now."""
        recalled = aggregates.planner.recalled
        self.verdicts = [judged(check, self.structure, recalled) for check in self.config.checks]

    @property
    def groupings(self) -> list[s.Grouping]:
        """Those that gains and losses are counted for."""
        compared = (node.by for node in self._nodes() if isinstance(node, s.Disparity))
        found = dict.fromkeys([(), self.by, *self.config.groups, *compared])
        return [by for by in found if not self.config.is_guessed(by)]

    def bin_in(self, scope: Scope, score: str | None) -> FineBin:
        """A world that switches to other scores keeps those, whichever the audit's are."""
        has_own = any(step.decides for step in self._transforming(scope))
        return self._bins[None if has_own else score]

    def is_baseline(self, scope: Scope) -> bool:
        """Whether it is a baseline that is read, and so goes through the repair's step too."""
        start = start_of(self.config.resolved(scope))
        return start.relation == BASELINE_FILE or bool(start.period and start.period.until)

    def is_of_other_model(self, check: str, change: s.Change) -> bool:
        """Whether the change is from another model, as opposed to the same one on other inputs."""
        steps = self.config.transforms.get(change.world, ())
        is_gate = any(isinstance(c, GateCheck) and c.name == check for c in self.config.checks)
        return any(step.decides and (is_gate or isinstance(step, Use)) for step in steps)

    def spec(self, scope: Scope, cells: AggregateSpec, score: str | None) -> AggregateSpec:
        histogram = AggregateSpec.of(self.bin_in(scope, score), is_private=True)
        return cells | AggregateSpec.by(self.by) | histogram

    def follows(self, scope: Scope, term: s.Term) -> bool:
        """Whether a term that holds no other moves with the threshold."""
        found = route(scope, self.config)
        if is_previous(found.world) or any(map(_sets_its_own, self._transforming(scope))):
            return isinstance(term, s.FlipRate)
        return found.reads_decisions(term) or self._selects(scope)

    def cells(self, scope: Scope, term: s.Term) -> AggregateSpec | None:
        """What a histogram must hold to give the term at any cut; None if none can."""
        metric = metric_of(term)
        if not isinstance(metric, Rate | Probability | Count) or self._selects(scope):
            return None
        return metric.spec(term, self.config)  # type: ignore[arg-type]

    def _plan(self, planner: Planner) -> None:
        config = self.config
        wanted: list[tuple[Scope, AggregateSpec]]
        wanted = [((), AggregateSpec.by(by)) for by in self.groupings]
        if self._objective is not None:
            start = planner.enter(config.label_start)
            planner.term(self._objective, start)
            wanted += [(start, TOTALS), (start, self.cells(start, self._objective) or TOTALS)]
        for uses in planner.estimated.values():
            for (scope, term), controls in uses.items():
                if self.follows(scope, term) and (cells := self.cells(scope, term)) is not None:
                    wanted += [(scope, cells | cells.by(control)) for control in ((), *controls)]
        for scope, cells in wanted:
            for score in self._bins:
                planner.require(scope, self.spec(scope, cells, score))
            found = route(scope, config)
            self.asked[found.world, cells | found.spec] = None

    def _nodes(self) -> Iterator[s.Node]:
        for check in self.config.checks:
            yield from nodes_in(check.outline(self.config), self.config)

    def _transforming(self, scope: Scope) -> list[Step]:
        return self.config.steps_to(scope)[len(self.config.prepare) :]

    def _selects(self, scope: Scope) -> bool:
        """Whether the decisions choose the rows that were counted, which another cut would not."""
        rows = [move.row for move in route(scope, self.config).world if isinstance(move, Restrict)]
        rows += [step.row for step in self._transforming(scope) if isinstance(step, Filter)]
        return any(map(s.names_decision, rows))


def _sets_its_own(step: Step) -> bool:
    """It decides without the audit's threshold."""
    if isinstance(step, Use):
        return step.prediction is not None or step.threshold is not None
    return isinstance(step, Threshold)
