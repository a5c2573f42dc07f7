"""The rows of one file, query or frame, before their columns are named and typed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from fairpipe.base.notices import Notice
from fairpipe.data.sources.files import Origin
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spool import Spool

SAMPLE_ROWS = 200


class RowGroup(NamedTuple):
    """What a footer says of some rows, and of their times in days or microseconds since 1970."""

    rows: int | None = None
    nulls: int | None = None
    """None where nothing is known of the times."""
    least: int | None = None
    greatest: int | None = None


class Table(ABC):
    """Columns are known by position, since headers may repeat."""

    name: str
    format: str
    headers: list[str]
    dtypes: list[pl.DataType]
    origin: Origin | None = None
    notices: tuple[Notice, ...] = ()
    separator: str | None = None
    """Tables with one separator are taken to write their numbers and dates alike."""

    @abstractmethod
    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        """These columns, named by position. A reading that is given may be applied already."""

    def row_groups(self, time: int | None) -> list[RowGroup]:
        """The pieces that can be read apart, with the extent of the column at `time`."""
        return [RowGroup()]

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

    def place(self, row: int) -> str:
        """Where a person finds the row of this index."""
        return f"row {row + 1:,}"

    def examined(self) -> "Table":
        """The table after a look at all of it, where its start may have misled."""
        return self


class FrameTable(Table):
    """A table that Polars reads with its own types."""

    def __init__(self, name: str, format: str, frame: pl.LazyFrame, origin: Origin | None = None):
        self.name, self.format, self.origin, self._frame = name, format, origin, frame
        schema = frame.collect_schema()
        self.headers, self.dtypes = schema.names(), schema.dtypes()

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        return by_position(self._frame, columns)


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
