"""A verdict as a sentence, with its direction, its counts and who is harmed."""

import math
from dataclasses import replace
from functools import partial

from markupsafe import Markup, escape

from fairpipe.audit.result import Result
from fairpipe.base.wording import Unit, amount, counted, round_amount
from fairpipe.checks.breaches import Standing, weight
from fairpipe.checks.messages import leading_path
from fairpipe.checks.scan import ScanCheck
from fairpipe.checks.verdict import Verdict
from fairpipe.data.keys import key_of
from fairpipe.publishing.formats import visible
from fairpipe.publishing.report import others, words
from fairpipe.publishing.report.others import counts, group_of
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.ranges import allows

LONGEST_MESSAGE = 2_000


def sentence(verdict: Verdict, result: Result) -> Markup | None:
    """None where only the verdict's own message would be true to the formula."""
    if verdict.finding is None:
        return None
    path = leading_path(verdict.finding)
    leaf = path[-1]
    test, measure = leaf.formula, leaf.measure
    if any(step.status != verdict.status or isinstance(step.formula, s.Not) for step in path):
        formula = words.code(words.shortened(verdict.formula, words.LONGEST_NAME))
        outcome = {"pass": "holds", "fail": "does not hold"}.get(verdict.status, "is unsettled")
        return Markup("{} {}: {}.").format(formula, outcome, message(verdict))
    if not isinstance(test, s.Test) or measure is None:
        return None
    polarity, where = result.plan.config.positive_is, words.world(leaf.scope)
    subject = test.term.term if isinstance(test.term, s.Disparity | s.Change) else test.term
    head = _term(subject, polarity) + (where and ", " + words.name(where)) + ": "
    spread = others.tests(verdict.finding, leaf, result)
    if measure.value is None:
        reason = visible(words.shortened(measure.reason, LONGEST_MESSAGE))
        if leaf.status == "no_data":
            said = head + Markup("this cannot be judged: {}.").format(reason)
            return Markup(" ").join(filter(None, [said, *spread]))
    if (standing := others.standing_of(leaf, result)) is not None:
        first, more = _leading(leaf, test, standing, result), _rest(leaf, test, standing, result)
    else:
        first, more = _figures(measure, test, result), []
        if leaf.status == "fail" and leaf.bounds is None and not weight(leaf).is_beyond_chance:
            first += " On this many cases, that could be chance."
    rest = Markup(" ").join(filter(None, [*more, others.not_compared(leaf, result), *spread]))
    groupings = (node.by for node in s.walk(test) if isinstance(node, s.Disparity))
    is_guessed = any(map(result.plan.config.is_guessed, groupings))
    parts = [head + first, _population(leaf, test, verdict.confidence, is_guessed=is_guessed)]
    parts.append(rest and Markup('<span class="more">{}</span>').format(rest))
    return Markup(" ").join(filter(None, parts))


def about_subgroups(verdict: Verdict, scan: ScanCheck, polarity: words.Polarity) -> Markup | None:
    found = verdict.tables.get("subgroups")
    if found is None or found.is_empty():
        return None
    first, unit = found.row(0, named=True), words.unit_of(scan.term)
    gap_unit: Unit = "points" if unit == "percent" else unit
    return Markup(
        "{}: {} where {} ({}), against {} elsewhere. Allowing for the search, the gap is "
        "at least {}, and must be at most {}.{}"
    ).format(
        _term(scan.term, polarity),
        amount(first["value"], unit),
        words.code(first["formula"]),
        counted(first["rows"], "row"),
        amount(first["other_value"], unit),
        amount(first["gap_at_least"], gap_unit),
        round_amount(scan.max_gap, gap_unit),
        f" That is the strongest of {found.height} subgroups." if found.height > 1 else "",
    )


def message(verdict: Verdict) -> Markup:
    return escape(visible(words.shortened(verdict.message, LONGEST_MESSAGE)))


def _term(term: s.Term, polarity: words.Polarity) -> Markup:
    """The standard term, and what it means."""
    title = Markup("<b>{}</b>").format(words.name(words.title(term, polarity)))
    if not (gloss := words.gloss(term, polarity).removesuffix(".")):
        return title
    return title + Markup(' <span class="gloss">({})</span>').format(gloss[0].lower() + gloss[1:])


