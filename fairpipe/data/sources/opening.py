"""From a config's `source` to its tables."""

import re
import zipfile
from pathlib import Path, PurePath
from typing import Any

from fairpipe.base.errors import InputError, damaged_file, shareable_error
from fairpipe.base.notices import notice
from fairpipe.data.sources.buckets import list_bucket
from fairpipe.data.sources.clouds import cloud_at
from fairpipe.data.sources.columnar import open_arrow, open_parquet
from fairpipe.data.sources.copies import find_copies
from fairpipe.data.sources.damaged import stand_in
from fairpipe.data.sources.databases.opening import Databases, file_kind
from fairpipe.data.sources.delta import DeltaTable
from fairpipe.data.sources.files import File, Listing, list_local
from fairpipe.data.sources.iceberg import IcebergTable
from fairpipe.data.sources.lakes import ICEBERG_METADATA
from fairpipe.data.sources.memory import NAME, open_table
from fairpipe.data.sources.partitions import with_partitions
from fairpipe.data.sources.source import Source
from fairpipe.data.sources.spec import Format, SourceSpec, Wanted
from fairpipe.data.sources.table import Table
from fairpipe.data.sources.text.delimited import DelimitedTable
from fairpipe.data.sources.text.json_lines import JsonTable
from fairpipe.data.sources.text.stream import TextFile
from fairpipe.data.sources.typer import blaming
from fairpipe.data.sources.workbook import SheetTable

_ARROW_STREAM = b"\xff\xff\xff\xff"
_FIRST_BYTES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    _ARROW_STREAM: "arrow",
    b"\xd0\xcf\x11\xe0": "excel",
}
# Only so that a damaged file of these kinds is called damaged, and not read as text.
_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}


def open_source(
    spec: SourceSpec, wanted: Wanted, folder: Path, databases: Databases | None = None
) -> Source:
    """Look at the start of each file. Relative paths start from `folder`."""
    if spec.catalog is not None:
        name = f"{spec.catalog}.{spec.table}"
        return Source(name, [IcebergTable(name, spec)], spec, wanted)
    if spec.path is None:
        database = (databases or Databases()).table(spec, wanted, folder)
        return Source(database.name, [database], spec, wanted)
    scheme = _scheme(spec.path)
    if scheme in ("postgres", "postgresql", "sc"):
        raise _not_a_file(spec.path)
    cloud = cloud_at(scheme, spec) if scheme else None
    listing = list_bucket(spec.path, cloud) if cloud else list_local(spec.path, folder)
    name = listing.description
    if listing.is_delta or ICEBERG_METADATA.fullmatch(name):
        uri = name if cloud else str(Path(name).resolve())
        with blaming(name):
            table = (
                DeltaTable(name, uri, spec.version, cloud)
                if listing.is_delta
                else IcebergTable(uri, spec, cloud)
            )
            return Source(name, [table], spec, wanted)
    if spec.version is not None or spec.format == "delta":
        raise InputError(f"{name} is not a Delta table: it has no _delta_log folder")
    try:
        return _open_files(listing, spec, wanted)
    except InputError:
        # A file that is still being written looks damaged.
        for file, _ in listing.files:
            file.confirm_unchanged()
        raise


def source_from_table(
    table: Any, wanted: Wanted, spec: SourceSpec | None = None, databases: Databases | None = None
) -> Source:
    """A Polars, pandas, Arrow or Spark table; `spec` may give options such as `missing`."""
    with blaming(NAME):
        if hasattr(type(table), "sparkSession"):
            opened = (databases or Databases()).spark_frame(table, spec, wanted)
        else:
            opened = open_table(table, wanted)
    return Source(opened.name, [opened], spec or SourceSpec(path=NAME), wanted)


def _scheme(address: str) -> str | None:
    found = re.match(r"([A-Za-z][\w+]+)://", address)
    return found[1].lower() if found else None


def _open_files(listing: Listing, spec: SourceSpec, wanted: Wanted) -> Source:
    tables, damaged, sound = [], [], None
    backups, notices = find_copies([file.name for file, _ in listing.files])
    for file, below in (each for each in listing.files if each[0].name not in backups):
        try:
            with blaming(file.name):
                table = _open_file(file, spec, wanted)
        except InputError as error:
            damaged.append((file, below, error))
            continue
        if table is None:
            notices.append(notice("empty_file", file=file.name))
        else:
            tables.append(with_partitions(sound := table, below, wanted))
    for file, below, cause in damaged:
        if sound is None:
            raise cause
        tables.append(stand_in(file, below, cause, sound, wanted))
        notices.append(notice("damaged_outside", file=file.name, cause=cause))
    if not tables:
        raise shareable_error(f"{listing.description} has no rows: it is empty")
    return Source(listing.description, tables, spec, wanted, notices=notices)


def _open_file(file: File, spec: SourceSpec, wanted: Wanted) -> Table | None:
    with file.open() as stream:
        start = stream.read(16)
    if not start:
        raise shareable_error(
            f"{file.name} is empty, without even a header, as a failed export leaves a file; "
            "write it again, or delete it if no rows belong in it"
        )
    if file_kind(start):
        raise _not_a_file(file.name)
    shown = next((kind for first, kind in _FIRST_BYTES.items() if start.startswith(first)), None)
    if start.startswith(b"PK\x03\x04") and _is_workbook(file):
        shown = "excel"
    kind = shown or spec.format or _SUFFIXES.get(PurePath(file.name).suffix.lower())
    if kind == "parquet":
        return open_parquet(file, wanted)
    if kind == "arrow":
        return open_arrow(file, wanted, is_stream=start.startswith(_ARROW_STREAM))
    if kind == "excel":
        return SheetTable(file, spec, wanted)
    text = TextFile(file, spec.encoding)
    if text.is_empty:
        return None
    if kind == "jsonl" or (kind is None and JsonTable.recognises(text.start)):
        table: Table = JsonTable(text)
        # A file that holds only [] has no columns, and counts as empty.
        table = table if table.headers else table.examined()
        return table if table.headers else None
    return DelimitedTable(text, spec, wanted)


def _not_a_file(name: str) -> InputError:
    return InputError(
        f"{name} is a database; in `source`, give it as `database`, with `table` or `query` "
        "(for `init`, with --table)"
    )


def _is_workbook(file: File) -> bool:
    try:
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            return not {"[Content_Types].xml", "content.xml"}.isdisjoint(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise damaged_file(file.name, error, "cut short") from None
