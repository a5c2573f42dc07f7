"""Spark, through Spark Connect or a caller's own session."""

import secrets
from collections.abc import Generator
from contextlib import contextmanager
from threading import Timer
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.databases.base import DAY, EARLY, Database
from fairpipe.data.sources.extras import driver

_SUBSTITUTE = "spark.sql.variable.substitute"
_PASSING = ("UNAVAILABLE", "RETRIES_EXCEEDED", "SESSION_NOT_FOUND", "SESSION_CLOSED")


class Spark(Database):
    """It has no transactions. Only a SELECT can stand where a user's query is put."""

    format = dialect = "spark"
    text = "CAST(x AS TEXT)"
    day = f"(UNIX_MICROS(x) + ({EARLY} + ahead)) DIV {DAY}"
    has_infinite_times = False

    def connect(self) -> Any:
        connect = driver("pyspark.sql.connect.session", "spark", "from Spark")
        retries = driver("pyspark.sql.connect.client.retries", "spark", "from Spark")
        address = self.address
        if token := self.password:
            address += "/" * (address.count("/") < 3) + f";token={quote(token, safe='')}"
        session = connect.SparkSession(address)
        # A session that the address names is somebody's.
        session.release_session_on_close = "session_id=" not in address
        # By default it tries for ten minutes, where a flow has its own `retry_delays`.
        session.client.set_retry_policies([retries.DefaultPolicy(max_retries=3)])
        return session

    def disconnect(self, connection: Any) -> None:
        connection.stop()

    def whole(self, connection: Any, sql: str) -> pa.Table:
        tag, former = f"fairpipe_{secrets.token_hex(8)}", connection.conf.get(_SUBSTITUTE)
        alarm = Timer(self.timeout or 0, connection.interruptTag, [tag])
        # Spark would replace ${…} even inside a quoted name.
        connection.conf.set(_SUBSTITUTE, "false")
        connection.addTag(tag)
        if self.timeout:
            alarm.start()
        try:
            return connection.sql(sql).toArrow()
        finally:
            alarm.cancel()
            connection.removeTag(tag)
            connection.conf.set(_SUBSTITUTE, former)

    @contextmanager
    def faults(self, place: str) -> Generator[None]:
        errors = driver("pyspark.errors", "spark", "from Spark")
        py4j = driver("py4j.protocol", "spark", "from Spark")
        try:
            yield
        except (errors.PySparkException, py4j.Py4JError, ConnectionError) as error:
            cause = " ".join(str(error).strip().partition("\n")[0].split())
            if self.timeout and "cancel" in str(error).lower():
                raise self.timed_out(place) from None
            is_lost = isinstance(error, py4j.Py4JNetworkError | ConnectionError)
            if is_lost or any(word in str(error) for word in _PASSING):
                raise TransientError(f"{place} failed: Spark cannot be reached") from None
            raise InputError(f"{place} failed: {cause}") from None


class SparkFrame(Spark):
    """A DataFrame, which has a temporary name while it is read."""

    def __init__(self, frame: Any) -> None:
        super().__init__("the Spark DataFrame")
        self._frame, self.view = frame, f"fairpipe_{secrets.token_hex(8)}"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_frame": None}

    def connect(self) -> Any:
        # Dropping a view uncaches its rows, so it must not be the caller's very frame.
        self._frame.where("true").createTempView(self.view)
        return self._frame.sparkSession

    def disconnect(self, connection: Any) -> None:
        connection.catalog.dropTempView(self.view)
