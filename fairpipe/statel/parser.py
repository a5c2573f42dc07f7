"""Text to syntax trees: the grammar of dataset formulas and their terms."""

import typing
from typing import cast

from fairpipe.statel import syntax
from fairpipe.statel.cursor import Cursor
from fairpipe.statel.lexer import MODAL_WORDS, OPERATORS, OUTCOMES, TERM_WORDS
from fairpipe.statel.row_parser import read_row
from fairpipe.statel.syntax import Formula, Row, Term

_TRANSFORMATION = "the name of a transformation"
_ROW_HINT = "a condition on rows goes inside P(...) or count(...), or after 'given'"


def parse(text: str) -> Formula:
    """The dataset formula that `text` spells. Raises `FormulaError`."""
    cursor = Cursor(text)
    formula = _formula(cursor)
    cursor.finish()
    return formula


def parse_row(text: str) -> Row:
    """The row formula that `text` spells. Raises `FormulaError`."""
    cursor = Cursor(text)
    row = read_row(cursor)
    cursor.finish()
    return row


def _formula(cursor: Cursor) -> Formula:
    return cast(Formula, cursor.connectives(lambda: _atom(cursor)))


def _atom(cursor: Cursor) -> Formula:
    if cursor.at(*MODAL_WORDS):
        # A bracketed modal is one level, so that the printer's brackets never pass the limit.
        with cursor.deeper(0 if cursor.at("(", ahead=-1) else 1):
            return _modal(cursor)
    if cursor.at("true", "false"):
        return syntax.Constant(cursor.advance().value == "true")
    kind = cursor.peek().kind
    if kind == "name" and not cursor.at(*OPERATORS, "in", "(", ahead=1):
        return syntax.Reference(cursor.advance().value)
    if kind == "number":
        cursor.expected("a formula", "the term comes first, as in recall >= 0.8")
    if kind != "name" and not cursor.at(*TERM_WORDS):
        cursor.expected("a formula", _ROW_HINT if kind == "quoted" or cursor.at(*OUTCOMES) else "")
    return _test(cursor)


def _modal(cursor: Cursor) -> Formula:
    word = cursor.advance().value
    if word == "given":
        return syntax.Given(read_row(cursor), _body(cursor))
    if word == "after":
        return syntax.After(cursor.name(_TRANSFORMATION), _body(cursor))
    if word == "for":
        cursor.expect("each")
        return syntax.ForEach(cursor.grouping(), _body(cursor))
    kind = cast(typing.Literal["known", "possible"], word)
    return syntax.Knowledge(kind, cursor.name("the name of a relation"), _body(cursor))


def _body(cursor: Cursor) -> Formula:
    cursor.expect(":")
    return _formula(cursor)


def _test(cursor: Cursor) -> syntax.Test:
    term = _term(cursor)
    if cursor.accept("in"):
        intervals = [_interval(cursor)]
        while cursor.accept("union"):
            intervals.append(_interval(cursor))
        return syntax.Test(term, tuple(intervals))
    operator = cursor.operator()
    if operator is None:
        cursor.expected("a comparison such as '>= 0.8', or 'in' and an interval")
    if isinstance(term, syntax.Statistic) and cursor.peek().kind == "text":
        cursor.expected("a number", _ROW_HINT)
    bound = syntax.Bound(operator, cursor.number())
    if cursor.at(*OPERATORS):
        cursor.fail("comparisons cannot be chained; write an interval, as in recall in [0.7, 0.9]")
    return syntax.Test(term, bound)


def _interval(cursor: Cursor) -> syntax.Interval:
    if not cursor.at("[", "("):
        cursor.expected("an interval such as [0.8, 1]")
    opening = cursor.advance()
    low = cursor.number()
    cursor.expect(",")
    high = cursor.number()
    if not cursor.at("]", ")"):
        cursor.expected("']' or ')'")
    low_open, high_open = opening.value == "(", cursor.advance().value == ")"
    if low > high:
        cursor.fail("this interval is reversed; the smaller number comes first", since=opening)
    if low == high and (low_open or high_open):
        cursor.fail("this interval is empty; close both ends for a single value", since=opening)
    return syntax.Interval(low, high, low_open, high_open)


def _term(cursor: Cursor) -> Term:
    # A config's own statistic may be called smd, and takes a class.
    is_smd = cursor.at("smd") and (cursor.peek(2).kind == "name" or cursor.at(*TERM_WORDS, ahead=2))
    if cursor.at(*TERM_WORDS) or ((is_smd or cursor.at("flip_rate")) and cursor.at("(", ahead=1)):
        word = cursor.advance().value
        cursor.expect("(")
        with cursor.deeper():
            term = _arguments(cursor, word)
        cursor.expect(")")
        return term
    if cursor.peek().kind != "name":
        cursor.expected("a term such as recall or P(...)")
    if cursor.at("p") and cursor.at("(", ahead=1):
        cursor.fail("probability is a capital letter: P(...)")
    if cursor.peek().value.lower() in TERM_WORDS and cursor.at("(", ahead=1):
        cursor.expected("a term")
    return syntax.Statistic(cursor.advance().value, cursor.optional_class())


def _arguments(cursor: Cursor, word: str) -> Term:
    match word:
        case "P":
            event = read_row(cursor)
            return syntax.Probability(event, read_row(cursor) if cursor.accept("|") else None)
        case "count":
            return syntax.Count(read_row(cursor))
        case "mean":
            return syntax.Mean(cursor.column())
        case "ratio" | "gap" | "smd":
            return _disparity(cursor, word)
        case "tv" | "winf":
            return _distance(cursor, word)
        case "change":
            term = _term(cursor)
            cursor.expect("from")
            return syntax.Change(term, cursor.name(_TRANSFORMATION))
        case _:
            return syntax.FlipRate(cursor.name(_TRANSFORMATION))


def _disparity(cursor: Cursor, kind: syntax.DisparityKind) -> syntax.Disparity:
    term = _term(cursor)
    cursor.expect("by")
    by = cursor.grouping()
    if cursor.at(","):
        cursor.expected("')'", "several columns go in brackets, as in by (race, sex)")
    against, direction = None, None
    if cursor.at("against", "below", "above"):
        word, first = cursor.advance().value, cursor.peek()
        direction = None if word == "against" else cast(syntax.Direction, word)
        against = cursor.one_or_list(cursor.literal)
        if len(against) != len(by):
            problem = f"'{word}' needs one value for each column: {len(by)}, not {len(against)}"
            cursor.fail(problem, since=first)
    control: syntax.Grouping = ()
    is_adjusted = cursor.at("adjust")
    if cursor.at("control", "adjust"):
        if kind == "smd":
            cursor.fail("smd compares plain means; `control` and `adjust` go with a gap or a ratio")
        cursor.advance()
        first = cursor.peek()
        control = cursor.grouping()
        if set(control) & set(by):
            cursor.fail("a column cannot be both compared and controlled for", since=first)
    return syntax.Disparity(kind, term, by, against, control, direction, is_adjusted)


def _distance(cursor: Cursor, kind: typing.Literal["tv", "winf"]) -> syntax.Distance:
    variable: syntax.Grouping | syntax.Outcome
    if cursor.at("predicted", "actual"):
        variable = syntax.Outcome(cast(syntax.OutcomeKind, cursor.advance().value))
    else:
        variable = cursor.grouping()
    cursor.expect(",")
    left = read_row(cursor)
    cursor.expect(",")
    return syntax.Distance(kind, variable, left, read_row(cursor))
