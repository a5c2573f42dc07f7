"""Parquet and Arrow files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from fairpipe.base.errors import damaged_file
from fairpipe.data.sources.arrow_types import (
    has_odd_offset,
    is_too_wide,
    plain_table,
    without_extensions,
)
from fairpipe.data.sources.files import File
from fairpipe.data.sources.parquet_batches import parquet_batches
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spec import Wanted
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import Asked, FrameTable, RowGroup, Table
from fairpipe.data.world import named

_NANOSECONDS = {"milliseconds": 1_000_000, "microseconds": 1_000, "nanoseconds": 1}


def open_parquet(file: File, wanted: Wanted) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if file.path is None:
        return _CopiedParquet(file)
    in_utc: list[str] = []
    # Polars may yet read the file, or else says why not.
    with suppress(pa.ArrowException, OSError), file.open() as stream:
        footer = pq.read_metadata(stream)
        if _defeats_polars(footer.schema.to_arrow_schema(), wanted):
            return _CopiedParquet(file)
        in_utc = _in_utc(footer)
    frame = pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
    return _LocalParquet(file, _zoned(frame, in_utc))


def open_arrow(file: File, wanted: Wanted, *, is_stream: bool) -> Table:
    import pyarrow as pa

    try:
        with file.open() as stream:
            reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(stream)
            if is_stream or file.path is None or _defeats_polars(reader.schema, wanted):
                frame = pl.DataFrame(plain_table(reader.read_all())).lazy()
            else:
                frame = pl.scan_ipc(file.path, glob=False, hive_partitioning=False)
    except pa.ArrowException as error:
        raise damaged_file(file.name, error) from None
    return FrameTable(file.name, "arrow", frame, file)


def _defeats_polars(schema: Any, wanted: Wanted) -> bool:
    return any(
        has_odd_offset(field.type) or (is_too_wide(field.type) and wanted.takes(field.name))
        for field in schema
    )


def _in_utc(footer: Any) -> list[str]:
    """Spark's INT96 times name no zone, but are in UTC."""
    if not any(key.startswith(b"org.apache.spark") for key in footer.metadata or ()):
        return []
    leaves = map(footer.schema.column, range(footer.num_columns))
    return [
        leaf.name for leaf in leaves if leaf.physical_type == "INT96" and leaf.path == leaf.name
    ]


def _zoned(frame: pl.LazyFrame, in_utc: list[str]) -> pl.LazyFrame:
    for name in in_utc:
        if frame.collect_schema().get(name) == pl.Datetime("ns"):
            frame = frame.with_columns(named(name).dt.replace_time_zone("UTC"))
    return frame


class _LocalParquet(FrameTable):
    def __init__(self, file: File, frame: pl.LazyFrame) -> None:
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

    def batches(self, asked: Asked) -> Iterator[pl.DataFrame] | None:
        return parquet_batches(self._file, self, asked)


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


class _CopiedParquet(Table):
    """A file that Polars cannot read where it lies. Only the columns that are read are fetched."""

    format = "parquet"

    def __init__(self, file: File) -> None:
        self.name, self.origin, self._file = file.name, file, file
        self._copies: dict[frozenset[int], Spool] = {}
        with self._opened() as parquet:
            empty = pl.DataFrame(plain_table(parquet.schema_arrow.empty_table())).lazy()
            self._footer = parquet.metadata
        schema = self._typed(empty).collect_schema()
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
        import pyarrow as pa
        import pyarrow.parquet as pq

        key = next((key for key in self._copies if key >= columns.keys()), frozenset(columns))
        if key not in self._copies:
            copy = Spool(self.name, is_rows=False)
            names = [self.headers[index] for index in columns]
            with self._opened() as parquet:
                schema = plain_table(parquet.schema_arrow.empty_table().select(names)).schema
                with pq.ParquetWriter(copy, schema) as writer:
                    for batch in parquet.iter_batches(1 << 18, columns=names):
                        writer.write_table(plain_table(pa.table(batch).select(names)))
            self._copies[key] = copy
        rows = self._typed(self._copies[key].scan(pl.scan_parquet))
        return rows.select(named(self.headers[index]).alias(str(index)) for index in columns)

    def _typed(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return _zoned(without_extensions(frame), _in_utc(self._footer))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self._file.open() as stream:
                yield pq.ParquetFile(stream)
        except (pa.ArrowException, OSError) as error:
            self._file.confirm_unchanged()
            raise damaged_file(self.name, error) from None
