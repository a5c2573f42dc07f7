"""Terms that are made of other terms: `ratio`, `gap` and `change`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

from fairpipe.base.wording import did_you_mean, some
from fairpipe.statel.evidence import Breakdown, Counts, Measure, Number
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Member, Scope, Transform, key_text
from fairpipe.statel.structure import Structure
from fairpipe.statel.syntax import BASELINE, PREVIOUS, Change, Disparity, Term

_ROUNDING = 1e-12


def measure_term(
    structure: Structure, scope: Scope, term: Term, now: Measure | None = None
) -> Measure:
    """`now` is the same term on later rows, whose groups are the only ones to compare."""
    match term:
        case Disparity():
            return _disparity(structure, scope, term, now)
        case Change():
            return _change(structure, scope, term, now)
    return structure.measure(scope, term)


def _change(structure: Structure, scope: Scope, term: Change, now: Measure | None) -> Measure:
    here_now, there_now = (*(now.parts if now else ()), None, None)[:2]
    here = measure_term(structure, scope, term.term, here_now)
    other = (*scope, Transform(term.world))
    if (reason := structure.emptiness(other)) is not None:
        return Measure(term, scope, None, reason=f"after {term.world}, {reason}", parts=(here,))
    # The gap to a group that has left would hide one that has grown among the others.
    is_earlier = term.world in (PREVIOUS, BASELINE)
    there = measure_term(structure, other, term.term, here if is_earlier else there_now)
    if here.value is not None and there.value is not None:
        return Measure(term, scope, _difference(here, there), parts=(here, there))
    where, part = ("here", here) if here.value is None else (f"after {term.world}", there)
    reason = f"{to_text(term.term)} is undefined {where}: {part.reason}"
    return Measure(term, scope, None, reason=reason, parts=(here, there))


def _disparity(structure: Structure, scope: Scope, term: Disparity, now: Measure | None) -> Measure:
    later = now.breakdown if now else None
    breakdown = structure.breakdown(scope, term) or _group_by_group(structure, scope, term, later)
    gone: tuple[int, ...] = ()
    if later is not None:
        left = {*later.groups.keys}
        gone = tuple(place for place, key in enumerate(breakdown.groups.keys) if key not in left)
    unknown = sorted({*breakdown.without_value}.difference(gone))
    skipped, reason = [*unknown, *gone], _undefined_groups(breakdown, unknown)
    result = Measure(term, scope, None, reason=reason, breakdown=breakdown, gone=gone)

    def undefined(reason: str) -> Measure:
        return replace(result, reason="; ".join(filter(None, (reason, result.reason))))

    reference = None
    if term.against is not None:
        key, keys = structure.key(term.against), breakdown.groups.keys
        reference = keys.index(key) if key in keys else None
        if reference is None or reference in skipped:
            why = breakdown.groups.left_out.get(key, "it has no value")
            if reference is None and key not in breakdown.groups.left_out:
                why = "it is absent" + did_you_mean(key_text(key), map(key_text, keys[:1000]))
            return undefined(f"nothing can be compared with {key_text(key)}, as {why}")
    if len(breakdown.values) - len(skipped) < 2:
        return undefined(f"fewer than two groups have a value{' both then and now' * bool(gone)}")

    skipped = skipped if reference is None else [*skipped, reference]
    pairs = _contenders(term, breakdown, skipped, reference)
    if term.kind == "smd" and not all(0 < pooled_deviation(*each) < math.inf for each in pairs):
        return undefined(
            "two groups have no spread to measure their gap by, at the size of their values"
        )
    if term.kind == "ratio" and any(_value(each) < 0 for pair in pairs for each in pair):
        return undefined("a ratio of negative values means nothing")

    worst = min if term.kind == "ratio" else max
    low, high = worst(pairs, key=lambda pair: compare(term, *pair))
    if term.kind == "ratio" and _value(high) == 0 != _value(low):
        return undefined("the ratio would divide by zero, which a gap does not")
    if result.reason:
        return replace(result, partial=compare(term, low, high), parts=(low, high))
    return replace(result, value=compare(term, low, high), parts=(low, high))


def _contenders(
    term: Disparity, breakdown: Breakdown, skipped: list[int], reference: int | None
) -> list[tuple[Measure, Measure]]:
    """The pairs that may be the worst. For `smd` any may, as each has a deviation of its own."""
    if term.kind == "smd":
        places = sorted({*range(len(breakdown.values))} - {*skipped})
        groups = sorted(map(breakdown.measure, places), key=_value)
    else:
        groups = [_extreme(breakdown, skipped, is_least=is_least) for is_least in (True, False)]
    if reference is None:
        return [*combinations(groups, 2)]
    return [in_order(term, other, breakdown.measure(reference)) for other in groups]


def pooled_deviation(one: Measure, other: Measure) -> float:
    """Pooled over the two, with n − 2."""
    assert one.dispersion is not None
    assert other.dispersion is not None
    a, b = one.dispersion, other.dispersion
    size, variance = a.size + b.size, (a.weight * a.variance + b.weight * b.variance)
    return math.sqrt(variance / (a.weight + b.weight) * size / (size - 2)) if size > 2 else 0.0


def in_order(term: Disparity, group: Measure, reference: Measure) -> tuple[Measure, Measure]:
    """The two as `compare` takes them."""
    is_first = _value(group) <= _value(reference)
    if term.direction is not None:
        is_first = term.direction == "below"
    return (group, reference) if is_first else (reference, group)


def compare(term: Disparity, low: Measure, high: Measure) -> Number:
    if term.kind == "gap":
        return _difference(high, low)
    if term.kind == "smd":
        deviation = pooled_deviation(low, high)
        return float(_difference(high, low)) / deviation if deviation else math.nan
    if _value(low) == _value(high) or not _difference(high, low):
        return Fraction(1)
    return _value(low) / _value(high) if _value(high) else math.inf


def is_tie_but_for_rounding(measure: Measure) -> bool:
    values = {part.value for part in measure.parts} - {None}
    return len(values) == 2 and not _difference(*measure.parts)


def _difference(one: Measure, other: Measure) -> Number:
    """The same floats, summed in another order, must not tell two worlds or groups apart."""
    difference = _value(one) - _value(other)
    if isinstance(difference, Fraction):
        return difference
    return 0.0 if abs(difference) < _ROUNDING * max(_scale(one), _scale(other)) else difference


def _scale(measure: Measure) -> float:
    """A difference keeps the rounding of what it was taken from."""
    match measure.term:
        case Change() | Disparity(kind="gap"):
            return max(map(_scale, measure.parts))
    return abs(float(_value(measure)))


def _value(measure: Measure) -> Number:
    assert measure.value is not None
    return measure.value


def _extreme(breakdown: Breakdown, skipped: Iterable[int], *, is_least: bool) -> Measure:
    """The group with the least or greatest value; on a tie, the first or last of them."""
    values, counts = list(breakdown.values), breakdown.counts
    for index in skipped:
        values[index] = math.inf if is_least else -math.inf
    pick = min if is_least else max
    # Rounding keeps the order, so only groups that tie as floats need exact arithmetic.
    target = pick(values)
    ties = [values.index(target)]
    for _ in range(values.count(target) - 1):
        ties.append(values.index(target, ties[-1] + 1))
    ordered: Iterable[int] = ties if is_least else reversed(ties)
    if isinstance(counts, Counts):
        distinct: dict[tuple[float, float], int] = {}
        for index in ordered:
            distinct.setdefault((counts.numerators[index], counts.denominators[index]), index)
        ordered = distinct.values()
    return pick(map(breakdown.measure, ordered), key=_value)


def _group_by_group(
    structure: Structure, scope: Scope, term: Disparity, later: Breakdown | None
) -> Breakdown:
    groups = structure.groups(scope, term.by)
    now = {key: later.measure(n) for n, key in enumerate(later.groups.keys)} if later else {}
    measures = [
        measure_term(structure, (*scope, Member(term.by, key)), term.term, now.get(key))
        for key in groups.keys
    ]
    values = [math.nan if each.value is None else float(each.value) for each in measures]
    return Breakdown(term.term, scope, groups, values, measures)


def _undefined_groups(breakdown: Breakdown, undefined: list[int]) -> str:
    groups = breakdown.groups
    reasons = [f"{key_text(key)} is expected but {why}" for key, why in groups.lacking.items()]
    if undefined:
        names = some([key_text(groups.keys[index]) for index in undefined], most=5)
        why = breakdown.measure(undefined[0]).reason
        reasons.append(f"{to_text(breakdown.term)} is undefined for {names} ({why})")
    return some(reasons, most=6)
