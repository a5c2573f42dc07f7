"""The rows of one file, query or frame, before their columns are named and typed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import polars as pl

from fairpipe.base.notices import Notice
from fairpipe.data.sources.arrow_types import without_extensions
from fairpipe.data.sources.files import Origin
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spool import Spool

SAMPLE_ROWS = 200

Numbering = Callable[[Any], pl.Series]
"""Numbers for a column of text, from Arrow's chunks with a dictionary each."""


class Asked(NamedTuple):
    """Some of a table's `row_groups`."""

    columns: Mapping[str, tuple[int, Numbering | None]]
    """By the names that they are to have: the position, and what becomes of text."""
    offset: int
    rows: int
    is_distinct: bool
    """Like rows may come as one, with TIMES."""


class RowGroup(NamedTuple):
    """What a footer says of some rows, and of their times in days or microseconds since 1970."""

    rows: int | None = None
    nulls: int | None = None
    """None where nothing is known of the times."""
    least: int | None = None
    greatest: int | None = None


class Remote(Protocol):
    """A table whose rows lie in a database that can count them."""

    headers: list[str]

    @property
    def snapshot(self) -> str | None: ...

    @property
    def statements(self) -> list[str]: ...

    def count(self) -> int: ...

    def distinct(self, index: int) -> pl.Series: ...

    def close(self) -> None:
        """End the snapshot. The next query starts another."""


class Table(ABC):
    """Columns are known by position, since headers may repeat."""

    name: str
    format: str
    headers: list[str]
    dtypes: list[pl.DataType]
    origin: Origin | None = None
    remote: Remote | None = None
    notices: tuple[Notice, ...] = ()
    separator: str | None = None
    """Tables with one separator are taken to write their numbers and dates alike."""
    stores_numbers = False
    """Its cells of text may stand for numbers that the file stores as such."""

    @abstractmethod
    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        """These columns, named by position. A reading that is given may be applied already."""

    def row_groups(self, time: int | None) -> list[RowGroup]:
        """The pieces that can be read apart, with the extent of the column at `time`."""
        return [RowGroup()]

    def batches(self, asked: Asked) -> Iterator[pl.DataFrame] | None:
        """The rows without a query, where that is quicker and gives the same."""
        return None

    def constant(self, index: int) -> pl.Series | None:
        """The one cell that all rows have in this column, if that is known without reading."""
        return None

    def is_untyped(self, index: int) -> bool:
        """The column holds cells of text, whose type is for us to work out."""
        return False

    def may_group_with_points(self, index: int) -> bool:
        """1.234 in this column may well be a thousand and more."""
        return self.separator == ";"

    def sample(self, index: int) -> pl.Series:
        return self.read({index: None}).head(SAMPLE_ROWS).collect().to_series()

    def cells(self, index: int) -> Iterator[pl.Series]:
        """In batches, each of the column's values at least once."""
        return (each.to_series() for each in self.read({index: None}).collect_batches())

    def place(self, row: int) -> str:
        """Where a person finds the row of this index."""
        return f"row {row + 1:,}"

    def examined(self) -> "Table":
        """The table after a look at all of it, where its start may have misled."""
        return self


class FrameTable(Table):
    """A table that Polars reads with its own types."""

    def __init__(self, name: str, format: str, frame: pl.LazyFrame, origin: Origin | None = None):
        self.name, self.format, self.origin = name, format, origin
        self._frame = without_extensions(frame)
        schema = self._frame.collect_schema()
        self.headers, self.dtypes = schema.names(), schema.dtypes()

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        return by_position(self._frame, columns)


class ExtendedTable(Table):
    """A table with more columns, which follow its own."""

    def __init__(self, table: Table, added: Mapping[str, pl.DataType]) -> None:
        self._table, self._own = table, len(table.headers)
        self.name, self.format, self.origin = table.name, table.format, table.origin
        self.separator, self.notices = table.separator, table.notices
        self.stores_numbers, self.remote = table.stores_numbers, table.remote
        self.headers, self.dtypes = [*table.headers, *added], [*table.dtypes, *added.values()]

    @abstractmethod
    def added(self, header: str) -> tuple[int | None, pl.Expr]:
        """The stored column that it is made from, if any, and its values."""

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        made = {str(i): self.added(self.headers[i]) for i in columns if i >= self._own}
        stored = {index: reading for index, reading in columns.items() if index < self._own}
        stored |= {index: None for index, _ in made.values() if index is not None}
        # Some column must give the number of rows.
        rows = self._table.read(stored or {0: None})
        self.notices = self._table.notices
        rows = rows.with_columns(**{name: values for name, (_, values) in made.items()})
        return rows.select(map(str, columns))

    def row_groups(self, time: int | None) -> list[RowGroup]:
        return self._table.row_groups(None if time is None or time >= self._own else time)

    def batches(self, asked: Asked) -> Iterator[pl.DataFrame] | None:
        is_own = all(index < self._own for index, _ in asked.columns.values())
        return self._table.batches(asked) if is_own else None

    def constant(self, index: int) -> pl.Series | None:
        return self._table.constant(index) if index < self._own else None

    def is_untyped(self, index: int) -> bool:
        return self._table.is_untyped(index) if index < self._own else False

    def may_group_with_points(self, index: int) -> bool:
        return self._table.may_group_with_points(index)

    def sample(self, index: int) -> pl.Series:
        return self._table.sample(index) if index < self._own else super().sample(index)

    def cells(self, index: int) -> Iterator[pl.Series]:
        return self._table.cells(index) if index < self._own else super().cells(index)

    def place(self, row: int) -> str:
        return self._table.place(row)


class CopiedTable(Table):
    """A table that is fetched into a temporary file on its first read, once in each process."""

    @abstractmethod
    def fill(self, copy: Spool) -> None: ...

    @cached_property
    def copy(self) -> Spool:
        spool = Spool(self.name)
        self.fill(spool)
        return spool

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "copy"}


def by_position(frame: pl.LazyFrame, columns: Mapping[int, object]) -> pl.LazyFrame:
    return frame.select(pl.nth(index).alias(str(index)) for index in columns)
