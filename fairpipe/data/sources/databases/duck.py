"""A DuckDB file, opened in this process."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from threading import Timer
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.databases.base import (
    ANY_DECIMAL,
    BATCH_ROWS,
    DAY,
    EARLY,
    INT128,
    Database,
)
from fairpipe.data.sources.databases.sql import Sql, form, literal, relation
from fairpipe.data.sources.extras import driver
from fairpipe.data.sources.files import LocalFile

_WIDE = {"HUGEINT": INT128, "UHUGEINT": ANY_DECIMAL, "BIGNUM": ANY_DECIMAL}
"""Arrow would give these 38 digits, or as bytes."""
_AS = sqlglot.TokenType.ALIAS
_IS_VIEW = "LOWER(n) = LOWER(a) AND LOWER(s) = LOWER(b)"


class DuckDb(Database):
    format = dialect = "duckdb"
    day = f"(EPOCH_US(x) + ({EARLY} + ahead)) DIV {DAY}"
    counts_faster_than_it_sums = True

    def connect(self) -> Any:
        config = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
        connection = self._driver.connect(self.address, read_only=True, config=config)
        connection.execute("SET enable_progress_bar = false; BEGIN TRANSACTION READ ONLY")
        # No one can write to the file while it is open.
        self.snapshot = LocalFile(Path(self.address)).stamp
        return connection

    def whole(self, connection: Any, sql: str) -> pa.Table:
        with self._relation(connection, sql) as relation:
            return relation.to_arrow_table()

    def batches(self, connection: Any, sql: str) -> Iterator[pa.RecordBatch]:
        with self._relation(connection, sql) as relation:
            yield from relation.to_arrow_reader(BATCH_ROWS)

    def columns(self, relation: Sql, place: str) -> list[tuple[str, pa.Field]]:
        """In a subquery, DuckDB would pass a second `sex` off as `sex_1`."""
        fields = [field for _, field in super().columns(relation, place)]
        is_query = isinstance(relation, exp.Subquery)
        rows = (
            exp.Subquery(this=relation.this.copy())
            if is_query
            else exp.select("*").from_(relation.copy())
        )
        described = self.ask(exp.Describe(this=rows), place).to_pydict()
        names = described["column_name"]
        if isinstance(relation, exp.Table) and any(f"{name}_1" in names for name in names):
            names = self._in_view(relation, names, place)
        return [
            (name, field.with_type(_WIDE.get(kind, field.type)))
            for name, kind, field in zip(names, described["column_type"], fields, strict=True)
        ]

    def text_key(self, field: pa.Field) -> tuple[str, str]:
        """Bytes have no collation, and are hashed once for each entry of a dictionary."""
        if pa.types.is_dictionary(field.type):
            return "x", "CAST(x AS TEXT)"
        return "ENCODE(CAST(x AS TEXT), 'utf-8')", "DECODE(x, 'utf-8')"

    @contextmanager
    def faults(self, place: str) -> Generator[None]:
        duckdb = self._driver
        try:
            yield
        except (duckdb.Error, OSError) as error:
            # The lines after the first quote our SQL, or suggest names.
            cause = " ".join(str(error).partition("\n\n")[0].split())
            if self.timeout and "interrupt" in cause[:20].lower():
                raise self.timed_out(place) from None
            if isinstance(error, duckdb.ConnectionException) or "lock on file" in cause:
                raise TransientError(
                    f"{place} cannot be read while the file is open for writing; close it first"
                ) from None
            raise InputError(f"{place} failed: {cause}") from None

    def _in_view(self, table: exp.Table, names: list[str], place: str) -> list[str]:
        """The names again, with any that a view has twice as its own query gives them."""
        schema = literal(table.db) if table.db else form("CURRENT_SCHEMA()")
        is_it = form(
            _IS_VIEW,
            n=exp.column("view_name"),
            s=exp.column("schema_name"),
            a=literal(table.name),
            b=schema,
        )
        views = self.ask(exp.select("sql").from_("duckdb_views()").where(is_it), place)
        for text in views["sql"].to_pylist():
            tokens = sqlglot.tokenize(text, self.dialect)
            before, word = next(each for each in pairwise(tokens) if each[1].token_type == _AS)
            if before.token_type != sqlglot.TokenType.R_PAREN:  # Else it names its columns.
                query = relation(None, text[word.end + 1 :], self.dialect, "v").this
                # Its tables may be found only from its own schema.
                with suppress(InputError):
                    own = self.ask(exp.Describe(this=exp.Subquery(this=query)), place)
                    given = own["column_name"].to_pylist()
                    pairs = zip(names, given, strict=False)
                    if len(given) == len(names):
                        return [old if given.count(old) > 1 else new for new, old in pairs]
        return names

    @property
    def _driver(self) -> Any:
        return driver("duckdb", "duckdb", "from DuckDB")

    @contextmanager
    def _relation(self, connection: Any, sql: str) -> Generator[Any]:
        # DuckDB would run them all, and even a read-only connection can copy rows to a file.
        if len(connection.extract_statements(sql)) > 1:
            raise InputError("`query` must be one SELECT, not multiple statements")
        alarm = Timer(self.timeout or 0, connection.interrupt)
        if self.timeout:
            alarm.start()
        try:
            yield connection.sql(sql)
        finally:
            alarm.cancel()
