"""A verdict in one sentence, with the counts that decide it."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any

from fairpipe.base.wording import counted, figure, some
from fairpipe.checks.breaches import Pair, Standing, weight
from fairpipe.checks.certificates import kind_of_verdict
from fairpipe.checks.nearness import nearness
from fairpipe.metrics.catalog import innermost
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import allows, edges
from fairpipe.statel.scope import key_text, scope_text

_RELATION = {"pass": "which is", "fail": "not"}
_MOST_NAMED = 8


def message(finding: Finding, cubes: Cubes, confidence: float | None) -> str:
    path = leading_path(finding)
    leaf = path[-1]
    where = f"{scope_text(leaf.scope)}: " if leaf.scope else ""
    sentences = [where + _leaf(leaf, confidence)]
    tests = [part.status for part in finding.walk() if not part.parts]
    if finding.status == "pass" and len(tests) > 1 and set(tests) == {"pass"}:
        sentences = [f"all {len(tests):,} tests hold; the closest: {sentences[0]}"]
    sentences += [text for step in path for text in _spread(step, cubes)]
    return ". ".join(filter(None, [*sentences, kind_of_verdict(finding, cubes)]))


def witness(finding: Finding) -> str | None:
    if finding.status == "pass":
        return None
    leaf = decisive_path(finding)[-1]
    names = [scope_text(leaf.scope)] if leaf.scope else []
    measure = leaf.measure
    while measure is not None and isinstance(measure.term, s.Change):
        measure = measure.parts[0]
    if measure is not None and measure.breakdown is not None:
        breakdown = measure.breakdown
        if leaf.status == "no_data":
            groups = breakdown.groups
            keys = [*groups.lacking, *(groups.keys[index] for index in breakdown.without_value)]
            names.append(some([key_text(key) for key in keys], most=5))
        else:
            names.append(" against ".join(map(group_name, measure.parts)))
    return ": ".join(filter(None, names)) or None


def decisive_path(finding: Finding) -> list[Finding]:
    """From the whole formula down to the part that best explains its status."""
    return _path(finding, _slack)


def leading_path(finding: Finding) -> list[Finding]:
    """The same, but to the failure with the strongest evidence, which may not be the worst."""
    return _path(finding, doubt)


def doubt(finding: Finding) -> tuple[bool, float, float]:
    """Least for the surest failure."""
    leaf = leading_path(finding)[-1]
    if leaf.status != "fail":
        return False, 0.0, _slack(leaf)
    is_beyond_chance, margins = weight(leaf)
    return not is_beyond_chance, -margins, _slack(leaf)


def leading_pair(test: Finding) -> tuple[Measure, ...]:
    """The two groups of a disparity that say the most."""
    if (standing := Standing.of(test)) is not None and len(standing.outside):
        return standing.pair(standing.outside[0]).parts
    return test.measure.parts if test.measure else ()


def _path(finding: Finding, rank: Callable[[Finding], Any]) -> list[Finding]:
    path = [finding]
    while parts := (current := path[-1]).parts:
        if isinstance(current.formula, s.Not):
            alike = list(parts)
        elif isinstance(current.formula, s.Implies):
            premise, conclusion = parts
            alike = [conclusion if conclusion.status == current.status else premise]
        else:
            alike = [part for part in parts if part.status == current.status]
        path.append(alike[0] if len(alike) == 1 else min(alike, key=rank))
    return path


def group_name(measure: Measure) -> str:
    return key_text(measure.key)


def with_counts(measure: Measure) -> str:
    """`0.4485 (805 of 1,795)`"""
    return "no value" if measure.value is None else figure(measure.value) + _counts(measure)


def _counts(measure: Measure) -> str:
    term, numerator, denominator = measure.term, measure.numerator, measure.denominator
    if numerator is None or denominator is None or isinstance(term, s.Count):
        return ""
    if innermost(term).is_mean:
        return f" (over {counted((measure.rows or 0) - measure.undecided, 'row')})"
    is_share = isinstance(measure.value, Fraction) and 0 <= numerator <= denominator
    return f" ({figure(numerator)} {'of' if is_share else '/'} {figure(denominator)})"


def _slack(finding: Finding) -> float:
    """How far the deciding value is inside its bound; negative where it is outside."""
    leaf = decisive_path(finding)[-1]
    value = leaf.measure.known if leaf.measure else None
    if not isinstance(leaf.formula, s.Test) or value is None:
        return 0.0
    distance = min(abs(float(value - edge)) for edge in edges(leaf.formula.allowed))
    return distance if leaf.status == "pass" else -distance


def _leaf(finding: Finding, confidence: float | None) -> str:
    formula, measure, bounds = finding.formula, finding.measure, finding.bounds
    if finding.reason or measure is None:
        return finding.reason or f"the formula is {to_text(formula)}"
    if isinstance(formula, s.Given):
        rows = counted(float(measure.value), "row") if measure.value else "no row"
        return f"{to_text(formula.row)} is true of {rows}"
    assert isinstance(formula, s.Test)
    term, side = to_text(formula.term), partial(allows, formula.allowed)
    if measure.value is not None:
        value = figure(measure.value, side) + _counts(measure)
    elif measure.partial is not None:
        is_ratio = isinstance(formula.term, s.Disparity) and formula.term.kind == "ratio"
        value = f"at {'most' if is_ratio else 'least'} {figure(measure.partial, side)}"
    else:
        return f"{term} is undefined: {measure.reason}"
    if bounds is not None and confidence is not None and math.isfinite(bounds.high - bounds.low):
        value += f" ({100 * confidence:g}% bounds: {figure(bounds.low)} to {figure(bounds.high)})"
    needed = to_text(formula).removeprefix(term).strip()
    text = f"{term} is {value}, {_RELATION.get(finding.status, 'not known to be')} {needed}"
    details = "; ".join(
        filter(None, [*_parts(finding, measure), measure.reason, bounds.note if bounds else ""])
    )
    return f"{text}: {details}" if details else text


def _parts(finding: Finding, measure: Measure) -> Iterator[str]:
    if isinstance(measure.term, s.Change):
        here, there = map(with_counts, measure.parts)
        yield f"{here} here, {there} after {measure.term.world}"
        if (then := measure.parts[1]).gone and then.breakdown is not None:
            names = [key_text(then.breakdown.groups.keys[place]) for place in then.gone]
            yield f"that is without {some(names, most=_MOST_NAMED)}, no longer compared here"
        return
    parts, standing = leading_pair(finding), Standing.of(finding)
    both = ", ".join(f"{group_name(part)} has {with_counts(part)}" for part in parts)
    yield both if parts == measure.parts else f"on the strongest evidence, {both}"
    if standing is not None:
        for is_sure, heading in ((True, "also out of bounds"), (False, "too few cases to tell")):
            if len(places := standing.rest(is_beyond_chance=is_sure)):
                names = [_outsider(standing.pair(each), is_sure) for each in places[:_MOST_NAMED]]
                more = f" and {len(places) - len(names):,} more" * (len(places) > len(names))
                yield f"{heading}: {', '.join(names)}{more}"


def _outsider(pair: Pair, is_sure: bool) -> str:
    """With the other group, where that is the one with too few cases."""
    sides = (pair.group, pair.other) if pair.is_other_less_sure and not is_sure else (pair.group,)
    return " against ".join(map(group_name, sides))


def _spread(finding: Finding, cubes: Cubes) -> Iterator[str]:
    """How many groups or worlds share the status, and which worlds were near enough."""
    formula, parts = finding.formula, finding.parts
    alike = sum(part.status == finding.status for part in parts)
    verb = {"pass": "holds", "fail": "fails"}.get(finding.status, f"is {finding.status}")
    if isinstance(formula, s.ForEach) and parts and finding.status != "pass":
        yield f"It {verb} in {alike:,} of {counted(len(parts), 'group')}"
    if isinstance(formula, s.Knowledge):
        if parts:
            worlds = f"{alike:,} of the {counted(len(parts), 'world')} of {formula.relation}"
            yield f"It {verb} in {worlds}"
        measured = nearness(cubes, finding.scope, formula.relation)
        for is_near, heading in ((True, "Near enough"), (False, "Too far")):
            named = [
                f"{scope_text(each.world) or 'self'} ({each.how})"
                for each in measured
                if each.is_near == is_near
            ]
            if named:
                yield f"{heading}: {some(named, most=3)}"
