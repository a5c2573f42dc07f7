"""A PostgreSQL server, through ADBC."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from sqlglot import exp

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.databases.base import ANY_DECIMAL, Database, OutOfRangeError
from fairpipe.data.sources.databases.sql import Sql
from fairpipe.data.sources.extras import driver

_AS_THEY_ARE = b"bool int2 int4 int8 float4 float8 date timestamp timestamptz".split()
_FOR_GROUPING = {
    "enable_sort": "off",
    "parallel_tuple_cost": "0.01",
    "work_mem": "'64MB'",
    "jit": "off",
}
"""So that each worker counts into a hash table, however many groups the planner expects."""
_OUT_OF_RANGE = "22003"
_TRANSIENT_STATE = re.compile(r"080..|40...|53[0-3]..|55006|55P03|57...|580..")
"""SQLSTATEs of a lost connection, a conflict, a shortage, a lock, a shutdown, or a failing disk."""
_TRANSIENT_WORDS = re.compile(
    r"too many|connection slots|no more connections|starting up|shutting down|recovery|timeout"
    r"|closed the connection|terminating connection|canceling statement|no connection to"
    r"|Connection (refused|reset|timed out)|unreachable|No route|translate host|SYSCALL"
    r"|No such file|could not (receive|send) data|end of input"
)
"""A refusal has no SQLSTATE, and neither has a fault amid the rows."""


class Postgres(Database):
    """Every setting ends with the transaction, so PgBouncer can pass the connection on."""

    format, dialect = "postgresql", "postgres"
    decimal = "CASE WHEN x <> 'NaN' THEN x END"
    day = "DATE_BIN(CAST('1 day' AS INTERVAL), x, CAST(midnight AS TIMESTAMPTZ))"

    def connect(self) -> Any:
        options = {"connect_timeout": "10", "fallback_application_name": "fairpipe"}
        options = {key: value for key, value in options.items() if f"{key}=" not in self.address}
        options |= {"client_encoding": "utf8"} | ({"password": p} if (p := self.password) else {})
        pairs = "&".join(f"{key}={quote(value, safe='')}" for key, value in options.items())
        connection = self._driver.connect(self.address + "?&"["?" in self.address] + pairs)
        self._groups = False
        try:
            self._set(connection, "TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            # Else a scan starts where the last stopped, and a LIMIT gives each query other rows.
            self._set(connection, "LOCAL synchronize_seqscans = off")
            if self.timeout:
                self._set(connection, f"LOCAL statement_timeout = {math.ceil(self.timeout * 1000)}")
            self.snapshot = str(self.whole(connection, "SELECT pg_current_snapshot()::text")[0][0])
        except BaseException:
            self.disconnect(connection)
            raise
        return connection

    def disconnect(self, connection: Any) -> None:
        # Else PgBouncer would drop its connection to the server.
        with suppress(self._driver.Error):
            connection.rollback()
        connection.close()

    def get_ready(self, connection: Any, query: Sql) -> None:
        """Rows are fetched under the session's own settings, as workers would shuffle them."""
        # A search for repeated keys is left to the planner, which may have an index for it.
        groups = bool(query.args.get("group")) and not query.args.get("having")
        if groups != self._groups:
            for setting, value in _FOR_GROUPING.items():
                self._set(connection, f"LOCAL {setting} = {value if groups else 'DEFAULT'}")
            self._groups = groups

    def whole(self, connection: Any, sql: str) -> pa.Table:
        # ADBC sends an unnamed prepared statement, which cannot be several, and is never kept.
        with connection.cursor() as cursor:
            return cursor.execute(sql).fetch_arrow_table()

    def batches(self, connection: Any, sql: str) -> Iterator[pa.RecordBatch]:
        with connection.cursor() as cursor:
            yield from cursor.execute(sql).fetch_record_batch()

    def to_group(self, rows: exp.Select) -> exp.Query:
        """The planner expects a bin for each score, unless an empty UNION hides their origin."""
        # Without a FROM the planner would keep that side, and then group in one process alone.
        none = exp.select(*(exp.Null() for _ in rows.selects)).from_("(VALUES (0), (1)) AS v")
        return rows.union(none.where(exp.false()), distinct=False, copy=False)

    def stored_type(self, field: pa.Field) -> pa.DataType | None:
        kind = field.metadata[b"POSTGRESQL:type"]
        if kind != b"numeric":
            return field.type if kind in _AS_THEY_ARE else None
        digits, scale = divmod(int(field.metadata[b"POSTGRESQL:typmod"]) - 4, 1 << 16)
        return pa.decimal128(digits) if 0 < digits <= 38 and not scale else ANY_DECIMAL

    @contextmanager
    def faults(self, place: str) -> Generator[None]:
        adbc = self._driver
        try:
            yield
        except (adbc.Error, OSError) as error:
            state, details = getattr(error, "sqlstate", None), dict(getattr(error, "details", ()))
            cause = details.get(b"PG_DIAG_MESSAGE_PRIMARY", b"").decode(errors="replace")
            cause = cause or str(error).partition("Query was")[0].rpartition("[libpq]")[2]
            cause = " ".join(cause.split())
            for secret in filter(None, [self.password, quote(self.password or "", safe="")]):
                cause = cause.replace(secret, "***")
            if self.timeout and "statement timeout" in cause:
                raise self.timed_out(place) from None
            # Of several addresses, one that is up and refuses this user will do so again.
            attempts = cause.split("connection to server ")[1:] or [cause]
            is_passing = all(map(_TRANSIENT_WORDS.search, attempts))
            if _TRANSIENT_STATE.fullmatch(state) if state else is_passing:
                raise TransientError(f"{place} failed: {cause}") from None
            hint = "; `password_env` names the password's variable" if "password" in cause else ""
            kind = OutOfRangeError if state == _OUT_OF_RANGE else InputError
            raise kind(f"{place} failed: {cause}{hint}") from None

    @property
    def _driver(self) -> Any:
        return driver("adbc_driver_postgresql.dbapi", "postgres", "from PostgreSQL")

    def _set(self, connection: Any, setting: str) -> None:
        with connection.cursor() as cursor:
            cursor.execute(f"SET {setting}")
