"""Parquet and Arrow files, and the columns that Hive-style folders add to a file."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from fairpipe.data.sources import repeats
from fairpipe.data.sources.files import File
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import FrameTable, OnRows, Table
from fairpipe.data.world import REPEATS, named
from fairpipe.errors import InputError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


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
        self._path = path

    def countable_rows(self, columns: Collection[int]) -> int:
        if all(repeats.may_repeat(self.dtypes[index]) for index in columns):
            return int(self._frame.select(pl.len()).collect().item())
        return 0

    def distinct(self, columns: Collection[int], on_rows: OnRows) -> pl.DataFrame | None:
        schema = pl.Schema({self.headers[index]: self.dtypes[index] for index in columns})
        rows = None if REPEATS in schema else repeats.count_repeats(self._path, schema, on_rows)
        return None if rows is None else rows.rename({self.headers[i]: str(i) for i in columns})


class _RemoteParquet(Table):
    """Only the footer is fetched on opening, and later only the columns that are read."""

    format = "parquet"

    def __init__(self, file: File) -> None:
        self.name, self.origin, self._file = file.name, file, file
        self._copies: dict[frozenset[int], Spool] = {}
        with self._opened() as parquet:
            schema = pl.DataFrame(parquet.schema_arrow.empty_table()).schema
        self.headers, self.dtypes = schema.names(), schema.dtypes()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_copies": {}}

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        import pyarrow.parquet as pq

        key = frozenset(columns)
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
        self.separator, self.notes = table.separator, table.notes
        self.headers = [*table.headers, *values]
        self.dtypes = [*table.dtypes, *(pl.String() for _ in values)]

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        rows = self._table.read({index: columns.get(index) for index in self._stored(columns)})
        self.notes = self._table.notes
        return rows.with_columns(self._keys(columns))

    def countable_rows(self, columns: Collection[int]) -> int:
        return self._table.countable_rows(self._stored(columns))

    def distinct(self, columns: Collection[int], on_rows: OnRows) -> pl.DataFrame | None:
        rows = self._table.distinct(self._stored(columns), on_rows)
        return None if rows is None else rows.with_columns(self._keys(columns))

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
