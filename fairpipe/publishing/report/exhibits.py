"""The charts of one check: its groups or worlds, with intervals and the allowed band."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairpipe.audit.result import Result
from fairpipe.checks.breaches import limits_disparity
from fairpipe.checks.messages import leading_pair, leading_path
from fairpipe.data.keys import key_of
from fairpipe.publishing.report import charts, dot_plots, others, words
from fairpipe.publishing.report.canvas import Span
from fairpipe.publishing.report.order import Order
from fairpipe.publishing.report.parts import Panel
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure, Number
from fairpipe.statel.ranges import allows
from fairpipe.statel.scope import Member, Scope
from fairpipe.statel.status import WORST_FIRST
from fairpipe.statel.terms import compare, in_order, pooled_deviation


def exhibits(finding: Finding, result: Result) -> Iterator[Panel]:
    """The one behind the verdict first."""
    decisive = leading_path(finding)[-1]
    alike: dict[s.Test, list[Finding]] = defaultdict(list)
    for part in finding.walk():
        if isinstance(part.formula, s.Test):
            alike[_of_any_class(part.formula)].append(part)

    def urgency(part: Finding) -> tuple[bool, int]:
        return part is not decisive, WORST_FIRST.index(part.status)

    for test, parts in sorted(alike.items(), key=lambda item: min(map(urgency, item[1]))):
        worst = min(parts, key=urgency)
        measure = worst.measure
        has_groups = measure is not None and measure.breakdown is not None
        if len(parts) > 1 or not has_groups:
            yield from _across(test, parts, worst, result)
        if has_groups:
            yield from _groups(worst, result)


def _of_any_class(test: s.Test) -> s.Test:
    def stripped(term: s.Term) -> s.Term:
        if isinstance(term, s.Disparity | s.Change):
            return replace(term, term=stripped(term.term))
        return s.Statistic(term.name) if isinstance(term, s.Statistic) else term

    return replace(test, term=stripped(test.term))


def _across(test: s.Test, parts: list[Finding], worst: Finding, result: Result) -> Iterator[Panel]:
    """One test in each of the worlds, groups or classes that it is made in."""

    def value(part: Finding) -> float:
        return math.nan if part.measure is None else _float(part.measure.value, math.nan)

    shown, unit, shared = parts, words.unit_of(test.term), _shared(parts)
    values, bands = np.array([*map(value, parts)]), charts.bands_of(test.allowed)
    if len(parts) > dot_plots.MOST_ROWS:
        first = next(place for place, part in enumerate(parts) if part is worst)
        shown = [parts[place] for place in dot_plots.extremes(values, [first])]
    order, marks = Order(result.plan.config), []
    if order.are_bands([[_label(part, shared)] for part in shown]):
        shown = sorted(shown, key=lambda part: order.rank([_label(part, shared)]))
    for part in shown:
        assert isinstance(part.formula, s.Test)
        interval = None if isinstance(test.term, s.Disparity) else dot_plots.interval_of(part)
        mark = dot_plots.mark_of(part.measure, _label(part, shared), result, interval, part.formula)
        if part.bounds is not None:
            mark = replace(mark, interval=(float(part.bounds.low), float(part.bounds.high)))
        marks.append(replace(mark, status=part.status))
    is_by_class = any(part.formula != test for part in parts)
    title = words.title(test.term, None if is_by_class else result.plan.config.positive_is)
    notes = [_gloss(worst.formula, result), f"Shaded: {words.requirement(test.allowed, unit)}."]
    if any(part.bounds for part in shown):
        notes.append("Lines: the limits that the verdict rests on.")
    elif any(mark.interval for mark in marks):
        notes.append(f"Lines: {words.intervals(result.plan.config.confidence)}.")
    if len(shown) < len(parts):
        notes.append(f"Shown: the {len(shown)} most extreme of {len(parts):,}.")
    title = _placed(f"{title}, class by class" if is_by_class and len(parts) > 1 else title, shared)
    if any(mark.value is not None for mark in marks):
        yield dot_plots.panel(title, notes, marks, bands, unit)
    yield from dot_plots.distribution(title, "test", values, bands, unit)


def _groups(finding: Finding, result: Result) -> Iterator[Panel]:
    test, measure = finding.formula, finding.measure
    assert isinstance(test, s.Test)
    assert isinstance(test.term, s.Disparity)
    assert measure is not None
    assert measure.breakdown is not None
    term, breakdown, polarity = test.term, measure.breakdown, result.plan.config.positive_is
    keys, values = breakdown.groups.keys, np.array(breakdown.values, float)
    unit, anchor = words.unit_of(term.term), _anchor(test, measure, result)
    named = (*leading_pair(finding), *measure.parts)
    places = dot_plots.extremes(values, [keys.index(_key(part)) for part in named])
    if (order := Order(result.plan.config)).are_bands([keys[place] for place in places]):
        places.sort(key=lambda place: order.rank(keys[place]))
    marks, beyond = [], "inconclusive" if finding.status == "inconclusive" else "fail"
    for place in places:
        part = breakdown.measure(place)
        interval = dot_plots.interval_of(finding, place)
        mark = dot_plots.mark_of(part, words.group(keys[place]), result, interval)
        if anchor is not None and part.value is not None:
            is_near = allows(test.allowed, compare(term, *in_order(term, part, anchor)))
            mark = replace(mark, status="pass" if is_near or part.scope == anchor.scope else beyond)
        marks.append(mark)

    bands, notes = [], [words.gloss(term.term, polarity)]
    if anchor is not None and (band := _band(test, anchor, measure)) is not None:
        needed = words.requirement(test.allowed, words.unit_of(term))
        bands = [band]
        where = "about where" if term.kind == "smd" and len(keys) > 2 else "where"
        notes.append(
            f"Shaded: {where} the {words.kind(term)} to {others.group_of(anchor)} is {needed}."
        )
        if term.direction:
            notes.append(f"Only groups {term.direction} it count.")
    if any(mark.interval for mark in marks):
        notes.append(f"Lines: {words.intervals(result.plan.config.confidence)}.")
    if term.control:
        notes.append(f"Every group is given the same mix of {words.grouping(term.control)}.")
    if result.plan.config.is_guessed(term.by):
        notes.append("Shown: the less favourable of the two estimates.")
    title = f"{words.title(term.term, polarity)}, by {words.grouping(term.by)}"
    title = _placed(
        f"{title}, {words.like_with_like(term)}" if term.control else title, finding.scope
    )
    if len(marks) < len(keys):
        notes.append(f"Shown: the {len(marks)} most extreme of {len(keys):,} groups.")
    if marks:
        yield dot_plots.panel(title, notes, marks, bands, unit)
    yield from dot_plots.distribution(title, "group", values, bands, unit)


def _anchor(test: s.Test, measure: Measure, result: Result) -> Measure | None:
    """The group that the band is drawn around: the reference, or else the best off."""
    assert isinstance(test.term, s.Disparity)
    if not measure.parts or not limits_disparity(test):
        return None
    if test.term.against is not None:
        reference = tuple(key_of(literal.value) for literal in test.term.against)
        return next(each for each in measure.parts if _key(each) == reference)
    return measure.parts[
        0 if words.better_side(test.term.term, result.plan.config.positive_is) < 0 else 1
    ]


def _band(test: s.Test, anchor: Measure, measure: Measure) -> Span | None:
    assert isinstance(test.term, s.Disparity)
    assert isinstance(test.allowed, s.Bound)
    limit, centre = float(test.allowed.number), _float(anchor.value, 0)
    if test.term.kind == "smd":
        limit *= pooled_deviation(*measure.parts)
    low, high = centre - limit, centre + limit
    if test.term.kind == "ratio":
        low, high = centre * limit, centre / limit if limit > 0 else math.inf
    if test.term.against is None:
        low, high = (centre, high) if anchor is measure.parts[0] else (low, centre)
    if words.unit_of(anchor.term) == "percent":
        low, high = max(low, 0), min(high, 1)
    if test.term.direction is not None:
        low, high = (low, math.inf) if test.term.direction == "below" else (-math.inf, high)
    return (low, high) if low <= high else None


def _shared(parts: Sequence[Finding]) -> Scope:
    scope = parts[0].scope
    for part in parts:
        while part.scope[: len(scope)] != scope:
            scope = scope[:-1]
    return scope


def _label(part: Finding, shared: Scope) -> str:
    names = [
        words.group(move.key or ()) if isinstance(move, Member) else words.world((move,))
        for move in part.scope[len(shared) :]
    ]
    terms = (node for node in s.walk(part.formula) if isinstance(node, s.Statistic))
    names += [f"class {key_of(term.of_class.value)}" for term in terms if term.of_class is not None]
    return ", ".join(names) or ("These rows" if shared else "All rows")


def _placed(title: str, scope: Scope) -> str:
    return f"{title}, {words.world(scope)}" if scope else title


def _gloss(test: s.Formula, result: Result) -> str:
    assert isinstance(test, s.Test)
    if isinstance(term := test.term, s.Disparity):
        return "The lower value over the higher." * (term.kind == "ratio" and not term.direction)
    return words.gloss(term, result.plan.config.positive_is)


def _key(measure: Measure) -> tuple[str | None, ...]:
    member = measure.scope[-1]
    assert isinstance(member, Member)
    return member.key or ()


def _float(value: Number | None, otherwise: float) -> float:
    return otherwise if value is None else float(value)
