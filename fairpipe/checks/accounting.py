"""A pass stands only if the check could have failed, and its rows are accounted for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import polars as pl

from fairpipe.base.wording import counted, figure
from fairpipe.checks.base import Check
from fairpipe.checks.planner import Planner, may_skip_other_rows
from fairpipe.checks.previous import nodes_in
from fairpipe.checks.verdict import Verdict
from fairpipe.cubes.fields import PREDICTED
from fairpipe.data.steps import Step
from fairpipe.data.steps.region import RegionStep
from fairpipe.data.steps.selection import Filter
from fairpipe.data.steps.threshold import REACHED
from fairpipe.data.world import Roles
from fairpipe.metrics.catalog import innermost, metric_of
from fairpipe.metrics.coverage import Coverage, coverage_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.groups import SET_ASIDE
from fairpipe.metrics.rates import Rate
from fairpipe.metrics.selection import Shortage, skew
from fairpipe.metrics.shares import DECISIONS_BEFORE
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import agreement
from fairpipe.statel.scope import Member, Restrict, Scope, Transform, is_previous, scope_text
from fairpipe.statel.status import Status
from fairpipe.store.cubes import TrippedGuard

_COPIES = (
    "cases that are drawn with replacement repeat, so they give no sound interval; "
    "judge them without `confidence`, or draw without `replace`"
)


class Accounts:
    def __init__(self, cubes: Cubes, planner: Planner, guards: Sequence[TrippedGuard]) -> None:
        self._cubes, self._settings, self._uses = cubes, planner.settings, planner.estimated
        self._guards = guards

    def settled(self, check: Check, verdict: Verdict) -> Verdict:
        """With its coverage, and `no_data` in place of a pass that proves nothing."""
        coverage, finding = self.coverage(check), verdict.finding
        verdict = replace(verdict, coverage=coverage and coverage.share)
        shortage = next(filter(None, self._shortages(check, finding)), None)
        reasons = []
        if shortage and self._settings.selective_labels == "accept":
            caveat = f"It is judged on the labelled rows alone, though {shortage}"
            verdict = replace(verdict, message=f"{verdict.message}. {caveat}")
        elif shortage and finding is None:
            reasons.append(str(shortage))
        if verdict.status == "pass":
            reasons += self._doubts(check, verdict)
        status: Status = "no_data"
        if not reasons and verdict.status != "no_data" and self._rests_on_copies(check, verdict):
            status, reasons = "inconclusive", [_COPIES]
        if not reasons:
            return verdict
        finding = finding and Finding(finding.formula, finding.scope, status, reason=reasons[0])
        return replace(verdict, status=status, value=None, message=reasons[0], finding=finding)

    def waived(self, check: Check, verdict: Verdict, as_of: datetime) -> Verdict:
        """A waiver accepts a finding, and never what would have kept a pass from standing."""
        if check.waiver is None:
            return verdict
        settings, is_in_doubt = self._settings, any(self._doubts(check, verdict))
        nodes, today = nodes_in(check.outline(settings), settings), as_of.astimezone(settings.zone)
        return check.waiver.applied(verdict, nodes, today.date(), is_in_doubt=is_in_doubt)

    def coverage(self, check: Check) -> Coverage | None:
        found = (
            coverage_of(self._cubes, *use, control)
            for use, controls in self._uses.get(check.name, {}).items()
            for control in controls or [()]
        )
        return min(filter(sum, found), key=lambda each: each.share, default=None)

    def table(self, checks: Sequence[Check]) -> pl.DataFrame:
        rows = [(c.name, sum(own), *own) for c in checks if (own := self.coverage(c))]
        schema = dict.fromkeys(["cases", *Coverage._fields], pl.Float64)
        return pl.DataFrame(rows, {"check": pl.String, **schema}, orient="row")

    def _shortages(self, check: Check, finding: Finding | None) -> Iterator[Shortage | None]:
        yield from (skew(self._cubes, *use) for use in self._uses.get(check.name, ()))
        settings = self._settings
        for part in finding.walk() if finding and settings.selective_labels == "accept" else ():
            for each in measures_in(part.measure):
                term = each.term
                if isinstance(term, s.Disparity) and (term.control or settings.is_guessed(term.by)):
                    yield skew(self._cubes, each.scope, term.term, term.by, term.control)

    def _rests_on_copies(self, check: Check, verdict: Verdict) -> bool:
        uses = self._uses.get(check.name, ()) if verdict.confidence is not None else ()
        worlds = (self._cubes.metric(term).world(term, scope) for scope, term in uses)
        return any(step.repeats_rows for each in worlds for step in self._settings.steps_to(each))

    def _doubts(self, check: Check, verdict: Verdict) -> Iterator[str]:
        yield from (guard.message for guard in self._guards if guard.check == check.name)
        least = self._settings.min_coverage if check.min_coverage is None else check.min_coverage
        if verdict.coverage == 0:
            yield "it could use none of its cases"
        if least is not None and verdict.coverage is not None and verdict.coverage < least:
            yield (
                f"it could use {figure(verdict.coverage)} of its cases, "
                f"and `min_coverage` is {figure(least)}"
            )
        findings = [*verdict.finding.walk()] if verdict.finding else []
        # A relation may not reach every world that was read for it.
        reached = {
            self._cubes.route(m.scope).world for f in findings for m in measures_in(f.measure)
        }
        for scope, term in self._uses.get(check.name, ()):
            route = self._cubes.route(scope)
            if (route.world in reached or not findings) and route.reads_decisions(term):
                yield from self._idle_threshold(route.world)
        for part in findings:
            if isinstance(part.formula, s.Test) and part.measure and part.status != "no_data":
                yield from self._other_rows(part.formula, part.measure)
                yield from self._only_set_aside(part.measure)

    def _only_set_aside(self, measure: Measure) -> Iterator[str]:
        """A ratio of zeros is 1, but not where `hiring` has left out all who were selected."""
        found = measure.breakdown
        if found is None or any(found.values) or not isinstance(metric_of(found.term), Rate):
            return
        is_aside = any(why.startswith(SET_ASIDE) for why in found.groups.left_out.values())
        if is_aside and self._cubes.measure(found.scope, found.term).value:
            yield (
                f"{to_text(found.term)} is 0 in every category that is compared, and more only "
                "among those that `hiring` leaves out"
            )

    def _idle_threshold(self, world: Scope) -> Iterator[str]:
        """One decision for everybody is alike across any groups."""
        cube = self._cubes.view(world).cube
        roles, decided = cube.roles, cube.frame[PREDICTED.name]
        decisions = cube.remember("decisions", lambda: decided.drop_nulls().unique())
        if (
            not roles.has_decisions
            or roles.prediction not in (None, REACHED)
            or len(decisions) != 1
        ):
            return
        if any(isinstance(move, Restrict | Member) for move in world):
            return
        if not any(_aims_at_decisions(step, roles) for step in self._settings.steps_to(world)):
            where = f"{scope_text(world)}: " if world else ""
            cut = "of its group" if roles.prediction else f"{roles.threshold:g}"
            yield (
                f"{where}{'every' if decisions[0] == 'true' else 'no'} score reaches the threshold "
                f"{cut}, so the decisions say nothing of the model; give it on the "
                "scale of the scores"
            )

    def _other_rows(self, test: s.Test, measure: Measure) -> Iterator[str]:
        """A model must not win by leaving hard rows unscored."""
        for change in measures_in(measure):
            term, scope = change.term, change.scope
            if not isinstance(term, s.Change | s.FlipRate) or is_previous(
                self._settings.resolved(scope)
            ):
                continue
            if not may_skip_other_rows(term, self._settings):
                continue
            other = (*scope, Transform(term.world))
            view = self._cubes.view(other, DECISIONS_BEFORE)
            differs = view.cube.is_known(PREDICTED.name) != view.cube.before.is_known(
                PREDICTED.name
            )
            cells = differs & self._cubes.cells_in(other, view)
            weight = float(view.cube.measure("w")[cells].sum())
            if weight and not _stands(test, measure, weight):
                rows = counted(float(view.cube.measure("n")[cells].sum()), "row")
                yield (
                    f"only one of the two models decides {rows}, which could turn the comparison "
                    f"with {term.world}; score them with both, or drop them in `prepare`"
                )


def _aims_at_decisions(step: Step, roles: Roles) -> bool:
    """An attack, or a filter on them, may rightly leave only one."""
    if isinstance(step, Filter):
        return roles.score in step.reads or s.names_decision(step.row)
    return isinstance(step, RegionStep)


def measures_in(measure: Measure | None) -> Iterator[Measure]:
    if measure is not None:
        yield measure
        for part in measure.parts:
            yield from measures_in(part)


def _stands(test: s.Test, measure: Measure, weight: float) -> bool:
    """Whether the test comes out the same however rows of this weight had been decided."""
    parts = [*measures_in(measure)]
    least = min((each.denominator for each in parts if each.denominator), default=0)
    is_ratio = any(getattr(each.term, "kind", None) == "ratio" for each in parts)
    if measure.value is None or not least or is_ratio or not innermost(test.term).is_proportion:
        return False
    shift = weight / least
    return agreement(test.allowed, measure.value - shift, measure.value + shift) is not None
