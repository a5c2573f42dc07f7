"""Syntax trees to text that parses back to the same tree."""

from collections.abc import Callable, Iterable
from decimal import Context, Decimal, Inexact
from fractions import Fraction

from fairpipe.statel import syntax
from fairpipe.statel.lexer import NAME, RESERVED
from fairpipe.statel.syntax import Node

_MODALS = (syntax.Given, syntax.After, syntax.Knowledge, syntax.ForEach)
# Loosest first. A modal reaches as far right as it can, so beside anything it takes brackets.
_LEVELS = (_MODALS, (syntax.Implies,), (syntax.Or,), (syntax.And,))
_MOST_DECIMAL_DIGITS = 20


def to_text(node: Node) -> str:
    """Any node, be it a formula, a row formula, a term or a literal, in StatEL's syntax."""
    return (
        connective_text(node, to_text, ("not ", "and", "or", "implies"))
        or _row_text(node)
        or _term_text(node)
        or _formula_text(node)
    )


def column_text(name: str) -> str:
    return name if NAME.fullmatch(name) and name not in RESERVED else _quoted(name, "`")


def grouping_text(grouping: syntax.Grouping) -> str:
    return one_or_list(map(column_text, grouping))


def number_text(number: Fraction) -> str:
    """A short exact decimal where there is one (0.8), else a fraction (1/3)."""
    exact = Context(prec=_MOST_DECIMAL_DIGITS, traps=[Inexact])
    try:
        decimal = exact.divide(Decimal(number.numerator), number.denominator).normalize(exact)
    except Inexact:
        return str(number)
    positional = -7 < decimal.adjusted() < _MOST_DECIMAL_DIGITS
    return f"{decimal:f}" if positional else f"{decimal:e}".replace("+", "")


def one_or_list(items: Iterable[str]) -> str:
    listed = list(items)
    return listed[0] if len(listed) == 1 else f"({', '.join(listed)})"


def connective_text(
    node: Node, show: Callable[[Node], str], words: tuple[str, str, str, str]
) -> str | None:
    """A connective in the given words for not, and, or and implies; None for other nodes."""
    negation, conjunction, disjunction, implication = words

    def part(child: Node, level: int | None = None) -> str:
        level = min(_level(node), len(_LEVELS) - 1) if level is None else level
        return f"({show(child)})" if _level(child) <= level else show(child)

    match node:
        case syntax.Not(body):
            return negation + part(body)
        case syntax.And(parts):
            return f" {conjunction} ".join(map(part, parts)) or show(syntax.Constant(True))
        case syntax.Or(parts):
            return f" {disjunction} ".join(map(part, parts)) or show(syntax.Constant(False))
        case syntax.Implies(premise, conclusion):
            return f"{part(premise)} {implication} {part(conclusion, 0)}"
    return None


def _level(node: Node) -> int:
    return next((i for i, kinds in enumerate(_LEVELS) if isinstance(node, kinds)), len(_LEVELS))


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote


def _row_text(node: Node) -> str | None:
    match node:
        case syntax.Constant(bool() as value) | syntax.Literal(bool() as value):
            return "true" if value else "false"
        case syntax.Literal(str() as text):
            return _quoted(text, '"')
        case syntax.Literal(Fraction() as number):
            return number_text(number)
        case syntax.Column(name):
            return column_text(name)
        case syntax.Compare(left, operator, right):
            return f"{to_text(left)} {operator} {to_text(right)}"
        case syntax.OneOf(column, values, negated):
            listed = ", ".join(map(to_text, values))
            return f"{to_text(column)} {'not in' if negated else 'in'} ({listed})"
        case syntax.IsMissing(column, negated):
            return f"{to_text(column)} {'is not' if negated else 'is'} missing"
        case syntax.Outcome(name, of_class) | syntax.Statistic(name, of_class):
            return name if of_class is None else f"{name}({to_text(of_class)})"
    return None


def _term_text(node: Node) -> str | None:
    match node:
        case syntax.Probability(event, condition):
            given = "" if condition is None else f" | {to_text(condition)}"
            return f"P({to_text(event)}{given})"
        case syntax.Count(row):
            return f"count({to_text(row)})"
        case syntax.Mean(column):
            return f"mean({column_text(column)})"
        case syntax.Disparity(kind, term, by, against, control, direction):
            side = direction or "against"
            reference = "" if against is None else f" {side} {one_or_list(map(to_text, against))}"
            word = "adjust" if node.is_adjusted else "control"
            strata = f" {word} {grouping_text(control)}" if control else ""
            return f"{kind}({to_text(term)} by {grouping_text(by)}{reference}{strata})"
        case syntax.Distance(distance, variable, left, right):
            of = grouping_text(variable) if isinstance(variable, tuple) else to_text(variable)
            return f"{distance}({of}, {to_text(left)}, {to_text(right)})"
        case syntax.Change(term, world):
            return f"change({to_text(term)} from {column_text(world)})"
        case syntax.FlipRate(world):
            return f"flip_rate({column_text(world)})"
    return None


def _formula_text(node: Node) -> str:
    match node:
        case syntax.Interval(low, high, low_open, high_open):
            ends = f"{number_text(low)}, {number_text(high)}"
            return f"{'(' if low_open else '['}{ends}{')' if high_open else ']'}"
        case syntax.Bound(operator, number):
            return f"{operator} {number_text(number)}"
        case syntax.Test(term, syntax.Bound() as bound):
            return f"{to_text(term)} {to_text(bound)}"
        case syntax.Test(term, tuple() as intervals):
            return f"{to_text(term)} in {' union '.join(map(to_text, intervals))}"
        case syntax.Given(row, body):
            return f"given {to_text(row)}: {to_text(body)}"
        case syntax.After(transform, body):
            return f"after {column_text(transform)}: {to_text(body)}"
        case syntax.Knowledge(kind, relation, body):
            return f"{kind} {column_text(relation)}: {to_text(body)}"
        case syntax.ForEach(grouping, body):
            return f"for each {grouping_text(grouping)}: {to_text(body)}"
        case syntax.Reference(name):
            return name
    raise TypeError(f"{node!r} is not a StatEL node")
