"""Text to tokens, and errors that point at a place in the text."""

import re
import typing
import unicodedata
from dataclasses import dataclass

from fairpipe.base.errors import FormulaError
from fairpipe.statel.syntax import Operator, OutcomeKind

Kind = typing.Literal["name", "keyword", "quoted", "text", "number", "symbol", "end"]

OPERATORS: tuple[Operator, ...] = typing.get_args(Operator)
OUTCOMES: tuple[OutcomeKind, ...] = typing.get_args(OutcomeKind)
TERM_WORDS = ("P", "count", "mean", "ratio", "gap", "tv", "winf", "change")
MODAL_WORDS = ("given", "after", "known", "possible", "for")
RESERVED = frozenset(
    {"not", "and", "or", "implies", "true", "false", "in", "union", "is", "missing"}
    | {"each", "by", "against", "from", *MODAL_WORDS, *TERM_WORDS, *OUTCOMES}
)

NAME = re.compile(r"[^\W\d]\w*")

# What people write from habit, and what they should write here.
_HABITS = {
    "===": "==",
    "!==": "!=",
    "<>": "!=",
    "=<": "<=",
    "=>": ">= (or implies)",
    "->": "implies",
    "&&": "and",
    "||": "or",
    "=": "==",
    "&": "and",
    "!": "not",
    "~": "not",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "−": "-",
    "–": "-",
    "¬": "not",
    "∧": "and",
    "∨": "or",
    "→": "implies",
    "∈": "in",
    "∪": "union",
}
_ARITHMETIC = "formulas have no arithmetic, and a column with such a name takes back quotes"

_TOKEN = re.compile(
    r"(?P<skip>\s+|\#[^\r\n]*)"
    rf"|(?P<name>{NAME.pattern})"
    r"|(?P<number>-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"""|(?P<text>"(?:[^"]++|"")*+"|'(?:[^']++|'')*+')"""
    r"|(?P<quoted>`(?:[^`]++|``)*+`)"
    r"|(?P<symbol>[=!]=(?!=)|<=|>=|<(?!>)|>|\|(?!\|)|[()\[\],:/])"
)
_WORD_GOES_ON = re.compile(r"[\w.]+")
_SHOWN_EACH_SIDE = 60


@dataclass(frozen=True)
class Token:
    kind: Kind
    value: str
    """The spelling, less the quotes of text and of a back-quoted name."""
    start: int
    end: int


def tokenize(source: str) -> list[Token]:
    """The tokens of `source`, the last of them of kind `end`."""
    tokens: list[Token] = []
    position = 0
    while position < len(source):
        match = _TOKEN.match(source, position)
        if match is None:
            raise _stray_character(source, position)
        if match.lastgroup != "skip":
            tokens.append(_token(source, match))
        position = match.end()
    last = tokens[-1].end if tokens else 0
    return [*tokens, Token("end", "", last, last)]


def _token(source: str, match: re.Match[str]) -> Token:
    kind, value = typing.cast(Kind, match.lastgroup), match.group()
    if kind == "name" and value in RESERVED:
        kind = "keyword"
    elif kind in ("text", "quoted"):
        value = value[1:-1].replace(value[0] * 2, value[0])
    elif kind == "number" and (rest := _WORD_GOES_ON.match(source, match.end())):
        problem = "this is not a number; a column whose name starts with a digit takes back quotes"
        raise error_at(source, match.start(), rest.end(), problem)
    return Token(kind, value, *match.span())


def _stray_character(source: str, position: int) -> FormulaError:
    for habit, ours in _HABITS.items():
        if source.startswith(habit, position):
            problem = f"'{habit}' is not part of the language; write {ours}"
            return error_at(source, position, position + len(habit), problem)
    character = source[position]
    if character in "\"'`":
        problem = f"this {character} is never closed"
    elif character in "“”„‘’‚«»´":
        problem = f'{character} is a typographic quote; write plain ones, as in "text"'
    elif character == "%":
        problem = "write a share in place of a percentage, as in 0.8 for 80%"
    elif character in "+-*.":
        problem = f"unexpected {character!r}; {_ARITHMETIC}"
    else:
        problem = f"unexpected {character!r}; a column with such a name takes back quotes"
    return error_at(source, position, position + 1, problem)


def error_at(source: str, start: int, end: int, problem: str) -> FormulaError:
    """An error that shows the line, with carets under `source[start:end]`."""
    line_start = source.rfind("\n", 0, start) + 1
    line, column = source.count("\n", 0, start) + 1, start - line_start + 1
    before, rest = source[line_start:start], source[start:].partition("\n")[0].rstrip()
    if len(before) > _SHOWN_EACH_SIDE:
        before = "…" + before[-_SHOWN_EACH_SIDE:]
    if len(rest) > _SHOWN_EACH_SIDE:
        rest = rest[:_SHOWN_EACH_SIDE] + "…"
    shown = "".join(c if c.isprintable() else " " for c in before + rest)
    carets = " " * _width(before) + "^" * max(1, _width(rest[: end - start]))
    return FormulaError(f"line {line}, column {column}: {problem}\n{shown}\n{carets}", line, column)


def _width(text: str) -> int:
    """Terminal cells: East Asian letters take two, and combining marks none."""
    return sum(
        2 if unicodedata.east_asian_width(c) in ("W", "F") else 1
        for c in text
        if not unicodedata.combining(c)
    )
