"""A file that cannot be opened, but whose folder says when its rows were decided."""

from collections.abc import Mapping
from pathlib import PurePath

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data.sources.files import File
from fairpipe.data.sources.partitions import with_partitions
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spec import Wanted, fold
from fairpipe.data.sources.table import Table


def stand_in(file: File, below: PurePath, error: InputError, like: Table, wanted: Wanted) -> Table:
    """A table with the columns of a sound one, which raises `error` when a window reaches it."""
    table = with_partitions(_Damaged(file, error, like), below, wanted)
    from_folders = table.headers[len(like.headers) :]
    if like.format != "parquet" or {*map(fold, wanted.times)}.isdisjoint(map(fold, from_folders)):
        raise error
    return table


class _Damaged(Table):
    def __init__(self, file: File, error: InputError, like: Table) -> None:
        self.name, self.origin = file.name, file
        self._message, self._shared = str(error), error.shared
        self.format, self.headers, self.dtypes = like.format, like.headers, like.dtypes

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        raise InputError(self._message, shared=self._shared)
