"""A verdict as values with limits, which all hold exactly when the verdict is a pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Literal

from fairpipe.checks.verdict import Verdict
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure, Number
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import OPERATORS, Allowed, allows, edges
from fairpipe.statel.scope import Member, Scope, key_text, scope_text

Sign = Literal["<", "<=", ">=", ">"]
Measured = Literal["verdict", "value", "lower limit", "upper limit"]
Side = tuple[Sign, Fraction]


@dataclass(frozen=True)
class Limit:
    measured: Measured
    statistic: str
    value: float | None
    sign: Sign
    bound: float
    world: str = ""
    group: str = ""

    @property
    def holds(self) -> bool:
        return self.value is not None and OPERATORS[self.sign](self.value, self.bound)


def limits_of(verdict: Verdict) -> list[Limit]:
    """The verdict itself first, as 1 or 0; then the values that it rests on."""
    passes = verdict.status == "pass"
    itself = Limit("verdict", verdict.formula, float(passes), ">=", 1.0)
    values = [] if verdict.finding is None else list(_of(verdict.finding, True))
    # Some kinds of check decide by more than their formula.
    return [itself] if passes and not all(each.holds for each in values) else [itself, *values]


def _of(finding: Finding, wanted: bool) -> Iterator[Limit]:
    """What holds exactly if the finding is a pass; under a negation, exactly if it is a fail."""
    formula = finding.formula
    if isinstance(formula, s.Test) and finding.measure is not None:
        yield from _of_test(finding, finding.measure, formula.allowed, wanted)
    elif isinstance(formula, s.Given) and finding.measure is not None and not finding.parts:
        yield from _of_test(finding, finding.measure, s.Bound("<=", Fraction(0)), wanted)
    elif not finding.parts:
        yield _whether(finding, wanted, *_place(finding.scope))
    else:
        parts = [(part, wanted) for part in finding.parts]
        if isinstance(formula, s.Not | s.Implies):
            parts[0] = finding.parts[0], not wanted
        is_choice = isinstance(formula, s.Or | s.Implies) or (
            isinstance(formula, s.Knowledge) and formula.kind == "possible"
        )
        if is_choice == wanted:
            met = [(part, way) for part, way in parts if _is_met(part, way)]
            parts = met[:1] or parts
        for part, way in parts:
            yield from _of(part, way)


def _is_met(finding: Finding, wanted: bool) -> bool:
    return finding.status == ("pass" if wanted else "fail")


def _whether(finding: Finding, wanted: bool, world: str, group: str) -> Limit:
    """For a part that has no value to set against a bound."""
    text = to_text(finding.formula if wanted else s.Not(finding.formula))
    is_met = float(_is_met(finding, wanted))
    return Limit("value", f"whether {text}", is_met, ">=", 1.0, world, group)


def _of_test(finding: Finding, measure: Measure, allowed: Allowed, wanted: bool) -> Iterator[Limit]:
    low, high = _range(finding, measure)
    known = measure.partial if measure.value is None else measure.value
    world, group = _place(finding.scope)
    if isinstance(measure.term, s.Disparity) and measure.parts:
        pair = " against ".join(_place(part.scope[-1:])[1] for part in measure.parts)
        group = f"{group}: {pair}" if group else pair
    sides = _nearest(_stretches(allowed, wanted), known)
    if not sides:
        yield _whether(finding, wanted, world, group)
    for sign, number in sides:
        is_floor = sign.startswith(">")
        end = low if is_floor else high
        measured: Measured = (
            "value" if low == high else "lower limit" if is_floor else "upper limit"
        )
        value = None if end is None or math.isinf(end) else float(end)
        if end is not None and value == float(number):
            # Two fractions may round to one float, so the exact answer chooses the strictness.
            inclusive: Sign = ">=" if is_floor else "<="
            strict: Sign = ">" if is_floor else "<"
            sign = inclusive if allows(s.Bound(sign, number), end) else strict
        yield Limit(measured, to_text(measure.term), value, sign, float(number), world, group)


def _range(finding: Finding, measure: Measure) -> tuple[Number | None, Number | None]:
    """Where the term may lie, given its interval and any group that has no value."""
    known = measure.partial if measure.value is None else measure.value
    if known is None:
        return None, None
    bounds = finding.bounds
    low, high = (known, known) if bounds is None else (bounds.low, bounds.high)
    if measure.value is None and isinstance(measure.term, s.Disparity):
        return (Fraction(0), high) if measure.term.kind == "ratio" else (low, math.inf)
    return low, high


def _stretches(allowed: Allowed, wanted: bool) -> list[list[Side]]:
    """The unbroken stretches of numbers that get the wanted answer, each as its finite ends."""
    points = sorted(set(edges(allowed)))
    pieces: list[tuple[Fraction, Side | None, Side | None]] = []
    for low, high in pairwise([None, *points, None]):
        if low is None:
            pieces.append((points[0] - 1, None, ("<", points[0])))
            continue
        pieces.append((low, (">=", low), ("<=", low)))
        inside = low + 1 if high is None else (low + high) / 2
        pieces.append((inside, (">", low), None if high is None else ("<", high)))
    stretches: list[list[Side | None]] = []
    was_wanted = False
    for inside, start, end in pieces:
        is_wanted = allows(allowed, inside) == wanted
        if is_wanted and was_wanted:
            stretches[-1][1] = end
        elif is_wanted:
            stretches.append([start, end])
        was_wanted = is_wanted
    return [[side for side in stretch if side] for stretch in stretches]


def _nearest(stretches: list[list[Side]], value: Number | None) -> list[Side]:
    def distance(sides: list[Side]) -> tuple[int, float]:
        if value is None:
            return 0, 0.0
        broken = [number for sign, number in sides if not allows(s.Bound(sign, number), value)]
        return (1, abs(float(value - broken[0]))) if broken else (0, 0.0)

    return min(stretches, key=distance, default=[])


def _place(scope: Scope) -> tuple[str, str]:
    """The world and the group, for people."""
    keys = [key_text(move.key) for move in scope if isinstance(move, Member) and move.key]
    return scope_text(tuple(m for m in scope if not isinstance(m, Member))), ", ".join(keys)
