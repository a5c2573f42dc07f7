"""Counts and sums by packed keys, in dense arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.cubes.specs import ROWS
from fairpipe.data.packing import Axis, Codes, cells_of, pack

_ROWS_IN_CACHE = 1 << 16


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
