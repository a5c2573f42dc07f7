"""What a database must offer: Arrow for a query, in one snapshot, and the SQL that is its own."""

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import RLock
from typing import Any, ClassVar

import pyarrow as pa
from sqlglot import exp

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.databases.sql import Sql

BATCH_ROWS = 1 << 17
DAY = 86_400_000_000
EARLY = 1_000_000 * DAY
"""Added to microseconds since 1970, it makes every year's positive, so that division floors."""
ANY_DECIMAL, INT128 = pa.decimal128(38, 9), pa.decimal256(39)
"""They stand for the stored types that Arrow lacks."""


class OutOfRangeError(InputError):
    """The database refuses arithmetic that overflows or underflows."""


class Database(ABC):
    """It connects when first asked, and answers from one snapshot until it is closed."""

    format: ClassVar[str]
    dialect: ClassVar[str]
    """As SQLGlot names it."""
    text: ClassVar[str] = 'CAST(x AS TEXT) COLLATE "C"'
    """`x` as text that equals only the same bytes."""
    day: ClassVar[str]
    """What the zoned times `x` of one day share, on a clock that is `ahead` microseconds ahead of
    UTC, and so has had this `midnight`."""
    decimal: ClassVar[str] = "x"
    """The decimal `x`, null where it is NaN."""
    has_infinite_times: ClassVar[bool] = True
    counts_faster_than_it_sums: ClassVar[bool] = False
    """In a window function."""

    def __init__(self, address: str, password_env: str | None = None) -> None:
        self.address, self.password_env = address, password_env
        self.timeout: float | None = None
        """The seconds that one query may take."""
        self.tables = 0
        self.snapshot: str | None = None
        """What identifies the state that it has answered from."""
        self.statements: list[str] = []
        """Those that were sent in that snapshot."""
        self._connection: Any = None
        self._lock = RLock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connection": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    @property
    def password(self) -> str | None:
        if self.password_env and self.password_env not in os.environ:
            raise InputError(
                f"{self.address} needs a password, but the environment variable "
                "that `password_env` names is not set"
            )
        return os.environ.get(self.password_env or "")

    def ask(self, query: Sql, place: str) -> pa.Table:
        """For short answers. Errors name the `place`."""
        with self._sending(query, place) as sql:
            return self.whole(self._connection, sql)

    def stream(self, query: Sql, place: str) -> Iterator[pa.Table | pa.RecordBatch]:
        with self._sending(query, place) as sql:
            yield from self.batches(self._connection, sql)

    def close(self) -> None:
        with self._lock:
            if (connection := self._connection) is not None:
                self._connection = None
                self.disconnect(connection)

    @abstractmethod
    def connect(self) -> Any:
        """Start a read-only transaction, and set `snapshot`."""

    def disconnect(self, connection: Any) -> None:
        connection.close()

    def get_ready(self, connection: Any, query: Sql) -> None:  # noqa: B027
        """For the query that is sent next."""

    @abstractmethod
    def whole(self, connection: Any, sql: str) -> pa.Table:
        """Within the time limit. Several statements must be refused."""

    def batches(self, connection: Any, sql: str) -> Iterator[pa.Table | pa.RecordBatch]:
        yield self.whole(connection, sql)

    @abstractmethod
    def faults(self, place: str) -> AbstractContextManager[None]:
        """Turns the driver's errors into ours."""

    def columns(self, relation: Sql, place: str) -> list[tuple[str, pa.Field]]:
        """Each one's name as the user gave it, and its field as a query of ours sees it."""
        fields = self.ask(exp.select("*").from_(relation.copy()).limit(0), place).schema
        return [(field.name, field) for field in fields]

    def stored_type(self, field: pa.Field) -> pa.DataType | None:
        """Of a column of an answer; None if it is to be read as text."""
        return field.type

    def text_key(self, field: pa.Field) -> tuple[str, str]:
        """What groups fastest as the text of the column `x` does, and the text of such an `x`."""
        return self.text, "x"

    def to_group(self, rows: exp.Select) -> exp.Query:
        """The rows that are about to be grouped, put so that they are grouped fast."""
        return rows

    def timed_out(self, place: str) -> TransientError:
        return TransientError(f"{place} took longer than its `timeout` of {self.timeout:g} s")

    @contextmanager
    def _sending(self, query: Sql, place: str) -> Generator[str]:
        sql = query.sql(self.dialect)
        with self._lock:
            try:
                with self.faults(place):
                    if self._connection is None:
                        self._connection, self.statements = self.connect(), []
                    self.get_ready(self._connection, query)
                    self.statements.append(sql)
                    yield sql
            except BaseException:
                self.close()
                raise
