"""Parquet and Arrow files, and the columns that Hive-style folders add to a file."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data.sources.files import File
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import FrameTable, RowGroup, Table
from fairpipe.data.world import named

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_NANOSECONDS = {"milliseconds": 1_000_000, "microseconds": 1_000, "nanoseconds": 1}


def open_parquet(file: File) -> Table:
    if file.path is None:
        return _RemoteParquet(file)
    return _LocalParquet(file, file.path)


def open_arrow(file: File, *, is_stream: bool) -> Table:
    if is_stream or file.path is None:
        with file.open() as stream:
            frame = (pl.read_ipc_stream if is_stream else pl.read_ipc)(stream.read()).lazy()
    else:
        frame = pl.scan_ipc(file.path, glob=False, hive_partitioning=False)
    return FrameTable(file.name, "arrow", frame, file)


class _LocalParquet(FrameTable):
    def __init__(self, file: File, path: Path) -> None:
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        super().__init__(file.name, "parquet", frame, file)
        self._file = file

    def row_groups(self, time: int | None) -> list[RowGroup]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self._file.open() as stream:
                return _row_groups(pq.read_metadata(stream), self, time)
        except (pa.ArrowException, OSError):
            # Polars has read this footer, so it may yet read the rows, or else says why not.
            return [RowGroup()]


def _row_groups(footer: Any, table: Table, time: int | None) -> list[RowGroup]:
    name = None if time is None else table.headers[time]
    leaves = [footer.schema.column(place) for place in range(footer.num_columns) if name]
    place = next((place for place, leaf in enumerate(leaves) if leaf.path == name), None)
    nanoseconds = None
    if time is not None and place is not None:
        kind = json.loads(leaves[place].logical_type.to_json())
        if table.dtypes[time] == pl.Date and kind["Type"] == "Date":
            nanoseconds = 1000  # so that days stay as they are
        elif table.dtypes[time] == pl.Datetime and kind["Type"] == "Timestamp":
            nanoseconds = _NANOSECONDS[kind["timeUnit"]]

    def described(group: Any) -> RowGroup:
        found = group.column(place).statistics if nanoseconds else None
        if found is None or nanoseconds is None or not found.has_null_count:
            return RowGroup(group.num_rows)
        if not found.has_min_max:
            is_blank = found.null_count == group.num_rows
            return RowGroup(group.num_rows, found.null_count if is_blank else None)
        ends = (raw * nanoseconds // 1000 for raw in (found.min_raw, found.max_raw))
        return RowGroup(group.num_rows, found.null_count, *ends)

    groups = map(footer.row_group, range(footer.num_row_groups))
    return [described(group) for group in groups if group.num_rows]


class _RemoteParquet(Table):
    """Only the footer is fetched on opening, and later only the columns that are read."""

    format = "parquet"

    def __init__(self, file: File) -> None:
        self.name, self.origin, self._file = file.name, file, file
        self._copies: dict[frozenset[int], Spool] = {}
        with self._opened() as parquet:
            schema = pl.DataFrame(parquet.schema_arrow.empty_table()).schema
            self._footer = parquet.metadata
        self.headers, self.dtypes = schema.names(), schema.dtypes()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_copies": {}}

    def row_groups(self, time: int | None) -> list[RowGroup]:
        """One for the whole file, whose columns are fetched whole."""
        groups = _row_groups(self._footer, self, time)
        rows = sum(group.rows or 0 for group in groups)
        if any(group.nulls is None for group in groups):
            return [RowGroup(rows)]
        ends = [end for group in groups for end in group[2:] if end is not None]
        nulls = sum(group.nulls or 0 for group in groups)
        return [RowGroup(rows, nulls, min(ends, default=None), max(ends, default=None))]

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        import pyarrow.parquet as pq

        key = next((key for key in self._copies if key >= columns.keys()), frozenset(columns))
        if key not in self._copies:
            copy = Spool(self.name, is_rows=False)
            names = [self.headers[index] for index in columns]
            with self._opened() as parquet:
                schema = parquet.schema_arrow.empty_table().select(names).schema
                with pq.ParquetWriter(copy, schema) as writer:
                    for batch in parquet.iter_batches(1 << 18, columns=names):
                        writer.write_batch(batch.select(names))
            self._copies[key] = copy
        rows = self._copies[key].scan(pl.scan_parquet)
        return rows.select(named(self.headers[index]).alias(str(index)) for index in columns)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self._file.open() as stream:
                yield pq.ParquetFile(stream)
        except (pa.ArrowException, OSError) as error:
            self._file.confirm_unchanged()
            raise InputError(f"{self.name} is damaged or cannot be read: {error}") from None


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
        self.name, self.format, self.origin = table.name, table.format, table.origin
        self.separator, self.notices = table.separator, table.notices
        self.headers = [*table.headers, *values]
        self.dtypes = [*table.dtypes, *(pl.String() for _ in values)]

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        rows = self._table.read({index: columns.get(index) for index in self._stored(columns)})
        self.notices = self._table.notices
        return rows.with_columns(self._keys(columns))

    def row_groups(self, time: int | None) -> list[RowGroup]:
        return self._table.row_groups(None if time is None or self._is_key(time) else time)

    def constant(self, index: int) -> pl.Series | None:
        return self.sample(index) if self._is_key(index) else None

    def is_untyped(self, index: int) -> bool:
        return self._is_key(index) or self._table.is_untyped(index)

    def may_group_with_points(self, index: int) -> bool:
        return self._table.may_group_with_points(index)

    def sample(self, index: int) -> pl.Series:
        if self._is_key(index):
            return pl.Series([self._values[self.headers[index]]], dtype=pl.String)
        return self._table.sample(index)

    def place(self, row: int) -> str:
        return self._table.place(row)

    def examined(self) -> Table:
        table = self._table.examined()
        return self if table is self._table else _Partition(table, self._values)

    def _stored(self, columns: Collection[int]) -> list[int]:
        """With keys alone, some column must still give the number of rows."""
        return [index for index in columns if not self._is_key(index)] or [0]

    def _keys(self, columns: Collection[int]) -> list[pl.Expr]:
        return [
            pl.lit(self._values[self.headers[index]], pl.String).alias(str(index))
            for index in filter(self._is_key, columns)
        ]

    def _is_key(self, index: int) -> bool:
        return index >= len(self._table.headers)
