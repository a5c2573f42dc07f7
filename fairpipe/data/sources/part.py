"""One file of a source, with its columns named and typed."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data.keys import as_names
from fairpipe.data.sources.columns import convert, is_text
from fairpipe.data.sources.readings import Reading, clean
from fairpipe.data.sources.spec import SourceSpec
from fairpipe.data.sources.table import Asked, Numbering, RowGroup, Table

_CODE = re.compile(r"0\d")
"""The marker 00 is not the number 0."""


@dataclass(frozen=True)
class Column:
    dtype: pl.DataType
    index: int | None
    """None where the part lacks the column."""
    reading: Reading | None = None
    """None where its values are typed already."""


@dataclass(frozen=True, eq=False)
class Part:
    table: Table
    columns: Mapping[str, Column]
    spec: SourceSpec

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def format(self) -> str:
        return self.table.format

    @property
    def fingerprint(self) -> str | None:
        """Changes whenever the rows that `scan` gives may have."""
        if self.table.origin is None:
            return None
        options = self.spec.model_dump_json(exclude={"path"}, exclude_defaults=True)
        how = repr((options, self.table.headers, dict(self.columns)))
        return f"{self.table.origin.stamp}-{hashlib.sha256(how.encode()).hexdigest()[:16]}"

    @property
    def modified(self) -> datetime | None:
        return self.table.origin.modified if self.table.origin else None

    def sha256(self) -> str | None:
        return self.table.origin.sha256() if self.table.origin else None

    def confirm_unchanged(self) -> None:
        if self.table.origin is not None:
            self.table.origin.confirm_unchanged()

    def scan(
        self, names: Sequence[str] | None = None, *, untidied: Collection[str] = ()
    ) -> pl.LazyFrame:
        """These columns, or all. The first call on a text file checks all of its rows' shapes.

        Text has been through `as_names`, but for the columns that the caller would rather tidy.
        """
        needed = self.columns if names is None else names
        asked = {
            column.index: None if self.spec.markers(name) else column.reading
            for name in needed
            if (column := self.columns[name]).index is not None
        }
        try:
            rows = self.table.read(asked or {0: None})
        except InputError:
            self.confirm_unchanged()
            raise
        return self.typed(rows, needed, untidied)

    def as_stored(
        self,
        names: Sequence[str],
        numbering: Mapping[str, Numbering],
        offset: int,
        rows: int,
        is_distinct: bool,
    ) -> Iterator[pl.DataFrame] | None:
        """The table's `batches`, if none of these columns needs converting."""
        asked = {}
        for name in names:
            column = self.columns[name]
            if column.index is None or column.reading or self.spec.markers(name):
                return None
            if name not in numbering and column.dtype != self.table.dtypes[column.index]:
                return None
            asked[name] = column.index, numbering.get(name)
        return self.table.batches(Asked(asked, offset, rows, is_distinct))

    def typed(
        self, rows: pl.LazyFrame, names: Iterable[str], untidied: Collection[str] = ()
    ) -> pl.LazyFrame:
        """These columns, from rows as the table gives them."""
        stored = rows.collect_schema()

        def column_of(name: str) -> pl.Expr:
            column = self.columns[name]
            values = self.values(name, stored)
            is_tidied = column.dtype in (pl.String, pl.Categorical) and name not in untidied
            return (_tidied(values, column.dtype) if is_tidied else values).alias(name)

        return rows.select(map(column_of, names))

    def row_groups(self, time: str | None) -> list[RowGroup]:
        """With the extent of the column `time`, where a footer or a folder's name gives it."""
        column = None if time is None else self.columns[time]
        if time is None or column is None or column.index is None or self.spec.markers(time):
            return self.table.row_groups(None)
        if (cell := self.table.constant(column.index)) is not None:
            stored = cell.alias(str(column.index)).to_frame()
            value = stored.select(self.values(time, stored.schema)).to_series()
            tick = (
                value if value.dtype == pl.Date else value.dt.cast_time_unit("us")
            ).to_physical()
            groups = self.table.row_groups(None)
            if tick.has_nulls():
                return groups
            return [RowGroup(group.rows, 0, tick[0], tick[0]) for group in groups]
        is_as_stored = column.reading is None and (
            self.table.dtypes[column.index].base_type() == column.dtype.base_type()
        )
        return self.table.row_groups(column.index if is_as_stored else None)

    def values(self, name: str, stored: pl.Schema) -> pl.Expr:
        column = self.columns[name]
        if column.index is None:
            return pl.repeat(None, pl.len(), dtype=column.dtype)
        values, dtype = pl.col(str(column.index)), stored[str(column.index)]
        markers, reading = self.spec.markers(name), column.reading
        if dtype == pl.Binary and column.dtype != pl.Binary:
            values, dtype = values.cast(pl.String), pl.String()
        if markers and is_text(dtype):
            values, dtype = _tidied(values.cast(pl.String), pl.String()), pl.String()
        is_read = self.table.is_untyped(column.index) and dtype != pl.String
        if reading is not None and not is_read:
            if not self.table.is_untyped(column.index):
                values = clean(values.cast(pl.String))
            values = _without(values, pl.String(), markers)
            values = (reading.parse if reading.dtype == pl.String else reading.strict)(values)
            dtype = reading.dtype
        return convert(_without(values, dtype, markers), dtype, column.dtype)


def _tidied(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return text.map_batches(as_names, dtype, is_elementwise=True)


def _without(values: pl.Expr, dtype: pl.DataType, markers: tuple[str, ...]) -> pl.Expr:
    """The values, null where they are declared to mean missing."""
    tests = []
    for marker in markers:
        # A marker that is no number or time is not among such values.
        with suppress(ValueError):
            if is_text(dtype):
                tests.append(values.cast(pl.String) == marker)
            elif dtype in (pl.Date, pl.Datetime):
                clock = values if dtype == pl.Date else values.dt.replace_time_zone(None)
                tests.append(clock == datetime.fromisoformat(marker).replace(tzinfo=None))
            elif dtype.is_numeric() and not _CODE.match(marker):
                tests.append(values == float(marker))
    return pl.when(~pl.any_horizontal(tests)).then(values) if tests else values
