"""A place in the tokens, and the parts of the grammar that rows and formulas share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, NoReturn, TypeVar

from fairpipe.statel.lexer import OPERATORS, RESERVED, Token, error_at, tokenize
from fairpipe.statel.syntax import And, Grouping, Implies, Literal, Not, Operator, Or

MAX_DEPTH = 50
# Keeps every number within float64, and 1e999999999 from being worked out digit by digit.
MAX_DIGITS = 300

Item = TypeVar("Item")


class Cursor:
    def __init__(self, source: str) -> None:
        self._source = source
        self._tokens = tokenize(source)
        self._position = 0
        self._depth = 0

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[max(0, min(self._position + ahead, len(self._tokens) - 1))]

    def advance(self) -> Token:
        token = self.peek()
        self._position += 1
        return token

    def at(self, *spellings: str, ahead: int = 0) -> bool:
        token = self.peek(ahead)
        return token.kind in ("keyword", "symbol", "name") and token.value in spellings

    def accept(self, spelling: str) -> bool:
        found = self.at(spelling)
        self._position += found
        return found

    def expect(self, spelling: str) -> None:
        if not self.accept(spelling):
            self.expected(f"'{spelling}'")

    def finish(self) -> None:
        if self.peek().kind != "end":
            self.expected("'and', 'or', 'implies' or the end")

    def fail(self, problem: str, *, since: Token | None = None) -> NoReturn:
        """Points at the next token, or at all that was read from `since` on."""
        first, last = (self.peek(), self.peek()) if since is None else (since, self.peek(-1))
        raise error_at(self._source, first.start, last.end, problem)

    def expected(self, wanted: str, hint: str = "") -> NoReturn:
        token = self.peek()
        spelling = self._source[token.start : token.end]
        found = "the end" if token.kind == "end" else repr(spelling[:40])
        if token.kind == "name" and spelling.lower() in RESERVED:
            hint = f"the language's words are in lower case: {spelling.lower()}"
        self.fail(f"expected {wanted}, found {found}" + (f"; {hint}" if hint else ""))

    @contextmanager
    def deeper(self, levels: int = 1) -> Iterator[None]:
        self._depth += levels
        if self._depth > MAX_DEPTH:
            self.fail(f"the formula nests more than {MAX_DEPTH} levels deep; flatten it")
        yield
        self._depth -= levels

    def connectives(self, atom: Callable[[], Item]) -> Any:
        """Atoms joined by `implies`, `or`, `and` and `not`: loosest first."""
        premise = self._joined("or", Or, lambda: self._joined("and", And, lambda: self._not(atom)))
        if not self.accept("implies"):
            return premise
        with self.deeper():
            return Implies(premise, self.connectives(atom))

    def _joined(self, word: str, node: Callable[..., Any], part: Callable[[], Any]) -> Any:
        parts = [part()]
        while self.accept(word):
            parts.append(part())
        return parts[0] if len(parts) == 1 else node(tuple(parts))

    def _not(self, atom: Callable[[], Item]) -> Any:
        if self.accept("not"):
            with self.deeper():
                return Not(self._not(atom))
        if self.accept("("):
            with self.deeper():
                inner = self.connectives(atom)
            self.expect(")")
            return inner
        return atom()

    def operator(self) -> Operator | None:
        return next((operator for operator in OPERATORS if self.accept(operator)), None)

    def name(self, what: str) -> str:
        token = self.peek()
        if token.kind == "keyword":
            self.expected(what, reserved_hint(token.value))
        if token.kind == "text":
            self.expected(what, "a name is bare or in back quotes; other quotes make text")
        if token.kind not in ("name", "quoted"):
            self.expected(what)
        return self.advance().value

    def column(self) -> str:
        return self.name("a column")

    def grouping(self) -> Grouping:
        first = self.peek()
        columns = self.one_or_list(self.column)
        if len(set(columns)) < len(columns):
            self.fail("a column is named twice here", since=first)
        return columns

    def one_or_list(self, item: Callable[[], Item]) -> tuple[Item, ...]:
        if not self.accept("("):
            return (item(),)
        items = [item()]
        while self.accept(","):
            items.append(item())
        if not self.accept(")"):
            self.expected("',' or ')'")
        return tuple(items)

    def at_literal(self) -> bool:
        return self.peek().kind in ("number", "text") or self.at("true", "false")

    def literal(self) -> Literal:
        if not self.at_literal():
            hint = "text takes quotes" if self.peek().kind in ("name", "keyword", "quoted") else ""
            self.expected('a number, "text", true or false', hint)
        if self.peek().kind == "number":
            return Literal(self.number())
        token = self.advance()
        return Literal(token.value if token.kind == "text" else token.value == "true")

    def optional_class(self) -> Literal | None:
        if not self.accept("("):
            return None
        of_class = self.literal()
        self.expect(")")
        return of_class

    def number(self) -> Fraction:
        first = self.peek()
        value = self._decimal()
        if self.accept("/"):
            divisor = self._decimal()
            if divisor == 0:
                self.fail("division by zero", since=first)
            value /= divisor
        if max(abs(value.numerator), value.denominator) > 10**MAX_DIGITS:
            self._absurd_number(first)
        return value

    def _decimal(self) -> Fraction:
        if self.peek().kind != "number":
            self.expected(f"a number after '{self.peek(-1).value}'")
        token = self.advance()
        exponent = token.value.lower().partition("e")[2]
        if len(token.value) > 2 * MAX_DIGITS or abs(int(exponent or 0)) > 2 * MAX_DIGITS:
            self._absurd_number(token)
        return Fraction(token.value)

    def _absurd_number(self, first: Token) -> NoReturn:
        self.fail(f"this number needs more than {MAX_DIGITS} digits", since=first)


def reserved_hint(word: str) -> str:
    return f"'{word}' is reserved, so a name spelt that way takes back quotes: `{word}`"
