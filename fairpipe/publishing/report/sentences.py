"""A verdict as a sentence, with its direction, its counts and who is harmed."""

import math
from functools import partial

from markupsafe import Markup, escape

from fairpipe.audit.result import Result
from fairpipe.base.wording import Unit, amount, counted, figure, round_amount
from fairpipe.checks.messages import decisive_path
from fairpipe.checks.scan import ScanCheck
from fairpipe.checks.verdict import Verdict
from fairpipe.publishing.formats import visible
from fairpipe.publishing.report import words
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.ranges import allows
from fairpipe.statel.scope import Member

LONGEST_MESSAGE = 2_000


def sentence(verdict: Verdict, result: Result) -> Markup | None:
    """None where only the verdict's own message would be true to the formula."""
    if verdict.finding is None:
        return None
    path = decisive_path(verdict.finding)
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
    head = Markup("<b>{}</b>{}: ").format(
        words.name(words.title(subject, polarity)), where and ", " + words.name(where)
    )
    if measure.value is None:
        reason = visible(words.shortened(measure.reason, LONGEST_MESSAGE))
        if leaf.status == "no_data":
            return head + Markup("this cannot be judged: {}. {}").format(reason, _spread(path[0]))
    parts = [
        head + _figures(measure, test, result),
        _population(leaf, test, verdict.confidence),
        _harm(measure, test, polarity) if verdict.status == "fail" else "",
        _spread(verdict.finding),
    ]
    return Markup(" ").join(filter(None, parts))


def about_subgroups(verdict: Verdict, scan: ScanCheck, polarity: words.Polarity) -> Markup | None:
    found = verdict.tables.get("subgroups")
    if found is None or found.is_empty():
        return None
    first, unit = found.row(0, named=True), words.unit_of(scan.term)
    gap_unit: Unit = "points" if unit == "percent" else unit
    return Markup(
        "<b>{}</b>: {} where {} ({}), against {} elsewhere. Allowing for the search, the gap is "
        "at least {}, and must be at most {}.{}"
    ).format(
        words.name(words.title(scan.term, polarity)),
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


def counts(measure: Measure, result: Result) -> str:
    """`805 of 1,795`; nothing where the sums are not numbers of cases."""
    part, whole = measure.numerator, measure.denominator
    if part is None or whole is None or words.unit_of(measure.term) != "percent":
        return ""
    roles = result.cubes.roles(measure.scope)
    is_weighted = roles.weight is not None and roles.weights == "sampling"
    return "" if is_weighted or roles.is_soft else f"{figure(part)} of {figure(whole)}"


def group_of(measure: Measure) -> str:
    member = measure.scope[-1]
    assert isinstance(member, Member)
    return words.group(member.key or ())


def limits_disparity(test: s.Test) -> bool:
    """Whether it asks groups to be near each other, as opposed to apart."""
    if not (isinstance(test.term, s.Disparity) and isinstance(test.allowed, s.Bound)):
        return False
    return test.allowed.operator in ((">", ">=") if test.term.kind == "ratio" else ("<", "<="))


def _figures(measure: Measure, test: s.Test, result: Result) -> Markup:
    term, unit, side = test.term, words.unit_of(test.term), partial(allows, test.allowed)
    value = amount(measure.value, unit, side)
    if measure.value is None:
        # Groups without a value could only widen it.
        value = f"{amount(measure.partial, unit, side)} among the groups with a value"
    needed = words.requirement(test.allowed, unit)
    if isinstance(term, s.Disparity):
        is_higher_worse = words.better_side(term.term, result.plan.config.positive_is) < 0
        first, second = measure.parts[::-1] if is_higher_worse else measure.parts
        control = term.control and words.name(f", like with like by {words.grouping(term.control)}")
        return Markup("{} against {}{}. The {} is {}, and must be {}.").format(
            *(_side(each, result) for each in (first, second)),
            control or "",
            term.kind,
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
    return Markup("{} for {}{}").format(
        value, words.name(group_of(measure)), share and f" ({share})"
    )


def _value(measure: Measure, result: Result) -> str:
    share = counts(measure, result)
    return amount(measure.value, words.unit_of(measure.term)) + (share and f" ({share})")


def _population(leaf: Finding, test: s.Test, confidence: float | None) -> str:
    if (bounds := leaf.bounds) is None:
        return ""
    unit, side, said = words.unit_of(test.term), partial(allows, test.allowed), []
    if math.isfinite(bounds.high - bounds.low):
        low, high = (amount(end, unit, side) for end in (bounds.low, bounds.high))
        level = round_amount(confidence or 0, "percent")
        low = low.removesuffix(" points")
        said.append(f"At {level} confidence, the population’s value lies between {low} and {high}")
    if leaf.status == "inconclusive":
        said = [*(said or ["These rows cannot tell"]), visible(bounds.note)]
    return "; ".join(filter(None, said)) + "." if said else ""


def _harm(measure: Measure, test: s.Test, polarity: words.Polarity) -> Markup | None:
    if not isinstance(test.term, s.Disparity) or not limits_disparity(test):
        return None
    side = words.better_side(test.term.term, polarity)
    if not side:
        return None
    harmed = group_of(measure.parts[0 if side > 0 else 1])
    return Markup("<b>This works against {}.</b>").format(words.name(harmed))


def _spread(finding: Finding) -> str:
    tests = [part for part in finding.walk() if not part.parts]
    if len(tests) < 2:
        return ""
    alike = sum(test.status == finding.status for test in tests)
    total = f"{len(tests):,} tests"
    if finding.status == "pass" and alike == len(tests):
        return f"That is the closest of {total}, which all hold."
    verbs = {"pass": ("holds", "hold"), "fail": ("fails", "fail")}
    verb = verbs.get(finding.status, ("is unsettled", "are unsettled"))[alike > 1]
    worst = "; that is the worst" if alike > 1 and finding.status != "pass" else ""
    return f"Of the check’s {total}, {alike:,} {verb}{worst}."