def _leading(leaf: Finding, test: s.Test, standing: Standing, result: Result) -> Markup:
    """The surest breach comes first, though the verdict's value is the worst."""
    assert leaf.measure is not None
    assert isinstance(test.term, s.Disparity)
    if not len(standing.outside):
        return _figures(leaf.measure, test, result)
    pair = standing.pair(standing.outside[0])
    (low, high), value = pair.parts, standing.value(pair)
    figures = _figures(replace(leaf.measure, value=value, parts=pair.parts), test, result)
    side = words.better_side(test.term.term, result.plan.config.positive_is)
    if leaf.status == "fail" and not standing.weight(standing.outside[0]).is_beyond_chance:
        return figures + Markup(" <b>There are too few cases to tell this from chance.</b>")
    if leaf.status == "fail" and side and (low.value or 0) < (high.value or 0):
        harmed = others.named(low if side > 0 else high)
        return figures + Markup(" <b>This works against {}.</b>").format(harmed)
    return figures


def _rest(leaf: Finding, test: s.Test, standing: Standing, result: Result) -> list[Markup]:
    assert leaf.measure is not None
    assert isinstance(test.term, s.Disparity)
    said = [*others.groups(leaf, standing, result)]
    worst = leaf.measure.partial if leaf.measure.value is None else leaf.measure.value
    if len(standing.outside) and standing.value(standing.pair(standing.outside[0])) != worst:
        shown = amount(worst, words.unit_of(test.term), partial(allows, test.allowed))
        said.append(Markup("The worst {} is {}.").format(words.kind(test.term), shown))
    return said


def _figures(measure: Measure, test: s.Test, result: Result) -> Markup:
    term, unit, side = test.term, words.unit_of(test.term), partial(allows, test.allowed)
    value = amount(measure.value, unit, side)
    if measure.value is None:
        # Groups without a value could only widen it.
        value = f"{amount(measure.partial, unit, side)} among the groups with a value"
    needed = words.requirement(test.allowed, unit)
    if isinstance(term, s.Disparity):
        is_reversed = words.better_side(term.term, result.plan.config.positive_is) < 0
        if term.against is not None:
            reference = words.group([key_of(each.value) for each in term.against])
            is_reversed = group_of(measure.parts[0]) == reference
        first, second = measure.parts[::-1] if is_reversed else measure.parts
        kind = words.kind(term)
        if kind == "ratio" and is_reversed:
            values = (amount(each.value, words.unit_of(each.term)) for each in measure.parts)
            kind = f"ratio ({' over '.join(values)})"
        elif term.kind == "smd":
            kind += " (the gap in standard deviations)"
        elif kind == "gap" and term.direction:
            kind = "shortfall" if term.direction == "below" else "excess"
        control = term.control and words.name(f", {words.like_with_like(term)}")
        return Markup("{} against {}{}. The {} is {}, and must be {}.").format(
            *(_side(each, result) for each in (first, second)),
            control or "",
            kind,
            value,
            needed,
        )
    if isinstance(term, s.Change):
        here, there = (_value(part, result) for part in measure.parts)
        value = f"+{value}" if (measure.value or 0) > 0 else value
        other = "in the previous run" if term.world == s.PREVIOUS else f"for “{term.world}”"
        return Markup("{} here against {} {}. The change is {}, and must be {}.").format(
            here, there, words.name(other), value, needed
        )
    share = counts(measure, result)
    return Markup("{}{}. It must be {}.").format(value, share and f" ({share})", needed)


def _side(measure: Measure, result: Result) -> Markup:
    value, share = amount(measure.value, words.unit_of(measure.term)), counts(measure, result)
    return Markup("{} for {}{}").format(value, others.named(measure), share and f" ({share})")


def _value(measure: Measure, result: Result) -> str:
    share = counts(measure, result)
    return amount(measure.value, words.unit_of(measure.term)) + (share and f" ({share})")


def _population(leaf: Finding, test: s.Test, confidence: float | None, *, is_guessed: bool) -> str:
    if (bounds := leaf.bounds) is None:
        return ""
    unit, side, said = words.unit_of(test.term), partial(allows, test.allowed), []
    if confidence is not None and math.isfinite(bounds.high - bounds.low):
        low, high = (amount(end, unit, side) for end in (bounds.low, bounds.high))
        level = round_amount(confidence, "percent")
        low = low.removesuffix(" points")
        what = "value"
        if isinstance(test.term, s.Disparity) and leaf.measure and leaf.measure.breakdown:
            what = "worst " * (len(leaf.measure.breakdown.values) > 2) + words.kind(test.term)
        said.append(f"At {level} confidence, the population’s {what} lies between {low} and {high}")
    if is_guessed:
        # The note gives the other estimate.
        said.insert(0, visible(bounds.note[:1].upper() + bounds.note[1:]))
        if leaf.status == "inconclusive" and confidence is None:
            said.append("As the two do not agree, the check is left open")
        return ". ".join(said) + "."
    if leaf.status == "inconclusive":
        said = [*(said or ["These rows cannot tell"]), visible(bounds.note)]
    return "; ".join(filter(None, said)) + "." if said else ""
