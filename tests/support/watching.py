"""What happens to files, as Python and the Parquet readers see it."""

import os
import sys
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

_EVENTS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}
_watchers = []


@cache
def _listen():
    """An audit hook cannot be removed, so one serves all tests."""
    busy = set()

    def hook(event, arguments):
        # A watcher must not hear of its own use of files.
        if event not in _EVENTS or (thread := threading.get_ident()) in busy:
            return
        busy.add(thread)
        try:
            for watcher in _watchers if isinstance(arguments[0], str | os.PathLike) else ():
                watcher(event, Path(arguments[0]))
        finally:
            busy.remove(thread)

    sys.addaudithook(hook)


@contextmanager
def file_events(watcher):
    """Calls `watcher(event, path)` just before Python opens, makes, renames or removes a file."""
    _listen()
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def decoding(column, watcher):
    """Calls `watcher(path)` whenever this column of a Parquet file is decoded."""
    return _decoding(lambda path, names, _: column in names and watcher(path))


@contextmanager
def rows_decoded():
    """For each column, how many rows were decoded from each Parquet file, by the file's stem."""
    counts, lock = defaultdict(Counter), threading.Lock()

    def count(path, names, rows):
        with lock:
            for name in names:
                counts[name][path.stem] += rows

    with _decoding(count):
        yield counts


@contextmanager
def _decoding(watcher):
    """Calls `watcher(path, columns, rows)` for each batch that Polars or pyarrow decodes."""

    def tell(paths, names, rows):
        for path in paths if isinstance(paths, list | tuple) else [paths]:
            if isinstance(path, str | os.PathLike):
                watcher(Path(path), names, rows)

    def scan_parquet(source, *arguments, original=pl.scan_parquet, **options):
        def passing(batch):
            tell(source, batch.columns, len(batch))
            return batch

        return original(source, *arguments, **options).map_batches(
            passing, projection_pushdown=True, streamable=True, validate_output_schema=False
        )

    def read_parquet(source, original=pl.read_parquet, **options):
        table = original(source, **options)
        tell(source, table.columns, len(table))
        return table

    class ParquetFile(pq.ParquetFile):
        def __init__(self, source, **options):
            super().__init__(source, **options)
            self.source = source

        def iter_batches(self, *arguments, **options):
            return map(self.told, super().iter_batches(*arguments, **options))

        def read(self, *arguments, **options):
            return self.told(super().read(*arguments, **options))

        def read_row_group(self, *arguments, **options):
            return self.told(super().read_row_group(*arguments, **options))

        def read_row_groups(self, *arguments, **options):
            return self.told(super().read_row_groups(*arguments, **options))

        def told(self, table):
            tell(self.source, table.column_names, len(table))
            return table

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pl, "scan_parquet", scan_parquet)
        patch.setattr(pl, "read_parquet", read_parquet)
        patch.setattr(pq, "ParquetFile", ParquetFile)
        yield
