"""Keys with few values as one integer that indexes an array: several times faster than hashing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

_WHOLE = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_NUMBERED: dict[type, pl.DataType] = {pl.Boolean: pl.UInt8(), pl.Date: pl.Int32()}
_GLANCE = 256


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

    def __init__(
        self,
        chunks: Sequence[NDArray[Any]],
        nulls: NDArray[np.bool_] | None = None,
        filler: int = 0,
    ) -> None:
        self.chunks, self.nulls, self.filler = chunks, nulls, filler
        # Without a sign a negative number is large, so one pass tells both ends of most codes.
        low, high = 0, max(int(chunk.view(f"u{chunk.itemsize}").max()) for chunk in chunks)
        if high > 127 or chunks[0][:_GLANCE].all():
            low = min(int(chunk.min()) for chunk in chunks)
            high = max(int(chunk.max()) for chunk in chunks)
        self.axis = Axis(low, high - low + 1, self.nulls is not None)

    @staticmethod
    def of(column: pl.Series) -> "Codes | None":
        dtype = column.dtype
        if dtype.is_float():
            whole = column.cast(pl.Int32, strict=False)
            return Codes.of(whole) if whole.cast(dtype).equals(column) else None
        if not isinstance(dtype, (pl.Categorical, *_NUMBERED, *_WHOLE)):
            return None
        # One value stands for all, as it mostly can for a day or where missing values are sought.
        column = column.slice(0, 1) if _is_constant(column) else column
        if type(dtype) in _NUMBERED:
            column = column.cast(_NUMBERED[type(dtype)])
        column = column.to_physical() if isinstance(dtype, pl.Categorical) else column
        nulls, filler = None, 0
        if column.has_nulls():
            nulls, filler = column.is_null().to_numpy(), cast(int | None, column.min()) or 0
            column = column.fill_null(filler)
        codes = Codes([each.to_numpy() for each in column.get_chunks() if len(each)], nulls, filler)
        return codes if max(-codes.axis.low, codes.axis.low + codes.axis.span) < 2**31 else None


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
            start = 0
            for chunk in codes.chunks:
                own = index[start : (start := start + len(chunk))]
                np.add(own, chunk, out=own, dtype=dtype, casting="unsafe")
            if axis.low:
                index -= axis.low % 256**dtype.itemsize
            if codes.nulls is not None:
                index += codes.nulls * dtype.type(axis.low + axis.span - codes.filler)
    return index
