"""A Polars expression as SQL, and what to group by so that it is the same throughout a group.

Whatever is not known here has no SQL, and needs its columns' own values: slow, but never wrong.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from fairpipe.data.sources.databases.sql import Sql, form, literal

BOOL, WHOLE, SINGLE, DOUBLE, NULL = "bool", "whole", "single", "double", "null"
_SIGNS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_OF_TRUTHS = {
    **dict.fromkeys(("And", "LogicalAnd", "AllHorizontal"), "a AND b"),
    **dict.fromkeys(("Or", "LogicalOr", "AnyHorizontal"), "a OR b"),
}
# NaN is above all numbers and equals itself, in Polars and in each of the databases.
_TESTS = {"IsNan": "a = nan", "IsNotNan": "a <> nan", "IsInfinite": "ABS(a) = inf"}
_OF_DOUBLES = {
    "Plus": "a + b",
    "Minus": "a - b",
    "Multiply": "a * b",
    "Negate": "-a",
    "Abs": "ABS(a)",
    "TrueDivide": "CASE WHEN b = 0 THEN a * inf ELSE a / b END",
    "Clip": "CASE WHEN a < b THEN b WHEN a > c AND a < nan THEN c ELSE a END",
}
_LOG = "CASE WHEN a > 0 THEN LN(a) WHEN a = 0 THEN -inf WHEN a < 0 THEN nan END"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UncountableError(Exception):
    """The audit needs rows where the database could give counts. The message says why."""


@dataclass(frozen=True)
class Key:
    """Something to group by: a column's own values, or a test of some columns."""

    columns: frozenset[str]
    test: Sql | None = None
    splits: int = 1
    """How many more groups a test may make."""


@dataclass(frozen=True)
class Term:
    keys: frozenset[Key] = frozenset()
    sql: Sql | None = None
    kind: str | None = None
    loose: float | None = None
    """The value of a bare number, which takes the type of whatever it meets."""

    @property
    def columns(self) -> frozenset[str]:
        return frozenset().union(*(key.columns for key in self.keys))

    @staticmethod
    def of_column(name: str, sql: Sql, dtype: pl.DataType) -> "Term":
        keys, kind = frozenset([Key(frozenset([name]))]), kind_of(dtype)
        return Term(keys, kind and (_doubled(sql) if kind == SINGLE else sql), kind)


def kind_of(dtype: pl.DataType) -> str | None:
    if dtype.is_integer() or dtype == pl.Decimal(38, 0):
        return WHOLE
    if isinstance(dtype, pl.Datetime):
        return "instant" if dtype.time_zone else "clock"
    kinds = {pl.Boolean(): BOOL, pl.Float32(): SINGLE, pl.Float64(): DOUBLE, pl.Date(): "date"}
    return kinds.get(dtype)


def tree_of(expression: pl.Expr) -> Any:
    return json.loads(expression.meta.serialize(format="json"))


def opaque(terms: Iterable[Term]) -> Term:
    """Any function of these."""
    return Term(frozenset().union(*(term.keys for term in terms)))


