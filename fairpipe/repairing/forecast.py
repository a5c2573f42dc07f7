"""How far each check would be from passing, under many rules at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import TypeAlias

import numpy as np

from fairpipe.base.errors import ConfigError
from fairpipe.checks.previous import uses_baseline
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.metrics.catalog import innermost
from fairpipe.metrics.cubes import NotKeptError
from fairpipe.metrics.groups import reference_key
from fairpipe.repairing.histograms import Histograms, Sums
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.scope import Key, Member, Restrict, Scope, Transform
from fairpipe.statel.terms import measure_term

Spans: TypeAlias = Callable[[Indices, Floats | float], Floats]
"""For rules: a term's lower limit, value and upper limit, at so many standard errors."""
Excess: TypeAlias = Callable[[Indices, float], Floats]
"""For rules, and a margin in half-widths of the audit's intervals: above 0 where it fails."""

_ROUNDING = 1e-12
_ERRORS_TRIED = np.geomspace(0.1, 100, 120)
_USUAL_ERRORS = 2.0


class _UnforeseenError(Exception):
    """No histogram gives the term."""


@dataclass(frozen=True, eq=False)
class Foreseen:
    """A test that moves with the threshold."""

    check: str
    test: s.Test
    spans: Spans
    sums: Sequence[Sums]
    """Those of the rates in it."""


