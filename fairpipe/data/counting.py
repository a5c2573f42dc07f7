"""Counting rows by their keys, batch after batch.

Keys with few values are packed into one integer that indexes an array, which is several times
faster than hashing them. Any other keys go through Polars' `group_by`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

ROWS = "n"
MAX_DENSE_CELLS = 1 << 22
_WHOLE = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


class Batch:
    """Some rows, with each column coded once however many counters read it."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self._codes: dict[str, _Codes | None] = {}

    def codes(self, name: str) -> "_Codes | None":
        if name not in self._codes:
            self._codes[name] = _Codes.of(self.frame.get_column(name))
        return self._codes[name]


class Counter:
    """Counts the rows, and sums some columns, for each combination of the keys.

    If the rows have a column ROWS, each counts that many times.
    """

    def __init__(self, keys: Sequence[str], sums: Sequence[str], schema: pl.Schema) -> None:
        self._keys, self._sums, self._schema = list(keys), list(sums), schema
        self._axes: list[_Axis] = []
        self._totals: dict[str, NDArray[Any]] = {}
        self._tables: list[pl.DataFrame] = []

    def add(self, batch: Batch) -> None:
        codes = [found for key in self._keys if (found := batch.codes(key)) is not None]
        known: Sequence[_Axis | None] = self._axes or [None] * len(codes)
        axes = [_Axis.covering(*pair) for pair in zip(codes, known, strict=False)]
        if len(codes) < len(self._keys) or math.prod(a.size for a in axes) > MAX_DENSE_CELLS:
            ones = [] if ROWS in self._schema else [pl.lit(1, pl.Int64).alias(ROWS)]
            self._keep(self._group(batch.frame.with_columns(ones)))
            return
        if axes != self._axes:
            self._flush()
            cells = math.prod(axis.size for axis in axes)
            self._axes = axes
            self._totals = {ROWS: np.zeros(cells, np.int64)}
            self._totals.update({name: np.zeros(cells) for name in self._sums})
        index = _pack(codes, axes, batch.frame.height)
        rows = batch.frame.get_column(ROWS).to_numpy() if ROWS in self._schema else 1
        np.add.at(self._totals[ROWS], index, rows)
        for name in self._sums:
            total = self._totals[name]
            total += np.bincount(index, batch.frame.get_column(name).to_numpy(), len(total))

    @property
    def cells(self) -> int:
        """A lower bound on the cells so far, at no cost."""
        return max((table.height for table in self._tables), default=0)

    def result(self) -> pl.DataFrame:
        self._flush()
        if not self._tables:
            columns = {key: self._schema[key] for key in self._keys}
            return pl.DataFrame(
                schema={**columns, ROWS: pl.Int64, **dict.fromkeys(self._sums, pl.Float64)}
            )
        return self._tables[0] if len(self._tables) == 1 else self._group(pl.concat(self._tables))

    def _group(self, table: pl.DataFrame) -> pl.DataFrame:
        return add_up(table, self._keys, [ROWS, *self._sums])

    def _keep(self, table: pl.DataFrame) -> None:
        self._tables.append(table)
        if sum(each.height for each in self._tables[1:]) > max(self._tables[0].height, 1 << 20):
            self._tables = [self._group(pl.concat(self._tables))]

    def _flush(self) -> None:
        if not self._totals:
            return
        filled = np.flatnonzero(self._totals[ROWS])
        columns, rest = {}, filled
        for key, axis in zip(reversed(self._keys), reversed(self._axes), strict=True):
            rest, digit = np.divmod(rest, axis.size)
            columns[key] = axis.decode(digit, self._schema[key])
        totals = {name: total[filled] for name, total in self._totals.items()}
        self._keep(pl.DataFrame({**{key: columns[key] for key in self._keys}, **totals}))
        self._axes, self._totals = [], {}


def add_up(table: pl.DataFrame, keys: Sequence[str], measures: Sequence[str]) -> pl.DataFrame:
    # The in-memory engine adds floats in the same order every time; the streaming one does not.
    query = table.lazy().group_by(keys, maintain_order=True).agg(pl.col(measures).sum())
    return query.collect(engine="in-memory")


class _Codes:
    """A column as whole numbers, where a missing value stands as some number that occurs."""

    def __init__(self, whole: pl.Series) -> None:
        self.nulls = whole.is_null().to_numpy() if whole.has_nulls() else None
        self.filler = 0 if self.nulls is None else cast(int | None, whole.min()) or 0
        filled = whole if self.nulls is None else whole.fill_null(self.filler)
        self._chunks = [chunk.to_numpy() for chunk in filled.get_chunks() if len(chunk)]
        self.low = min(int(chunk.min()) for chunk in self._chunks)
        self.high = max(int(chunk.max()) for chunk in self._chunks)
        self._narrowed: dict[np.dtype[Any], NDArray[Any]] = {}

    @staticmethod
    def of(column: pl.Series) -> "_Codes | None":
        dtype = column.dtype
        if dtype.is_float():
            whole = column.cast(pl.Int32, strict=False)
            return _Codes(whole) if whole.cast(dtype).equals(column) else None
        if dtype == pl.Boolean:
            return _Codes(column.cast(pl.UInt8))
        if isinstance(dtype, pl.Categorical | pl.Date) or dtype in _WHOLE:
            codes = _Codes(column.to_physical())
            return codes if max(-codes.low, codes.high) < 2**31 else None
        return None

    def wrapped_to(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        if dtype not in self._narrowed:
            self._narrowed[dtype] = np.concatenate(self._chunks, dtype=dtype, casting="unsafe")
        return self._narrowed[dtype]


@dataclass(frozen=True)
class _Axis:
    """One key's digits: a digit for each number from `low`, then one for missing values."""

    low: int
    span: int
    has_nulls: bool

    @property
    def size(self) -> int:
        return self.span + self.has_nulls

    @staticmethod
    def covering(codes: _Codes, known: "_Axis | None") -> "_Axis":
        if known is None:
            return _Axis(codes.low, codes.high - codes.low + 1, codes.nulls is not None)
        low = min(known.low, codes.low)
        span = max(known.low + known.span, codes.high + 1) - low
        if span > known.span:
            span += span // 4  # room to grow, since each change of shape costs a flush
        return _Axis(low, span, known.has_nulls or codes.nulls is not None)

    def decode(self, digits: NDArray[Any], dtype: pl.DataType) -> pl.Series:
        numbers = pl.Series(digits + self.low).scatter(np.flatnonzero(digits == self.span), None)
        if isinstance(dtype, pl.Categorical):
            return numbers.cast(pl.UInt32).cat.to(dtype)
        return numbers.cast(dtype)


def _pack(columns: Sequence[_Codes], axes: Sequence[_Axis], rows: int) -> NDArray[Any]:
    """Each row's cell. The narrowest type is the fastest, and its wrapping around cancels out."""
    dtype = np.min_scalar_type(math.prod(axis.size for axis in axes))
    modulus = 256**dtype.itemsize
    index = np.zeros(rows, dtype)
    for codes, axis in zip(columns, axes, strict=True):
        if axis.size > 1:
            index *= axis.size
            index += codes.wrapped_to(dtype)
            if axis.low:
                index -= axis.low % modulus
            if codes.nulls is not None:
                index += codes.nulls * dtype.type(axis.low + axis.span - codes.filler)
    return index
