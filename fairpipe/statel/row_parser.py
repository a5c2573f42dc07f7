"""The grammar of row formulas."""

from fractions import Fraction
from typing import cast

from fairpipe.statel.cursor import Cursor, reserved_hint
from fairpipe.statel.lexer import OPERATORS, OUTCOMES, Token
from fairpipe.statel.syntax import (
    Column,
    Compare,
    Constant,
    IsMissing,
    Literal,
    OneOf,
    Outcome,
    OutcomeKind,
    Row,
)

_KINDS = {Fraction: "a number", str: "text", bool: "a Boolean"}


def read_row(cursor: Cursor) -> Row:
    return cast(Row, cursor.connectives(lambda: _atom(cursor)))


def _atom(cursor: Cursor) -> Row:
    if cursor.at(*OUTCOMES):
        return _outcome(cursor)
    if cursor.at("true", "false") and not cursor.at(*OPERATORS, ahead=1):
        return Constant(cursor.advance().value == "true")
    first = cursor.peek()
    left = _operand(cursor, "a condition on a row")
    if operator := cursor.operator():
        right = _operand(cursor, f"a column or a value after '{operator}'")
        return _checked(cursor, Compare(left, operator, right), first)
    if isinstance(left, Literal):
        hint = "a column is bare or in back quotes" if left.kind is str else ""
        cursor.expected("a comparison", hint)
    if cursor.accept("is"):
        negated = cursor.accept("not")
        cursor.expect("missing")
        return IsMissing(left, negated)
    if cursor.at("in", "not"):
        return _one_of(cursor, left)
    if cursor.peek().kind == "name" and not cursor.peek().value.isupper():
        cursor.expected("a comparison", "a column whose name has spaces takes back quotes")
    return left


def _operand(cursor: Cursor, what: str) -> Column | Literal:
    if cursor.at("missing") and cursor.at("==", "!=", ahead=-1):
        cursor.expected(what, "write 'is missing' or 'is not missing'")
    return cursor.literal() if cursor.at_literal() else Column(cursor.name(what))


def _checked(cursor: Cursor, comparison: Compare, first: Token) -> Compare:
    if cursor.at(*OPERATORS):
        cursor.fail("comparisons cannot be chained; join them with 'and', as in 1 < x and x < 5")
    left, right = comparison.left, comparison.right
    if isinstance(left, Literal) and isinstance(right, Literal) and left.kind is not right.kind:
        hint = "; a column is bare or in back quotes" if str in (left.kind, right.kind) else ""
        problem = f"{_KINDS[left.kind]} cannot be compared with {_KINDS[right.kind]}{hint}"
        cursor.fail(problem, since=first)
    return comparison


def _one_of(cursor: Cursor, column: Column) -> OneOf:
    negated = cursor.accept("not")
    cursor.expect("in")
    first = cursor.peek()
    if not cursor.at("("):
        cursor.expected("'('", "the values go in round brackets, as in x in (1, 2)")
    values = cursor.one_or_list(cursor.literal)
    if {str, Fraction} <= {value.kind for value in values}:
        cursor.fail("a column cannot be compared with both text and numbers", since=first)
    return OneOf(column, values, negated)


def _outcome(cursor: Cursor) -> Outcome:
    word = cursor.advance()
    kind = cast(OutcomeKind, word.value)
    if cursor.at(*OPERATORS, "in", "is", "not"):
        usage = "stands alone" if kind == "correct" else f'stands alone or as {kind}("class")'
        cursor.fail(f"{reserved_hint(kind)}; as a condition it {usage}", since=word)
    if kind == "correct" and cursor.at("("):
        cursor.fail("'correct' takes no class; write tp(class) or tn(class)")
    return Outcome(kind, cursor.optional_class())
