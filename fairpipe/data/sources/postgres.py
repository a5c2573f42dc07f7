"""The result of a query on a PostgreSQL server."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.keys import without_trailing_zeros
from fairpipe.data.sources.extras import driver
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spec import Wanted, fold
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import CopiedTable

_BATCH_BYTES = 1 << 20
_TYPES: dict[str, pl.DataType] = {
    "bool": pl.Boolean(),
    **dict.fromkeys(("int2", "int4", "int8"), pl.Int64()),
    "float4": pl.Float32(),
    **dict.fromkeys(("float8", "numeric"), pl.Float64()),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
    "timestamptz": pl.Datetime("us", "UTC"),
}
_TRANSIENT_STATE = re.compile(r"080..|40...|53[0-3]..|55006|55P03|57...|580..")
"""SQLSTATEs of a lost connection, a conflict, a shortage, a lock, a shutdown, or a failing disk."""
_BUSY = re.compile(
    r"too many|connection slots|no more connections|starting up|shutting down|recovery"
    r"|closed the connection"
)
_BAD_SETTING = re.compile(r"certificate|does not support SSL|invalid \w+ (value|number)")
_LOCAL_CLOCK = "%Y-%m-%d %H:%M:%S%.f"


class PostgresTable(CopiedTable):
    """The query runs once, in a read-only transaction, and streams into a temporary file."""

    format = "postgresql"

    def __init__(self, address: str, query: str, password_env: str | None, wanted: Wanted) -> None:
        self.name = f"the query on {address}"
        self._address, self._password_env = address, password_env
        # The line break ends a closing comment.
        self._query = query.strip().rstrip("; \n") + "\n"
        with self._connection() as connection:
            # A prepared statement cannot be several, so nothing can end the transaction.
            cursor = connection.execute(f"SELECT * FROM ({self._query}) q LIMIT 0", prepare=True)
            known = {connection.adapters.types[name].oid: dtype for name, dtype in _TYPES.items()}
            self.headers = [column.name for column in cursor.description]
            self.dtypes = [known.get(c.type_code, pl.String()) for c in cursor.description]
            exact, codes = connection.adapters.types["numeric"].oid, set(map(fold, wanted.codes))
            # As floats, long ids would merge.
            self._exact = {
                index
                for index, column in enumerate(cursor.description)
                if column.type_code == exact and fold(column.name) in codes
            }
        self.dtypes = [pl.String() if i in self._exact else t for i, t in enumerate(self.dtypes)]

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        schema = {str(index): pl.String for index in range(len(self.headers))}
        rows = self.copy.scan(pl.scan_csv, schema=schema, has_header=False)
        return rows.select(self._typed(index).alias(str(index)) for index in columns)

    def fill(self, copy: Spool) -> None:
        with self._connection() as connection:
            connection.execute("SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'")
            connection.execute("SET LOCAL extra_float_digits = 3")
            with connection.cursor().copy(f"COPY ({self._query}) TO STDOUT (FORMAT csv)") as rows:
                batch = bytearray()
                for row in rows:
                    batch += row
                    if len(batch) > _BATCH_BYTES:
                        copy.write(batch)
                        batch.clear()
                copy.write(batch)

    def _typed(self, index: int) -> pl.Expr:
        cells, dtype = pl.col(str(index)), self.dtypes[index]
        if dtype == pl.Boolean:
            return cells == "t"
        if dtype == pl.Date:
            return cells.str.to_date("%Y-%m-%d")
        if isinstance(dtype, pl.Datetime):
            form = _LOCAL_CLOCK + ("%#z" if dtype.time_zone else "")
            return cells.str.to_datetime(form, time_unit="us", time_zone=dtype.time_zone)
        return without_trailing_zeros(cells) if index in self._exact else cells.cast(dtype)

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        psycopg = driver("psycopg", "postgres", "from PostgreSQL")
        password = os.environ.get(self._password_env) if self._password_env else None
        if self._password_env and password is None:
            raise InputError(
                f"{self.name} needs a password, but the environment variable "
                "that `password_env` names is not set"
            )
        address = None
        try:
            options = {"connect_timeout": 10} | psycopg.conninfo.conninfo_to_dict(self._address)
            address = psycopg.conninfo.make_conninfo(**options | {"client_encoding": "utf8"})
            with psycopg.connect(address, password=password) as connection:
                address = None
                connection.read_only = True
                yield connection
        except psycopg.Error as error:
            cause = error.diag.message_primary or " ".join(str(error).split())
            cause = cause.replace(password, "***") if password else cause
            if _is_transient(psycopg, error, address):
                raise TransientError(f"{self.name} failed: {cause}") from None
            hint = "; `password_env` names the password's variable" if "password" in cause else ""
            raise InputError(f"{self.name} failed: {cause}{hint}") from None


def _is_transient(psycopg: Any, error: Any, refusing: str | None) -> bool:
    """`refusing` is the address, if no connection to it was made."""
    if error.sqlstate is not None:
        return _TRANSIENT_STATE.fullmatch(error.sqlstate) is not None
    if not isinstance(error, psycopg.OperationalError):
        return False
    if refusing is None or _BUSY.search(str(error)):
        return True
    # libpq gives a refusal no SQLSTATE, and its words are in the server's language. A server that
    # is up has refused this user, password or database, and will again.
    is_down = psycopg.pq.PGconn.ping(refusing.encode()) in (
        psycopg.pq.Ping.REJECT,
        psycopg.pq.Ping.NO_RESPONSE,
    )
    return is_down and not _BAD_SETTING.search(str(error))
