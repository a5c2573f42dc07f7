"""A value of each row as the database sees it: its SQL if it has any, and its keys."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from fairpipe.data.sources.databases.sql import Sql, form, literal

BOOL, WHOLE, SINGLE, DOUBLE, NULL = "bool", "whole", "single", "double", "null"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UncountableError(Exception):
    """The audit needs rows where the database could give counts. The message says why."""


@dataclass(frozen=True)
class Key:
    """Something to group by: a column's own values, or a test of some columns."""

    columns: frozenset[str]
    test: Sql | None = None
    """It gives a whole number, though perhaps as a float."""
    splits: int = 1
    """How many more groups a test may make."""


@dataclass(frozen=True)
class Term:
    keys: frozenset[Key] = frozenset()
    """Rows that agree on these agree on the term."""
    sql: Sql | None = None
    kind: str | None = None
    loose: float | None = None
    """The value of a bare number, which takes the type of whatever it meets."""
    options: frozenset[float] | None = None
    """All that it can be, if it only chooses among some numbers."""

    @property
    def columns(self) -> frozenset[str]:
        return frozenset().union(*(key.columns for key in self.keys))

    @staticmethod
    def of_column(name: str, sql: Sql, dtype: pl.DataType) -> "Term":
        keys, kind = frozenset([Key(frozenset([name]))]), kind_of(dtype)
        values = doubled(sql) if kind == SINGLE else sql
        return Term(keys, values if kind else None, kind)


def kind_of(dtype: pl.DataType) -> str | None:
    if dtype.is_integer() or dtype == pl.Decimal(38, 0):
        return WHOLE
    if isinstance(dtype, pl.Datetime):
        return "instant" if dtype.time_zone else "clock"
    kinds = {pl.Boolean(): BOOL, pl.Float32(): SINGLE, pl.Float64(): DOUBLE, pl.Date(): "date"}
    return kinds.get(dtype)


def opaque(terms: Iterable[Term]) -> Term:
    """Any function of these."""
    return Term(frozenset().union(*(term.keys for term in terms)))


def constant(node: Any) -> Term:
    """From a literal in Polars' JSON, which has no infinity and no NaN."""
    match node:
        case {"Dyn": {"Int": int(number)} | {"Float": float(number)}}:
            kind = WHOLE if isinstance(number, int) else DOUBLE
            return Term(sql=literal(number), kind=kind, loose=number, options=frozenset([number]))
        case {"Scalar": {"Null": str(dtype)}}:
            return Term(sql=exp.Null() if dtype == "Null" else None, kind=NULL, options=frozenset())
        case {"Scalar": {"Boolean": bool(truth)}}:
            return Term(sql=literal(truth), kind=BOOL)
        case {"Scalar": {"Int64": int(number)}}:
            return Term(sql=literal(number), kind=WHOLE)
        case {"Scalar": {"Float32": float(number)}}:
            return Term(sql=literal(single(number)), kind=SINGLE)
        case {"Scalar": {"Float64": float(number)}}:
            return Term(sql=literal(number), kind=DOUBLE, options=frozenset([number]))
        case {"Scalar": {"Date": int(days)}}:
            return Term(sql=literal(_EPOCH.date() + timedelta(days)), kind="date")
        case {"Scalar": {"Datetime": [int(ticks), "Microseconds", zone]}}:
            moment = (_EPOCH + timedelta(microseconds=ticks)).replace(tzinfo=zone and UTC)
            return Term(sql=literal(moment), kind="instant" if zone else "clock")
    return Term()


def single(number: float) -> float:
    """In SQL a float32 is always widened, and so must be whatever it is compared with."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def numbered(sql: Sql) -> Sql:
    """For each truth that it groups by, PostgreSQL would expect twice the groups."""
    return form("CAST(a AS INT)", a=sql)


def doubled(sql: Sql) -> Sql:
    return form("CAST(a AS DOUBLE)", a=sql)
