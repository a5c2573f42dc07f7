"""A check's formula part by part, and the groups and rows that it left out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from markupsafe import Markup

from fairpipe.base.wording import counted, figure
from fairpipe.checks.messages import decisive_path
from fairpipe.publishing.formats import visible
from fairpipe.publishing.report import words
from fairpipe.publishing.report.parts import Cell, Panel, Table
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Finding, Groups, Measure
from fairpipe.statel.notation import to_notation
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope
from fairpipe.statel.status import WORST_FIRST, Status

MOST_PARTS = 8
MOST_BRANCHES = 60
MOST_LEFT_OUT = 20
LONGEST_FORMULA = 600
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`)"""
_QUOTED_OR_SUBSCRIPT = re.compile(
    rf"""{_QUOTED}
    | _\{{ ( (?:{_QUOTED}|[^{{}}"`])* ) \}}
    | (?<=[Δℙψ⋀∼∞]) _ ( \w+ | {_QUOTED} | [\[(][^\])]*[\])] )
    | (?<=\b[KP]) _ (\w+) (?=\ [^=≠<>≤≥∈∉∧∨→⊃i])  # an operator, and no column such as P_1
    | (?<=\bh) _ (\w+|{_QUOTED}) (?=\(x\))""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Branch:
    depth: int
    status: Status | None
    """None for the line that stands for parts which are not shown."""
    note: str
    text: str = ""
    notation: str = ""


def branches(finding: Finding) -> list[Branch]:
    decisive = {id(step) for step in decisive_path(finding)}
    found = list(islice(_branches(finding, (), 0, decisive), MOST_BRANCHES + 1))
    if len(found) > MOST_BRANCHES:
        found[-1] = Branch(0, None, "The rest is in the run’s evidence table.")
    return found


def has_alternatives(finding: Finding) -> bool:
    return any(
        isinstance(part.formula, s.Not | s.Or | s.Implies)
        or (isinstance(part.formula, s.Knowledge) and part.formula.kind == "possible")
        for part in finding.walk()
    )


def left_out(finding: Finding) -> Panel | None:
    reasons: dict[tuple[str, str], None] = {}
    omitted = 0
    for count, named in _exclusions(finding):
        taken = list(islice(named, max(MOST_LEFT_OUT - len(reasons), 0)))
        reasons |= dict.fromkeys(taken)
        omitted += count - len(taken)
    if not reasons:
        return None
    rows = [[Cell(who), Cell(why)] for who, why in reasons]
    return Panel("Left out", table=Table(["Who", "Why"], rows, omitted))


def _branches(finding: Finding, outer: Scope, depth: int, decisive: set[int]) -> Iterator[Branch]:
    formula, parts = finding.formula, finding.parts
    notes = [words.world(finding.scope[len(outer) :]), _value(finding), finding.reason]
    text, paper = (words.shortened(how(formula), LONGEST_FORMULA) for how in (to_text, to_notation))
    yield Branch(depth, finding.status, "; ".join(filter(None, notes)), text, _typeset(paper))
    shown = list(parts)
    if len(parts) > MOST_PARTS:
        shown.sort(key=lambda part: (id(part) not in decisive, WORST_FIRST.index(part.status)))
    for part in shown[:MOST_PARTS]:
        yield from _branches(part, finding.scope, depth + 1, decisive)
    if rest := shown[MOST_PARTS:]:
        counts = ((sum(part.status == each for part in rest), each) for each in WORST_FIRST)
        listed = ", ".join(f"{count:,} {each.replace('_', ' ')}" for count, each in counts if count)
        yield Branch(depth + 1, None, f"and {len(rest):,} more: {listed}")


def _typeset(notation: str) -> Markup:
    """Subscripts are lowered. Quoted names stay as they are."""
    pieces, start = [], 0
    for found in _QUOTED_OR_SUBSCRIPT.finditer(notation := visible(notation)):
        if found.lastindex is not None:
            pieces += [
                notation[start : found.start()],
                Markup("<sub>{}</sub>").format(found[found.lastindex]),
            ]
            start = found.end()
    return Markup().join([*pieces, notation[start:]])


def _value(finding: Finding) -> str:
    measure = finding.measure
    if measure is None:
        return ""
    if isinstance(finding.formula, s.Given):
        return f"keeps {counted(float(measure.value or 0), 'row')}"
    if measure.value is None:
        return f"no value: {words.shortened(measure.reason, LONGEST_FORMULA)}"
    assert isinstance(finding.formula, s.Test)
    return f"the value is {words.amount(measure.value, 'plain', finding.formula.allowed)}"


def _exclusions(finding: Finding) -> Iterator[tuple[int, Iterator[tuple[str, str]]]]:
    """How many, and who and why. Tests on the same groups name them once."""
    seen: set[object] = set()
    for part in finding.walk():
        measures = list(_measures(part.measure))
        groupings = [(part.scope, part.groups)]
        groupings += [(each.scope, each.breakdown.groups) for each in measures if each.breakdown]
        for scope, groups in groupings:
            if groups is not None and (scope, groups.grouping) not in seen:
                seen.add((scope, groups.grouping))
                yield len(groups.lacking) + len(groups.left_out), _not_compared(groups, scope)
        for measure in measures:
            if rows := _undecided(measure):
                term = measure.breakdown.term if measure.breakdown else measure.term
                who = _placed(f"{figure(rows)} of the rows", measure.scope)
                yield 1, iter([(who, f"a value that {to_text(term)} needs is missing")])


def _measures(measure: Measure | None) -> Iterator[Measure]:
    if measure is not None:
        yield measure
        for part in measure.parts if measure.breakdown is None else ():
            yield from _measures(part)


def _undecided(measure: Measure) -> int:
    if measure.breakdown is None:
        return measure.undecided
    counts = measure.breakdown.counts
    return sum(counts.undecided if isinstance(counts, Counts) else (m.undecided for m in counts))


def _not_compared(groups: Groups, scope: Scope) -> Iterator[tuple[str, str]]:
    for key, why in groups.lacking.items():
        yield _placed(words.group(key), scope), f"expected, but {why}"
    for key, why in groups.left_out.items():
        yield _placed(words.group(key), scope), why


def _placed(who: str, scope: Scope) -> str:
    return f"{who}, {words.world(scope)}" if scope else who