@dataclass(frozen=True)
class Translator:
    columns: Mapping[str, Term]
    stored: Mapping[str, str | None]
    """The kind of each column in the database."""

    def term(self, expression: pl.Expr) -> Term:
        return self.of_tree(tree_of(expression))

    def of_tree(self, node: Any) -> Term:
        match node:
            case {"Column": str(name)}:
                return self.columns[name]
            case {"Selector": {"Matches": str(pattern)}}:
                return next(
                    t for n, t in self.columns.items() if f"^{pl.escape_regex(n)}$" == pattern
                )
            case {"Selector": _}:
                return opaque(self.columns.values())
            case {"Literal": value}:
                return _constant(value)
            case {"Alias": [inner, _]} | {"Function": {"function": "Repeat", "input": [inner, _]}}:
                return self.of_tree(inner)
            case {"Cast": {"expr": inner, "dtype": {"Literal": str(dtype)}}}:
                return self._cast(inner, dtype)
            case {"Ternary": {"predicate": test, "truthy": one, "falsy": other}}:
                return self._choice(test, one, other)
            case {"BinaryExpr": {"left": left, "op": str(name), "right": right}}:
                return self._call(name, [self.of_tree(left), self.of_tree(right)])
            case {"Function": {"function": function, "input": list(inputs)}}:
                return self._call(_name_of(function), [*map(self.of_tree, inputs)])
        return opaque(map(self.of_tree, parts_of(node)))

    def _call(self, name: str, terms: list[Term]) -> Term:
        whole, (kind, parts) = opaque(terms), _alike(terms)
        named = dict(zip("abc", parts, strict=False)) | {"nan": math.nan, "inf": math.inf}
        if kind is None:
            return whole
        if name in _OF_TRUTHS and kind == BOOL:
            sql = reduce(lambda a, b: form(_OF_TRUTHS[name], a=a, b=b), parts)
            return replace(whole, sql=sql, kind=kind)
        template, is_real = None, kind in (SINGLE, DOUBLE)
        if name in _SIGNS:
            return self._test(form(f"a {_SIGNS[name]} b", **named), whole)
        if name in ("IsNull", "IsNotNull"):
            test = self._test(form("a IS NULL", **named), whole)
            return test if name == "IsNull" else self._call("Not", [test])
        if name == "IsBetween" or (name in _TESTS and is_real):
            return self._test(form(_TESTS.get(name, "a >= b AND a <= c"), **named), whole)
        if name == "FillNull" or (name == "Not" and kind == BOOL):
            template = "NOT a" if name == "Not" else "COALESCE(a, b)"
        elif kind == DOUBLE:
            exponent = terms[-1].loose
            template = _OF_DOUBLES.get(name)
            if name == "Pow" and exponent in (2, 3, 4):
                template = " * ".join("a" * int(exponent))
            template = _LOG if name == "Log" and exponent == math.e else template
        return replace(whole, sql=form(template, **named), kind=kind) if template else whole

    def _choice(self, test: Any, one: Any, other: Any) -> Term:
        kept, rest = self.of_tree(one), self.of_tree(other)
        if rest.kind == NULL and test == _keeps_numbers(one):
            if kept.sql is None or kept.kind not in (SINGLE, DOUBLE):
                return opaque([kept])
            return replace(kept, sql=form("NULLIF(a, nan)", a=kept.sql, nan=math.nan))
        truth, (kind, parts) = self.of_tree(test), _alike([kept, rest])
        whole = opaque([truth, kept, rest])
        if kind is None or truth.sql is None or truth.kind != BOOL:
            return whole
        sql = form("CASE WHEN x THEN a ELSE b END", x=truth.sql, a=parts[0], b=parts[1])
        return replace(whole, sql=sql, kind=kind)

    def _cast(self, node: Any, dtype: str) -> Term:
        match dtype, node:
            case "UInt8", {"Function": {"function": function, "input": [_, _, _] as inputs}}:
                value, low, high = terms = [*map(self.of_tree, inputs)]
                is_binned = _name_of(function) == "Clip" and value.kind == DOUBLE
                if is_binned and value.sql and low.loose == 0 and 0 < (high.loose or 0) < 256:
                    template = "CASE WHEN a < nan THEN FLOOR(LEAST(GREATEST(a, 0), b)) END"
                    sql = form(template, a=value.sql, b=high.loose or 0, nan=math.nan)
                    return opaque([self._test(sql, opaque(terms), int(high.loose or 0))])
        term = self.of_tree(node)
        if term.sql is not None and dtype == "Float64" and term.kind in (SINGLE, DOUBLE):
            return Term(term.keys, term.sql, DOUBLE)
        if term.sql is not None and dtype == "Float64" and term.kind in (BOOL, WHOLE, NULL):
            whole = form("CAST(a AS INT)", a=term.sql) if term.kind == BOOL else term.sql
            return Term(term.keys, _doubled(whole), DOUBLE)
        return term if (dtype, term.kind) == ("Boolean", BOOL) else opaque([term])

    def _test(self, sql: Sql, operands: Term, splits: int = 1) -> Term:
        """Any row of a group can stand for it. One can be had of one column, or of many floats."""
        columns = operands.columns
        tested = frozenset(name for name in columns if self.stored[name] in (SINGLE, DOUBLE))
        if len(columns) == 1 and self.stored[min(columns)] != BOOL:
            tested = columns
        keys = {Key(tested, sql, splits), *(Key(frozenset([name])) for name in columns - tested)}
        return Term(frozenset(keys) if tested else operands.keys, sql, BOOL)


