"""From a config's `source` to its tables."""

from pathlib import Path, PurePath
from typing import Any

from fairpipe.data.sources.columnar import open_arrow, open_parquet, with_partitions
from fairpipe.data.sources.files import File, list_local
from fairpipe.data.sources.memory import NAME, open_table
from fairpipe.data.sources.source import Source
from fairpipe.data.sources.spec import SourceSpec, Wanted
from fairpipe.data.sources.table import Table
from fairpipe.data.sources.text.delimited import DelimitedTable
from fairpipe.data.sources.text.json_lines import JsonTable
from fairpipe.data.sources.text.stream import TextFile
from fairpipe.data.sources.typer import blaming
from fairpipe.errors import InputError


def open_source(spec: SourceSpec, wanted: Wanted, folder: Path) -> Source:
    """Look at the start of each file. Relative paths start from `folder`."""
    assert spec.path is not None
    listing = list_local(spec.path, folder)
    tables, notes = [], []
    for file, below in listing.files:
        with blaming(file.name):
            table = _open_file(file, spec, wanted)
        if table is None:
            notes.append(f"{file.name} is empty")
        else:
            tables.append(with_partitions(table, below))
    if not tables:
        raise InputError(f"{listing.description} has no rows: it is empty")
    return Source(listing.description, tables, spec, wanted, notes=notes)


def source_from_table(table: Any, wanted: Wanted, spec: SourceSpec | None = None) -> Source:
    """A Polars, pandas or Arrow table; `spec` may give options such as `missing`."""
    with blaming(NAME):
        opened = open_table(table, wanted)
    return Source(NAME, [opened], spec or SourceSpec(path=NAME), wanted)


def _open_file(file: File, spec: SourceSpec, wanted: Wanted) -> Table | None:
    with file.open() as stream:
        start = stream.read(8)
    suffix = PurePath(file.name).suffix.lower()
    if spec.format == "parquet" or start.startswith(b"PAR1") or suffix in (".parquet", ".pq"):
        return open_parquet(file)
    is_stream = start.startswith(b"\xff\xff\xff\xff")
    is_arrow = is_stream or start.startswith(b"ARROW1") or suffix in (".arrow", ".feather", ".ipc")
    if spec.format == "arrow" or is_arrow:
        return open_arrow(file, is_stream=is_stream)
    text = TextFile(file, spec.encoding)
    if not text.start.strip():
        return None
    if spec.format == "jsonl" or (spec.format is None and JsonTable.recognises(text.start)):
        return JsonTable(text)
    return DelimitedTable(text, spec, wanted)
