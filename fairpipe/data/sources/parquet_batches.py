"""A local Parquet file's numbers, times and dictionary codes, decoded in the caller's thread.

pyarrow hands over the file's own codes, where Polars takes twice as long to number them anew.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import accumulate
from typing import Any

import polars as pl

from fairpipe.base.errors import damaged_file
from fairpipe.data.sources.distinct_rows import DistinctRows
from fairpipe.data.sources.files import File
from fairpipe.data.sources.table import Asked, Table

_BATCH_ROWS = 1 << 19
_WHOLE = pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64
_DTYPES = {
    **{dtype.__name__.lower(): dtype for dtype in _WHOLE},
    "float": pl.Float32,
    "double": pl.Float64,
    "bool": pl.Boolean,
    "date32[day]": pl.Date,
}


def parquet_batches(file: File, table: Table, asked: Asked) -> Iterator[pl.DataFrame] | None:
    """None for other types, and for a footer that only Polars may be able to read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns, offset, rows, _ = asked
    headers = {name: table.headers[index] for name, (index, _) in columns.items()}
    texts = [headers[name] for name, (_, numbering) in columns.items() if numbering]
    try:
        footer, starts = _footer(table)
        parquet = pq.ParquetFile(
            file.path, metadata=footer, read_dictionary=texts, pre_buffer=False
        )
        schema = parquet.schema_arrow
        kinds = {name: schema.field(header).type for name, header in headers.items()}
    except (pa.ArrowException, OSError, KeyError):
        return None
    if not all(
        _is_text(kinds[name]) if numbering else _is_alike(kinds[name], table.dtypes[index])
        for name, (index, numbering) in columns.items()
    ):
        return None
    if not {offset, offset + rows} <= {*starts}:
        return None
    inside = range(starts.index(offset), starts.index(offset + rows))
    if _has_deltas(footer, inside, texts):
        return None
    batches = _batches(parquet, inside, [*headers.values()], rows)
    return _reported(file, _frames(batches, table, headers, asked))


@lru_cache(maxsize=4)
def _footer(table: Table) -> tuple[Any, list[int]]:
    """With each row group's first row. A long file has a long one, and is read in many chunks."""
    import pyarrow.parquet as pq

    assert isinstance(table.origin, File)
    footer = pq.read_metadata(table.origin.path)
    sizes = (footer.row_group(k).num_rows for k in range(footer.num_row_groups))
    return footer, [*accumulate(sizes, initial=0)]


def _has_deltas(footer: Any, groups: Sequence[int], texts: Sequence[str]) -> bool:
    """pyarrow makes no dictionary of text in those encodings, which DuckDB and Spark may write."""
    places = [k for k in range(footer.num_columns) if footer.schema.column(k).path in texts]
    chunks = (group.column(k) for group in map(footer.row_group, groups) for k in places)
    return any(name.startswith("DELTA") for chunk in chunks for name in chunk.encodings)


def _is_text(kind: Any) -> bool:
    import pyarrow as pa

    return pa.types.is_dictionary(kind) and kind.value_type in (pa.string(), pa.large_string())


def _is_alike(kind: Any, dtype: pl.DataType) -> bool:
    """Whether both libraries surely read the same. Nanoseconds may be Spark's, in no zone."""
    import pyarrow as pa

    if pa.types.is_timestamp(kind):
        return kind.unit in ("ms", "us") and dtype == pl.Datetime(kind.unit, kind.tz)
    return dtype == _DTYPES.get(str(kind))


def _batches(parquet: Any, groups: Sequence[int], headers: list[str], rows: int) -> Iterator[Any]:
    with closing(parquet):
        for batch in parquet.iter_batches(_BATCH_ROWS, groups, headers, use_threads=False):
            rows -= len(batch)
            yield batch
    if rows:
        raise OSError("its pages and its footer disagree on the number of rows")


def _frames(
    batches: Iterator[Any], table: Table, headers: Mapping[str, str], asked: Asked
) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    def frame() -> pl.DataFrame:
        stored = pa.Table.from_batches(pending)
        return pl.DataFrame(
            {
                name: (numbering or _series)(stored[headers[name]])
                for name, (_, numbering) in asked.columns.items()
            }
        )

    pending, distinct = list[Any](), DistinctRows()
    for batch in batches:
        if (
            asked.is_distinct
            and not pending
            and distinct.add([*map(batch.column, headers.values())])
        ):
            continue
        if pending and sum(map(len, pending)) + len(batch) > _BATCH_ROWS:
            yield frame()
            pending = []
        pending.append(batch)
    if pending:
        yield frame()
    if distinct:
        yield distinct.frame(pl.Schema({n: table.dtypes[i] for n, (i, _) in asked.columns.items()}))


def _reported(file: File, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    try:
        yield from frames
    except (pa.ArrowException, OSError, IndexError, UnicodeError) as error:
        file.confirm_unchanged()
        raise damaged_file(file.name, error) from None


def _series(chunks: Any) -> pl.Series:
    return pl.Series(pl.from_arrow(chunks, rechunk=False))