def _alike(terms: list[Term]) -> tuple[str | None, list[Sql]]:
    """The terms in the type that Polars brings them to; no type if that is not sure."""
    parts = [term.sql for term in terms if term.sql is not None]
    kinds = {term.kind for term in terms} - {NULL}
    firm = {term.kind for term in terms if term.loose is None} - {NULL}
    if len(parts) < len(terms):
        return None, []
    if firm == {SINGLE}:
        pairs = zip(terms, parts, strict=True)
        return SINGLE, [p if t.loose is None else _single(t.loose) for t, p in pairs]
    if (
        DOUBLE in kinds
        and kinds <= {WHOLE, SINGLE, DOUBLE}
        and (DOUBLE in firm or SINGLE not in firm)
    ):
        pairs = zip(terms, parts, strict=True)
        return DOUBLE, [_doubled(part) if term.kind == WHOLE else part for term, part in pairs]
    return (kinds.pop(), parts) if len(kinds) == 1 else (None, [])


def _constant(node: Any) -> Term:
    """JSON has no infinity and no NaN, so those stay unknown."""
    match node:
        case {"Dyn": {"Int": int(number)} | {"Float": float(number)}}:
            return Term(
                sql=literal(number), kind=WHOLE if type(number) is int else DOUBLE, loose=number
            )
        case {"Scalar": {"Null": "Null"}}:
            return Term(sql=exp.Null(), kind=NULL)
        case {"Scalar": {"Boolean": bool(truth)}}:
            return Term(sql=literal(truth), kind=BOOL)
        case {"Scalar": {"Int64": int(number)}}:
            return Term(sql=literal(number), kind=WHOLE)
        case {"Scalar": {"Float32": float(number)}}:
            return Term(sql=_single(number), kind=SINGLE)
        case {"Scalar": {"Float64": float(number)}}:
            return Term(sql=literal(number), kind=DOUBLE)
        case {"Scalar": {"Date": int(days)}}:
            return Term(sql=literal(_EPOCH.date() + timedelta(days)), kind="date")
        case {"Scalar": {"Datetime": [int(ticks), "Microseconds", zone]}}:
            moment = (_EPOCH + timedelta(microseconds=ticks)).replace(tzinfo=zone and UTC)
            return Term(sql=literal(moment), kind="instant" if zone else "clock")
    return Term()


def _name_of(function: Any) -> str:
    match function:
        case str(name) | {"Boolean": str(name)}:
            return name
        case {"Boolean": {"IsBetween": {"closed": "Both"}}}:
            return "IsBetween"
        case {"Clip": {"has_min": True, "has_max": True}}:
            return "Clip"
        case {"Pow": "Generic"}:
            return "Pow"
    return ""


def _keeps_numbers(node: Any) -> Any:
    """The test that `fill_nan` makes."""
    names = "IsNotNan", "IsNull"
    left, right = ({"Function": {"input": [node], "function": {"Boolean": n}}} for n in names)
    return {"BinaryExpr": {"left": left, "op": "Or", "right": right}}


def parts_of(node: Any) -> Iterator[Any]:
    parts = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return (part for part in parts if isinstance(part, dict | list))


def _single(number: float) -> Sql:
    with np.errstate(over="ignore"):
        return literal(float(np.float32(number)))


def _doubled(sql: Sql) -> Sql:
    return form("CAST(a AS DOUBLE)", a=sql)
