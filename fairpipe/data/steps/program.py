"""The parts of one expression, computed in turn. As one query, hundreds take minutes to plan."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from fairpipe.data.world import HIDDEN

Function = Callable[[Sequence[pl.Series]], pl.Series]

_PART = f"{HIDDEN}part_"


class _Part(NamedTuple):
    operands: Sequence[str]
    function: Function | None


class Program:
    def __init__(self, schema: pl.Schema) -> None:
        self._parts: list[_Part] = []
        # Some mistakes of types show only when a query runs; a row of nulls is enough.
        self._nulls = pl.DataFrame(schema=schema).clear(1)
        self._samples: list[pl.Series] = []
        self._dtypes: dict[str, pl.DataType] = {}

    @property
    def is_plain_sql(self) -> bool:
        return all(part.function is None for part in self._parts)

    def add(self, operands: Sequence[str], function: Function | None = None) -> str:
        """The name by which later SQL means this function of these expressions, or the only one."""
        self._parts.append(part := _Part(operands, function))
        self._samples.append(_value(part, self._nulls, self._samples))
        name = f'"{_PART}{len(self._parts) - 1}"'
        self._dtypes[name] = self._samples[-1].dtype
        return name

    def dtype(self, sql: str) -> pl.DataType:
        if sql not in self._dtypes:
            self._dtypes[sql] = _query(sql, self._nulls, self._samples).collect_schema()[_PART]
        return self._dtypes[sql]

    def run(self, columns: Sequence[pl.Series]) -> pl.Series:
        """The last part's values."""
        rows, values = pl.DataFrame(columns), list[pl.Series]()
        for part in self._parts:
            values.append(_value(part, rows, values))
        return values[-1]


def _value(part: _Part, rows: pl.DataFrame, earlier: list[pl.Series]) -> pl.Series:
    operands = [_operand(sql, rows, earlier) for sql in part.operands]
    return operands[0] if part.function is None else part.function(operands)


def _operand(sql: str, rows: pl.DataFrame, earlier: list[pl.Series]) -> pl.Series:
    if part := re.fullmatch(rf'"{_PART}(\d+)"', sql):
        return earlier[int(part[1])]
    # This runs within a streaming query, whose threads may all be taken.
    return _query(sql, rows, earlier).collect(engine="in-memory")[_PART]


def _query(sql: str, rows: pl.DataFrame, earlier: list[pl.Series]) -> pl.LazyFrame:
    used = set(re.findall(rf'"{_PART}(\d+)"', sql))
    rows = rows.hstack([earlier[int(index)].alias(f"{_PART}{index}") for index in used])
    return rows.lazy().sql(f'SELECT *, ({sql}) AS "{_PART}" FROM self')
