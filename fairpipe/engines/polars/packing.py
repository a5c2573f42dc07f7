"""Keys with few values as one integer that indexes an array: several times faster than hashing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.cubes.specs import ROWS

_WHOLE = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_NUMBERED: dict[type, pl.DataType] = {pl.Boolean: pl.UInt8(), pl.Date: pl.Int32()}
_ROWS_IN_CACHE = 1 << 16


@dataclass(frozen=True)
class Axis:
    """One key's digits: a digit for each number from `low`, then one for missing values."""

    low: int
    span: int
    has_nulls: bool

    @property
    def size(self) -> int:
        return self.span + self.has_nulls

    def __or__(self, other: "Axis") -> "Axis":
        low = min(self.low, other.low)
        span = max(self.low + self.span, other.low + other.span) - low
        return Axis(low, span, self.has_nulls or other.has_nulls)

    def places_in(self, wider: "Axis") -> NDArray[np.intp]:
        numbers = np.arange(self.span) + (self.low - wider.low)
        return np.append(numbers, wider.span) if self.has_nulls else numbers


def cells_of(axes: Mapping[str, Axis]) -> int:
    return math.prod(axis.size for axis in axes.values())


class Codes:
    """A column as whole numbers, where a missing value stands as some number that occurs."""

    def __init__(self, whole: pl.Series) -> None:
        self.nulls = whole.is_null().to_numpy() if whole.has_nulls() else None
        self.filler = 0 if self.nulls is None else cast(int | None, whole.min()) or 0
        filled = whole if self.nulls is None else whole.fill_null(self.filler)
        self._chunks = [chunk.to_numpy() for chunk in filled.get_chunks() if len(chunk)]
        low = min(int(chunk.min()) for chunk in self._chunks)
        high = max(int(chunk.max()) for chunk in self._chunks)
        self.axis = Axis(low, high - low + 1, self.nulls is not None)
        self._narrowed: dict[np.dtype[Any], NDArray[Any]] = {}

    @staticmethod
    def of(column: pl.Series) -> "Codes | None":
        dtype = column.dtype
        if dtype.is_float():
            whole = column.cast(pl.Int32, strict=False)
            return Codes(whole) if whole.cast(dtype).equals(column) else None
        if not isinstance(dtype, (pl.Categorical, *_NUMBERED, *_WHOLE)):
            return None
        # One value stands for all, as it mostly can for a day or where missing values are sought.
        column = column.slice(0, 1) if _is_constant(column) else column
        if type(dtype) in _NUMBERED:
            column = column.cast(_NUMBERED[type(dtype)])
        codes = Codes(column.to_physical() if isinstance(dtype, pl.Categorical) else column)
        return codes if max(-codes.axis.low, codes.axis.low + codes.axis.span) < 2**31 else None

    def wrapped_to(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        if len(self._chunks) == 1 and self._chunks[0].dtype == dtype:
            return self._chunks[0]
        if dtype not in self._narrowed:
            self._narrowed[dtype] = np.concatenate(self._chunks, dtype=dtype, casting="unsafe")
        return self._narrowed[dtype]


def _is_constant(column: pl.Series) -> bool:
    """Where that is cheap to tell."""
    if column.has_nulls():
        return False
    if isinstance(column.dtype, pl.Boolean):
        return column.sum() in (0, len(column))
    return column.flags["SORTED_ASC"] and column[0] == column[-1]


def pack(columns: Sequence[Codes], rows: int) -> NDArray[Any]:
    """Each row's cell. The narrowest type is the fastest, and its wrapping around cancels out."""
    index, cells = np.zeros(rows, np.uint8), 1
    for codes in columns:
        if (axis := codes.axis).size > 1:
            cells *= axis.size
            index = index.astype(dtype := np.min_scalar_type(cells), copy=False)
            index *= axis.size
            index += codes.wrapped_to(dtype)
            if axis.low:
                index -= axis.low % 256**dtype.itemsize
            if codes.nulls is not None:
                index += codes.nulls * dtype.type(axis.low + axis.span - codes.filler)
    return index


def unpack(axes: Mapping[str, Axis], places: NDArray[Any], schema: pl.Schema) -> pl.DataFrame:
    """The keys of these cells."""

    def column(key: str, digits: NDArray[Any]) -> pl.Series:
        numbers = pl.Series(key, digits + axes[key].low)
        if axes[key].has_nulls:
            numbers = numbers.scatter(np.flatnonzero(digits == axes[key].span), None)
        if isinstance(dtype := schema[key], pl.Categorical):
            return numbers.cast(pl.UInt32).cat.to(dtype)
        return numbers.cast(dtype)

    digits = np.unravel_index(places, [axis.size for axis in axes.values()])
    return pl.DataFrame([*map(column, axes, digits)])


@dataclass
class Tally:
    """The rows and some sums of every cell, in arrays with a dimension for each key."""

    axes: dict[str, Axis]
    totals: dict[str, NDArray[Any]]

    @staticmethod
    def of(keys: Mapping[str, Codes], sums: Sequence[pl.Series], rows: int) -> "Tally":
        """Where ROWS is among the sums, it says how many rows each one stands for."""
        axes = {key: codes.axis for key, codes in keys.items()}
        index, cells = pack([*keys.values()], rows), cells_of(axes)
        totals = {name: np.zeros(cells) for name in (ROWS, *(each.name for each in sums))}
        step = max(_ROWS_IN_CACHE, 8 * cells)
        for start in range(0, rows, step):
            places = index[start : start + step].astype(np.intp)
            weights = {each.name: each.slice(start, step).to_numpy() for each in sums}
            for name, total in totals.items():
                total += np.bincount(places, weights.get(name), cells)
        totals[ROWS] = totals[ROWS].astype(np.int64)
        shape = [axis.size for axis in axes.values()]
        return Tally(axes, {name: total.reshape(shape) for name, total in totals.items()})

    def by(self, keys: Sequence[str], sums: Sequence[str]) -> "Tally":
        """Summed over its other keys."""
        kept = [[*self.axes].index(key) for key in keys]
        others = tuple(range(len(keys), len(self.axes)))
        totals = {
            name: np.moveaxis(self.totals[name], kept, range(len(keys))).sum(others)
            for name in (ROWS, *sums)
        }
        return Tally({key: self.axes[key] for key in keys}, totals)

    def widened(self, axes: dict[str, Axis]) -> "Tally":
        if axes == self.axes:
            return self
        shape = [axis.size for axis in axes.values()]
        wider = Tally(axes, {name: np.zeros(shape, old.dtype) for name, old in self.totals.items()})
        wider.add(self)
        return wider

    def add(self, other: "Tally") -> None:
        """Its axes must hold the other's."""
        places = [axis.places_in(self.axes[key]) for key, axis in other.axes.items()]
        is_block = all(each[-1] - each[0] < len(each) for each in places)
        cells = tuple(slice(p[0], p[-1] + 1) for p in places) if is_block else np.ix_(*places)
        for name, total in other.totals.items():
            self.totals[name][cells] += total

    def table(self, schema: pl.Schema) -> pl.DataFrame:
        """A row for each cell that has any."""
        filled = np.flatnonzero(self.totals[ROWS])
        sums = [pl.Series(name, total.take(filled)) for name, total in self.totals.items()]
        return unpack(self.axes, filled, schema).hstack(sums)
