"""The meaning of dataset formulas."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Bounds, Finding, Measure, Number
from fairpipe.statel.ranges import agreement
from fairpipe.statel.scope import Member, Restrict, Scope, Transform
from fairpipe.statel.status import Status, conjunction, disjunction, negation
from fairpipe.statel.structure import Structure
from fairpipe.statel.terms import measure_term

Settle = Callable[[s.Test, Callable[[Structure], Finding]], Finding]
"""Gives a test's finding from what it is in one structure or more."""


def evaluate(
    formula: s.Formula,
    structure: Structure,
    *,
    scope: Scope = (),
    definitions: Mapping[str, s.Formula] | None = None,
    confidence: float | None = None,
    on_step: Callable[[int], None] = lambda _: None,
    settle: Settle | None = None,
) -> Finding:
    """`on_step` is called for each part in each world, with the number that are sure to follow."""
    evaluator = _Evaluator(structure, definitions or {}, None, on_step, settle)
    finding = evaluator.judge(formula, scope)
    if confidence is None:
        return finding
    # The error rate holds for the formula as a whole, so its tests share it.
    tests = sum(_is_estimate(part) for part in finding.walk())
    alpha = (1 - confidence) / max(tests, 1)
    return replace(evaluator, alpha=alpha, on_step=lambda _: None).judge(formula, scope)


def _is_estimate(finding: Finding) -> bool:
    """A count speaks of the rows at hand, whatever population they come from."""
    return isinstance(finding.formula, s.Test) and not isinstance(finding.formula.term, s.Count)


@dataclass(frozen=True)
class _Evaluator:
    structure: Structure
    definitions: Mapping[str, s.Formula]
    alpha: float | None
    on_step: Callable[[int], None]
    settle: Settle | None

    def judge(self, formula: s.Formula, scope: Scope) -> Finding:
        self.on_step(self._parts_ahead(formula, scope))
        match formula:
            case s.Constant(value):
                return Finding(formula, scope, "pass" if value else "fail")
            case s.Test():
                test = partial(self._test, formula, scope)
                return self.settle(formula, test) if self.settle else test(self.structure)
            case s.Reference(name):
                body = self.judge(self.definitions[name], scope)
                return Finding(formula, scope, body.status, (body,))
            case s.Not():
                body = self.judge(formula.body, scope)
                return Finding(formula, scope, negation(body.status), (body,))
            case s.And() | s.Or():
                parts = tuple(self.judge(part, scope) for part in formula.parts)
                combine = conjunction if isinstance(formula, s.And) else disjunction
                return Finding(formula, scope, combine(part.status for part in parts), parts)
            case s.Implies():
                premise = self.judge(formula.premise, scope)
                conclusion = self.judge(formula.conclusion, scope)
                status = disjunction([negation(premise.status), conclusion.status])
                return Finding(formula, scope, status, (premise, conclusion))
            case s.Given():
                return self._given(formula, scope)
            case s.After(name):
                body = self._unless_empty(formula.body, (*scope, Transform(name)))
                return Finding(formula, scope, body.status, (body,))
            case s.Knowledge():
                return self._knowledge(formula, scope)
            case s.ForEach():
                return self._for_each(formula, scope)

    def _parts_ahead(self, formula: s.Formula, scope: Scope) -> int:
        if not isinstance(formula, s.ForEach):
            return 0
        return len(self.structure.groups(scope, formula.grouping).keys) * self._parts(formula.body)

    def _parts(self, formula: s.Node) -> int:
        """Those that are judged whatever the rows."""
        match formula:
            case s.Reference(name):
                return 1 + self._parts(self.definitions[name])
            case s.Not() | s.And() | s.Or() | s.Implies():
                return 1 + sum(map(self._parts, s.children(formula)))
        return 1

    def _unless_empty(self, formula: s.Formula, scope: Scope) -> Finding:
        reason = self.structure.emptiness(scope)
        if reason is not None:
            return Finding(formula, scope, "no_data", reason=reason)
        return self.judge(formula, scope)

    def _given(self, formula: s.Given, scope: Scope) -> Finding:
        kept = self.structure.measure(scope, s.Count(formula.row))
        if formula.body == s.Constant(False):
            if kept.value is None:
                return Finding(formula, scope, "no_data", measure=kept, reason=kept.reason)
            return Finding(formula, scope, "fail" if kept.value else "pass", measure=kept)
        body = self._unless_empty(formula.body, (*scope, Restrict(formula.row)))
        return Finding(formula, scope, body.status, (body,), kept)

    def _knowledge(self, formula: s.Knowledge, scope: Scope) -> Finding:
        worlds = self.structure.reach(scope, formula.relation)
        parts = tuple(self._unless_empty(formula.body, world) for world in worlds)
        combine = conjunction if formula.kind == "known" else disjunction
        reason = "" if parts else f"relation {formula.relation} reaches no world"
        return Finding(formula, scope, combine(part.status for part in parts), parts, reason=reason)

    def _for_each(self, formula: s.ForEach, scope: Scope) -> Finding:
        groups = self.structure.groups(scope, formula.grouping)
        body, by = formula.body, formula.grouping
        parts = [self.judge(body, (*scope, Member(by, key))) for key in groups.keys]
        parts += [
            Finding(body, (*scope, Member(by, key)), "no_data", reason=f"it is expected but {why}")
            for key, why in groups.lacking.items()
        ]
        status = conjunction(part.status for part in parts)
        reason = "" if parts else "no group is left to judge"
        return Finding(formula, scope, status, tuple(parts), groups=groups, reason=reason)

    def _test(self, test: s.Test, scope: Scope, structure: Structure) -> Finding:
        measure = measure_term(structure, scope, test.term)
        finding = Finding(test, scope, "no_data", measure=measure)
        if (known := measure.known) is None:
            return finding
        bounds = None
        if self.alpha is not None and _is_estimate(finding):
            bounds = structure.bounds(test, measure, self.alpha)
        answer = agreement(test.allowed, *_possible_values(measure, bounds or Bounds(known, known)))
        unsettled: Status = "no_data" if measure.value is None else "inconclusive"
        status: Status = unsettled if answer is None else "pass" if answer else "fail"
        return replace(finding, status=status, bounds=bounds, shown=self.structure.shown(measure))


def _possible_values(measure: Measure, bounds: Bounds) -> tuple[Number, Number]:
    """An undefined group could lie anywhere, which can only make a disparity worse."""
    if measure.value is not None:
        return bounds.low, bounds.high
    assert isinstance(measure.term, s.Disparity)
    return (Fraction(0), bounds.high) if measure.term.kind == "ratio" else (bounds.low, math.inf)
