"""Building SQL in no dialect. Names and values enter it only through `name` and `literal`."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import TypeAlias

import sqlglot
from sqlglot import exp
from sqlglot.errors import TokenError

Sql: TypeAlias = exp.Expr


def form(template: str, /, **parts: Sql | int | float) -> Sql:
    """Our own SQL, with these parts where it has their names."""

    def filled(node: Sql) -> Sql:
        if not isinstance(node, exp.Column):
            return node
        given = parts[node.name]
        part = given.copy() if isinstance(given, exp.Expr) else literal(given)
        is_operand = isinstance(node.parent, exp.Binary | exp.Unary | exp.Predicate)
        is_compound = isinstance(part, exp.Binary | exp.Unary | exp.Predicate)
        return exp.Paren(this=part) if is_operand and is_compound else part

    return _parsed(template).transform(filled)


def name(column: str, table: str) -> Sql:
    return exp.Column(this=exp.Identifier(this=column, quoted=True), table=exp.to_identifier(table))


def aliased(columns: Mapping[str, Sql]) -> list[Sql]:
    """Under names of our own."""
    return [exp.alias_(values, alias) for alias, values in columns.items()]


def literal(value: object) -> Sql:
    """Typed, so that it means the same in each dialect and under any setting."""
    match value:
        case bool():
            return exp.Boolean(this=value)
        case int():
            return exp.Literal.number(value)
        case Decimal() if value.is_finite():
            return exp.Literal.number(f"{value:f}")  # With an exponent it would be a float.
        case bytes():
            return form("UNHEX(x)", x=exp.Literal.string(value.hex()))
        case float():
            text = repr(value).replace("inf", "Infinity").replace("nan", "NaN")
            return form("CAST(x AS DOUBLE)", x=exp.Literal.string(text))
        case date():
            kind = "DATE"
            if isinstance(value, datetime):
                kind = "TIMESTAMPTZ" if value.tzinfo else "TIMESTAMPNTZ"
            return form(f"CAST(x AS {kind})", x=exp.Literal.string(str(value)))
    # A PostgreSQL server may be set to take a backslash for an escape, and NUL ends a query.
    first, *others = re.split(r"([\\\0])", str(value))
    whole: Sql = exp.Literal.string(first)
    for mark, piece in zip(others[::2], others[1::2], strict=True):
        whole = form("a || CHR(n) || b", a=whole, n=ord(mark), b=exp.Literal.string(piece))
    return whole


def ladder(rungs: Iterable[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    """CASE WHEN … THEN … END"""
    return exp.Case(ifs=[exp.If(this=when, true=then) for when, then in rungs], default=otherwise)


def relation(table: str | None, query: str | None, dialect: str, alias: str) -> Sql:
    """A user's table, or their query exactly as they wrote it, to select from."""
    known_as = exp.TableAlias(this=exp.to_identifier(alias))
    if table is not None:
        names = [exp.Identifier(this=part, quoted=True) for part in table.rsplit(".", 2)]
        places = dict(zip(("this", "db", "catalog"), reversed(names), strict=False))
        return exp.Table(**places, alias=known_as)
    # The line break ends a closing comment.
    text = _without_semicolons(query or "", dialect) + "\n"
    return exp.Subquery(this=exp.Var(this=text), alias=known_as)


def _without_semicolons(query: str, dialect: str) -> str:
    try:
        tokens = sqlglot.tokenize(query, dialect)
    except TokenError:
        return query  # The database will say what is wrong with it.
    while tokens and tokens[-1].token_type == sqlglot.TokenType.SEMICOLON:
        query = query[: tokens.pop().start]
    return query


@cache
def _parsed(template: str) -> Sql:
    return sqlglot.parse_one(template)
