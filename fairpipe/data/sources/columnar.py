"""Parquet and Arrow files, and the columns that Hive-style folders add to a file."""

from collections.abc import Mapping
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from fairpipe.data.sources.files import File
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.table import FrameTable, Table

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(file: File) -> Table:
    frame = pl.scan_parquet(**file.for_polars(), hive_partitioning=False)
    return FrameTable(file.name, "parquet", frame, file)


def open_arrow(file: File, *, is_stream: bool) -> Table:
    if is_stream:
        with file.open() as stream:
            frame = pl.read_ipc_stream(stream).lazy()
    else:
        frame = pl.scan_ipc(**file.for_polars(), hive_partitioning=False)
    return FrameTable(file.name, "arrow", frame, file)


def with_partitions(table: Table, below: PurePath) -> Table:
    """The table, with a column for each `key=value` folder above it."""
    pairs = [folder.partition("=") for folder in below.parts[:-1] if "=" in folder[1:]]
    values = {
        unquote(key): None if value in ("", _HIVE_NULL) else unquote(value)
        for key, _, value in pairs
        if unquote(key) not in table.headers
    }
    return _Partition(table, values) if values else table


class _Partition(Table):
    def __init__(self, table: Table, values: dict[str, str | None]) -> None:
        self._table, self._values = table, values
        self.name, self.format, self.file = table.name, table.format, table.file
        self.separator, self.notes = table.separator, table.notes
        self.headers = [*table.headers, *values]
        self.dtypes = [*table.dtypes, *(pl.String() for _ in values)]

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        own = {index: how for index, how in columns.items() if not self._is_key(index)}
        rows = self._table.read(own or {0: None})
        self.notes = self._table.notes
        return rows.with_columns(
            pl.lit(self._values[self.headers[index]], pl.String).alias(str(index))
            for index in filter(self._is_key, columns)
        )

    def is_untyped(self, index: int) -> bool:
        return self._is_key(index) or self._table.is_untyped(index)

    def sample(self, index: int) -> pl.Series:
        if self._is_key(index):
            return pl.Series([self._values[self.headers[index]]], dtype=pl.String)
        return self._table.sample(index)

    def place(self, row: int) -> str:
        return self._table.place(row)

    def examined(self) -> Table:
        return _Partition(self._table.examined(), self._values)

    def _is_key(self, index: int) -> bool:
        return index >= len(self._table.headers)
