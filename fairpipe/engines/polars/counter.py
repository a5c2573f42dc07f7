"""Counting rows by their keys, batch after batch: packed where they can be, and else hashed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.cubes.cube import add_up
from fairpipe.cubes.specs import ROWS
from fairpipe.data.packing import Codes, cells_of, pack
from fairpipe.engines.polars.tally import Tally, unpack

MAX_DENSE_CELLS = 1 << 22
_ONE_PASS_CELLS, _ONE_PASS_KEYS = 1 << 15, 32
_GLANCE = 1 << 13

Numbered = Mapping[str, pl.Categorical]


class Batch:
    """Some rows, with each column coded once however many counters read it.

    The `numbered` columns hold only the numbers of those types' categories.
    """

    def __init__(self, frame: pl.DataFrame, numbered: Numbered) -> None:
        self.frame, self._numbered = frame, numbered
        self.schema = pl.Schema({**frame.schema, **numbered})
        self._codes: dict[str, Codes | None] = {}
        self._whole: Tally | None = None

    def keys(self, names: Sequence[str]) -> pl.DataFrame:
        """In their types, which for numbered ones takes about as long as counting them."""
        columns = {name: self.frame.get_column(name) for name in names}
        for name in columns.keys() & self._numbered:
            columns[name] = columns[name].cast(pl.UInt32).cat.to(self._numbered[name])
        return pl.DataFrame(columns)

    def variety(self, name: str) -> int:
        """About how many values the column has."""
        if (codes := self._codes_of(name)) is not None and codes.axis.size <= 256:
            return codes.axis.size
        return self.frame.get_column(name).slice(0, _GLANCE).n_unique()

    def count_for(self, counters: Sequence["Counter"]) -> None:
        """In one pass where all their keys make few cells, as when a batch is of one day."""
        keys = {key: None for counter in counters for key in counter.keys}
        if len(keys) <= _ONE_PASS_KEYS:
            sums = {name: None for counter in counters for name in counter.sums}
            # The fewest values first, so that the index stays narrow for longest.
            codes = self._coded(keys, _ONE_PASS_CELLS) or {}
            ordered = sorted(codes, key=lambda key: codes[key].axis.size)
            self._whole = self._counted(ordered, sums, _ONE_PASS_CELLS) if codes else None
        for counter in counters:
            counter.add(self)

    def tally(self, keys: Sequence[str], sums: Sequence[str]) -> Tally | None:
        if self._whole is not None:
            return self._whole.by(keys, sums)
        return self._counted(keys, sums, MAX_DENSE_CELLS)

    def cells(self, keys: Sequence[str]) -> tuple[pl.DataFrame, NDArray[Any]]:
        """The combinations of the keys that occur, and each row's place among them."""
        if (codes := self._coded(keys, MAX_DENSE_CELLS)) is None:
            places = self.frame.select(pl.struct(keys).rank("dense") - 1).to_series().to_numpy()
            return self.keys(keys)[np.unique(places, return_index=True)[1]], places
        index = pack([*codes.values()], self.frame.height)
        is_filled = np.bincount(index) > 0
        places = (is_filled.cumsum() - 1).astype(index.dtype).take(index)
        axes = {key: each.axis for key, each in codes.items()}
        return unpack(axes, np.flatnonzero(is_filled), self.schema), places

    def _counted(self, keys: Iterable[str], sums: Iterable[str], most: int) -> Tally | None:
        if (codes := self._coded(keys, most)) is None:
            return None
        return Tally.of(codes, [*map(self.frame.get_column, sums)], self.frame.height)

    def _codes_of(self, key: str) -> Codes | None:
        if key not in self._codes:
            self._codes[key] = Codes.of(self.frame.get_column(key))
        return self._codes[key]

    def _coded(self, keys: Iterable[str], most_cells: int) -> dict[str, Codes] | None:
        found = {}
        for key in keys:
            if (codes := self._codes_of(key)) is None:
                return None
            found[key] = codes
        return found if cells_of({k: c.axis for k, c in found.items()}) <= most_cells else None


class Counter:
    """Counts the rows, and sums some columns, for each combination of the keys.

    Where ROWS is among the sums, it says how many rows each one stands for.
    """

    def __init__(self, keys: Sequence[str], sums: Sequence[str], schema: pl.Schema) -> None:
        self.keys, self.sums, self._schema = list(keys), list(sums), schema
        self._tally: Tally | None = None
        self._tables: list[pl.DataFrame] = []

    def add(self, batch: Batch) -> None:
        if (tally := batch.tally(self.keys, self.sums)) is not None:
            self._add(tally)
        else:
            ones = [] if ROWS in self.sums else [pl.lit(1, pl.Int64).alias(ROWS)]
            rows = batch.keys(self.keys).with_columns(
                *ones, *map(batch.frame.get_column, self.sums)
            )
            self._keep(add_up(rows, self.keys))

    def absorb(self, other: "Counter") -> None:
        """Add what another has counted of the same keys."""
        if other._tally is not None:
            self._add(other._tally)
        for table in other._tables:
            self._keep(table)

    @property
    def cells(self) -> int:
        """A lower bound on the cells so far, at no cost."""
        return max((table.height for table in self._tables), default=0)

    def result(self) -> pl.DataFrame:
        """A combination of the keys may have several rows."""
        self._tabulate()
        return pl.concat(self._tables)

    def _add(self, tally: Tally) -> None:
        if self._tally is not None:
            axes = {key: axis | tally.axes[key] for key, axis in self._tally.axes.items()}
            # Widening copies all, and keys that grow together, like days and ids, fill few cells.
            if cells_of(axes) <= min(4 * cells_of(tally.axes) + _ONE_PASS_CELLS, MAX_DENSE_CELLS):
                self._tally = self._tally.widened(axes)
                self._tally.add(tally)
                return
        self._tabulate()
        self._tally = tally

    def _keep(self, table: pl.DataFrame) -> None:
        self._tables.append(table)
        if sum(each.height for each in self._tables[1:]) > max(self._tables[0].height, 1 << 20):
            self._tables = [add_up(pl.concat(self._tables), self.keys)]

    def _tabulate(self) -> None:
        if self._tally is not None:
            self._keep(self._tally.table(self._schema))
            self._tally = None
