"""Iceberg tables."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import polars as pl

from fairpipe.base.errors import FairpipeError, InputError, TransientError
from fairpipe.data.sources.clouds import Cloud, without_keys
from fairpipe.data.sources.extras import driver
from fairpipe.data.sources.files import Origin
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spec import SourceSpec
from fairpipe.data.sources.table import Table, by_position

_PASSING = re.compile(r"connect|timed? ?out|unavailable|ServerError|is locked", re.IGNORECASE)


class IcebergTable(Table):
    """Every scan reads the metadata that was current at opening, whatever is written meanwhile."""

    format = "iceberg"

    def __init__(self, name: str, spec: SourceSpec, cloud: Cloud | None = None) -> None:
        """Without a catalog, `name` is the address of a metadata file."""
        self.name, self._spec, self._cloud = name, spec, cloud
        self._metadata = None if spec.catalog else name
        self._options()  # What cannot be reached is refused before any request.
        table, wanted = self._table, spec.version
        snapshot = table.current_snapshot() if wanted is None else table.snapshot_by_id(wanted)
        if snapshot is None:
            lack = "rows: nothing was written to it" if wanted is None else f"snapshot {wanted}"
            raise InputError(f"the Iceberg table {name} has no {lack}")
        self.origin = Origin(
            stamp=f"{table.metadata.table_uuid}-{snapshot.snapshot_id}-{table.schema().schema_id}",
            modified=datetime.fromtimestamp(snapshot.timestamp_ms / 1000, UTC),
        )
        with self._reaching():
            schema = self._scan().collect_schema()
            # A moved table, or deletes that cannot be applied, show now and not within a query.
            table.scan(snapshot_id=wanted).plan_files()
        self.headers, self.dtypes = schema.names(), schema.dtypes()

    def __getstate__(self) -> dict[str, Any]:
        """The table holds the catalog's credentials."""
        return {name: value for name, value in self.__dict__.items() if name != "_table"}

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        return by_position(self._scan(), columns)

    def _scan(self) -> pl.LazyFrame:
        # Polars would otherwise warn that it lacks a planner of its own.
        os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
        return pl.scan_iceberg(
            self._table, snapshot_id=self._spec.version, storage_options=self._options()
        )

    def _options(self) -> dict[str, str] | None:
        return self._cloud.storage_options() if self._cloud else None

    @cached_property
    def _table(self) -> Any:
        catalogs, tables = (
            driver(f"pyiceberg.{module}", "iceberg", f"the Iceberg table {self.name}")
            for module in ("catalog", "table")
        )
        with self._reaching():
            properties = {}
            if self._cloud is not None:
                properties = self._cloud.iceberg_properties()
            elif self._spec.catalog is not None:
                catalog = catalogs.load_catalog(self._spec.catalog, init_catalog_tables="false")
                latest = catalog.load_table(self._spec.table)
                self._metadata = self._metadata or latest.metadata_location
                if latest.metadata_location == self._metadata:
                    return latest
                properties = latest.io.properties
            return tables.StaticTable.from_metadata(self._metadata, properties)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except FairpipeError:
            raise
        except Exception as error:  # Each kind of catalog raises its own client's errors.
            cause = f"{type(error).__name__}: " + " ".join(str(error).split())[:400]
            cause = re.sub(r"://[^/@\s]*@", "://***@", without_keys(cause))
            kind = TransientError if _PASSING.search(cause) else InputError
            raise kind(f"the Iceberg table {self.name} cannot be read: {cause}") from None
