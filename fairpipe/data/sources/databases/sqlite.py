"""The result of a query on an SQLite file."""

import csv
import io
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from fairpipe.base.errors import InputError, TransientError
from fairpipe.base.wording import some
from fairpipe.data.sources.files import LocalFile
from fairpipe.data.sources.readings import Reading, clean
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import SAMPLE_ROWS, CopiedTable

_BATCH_ROWS = 20_000


class SqliteTable(CopiedTable):
    """Values are typed like a CSV file's cells, since any SQLite column can hold any type."""

    format = "sqlite"
    stores_numbers = True

    def __init__(self, path: Path, query: str) -> None:
        self.name = f"the query on {LocalFile(path).name}"
        self._path, self._query = path.absolute(), query
        with self._cursor() as cursor:
            self.headers = [column[0] for column in cursor.description]
            self._sample = cursor.fetchmany(SAMPLE_ROWS)
        self.dtypes = [pl.String()] * len(self.headers)

    def is_untyped(self, index: int) -> bool:
        return True

    def sample(self, index: int) -> pl.Series:
        values = (_decoded(row[index]) for row in self._sample)
        return pl.Series([None if v is None else str(v) for v in values], dtype=pl.String)

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        schema = {str(index): pl.String for index in range(len(self.headers))}
        rows = self.copy.scan(pl.scan_csv, schema=schema, has_header=False)
        return rows.select(clean(pl.col(str(index))).name.keep() for index in columns)

    def fill(self, copy: Spool) -> None:
        with self._cursor() as cursor:
            while batch := cursor.fetchmany(_BATCH_ROWS):
                text = io.StringIO()
                csv.writer(text).writerows(map(_decoded, row) for row in batch)
                copy.write(text.getvalue().encode())

    @contextmanager
    def _cursor(self) -> Iterator[sqlite3.Cursor]:
        tables: list[str] = []
        try:
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as connection:
                # Read-only mode alone would let ATTACH and VACUUM INTO make other files.
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
                tables = [name for (name,) in connection.execute(listing)]
                cursor = connection.execute(self._query)
                if cursor.description is None:
                    raise InputError(f"{self.name} gives no columns; it must be a SELECT")
                yield cursor
        except (sqlite3.Error, ValueError) as error:
            if "database is locked" in str(error):
                raise TransientError(f"{self.name} failed: {error}") from None
            hint = f"; the tables are: {some(tables)}" if "no such table" in str(error) else ""
            raise InputError(f"{self.name} failed: {error}{hint}") from None


def _decoded(value: object) -> object:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