class Forecast:
    def __init__(self, histograms: Histograms) -> None:
        self._histograms, self._survey = histograms, histograms.survey
        self._holds_baseline = True
        self._structure, self._sums = self._survey.structure, list[Sums]()
        self.tests: list[Foreseen] = []
        self.unforeseen: set[str] = set()
        """The checks with a part that is taken to pass until the audit says otherwise."""
        self.excesses: dict[str, Excess] = {}
        config = self._survey.config
        for check, verdict in zip(config.checks, self._survey.verdicts, strict=True):
            self._check, parts = check.name, list[Excess]()
            # The step decides the baseline anew, and a rule must not pass by spoiling it.
            is_read = self._survey.baseline and uses_baseline(check, config)
            for holds in (True, False) if is_read else (True,):
                self._holds_baseline, finding = holds, verdict.finding
                parts.append(self._excess(finding, must_hold=True) if finding else self._unknown())
            self.excesses[check.name] = _total(parts)

    def _excess(self, finding: Finding, *, must_hold: bool) -> Excess:
        formula = finding.formula
        if not finding.parts:
            return self._of_leaf(finding, must_hold)
        is_negating = isinstance(formula, s.Not | s.Implies)
        parts = [
            self._excess(part, must_hold=must_hold != (is_negating and place == 0))
            for place, part in enumerate(finding.parts)
        ]
        if s.needs_one_part(formula) == must_hold:
            return lambda rules, margin: np.min([each(rules, margin) for each in parts], axis=0)
        return _total(parts)

    def _of_leaf(self, finding: Finding, must_hold: bool) -> Excess:
        test, scope = finding.formula, finding.scope
        fixed = _constant(float(finding.status != ("pass" if must_hold else "fail")))
        if not isinstance(test, s.Test) or finding.measure is None:
            return self._unknown() if s.names_decision(test) or _names_decision(scope) else fixed
        self._sums = []
        try:
            if not self._moves(scope, test.term):
                return fixed
            spans = self._spans(scope, test.term)
        except NotKeptError:
            return fixed
        except _UnforeseenError:
            return self._unknown()
        if must_hold and self._holds_baseline:
            self.tests.append(Foreseen(self._check, test, spans, self._sums))
        errors = self._errors_in_interval(finding, spans)
        return lambda rules, margin: _beyond(test, spans(rules, errors * margin), must_hold)

    def _unknown(self) -> Excess:
        self.unforeseen.add(self._check)
        return _constant(0.0)

    def _errors_in_interval(self, finding: Finding, spans: Spans) -> float:
        """As many standard errors as give the audit's own interval, which knows of its confidence,
        of the number of comparisons, and of weights, pairs and clusters."""
        verdict = next(each for each in self._survey.verdicts if each.check == self._check)
        if verdict.confidence is None:
            return 0.0
        bounds, value = finding.bounds, finding.measure.value if finding.measure else None
        if bounds is None or value is None:
            return _USUAL_ERRORS
        rules = self._histograms.now.repeat(len(_ERRORS_TRIED), axis=0)
        low, middle, high = spans(rules, _ERRORS_TRIED)
        reach = float(max(bounds.high - value, value - bounds.low))
        is_enough = np.maximum(high - middle, middle - low) >= reach
        return float(_ERRORS_TRIED[is_enough.argmax()]) if is_enough.any() else _USUAL_ERRORS

    def _moves(self, scope: Scope, term: s.Term) -> bool:
        if isinstance(term, s.Change):
            here, there = _both(scope, term)
            if self._survey.is_of_other_model(self._check, term) and self._decides(
                there, term.term
            ):
                raise ConfigError(
                    f"check {self._check!r}: {term.world} has no threshold of its own, so a repair "
                    "could pass by making it worse; give it one, as in `use: {score: …, "
                    "threshold: 0.5}` or with a `threshold` step"
                )
            return self._moves(here, term.term) or self._moves(there, term.term)
        if isinstance(term, s.Disparity):
            return self._moves(scope, term.term)
        if self._holds_baseline and self._survey.is_baseline(scope):
            return False
        is_of_scores = isinstance(term, s.Statistic) and innermost(term).needs_score
        if is_of_scores and self._histograms.score is not None:
            raise _UnforeseenError
        return self._decides(scope, term)

    def _decides(self, scope: Scope, term: s.Term) -> bool:
        """Whether the repair's threshold makes the decisions that the term is about."""
        while isinstance(term, s.Change | s.Disparity):
            term = term.term
        survey = self._survey
        return survey.follows(scope, term) and survey.cubes.roles(scope).score is not None

    def _spans(self, scope: Scope, term: s.Term, now: Measure | None = None) -> Spans:
        """`now` is as for `measure_term`."""
        if self._structure.emptiness(scope) and not _names_decision(scope):
            return lambda rules, _: np.full((3, len(rules)), np.nan)
        if not self._moves(scope, term):
            value = measure_term(self._structure, scope, term, now).value
            return lambda rules, _: np.full(
                (3, len(rules)), np.nan if value is None else float(value)
            )
        if isinstance(term, s.Change):
            is_earlier = term.world in (s.PREVIOUS, s.BASELINE)
            later = measure_term(self._structure, scope, term.term) if is_earlier else None
            here = self._spans(scope, term.term)
            there = self._spans(_both(scope, term)[1], term.term, later)
            return lambda rules, errors: here(rules, errors) - there(rules, errors)[::-1]
        if isinstance(term, s.Disparity):
            return self._of_disparity(scope, term, now)
        rates = self._rates(scope, term, (), [()])
        return lambda rules, errors: rates(rules, errors)[:, 0]

    def _of_disparity(self, scope: Scope, term: s.Disparity, now: Measure | None) -> Spans:
        if term.kind == "smd" or self._survey.config.is_fitted(term):
            raise _UnforeseenError
        groups = self._structure.groups(scope, term.by)
        left = {*(now.breakdown.groups if now and now.breakdown else groups).keys}
        keys = [key for key in groups.keys if key in left]
        against = reference_key(term)
        if groups.lacking or len(keys) < 2 or against not in (None, *keys):
            return lambda rules, _: np.full((3, len(rules)), np.nan)
        if isinstance(term.term, s.Change | s.Disparity):
            each = [self._spans((*scope, Member(term.by, key)), term.term) for key in keys]
            rates = _side_by_side(each)
        else:
            rates = self._rates(scope, term.term, term.by, keys, term.control)
        everyone = np.arange(len(keys))
        sides = [(everyone, everyone)]
        if against:
            own, others = everyone[[keys.index(against)]], np.delete(everyone, keys.index(against))
            ways = {"above": (own, others), "below": (others, own)}
            sides = [ways[term.direction]] if term.direction else [*ways.values()]

        def spans(rules: Indices, errors: Floats | float) -> Floats:
            found = rates(rules, errors)
            pairs = [(found[:, low].min(axis=1), found[:, high].max(axis=1)) for low, high in sides]
            if term.kind == "gap":
                return np.max([high - low[::-1] for low, high in pairs], axis=0)  # type: ignore[no-any-return]
            ratios = [
                np.where(low == high[::-1], 1, low / high[::-1].clip(0)) for low, high in pairs
            ]
            return np.min(ratios, axis=0)  # type: ignore[no-any-return]

        return spans

    def _rates(
        self,
        scope: Scope,
        term: s.Term,
        by: s.Grouping,
        keys: Sequence[Key],
        control: s.Grouping = (),
    ) -> Spans:
        """(3, groups, rules). With `control`, each is the mean of its strata in a common mix."""
        if (found := self._histograms.of_term(scope, term, by + control)) is None:
            raise _UnforeseenError
        (grid, whole), cubes = found, self._survey.cubes
        members = cubes.route(scope).members
        fixed = {c: v for m in members for c, v in zip(m.grouping, m.key or (), strict=True)}
        number = self._histograms.remember(
            grid, lambda: {k: n for n, k in enumerate(grid.key_list)}
        )
        columns = [grid.by.index(column) for column in control]
        strata = (
            [*dict.fromkeys(tuple(key[c] for c in columns) for key in number)] if control else [()]
        )

        def place(key: Key) -> int:
            values = fixed | dict(zip(by + control, key, strict=True))
            return number.get(tuple(values[column] for column in grid.by), -1)

        sums = whole.of([place(key + stratum) for key in keys for stratum in strata])
        self._sums.append(sums)
        cube = cubes.view(scope).cube
        weight = (
            1
            if cube.roles.weights == "counts"
            else cube.measure("w").sum() / cube.measure("n").sum()
        )

        def spans(rules: Indices, errors: Floats | float) -> Floats:
            top, bottom = sums.at(rules).reshape(2, len(keys), len(strata), -1)
            if isinstance(term, s.Count):
                return np.stack([top[:, 0]] * 3)
            mix = bottom.sum(0) * ((bottom > 0).sum(0) > 1) if control else np.ones(())
            mix = mix / mix.sum(0) if control else mix
            value = np.where(mix == 0, 0, mix * top / bottom).sum(1)
            value[np.isinf(value)] = np.nan
            if not np.any(errors):
                return np.stack([value] * 3)
            # As Agresti and Coull do, so that a share of 0 has an error too.
            share = ((top + 2 * weight) / (bottom + 4 * weight)).clip(0.001, 0.999)
            variance = (mix**2 * share * (1 - share) / (bottom / weight + 4)).sum(1)
            reach = errors * np.sqrt(variance)
            return np.stack([value - reach, value, value + reach])

        return spans


