"""Syntax trees in the notation of Kawamoto's paper, as plain Unicode. For reading only.

Subscripts follow an underscore. Terms that the paper lacks keep their names.
"""

from fractions import Fraction

from fairpipe.statel import syntax
from fairpipe.statel.printer import (
    column_text,
    connective_text,
    grouping_text,
    number_text,
    one_or_list,
    to_text,
)
from fairpipe.statel.syntax import Node

_SIGNS = {"<": "<", "<=": "≤", "==": "=", "!=": "≠", ">=": "≥", ">": ">"}
_DISTANCES = {"tv": "tv", "winf": "W∞"}
_VARIABLES = {"predicted": "ŷ", "actual": "y"}
_OUTCOMES = {
    "predicted": "ψ{0}(x)",
    "actual": "h{0}(x)",
    "correct": "correct(x)",
    "tp": "(ψ{0}(x) ∧ h{0}(x))",
    "tn": "(¬ψ{0}(x) ∧ ¬h{0}(x))",
    "fp": "(ψ{0}(x) ∧ ¬h{0}(x))",
    "fn": "(¬ψ{0}(x) ∧ h{0}(x))",
}


def to_notation(node: Node) -> str:
    """Any node in the paper's notation."""
    return (
        connective_text(node, _operand, ("¬", "∧", "∨", "→"))
        or _row(node)
        or _term(node)
        or _formula(node)
        or to_text(node)
    )


def _operand(node: Node) -> str:
    """Brackets the atoms that are written with an infix sign."""
    infix = isinstance(node, syntax.Compare | syntax.OneOf | syntax.IsMissing) or (
        isinstance(node, syntax.Test) and not _is_prefix(node)
    )
    return f"({to_notation(node)})" if infix else to_notation(node)


def _tight(node: Node) -> str:
    """A node as the argument of an operator that binds more tightly than any connective."""
    loose = isinstance(node, syntax.And | syntax.Or | syntax.Implies | syntax.Given)
    return f"({to_notation(node)})" if loose or isinstance(node, syntax.ForEach) else _operand(node)


def _is_prefix(test: syntax.Test) -> bool:
    term = test.term
    return isinstance(term, syntax.Probability) and term.condition is None


def _row(node: Node) -> str | None:
    match node:
        case syntax.Constant(value):
            return "⊤" if value else "⊥"
        case syntax.Compare(left, operator, right):
            return f"{to_text(left)} {_SIGNS[operator]} {to_text(right)}"
        case syntax.OneOf(column, values, negated):
            listed = ", ".join(map(to_text, values))
            return f"{to_text(column)} {'∉' if negated else '∈'} {{{listed}}}"
        case syntax.Outcome(kind, of_class):
            return _OUTCOMES[kind].format("₊" if of_class is None else f"_{to_text(of_class)}")
    return None


def _term(node: Node) -> str | None:
    match node:
        case syntax.Probability(event, condition):
            given = "" if condition is None else f" | {to_notation(condition)}"
            return f"Pr[{to_notation(event)}{given}]"
        case syntax.Count(row):
            return f"#[{to_notation(row)}]"
        case syntax.Mean(column):
            return f"E[{column_text(column)}]"
        case syntax.Disparity(kind, term, by, against, control, direction):
            side = {None: ":", "below": "↓", "above": "↑"}[direction]
            key = "" if against is None else f" {side} {one_or_list(map(to_text, against))}"
            strata = (
                f" {'~' if node.is_adjusted else '|'} {grouping_text(control)}" if control else ""
            )
            return f"{kind}_{{{grouping_text(by)}{key}{strata}}}({to_notation(term)})"
        case syntax.Distance(distance, variable, left, right):
            sides = f"{to_notation(left)}, {to_notation(right)}"
            return f"{_DISTANCES[distance]}_{_variable(variable)}({sides})"
        case syntax.Change(term, world):
            return f"({to_notation(term)} − Δ_{column_text(world)} {to_notation(term)})"
    return None


def _formula(node: Node) -> str | None:
    match node:
        case syntax.Test():
            return _test(node)
        case syntax.Given(row, body):
            return f"{_tight(row)} ⊃ {_tight(body)}"
        case syntax.After(transform, body):
            return f"Δ_{column_text(transform)} {_tight(body)}"
        case syntax.Knowledge(kind, relation, body):
            return f"{'K' if kind == 'known' else 'P'}_{column_text(relation)} {_tight(body)}"
        case syntax.ForEach(grouping, body):
            return f"⋀_v (({grouping_text(grouping)} = v) ⊃ {_tight(body)})"
    return None


def _test(test: syntax.Test) -> str:
    match test.term, test.allowed:
        case syntax.Probability(event, condition), allowed:
            given = "" if condition is None else f"{_tight(condition)} ⊃ "
            return f"{given}ℙ_{_shares(allowed)} {_tight(event)}"
        case syntax.Distance(kind, variable, left, right), syntax.Bound("<=", number):
            indices = f"_{_variable(variable)}^{{{number_text(number)}, {_DISTANCES[kind]}}}"
            return f"{_tight(left)} ∼{indices} {_tight(right)}"
        case term, syntax.Bound(operator, number):
            return f"{to_notation(term)} {_SIGNS[operator]} {number_text(number)}"
    assert isinstance(test.allowed, tuple)
    return f"{to_notation(test.term)} ∈ {' ∪ '.join(map(to_text, test.allowed))}"


def _shares(allowed: syntax.Bound | tuple[syntax.Interval, ...]) -> str:
    """The subscript of ℙ: a bound becomes the part of [0, 1] that it allows."""
    intervals = _as_intervals(allowed) if isinstance(allowed, syntax.Bound) else allowed
    union = " ∪ ".join(map(to_text, intervals)) or "∅"
    return f"{{{union}}}" if len(intervals) > 1 else union


def _as_intervals(bound: syntax.Bound) -> tuple[syntax.Interval, ...]:
    zero, one, number = Fraction(0), Fraction(1), bound.number
    strict = bound.operator in ("<", ">", "!=")
    below = syntax.Interval(zero, min(number, one), high_open=strict and number <= 1)
    above = syntax.Interval(max(number, zero), one, low_open=strict and number >= 0)
    point = syntax.Interval(number, number)
    sides = {"<": [below], ">": [above], "!": [below, above], "=": [point]}[bound.operator[0]]
    return tuple(
        side
        for side in sides
        if side.low < side.high or (side.low == side.high and not side.low_open | side.high_open)
    )


def _variable(variable: syntax.Grouping | syntax.Outcome) -> str:
    return grouping_text(variable) if isinstance(variable, tuple) else _VARIABLES[variable.kind]
