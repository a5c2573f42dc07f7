"""From a config's `database` to a table in it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpipe.base.errors import InputError
from fairpipe.data.sources.databases.sqlite import SqliteTable
from fairpipe.data.sources.extras import driver
from fairpipe.data.sources.spec import SourceSpec, Wanted
from fairpipe.data.sources.table import Table

if TYPE_CHECKING:
    from fairpipe.data.sources.databases.base import Database

_EXTRAS = {"postgres": "postgres", "postgresql": "postgres", "sc": "spark"}
_NAMES = {"duckdb": "DuckDB", "postgres": "PostgreSQL", "spark": "Spark"}


def file_kind(start: bytes) -> str | None:
    """The database whose files start so."""
    if start.startswith(b"SQLite format 3\0"):
        return "SQLite"
    return "DuckDB" if start[8:12] == b"DUCK" else None


@dataclass
class Databases:
    """Those of one audit. Tables at one address share a connection, and so a snapshot."""

    keep_rows: bool = False
    """Rows must not be fetched."""
    most_rows: int | None = None
    """To fetch of any table."""
    _opened: dict[str, "Database"] = field(default_factory=dict)

    def table(self, spec: SourceSpec, wanted: Wanted, folder: Path) -> Table:
        assert spec.database is not None
        found = re.fullmatch(r"([A-Za-z]\w*)(?:\+\w+)?://(.*)", spec.database, re.DOTALL)
        scheme, rest = (found[1].lower(), found[2]) if found else ("", spec.database)
        if scheme in _EXTRAS:
            extra = _EXTRAS[scheme]
            address = f"{'sc' if extra == 'spark' else 'postgresql'}://{rest}"
            return self._table(extra, address, spec, wanted)
        if scheme not in ("", "sqlite", "duckdb"):
            raise InputError(
                f"{scheme}:// is not a database that fairpipe reads (DuckDB, PostgreSQL, Spark "
                "Connect or SQLite); export the rows to Parquet, or pass a table to fairpipe.check"
            )
        path = folder / Path(rest.removeprefix("/") if scheme else rest).expanduser()
        try:
            with path.open("rb") as file:
                kind = file_kind(file.read(16))
        except OSError as error:
            raise InputError(f"the database {path} cannot be opened: {error.strerror}") from None
        if kind == "DuckDB":
            return self._table("duckdb", str(path.resolve()), spec, wanted)
        quoted = (name.replace('"', '""') for name in (spec.table or "").split("."))
        return SqliteTable(path, spec.query or 'SELECT * FROM "{}"'.format('"."'.join(quoted)))

    def spark_frame(self, frame: Any, spec: SourceSpec | None, wanted: Wanted) -> Table:
        driver("sqlglot", "spark", "from Spark")
        from fairpipe.data.sources.databases.spark import SparkFrame

        database = self._opened[""] = SparkFrame(frame)
        view = SourceSpec(database="", table=database.view, timeout=spec and spec.timeout)
        return self._in(database, view, wanted, database.address)

    def close(self) -> None:
        for database in self._opened.values():
            database.close()

    def _table(self, extra: str, address: str, spec: SourceSpec, wanted: Wanted) -> Table:
        driver("sqlglot", extra, f"from {_NAMES[extra]}")
        from fairpipe.data.sources.databases.duck import DuckDb
        from fairpipe.data.sources.databases.postgres import Postgres
        from fairpipe.data.sources.databases.spark import Spark

        kinds: dict[str, type[Database]] = {"duckdb": DuckDb, "postgres": Postgres, "spark": Spark}
        database = self._opened.setdefault(address, kinds[extra](address, spec.password_env))
        name = f"the {'query' if spec.table is None else f'table {spec.table}'} on {address}"
        return self._in(database, spec, wanted, name)

    def _in(self, database: "Database", spec: SourceSpec, wanted: Wanted, name: str) -> Table:
        from fairpipe.data.sources.databases.table import DatabaseTable

        database.timeout = min(filter(None, (database.timeout, spec.timeout)), default=None)
        table = DatabaseTable(name, database, spec, wanted)
        table.keeps_rows, table.most_rows = self.keep_rows, self.most_rows
        return table
