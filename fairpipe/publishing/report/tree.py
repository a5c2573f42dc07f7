"""A check's formula part by part, and the groups and rows that it left out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl
from markupsafe import Markup

from fairpipe.base.wording import figure
from fairpipe.publishing.explanation import Node, tree
from fairpipe.publishing.formats import visible
from fairpipe.publishing.report import words
from fairpipe.publishing.report.parts import Cell, Panel, Table
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Finding, Groups, Measure
from fairpipe.statel.notation import to_notation
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope
from fairpipe.statel.status import Status

MOST_PARTS = 8
MOST_BRANCHES = 120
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
    """None where it is no part of the formula."""
    note: str
    text: str = ""
    notation: str = ""


def branches(evidence: pl.DataFrame, check: str) -> list[Branch]:
    """The tree of `fairpipe explain`, but for its groups, which the card's charts have."""
    rows = evidence.filter(pl.col("kind").is_in(["formula", "term"]), check=check)
    found = list(islice(_branches(tree(rows), 0), MOST_BRANCHES + 1)) if len(rows) else []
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


def _branches(node: Node, depth: int) -> Iterator[Branch]:
    (shown, rest), status = node.shown(MOST_PARTS), node.row["status"]
    texts = [node.note.lstrip(": ")]
    texts += [node.row["text"], to_notation(node.formula)] if status else ["", ""]
    note, text, paper = (words.shortened(each, LONGEST_FORMULA) for each in texts)
    yield Branch(depth, status, note, text, _typeset(paper))
    for each in shown:
        yield from _branches(each, depth + 1)
    if rest:
        yield Branch(depth + 1, None, rest)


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