def _names_decision(scope: Scope) -> bool:
    return any(isinstance(move, Restrict) and s.names_decision(move.row) for move in scope)


def _both(scope: Scope, change: s.Change) -> tuple[Scope, Scope]:
    return scope, (*scope, Transform(change.world))


def _side_by_side(parts: Sequence[Spans]) -> Spans:
    return lambda rules, errors: np.stack([each(rules, errors) for each in parts], axis=1)


def _total(parts: Sequence[Excess]) -> Excess:
    return lambda rules, margin: np.sum([each(rules, margin) for each in parts], axis=0)


def _constant(excess: float) -> Excess:
    return lambda rules, _: np.full(len(rules), excess)


def _beyond(test: s.Test, spans: Floats, must_hold: bool) -> Floats:
    """How far the limits are from lying inside what the test allows, or from lying outside it."""
    low, _, high = spans
    ranges = [*_ranges(test)]
    if must_hold:
        excess = np.min([np.fmax(start - low, high - end) for start, end in ranges], axis=0)
    else:
        excess = np.max([np.fmin(high - start, end - low) for start, end in ranges], axis=0)
    return np.nan_to_num(excess.clip(0, 1e6), nan=1.0)  # type: ignore[no-any-return]


def _ranges(test: s.Test) -> Iterator[tuple[float, float]]:
    """With each end moved by a rounding error, inwards if it is open."""
    allowed = test.allowed
    if isinstance(allowed, s.Bound):
        sign, edge = allowed.operator, float(allowed.number)
        slack = _ROUNDING * max(abs(edge), 1) * (1 if sign in ("<=", ">=", "==") else -1)
        below, above, at = (-inf, edge + slack), (edge - slack, inf), (edge - slack, edge + slack)
        yield from {"<": [below], ">": [above], "=": [at], "!": [below, above]}[sign[0]]
        return
    for each in allowed:
        inwards = (
            _ROUNDING if is_open else -_ROUNDING for is_open in (each.low_open, each.high_open)
        )
        yield float(each.low) + next(inwards), float(each.high) - next(inwards)
