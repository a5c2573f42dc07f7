"""A SQL expression, translated from the inside out.

Polars offers no tree of it, and its own SQL wraps whole numbers, rounds quotients and takes dates
for text. So those operations become parts of a program, and the rest stays the text that it was.
"""

import re
from collections.abc import Sequence
from functools import partial

import polars as pl

from fairpipe.base.errors import ConfigError
from fairpipe.data.ordering import unless_numbers
from fairpipe.data.sources.columns import is_text
from fairpipe.data.steps import arithmetic, dates
from fairpipe.data.steps.program import Function, Program
from fairpipe.data.steps.sql import Token

_VALUES = ("column", "number", "text", "value")
_ORDERING = ("<", "<=", ">", ">=", "between")
_EQUALITY = ("=", "==", "!=", "<>", "<=>")
_EXTREMES = ("min", "max", "least", "greatest")
_TIME_TYPE = re.compile(r"date|timestamp", re.IGNORECASE)
_NUMBER_TYPE = re.compile(r"\w*int(eger)?\b|double|float|real|dec|numeric", re.IGNORECASE)
_ZERO = Token("number", "0")


class Translation:
    def __init__(self, program: Program, place: str) -> None:
        self._program, self._place = program, place

    def add(self, tokens: Sequence[Token]) -> str:
        """Puts the expression at the end of the program, and gives its name there."""
        open_terms: list[list[Token]] = [[]]
        for token in tokens:
            if token.word in ("(", "[", "case"):
                open_terms.append([token])
            elif token.word in (")", "]", "end"):
                first, *inner = open_terms.pop()
                self._close(open_terms[-1], first, self._reduced(inner), token)
            else:
                open_terms[-1].append(token)
        return self._program.add([_joined(*self._reduced(open_terms[0])).text])

    def _close(self, outer: list[Token], first: Token, inner: list[Token], last: Token) -> None:
        before = outer[-1] if outer else Token("sign", "")
        if first.word == "(" and before.kind == "function":
            outer[-1] = self._call(before, inner)
        elif first.word == "(" and before.kind == "type":
            outer[-1] = Token("type", _joined(before, first, *inner, last).text)
        elif first.word == "(" and before.word == "over":
            window = _joined(*outer[-2:], first, *self._ordered(inner), last)
            is_sum = window.text.lower().startswith("sum ")
            outer[-2:] = [self._operation("+", window, _ZERO) if is_sum else window]
        elif first.word == "(" and before.word == "in":
            outer.append(Token("list", _joined(first, *inner, last).text, tuple(inner[::2])))
        elif first.word == "[" and before.kind in _VALUES:
            outer[-1] = _joined(before, first, *inner, last)
        elif first.word == "(" and len(inner) == 1 and inner[0].kind in ("text", "number"):
            outer += inner
        else:
            outer.append(_joined(first, *inner, last))

    def _call(self, function: Token, inner: list[Token]) -> Token:
        name, between = function.word, [term.word for term in inner[1::2]]
        if name in ("cast", "try_cast") and between == ["as"]:
            inner[0] = self._before_cast(inner[0], inner[2], strict=name == "cast")
        elif name in ("date", "datetime", "timestamp") and len(inner) == 1:
            cast = self._before_cast(inner[0], function)
            return Token("value", f"CAST({cast.text} AS {name})")
        elif name in ("pow", "power") and between == [","] and self._are_whole(inner[::2]):
            return self._whole("pow", inner[::2])
        elif name == "sum" and len(inner) == 1 and self._dtype(inner[0]).is_integer():
            inner = [Token("value", f"CAST({inner[0].text} AS HUGEINT)")]
        elif name in _EXTREMES and inner and set(between) <= {","}:
            inner[::2] = self._comparable(inner[::2], is_ordering=True, keeps_type=True)
        return _joined(function, Token("sign", "("), *self._ordered(inner), Token("sign", ")"))

    def _reduced(self, terms: list[Token]) -> list[Token]:
        """With each operand as one term, by the precedence that Polars gives the operators."""
        terms = self._signed(self._suffixed(terms))
        for signs in (("*", "/", "//", "%", "||"), ("+", "-")):
            done: list[Token] = []
            for term in terms:
                if len(done) > 1 and done[-1].word in signs and _are_values(done[-2], term):
                    done[-2:] = [self._operation(done[-1].word, done[-2], term)]
                else:
                    done.append(term)
            terms = done
        for index in range(1, len(terms) - 1):
            self._compare(terms, index)
        return terms

    def _suffixed(self, terms: list[Token]) -> list[Token]:
        done: list[Token] = []
        for term in terms:
            before = [each.word for each in done[-3:]]
            if term.kind == "type" and before[-1:] == ["::"]:
                done[-2:] = [_joined(self._before_cast(done[-2], term), done[-1], term)]
            elif term.word == "precision" and done and done[-1].text.lower().endswith("double"):
                done[-1] = done[-1]._replace(text=f"{done[-1].text} {term.text}")
            elif term.kind == "text" and before == ["at", "time", "zone"]:
                done[-4:] = [_joined(*done[-4:], term)]
            elif term.kind == "text" and done and done[-1].kind == "type":
                # Polars would drop the offset of TIMESTAMP '2026-01-01 02:00+05'.
                cast = f"CAST({self._before_cast(term, done[-1]).text} AS {done[-1].text})"
                is_zoned = dates.has_zone(term.text[1:-1])
                done[-1] = Token("value", cast) if is_zoned else _joined(done[-1], term)
            else:
                done.append(term)
        return done

    def _signed(self, terms: list[Token]) -> list[Token]:
        done: list[Token] = []
        for term in terms:
            while _are_values(term) and done and done[-1].word in ("-", "+", "~"):
                if len(done) > 1 and _are_values(done[-2]):
                    break
                sign = done.pop()
                if sign.word == "-" and term.kind == "number" and term.text[0] != "-":
                    term = Token("number", f"-{term.text}")
                elif sign.word == "-" and self._are_whole([term]):
                    term = self._whole("-", [_ZERO, term])
                else:
                    term = Token("value", f"({sign.text} {term.text})")
            done.append(term)
        return done

    def _operation(self, sign: str, left: Token, right: Token) -> Token:
        operands = [left, right]
        if sign in arithmetic.WHOLE_OPERATIONS and self._are_whole(operands):
            return self._whole(sign, operands)
        dtypes = list(map(self._dtype, operands))
        if pl.Decimal in dtypes and all(each.is_integer() or each == pl.Decimal for each in dtypes):
            if sign == "/":
                return self._computed(arithmetic.quotient, operands)
            if sign == "*" and sum(map(arithmetic.scale_of, dtypes)) > 18:
                # A decimal has 38 digits, and too few would be left before the point.
                left, right = (Token("value", f"CAST({each.text} AS DOUBLE)") for each in operands)
        result = _joined(left, Token("sign", sign), right)
        if all(each.kind in ("number", "text") for each in operands):
            return result
        return Token("column", self._program.add([result.text]))

    def _whole(self, sign: str, operands: list[Token]) -> Token:
        operation = partial(arithmetic.whole, sign, place=self._place)
        return self._computed(operation, operands)

    def _before_cast(self, term: Token, target: Token, *, strict: bool = True) -> Token:
        if _NUMBER_TYPE.match(target.text) and (dtype := self._dtype(term)) == pl.Duration:
            self._refuse_as_number(dtype)
        if not _TIME_TYPE.match(target.text) or not is_text(self._dtype(term)):
            return term
        reading = partial(dates.as_times, place=self._place, strict=strict)
        return self._computed(reading, [term])

    def _compare(self, terms: list[Token], index: int) -> None:
        word, after = terms[index].word, terms[index + 1]
        left = index - 1 - (terms[index - 1].word == "not")
        if word == "in" and after.parts and _are_values(terms[left], *after.parts):
            operands = [terms[left], *after.parts]
            if (ready := self._comparable(operands, is_ordering=False)) != operands:
                listed = ", ".join(each.text for each in ready[1:])
                terms[left], terms[index + 1] = ready[0], Token("list", f"({listed})")
        elif word in _ORDERING or word in _EQUALITY:
            places = [left, index + 1, *([index + 3] if word == "between" else [])]
            if places[-1] < len(terms) and _are_values(*(terms[each] for each in places)):
                operands = [terms[each] for each in places]
                ready = self._comparable(operands, is_ordering=word in _ORDERING)
                for place, term in zip(places, ready, strict=True):
                    terms[place] = term

    def _comparable(
        self, terms: list[Token], *, is_ordering: bool, keeps_type: bool = False
    ) -> list[Token]:
        """The operands of one comparison, with their dates as dates."""
        dtypes = [pl.Int64() if term.kind == "number" else self._dtype(term) for term in terms]
        if any(each.is_numeric() for each in dtypes):
            self._refuse_as_number(*(each for each in dtypes if each.is_temporal()))
            return terms
        texts = [term for term, dtype in zip(terms, dtypes, strict=True) if is_text(dtype)]
        literals = [term.text[1:-1] for term in texts if term.kind == "text"]
        if times := [dtype for dtype in dtypes if dtype in (pl.Date, pl.Datetime)]:
            if len(literals) == len(texts) and all(map(_is_plain_iso, literals)):
                return terms
            zoned = getattr(times[0], "time_zone", None) is not None
        elif len(texts) < len(terms):
            return terms
        elif literals and not keeps_type and all(map(dates.is_date, literals)):
            zoned = dates.has_zone(literals[0])
        elif is_ordering or not literals:
            if is_ordering and not literals:
                checked = partial(unless_numbers, place=self._place)
                terms = [self._computed(checked, terms), *terms[1:]]
            order = partial(dates.in_order, place=self._place)
            rotations = (terms[start:] + terms[:start] for start in range(len(terms)))
            return [self._computed(order, each) for each in rotations]
        else:
            return terms
        return [self._as_time(term, zoned) if term in texts else term for term in terms]

    def _refuse_as_number(self, *dtypes: pl.DataType) -> None:
        """Polars would take its microseconds, or its days since 1970."""
        if dtypes:
            raise ConfigError(
                f"{self._place}: a date or a length of time is no number; compare it with "
                "INTERVAL '30 days' or DATE '2026-03-01', or take EXTRACT(year FROM day)"
            )

    def _as_time(self, term: Token, zoned: bool) -> Token:
        reading = partial(dates.as_times, place=self._place, zoned=zoned)
        times = self._computed(reading, [term])
        return Token("value", f"CAST({times.text} AS TIMESTAMPTZ)") if zoned else times

    def _ordered(self, terms: list[Token]) -> list[Token]:
        """With the keys after ORDER BY in the order of time."""
        words = [term.word for term in terms]
        for index in range(
            words.index("order") + 1 if "order" in words else len(terms), len(terms)
        ):
            if words[index - 1] in ("by", ",") and terms[index].kind in ("column", "value"):
                (terms[index],) = self._comparable([terms[index]], is_ordering=True)
        return terms

    def _are_whole(self, terms: Sequence[Token]) -> bool:
        return all(each.is_integer() or each == pl.Boolean for each in map(self._dtype, terms))

    def _dtype(self, term: Token) -> pl.DataType:
        if term.kind == "text":
            return pl.String()
        return self._program.dtype(term.text)

    def _computed(self, function: Function, operands: Sequence[Token]) -> Token:
        return Token("column", self._program.add([each.text for each in operands], function))


def _is_plain_iso(text: str) -> bool:
    """Polars itself reads these beside a date or a time."""
    return re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?)?", text) is not None


def _are_values(*terms: Token) -> bool:
    return all(term.kind in _VALUES for term in terms)


def _joined(*terms: Token) -> Token:
    return Token("value", " ".join(term.text for term in terms))
