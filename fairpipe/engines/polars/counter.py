"""Counting rows by their keys, batch after batch.

Keys with few values are packed into one integer that indexes an array, which is several times
faster than hashing them. Any other keys go through Polars' `group_by`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.cubes.cube import add_up
from fairpipe.cubes.specs import ROWS

MAX_DENSE_CELLS = 1 << 22
_GLANCE = 1 << 13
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

    def variety(self, name: str) -> int:
        """About how many values the column has."""
        codes = self.codes(name)
        if codes is not None and (size := _Axis.covering(codes, None).size) <= 256:
            return size
        return self.frame.get_column(name).head(_GLANCE).n_unique()

    def cells(self, keys: Sequence[str]) -> tuple[pl.DataFrame, NDArray[Any]]:
        """The combinations of the keys that occur, and each row's place among them."""
        codes, axes = self.dense(keys, ())
        if axes is None:
            places = self.frame.select(pl.struct(keys).rank("dense") - 1).to_series().to_numpy()
            return self.frame.select(keys)[np.unique(places, return_index=True)[1]], places
        index = _pack(codes, axes, self.frame.height)
        is_filled = np.bincount(index) > 0
        places = (is_filled.cumsum() - 1).astype(index.dtype).take(index)
        return _unpack([(axes, np.flatnonzero(is_filled))], keys, self.frame.schema), places

    def dense(
        self, keys: Sequence[str], known: "Sequence[_Axis]"
    ) -> "tuple[list[_Codes], list[_Axis] | None]":
        """The keys' codes, and axes that hold both them and `known`, unless those are too large."""
        codes = [found for key in keys if (found := self.codes(key)) is not None]
        if len(codes) < len(keys):
            return codes, None
        axes = [_Axis.covering(*pair) for pair in zip_longest(codes, known)]
        return codes, axes if math.prod(axis.size for axis in axes) <= MAX_DENSE_CELLS else None


class Counter:
    """Counts the rows, and sums some columns, for each combination of the keys.

    Where ROWS is among the sums, it says how many rows each one stands for.
    """

    def __init__(self, keys: Sequence[str], sums: Sequence[str], schema: pl.Schema) -> None:
        self._keys, self._sums, self._schema = list(keys), list(sums), schema
        self._axes: list[_Axis] = []
        self._totals: dict[str, NDArray[Any]] = {}
        self._flushed: list[tuple[_Cells, dict[str, NDArray[Any]]]] = []
        self._tables: list[pl.DataFrame] = []

    def add(self, batch: Batch) -> None:
        codes, axes = batch.dense(self._keys, self._axes)
        if axes is None:
            ones = [] if ROWS in self._sums else [pl.lit(1, pl.Int64).alias(ROWS)]
            rows = batch.frame.select(*self._keys, *ones, *self._sums)
            self._keep(add_up(rows, self._keys))
            return
        index, cells = _pack(codes, axes, batch.frame.height), math.prod(a.size for a in axes)
        totals = {ROWS: np.bincount(index, minlength=cells)}
        for name in self._sums:
            totals[name] = np.bincount(index, batch.frame.get_column(name).to_numpy(), cells)
        totals[ROWS] = totals[ROWS].astype(np.int64, copy=False)
        self._add(axes, totals)

    def absorb(self, other: "Counter") -> None:
        """Add what another has counted of the same keys."""
        if other._totals:
            self._add(other._axes, other._totals)
        self._flushed += other._flushed
        for table in other._tables:
            self._keep(table)

    @property
    def cells(self) -> int:
        """A lower bound on the cells so far, at no cost."""
        return max((table.height for table in self._tables), default=0)

    def result(self) -> pl.DataFrame:
        """A combination of the keys may have several rows."""
        self._flush()
        self._tabulate()
        return pl.concat(self._tables)

    def _add(self, axes: "list[_Axis]", totals: dict[str, NDArray[Any]]) -> None:
        if axes == self._axes:
            for name, total in totals.items():
                self._totals[name] += total
        else:
            self._flush()
            self._axes, self._totals = axes, totals

    def _keep(self, table: pl.DataFrame) -> None:
        self._tables.append(table)
        if sum(each.height for each in self._tables[1:]) > max(self._tables[0].height, 1 << 20):
            self._tables = [add_up(pl.concat(self._tables), self._keys)]

    def _flush(self) -> None:
        if self._totals:
            filled = np.flatnonzero(self._totals[ROWS])
            totals = {name: total[filled] for name, total in self._totals.items()}
            self._flushed.append(((self._axes, filled), totals))
            self._axes, self._totals = [], {}
        if sum(len(filled) for (_, filled), _ in self._flushed) > _GLANCE * 8:
            self._tabulate()

    def _tabulate(self) -> None:
        """Seldom, since a call on Polars waits for the threads that are decoding."""
        if self._flushed:
            cells, totals = zip(*self._flushed, strict=True)
            sums = [
                pl.Series(name, np.concatenate([t[name] for t in totals])) for name in totals[0]
            ]
            self._flushed = []
            self._keep(_unpack(cells, self._keys, self._schema).hstack(sums))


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
            # One value stands for all, as it mostly can where missing values are sought.
            is_alike = not column.has_nulls() and column.sum() in (0, len(column))
            return _Codes((column.head(1) if is_alike else column).cast(pl.UInt8))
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


_Cells = tuple[Sequence[_Axis], NDArray[Any]]
"""Axes, and some places in the array that they span."""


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


def _unpack(cells: Sequence[_Cells], keys: Sequence[str], schema: pl.Schema) -> pl.DataFrame:
    digits = [np.unravel_index(places, [axis.size for axis in axes]) for axes, places in cells]

    def column(position: int, key: str) -> pl.Series:
        own = [(a[position], d[position]) for (a, _), d in zip(cells, digits, strict=True)]
        numbers = pl.Series(key, np.concatenate([each + axis.low for axis, each in own]))
        if any(axis.has_nulls for axis, _ in own):
            is_null = np.concatenate([each == axis.span for axis, each in own])
            numbers = numbers.scatter(np.flatnonzero(is_null), None)
        if isinstance(dtype := schema[key], pl.Categorical):
            return numbers.cast(pl.UInt32).cat.to(dtype)
        return numbers.cast(dtype)

    return pl.DataFrame([column(position, key) for position, key in enumerate(keys)])
