"""Delta Lake tables."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import polars as pl

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.clouds import Cloud, without_keys
from fairpipe.data.sources.extras import driver
from fairpipe.data.sources.files import Origin
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.table import Table, by_position

_PASSING = re.compile(r"error sending request|timed out|connection|status 5\d\d", re.IGNORECASE)


class DeltaTable(Table):
    """Every scan reads the version that was current at opening, whatever is written meanwhile."""

    format = "delta"

    def __init__(self, name: str, uri: str, version: int | None, cloud: Cloud | None) -> None:
        self.name, self._uri, self._cloud = name, uri, cloud
        latest = self._load(None)
        table = latest if version is None else self._load(version)
        self._version = table.version()
        with self._reaching():
            # The history of a table loaded at an earlier version numbers its commits wrongly.
            commits = latest.history(latest.version() - self._version + 1)
            schema = self._scan(table).collect_schema()
        written = next((c.get("timestamp") for c in commits if c["version"] == self._version), None)
        self.origin = Origin(
            stamp=f"{table.metadata().id}-{self._version}-{written}",
            modified=datetime.fromtimestamp(written / 1000, UTC) if written else None,
        )
        self.headers, self.dtypes = schema.names(), schema.dtypes()

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        return by_position(self._scan(self._load(self._version)), columns)

    @property
    def _options(self) -> dict[str, str] | None:
        return (self._cloud and self._cloud.storage_options()) or None

    def _scan(self, table: Any) -> pl.LazyFrame:
        return pl.scan_delta(table, storage_options=self._options, credential_provider=None)

    def _load(self, version: int | None) -> Any:
        with self._reaching() as deltalake:
            return deltalake.DeltaTable(self._uri, version=version, storage_options=self._options)

    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        deltalake = driver("deltalake", "delta", f"the Delta table {self.name}")
        try:
            yield deltalake
        except (deltalake.exceptions.DeltaError, OSError, UnicodeError) as error:
            text = re.sub(r"\x1b\[\d+m|↳|\n\nThis error occurred(.|\n)*", "", str(error))
            cause = without_keys(" ".join(text.split()))
            kind = TransientError if _PASSING.search(cause) else InputError
            if isinstance(error, deltalake.exceptions.DeltaProtocolError) or "Feature" in cause:
                cause += "; copy the rows to Parquet files, or to a table without that feature"
            raise kind(f"the Delta table {self.name} cannot be read: {cause}") from None
