"""A Polars expression as SQL, and what to group by so that it is the same throughout a group.

Whatever is not known here has no SQL, and needs its columns' own values: slow, but never wrong.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import polars as pl
from sqlglot import exp

from fairpipe.data.sources.databases.sql import Sql, form, literal
from fairpipe.engines.sql.terms import (
    BOOL,
    DOUBLE,
    NULL,
    SINGLE,
    WHOLE,
    Key,
    Term,
    constant,
    doubled,
    numbered,
    opaque,
    single,
)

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
_MOST_CUTS = 200
# Finer than the bin below 0, which is quicker than LEAST and GREATEST.
_BIN = "CASE WHEN ABS(a) < b THEN FLOOR(a) WHEN a < 0 THEN 0 WHEN a < nan THEN b END"
_LOG = "CASE WHEN a > 0 THEN LN(a) WHEN a = 0 THEN -inf WHEN a < 0 THEN nan END"


def tree_of(expression: pl.Expr) -> Any:
    return json.loads(expression.meta.serialize(format="json"))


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
                return constant(value)
            case {"Alias": [inner, _]} | {"Function": {"function": "Repeat", "input": [inner, _]}}:
                return self.of_tree(inner)
            case {"Cast": {"expr": inner, "dtype": {"Literal": str(dtype)}}}:
                return self._cast(inner, dtype)
            case {"Gather": {"expr": {"Literal": {"Series": list(table)}}, "idx": place}}:
                return replace(opaque([self.of_tree(place)]), options=_numbers_in(table))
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
        if name in _SIGNS and terms[1].options and terms[1].keys:
            return self._against_each(_SIGNS[name], *terms)
        if name == "FillNull":
            whole = replace(whole, options=_options(terms))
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
        if name == "FillNull" and isinstance(parts[0], exp.Nullif):
            template, named["a"] = "CASE WHEN a < nan THEN a ELSE b END", parts[0].this
        elif name == "FillNull" or (name == "Not" and kind == BOOL):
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
            without = form("NULLIF(a, nan)", a=kept.sql, nan=math.nan)
            return kept if isinstance(kept.sql, exp.Nullif) else replace(kept, sql=without)
        truth, (kind, parts) = self.of_tree(test), _alike([kept, rest])
        whole = replace(opaque([truth, kept, rest]), options=_options([kept, rest]))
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
                    sql = form(_BIN, a=value.sql, b=high.loose or 0, nan=math.nan)
                    return opaque([self._test(sql, opaque(terms), int(high.loose or 0))])
        term = self.of_tree(node)
        if dtype == "Float32" and term.options:
            return replace(opaque([term]), options=frozenset(map(single, term.options)))
        if term.sql is not None and dtype == "Float64" and term.kind in (SINGLE, DOUBLE):
            return Term(term.keys, term.sql, DOUBLE)
        if term.sql is not None and dtype == "Float64" and term.kind in (BOOL, WHOLE, NULL):
            whole = numbered(term.sql) if term.kind == BOOL else term.sql
            return Term(term.keys, doubled(whole), DOUBLE)
        return term if (dtype, term.kind) == ("Boolean", BOOL) else opaque([term])

    def _against_each(self, sign: str, values: Term, cut: Term) -> Term:
        """Whichever cut a row has, such as its group's threshold, it is among these."""
        if values.sql is None or values.kind not in (SINGLE, DOUBLE):
            return opaque([values, cut])
        cuts = {*(cut.options or ())}
        cuts |= {*map(single, cuts)} if values.kind == SINGLE else set()
        tests = (form(f"a {sign} b", a=values.sql, b=float(each)) for each in cuts)
        return opaque([cut, *(self._test(test, values) for test in tests)])

    def _test(self, sql: Sql, operands: Term, splits: int = 1) -> Term:
        """Any row of a group can stand for it. One can be had of one column, or of many floats."""
        columns = operands.columns
        tested = frozenset(name for name in columns if self.stored[name] in (SINGLE, DOUBLE))
        if len(columns) == 1 and self.stored[min(columns)] != BOOL:
            tested = columns
        keys = {
            Key(tested, numbered(sql) if splits == 1 else sql, splits),
            *(Key(frozenset([name])) for name in columns - tested),
        }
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
        return SINGLE, [p if t.loose is None else literal(single(t.loose)) for t, p in pairs]
    if (
        DOUBLE in kinds
        and kinds <= {WHOLE, SINGLE, DOUBLE}
        and (DOUBLE in firm or SINGLE not in firm)
    ):
        pairs = zip(terms, parts, strict=True)
        return DOUBLE, [doubled(part) if term.kind == WHOLE else part for term, part in pairs]
    return (kinds.pop(), parts) if len(kinds) == 1 else (None, [])


def _numbers_in(table: list[int]) -> frozenset[float] | None:
    """Of a series, which the tree holds as an Arrow stream."""
    values = pl.read_ipc_stream(bytes(table)).to_series().drop_nulls().unique()
    return frozenset(values) if values.dtype == pl.Float64 and len(values) <= _MOST_CUTS else None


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


def _options(terms: list[Term]) -> frozenset[float] | None:
    known = [term.options for term in terms if term.options is not None]
    return frozenset().union(*known) if len(known) == len(terms) else None
