"""A local Parquet file's numbers, times and dictionary codes, decoded in the caller's thread.

pyarrow hands over the file's own codes, where Polars takes twice as long to number them anew.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import polars as pl

from fairpipe.base.errors import damaged_file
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


def parquet_batches(
    file: File, table: Table, columns: Asked, offset: int, rows: int
) -> Iterator[pl.DataFrame] | None:
    """None for other types, and for a footer that only Polars may be able to read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    headers = {name: table.headers[index] for name, (index, _) in columns.items()}
    texts = [headers[name] for name, (_, numbering) in columns.items() if numbering]
    try:
        parquet = pq.ParquetFile(file.path, read_dictionary=texts, pre_buffer=False)
        schema = parquet.schema_arrow
        kinds = {name: schema.field(header).type for name, header in headers.items()}
    except (pa.ArrowException, OSError, KeyError):
        return None
    if not all(
        _is_text(kinds[name]) if numbering else _is_alike(kinds[name], table.dtypes[index])
        for name, (index, numbering) in columns.items()
    ):
        return None
    sizes = (parquet.metadata.row_group(k).num_rows for k in range(parquet.num_row_groups))
    starts = [*accumulate(sizes, initial=0)]
    if not {offset, offset + rows} <= {*starts}:
        return None
    inside = range(starts.index(offset), starts.index(offset + rows))
    return _frames(file, parquet, inside, headers, columns, rows)


def _is_text(kind: Any) -> bool:
    import pyarrow as pa

    return pa.types.is_dictionary(kind) and kind.value_type in (pa.string(), pa.large_string())


def _is_alike(kind: Any, dtype: pl.DataType) -> bool:
    """Whether both libraries surely read the same. Nanoseconds may be Spark's, in no zone."""
    import pyarrow as pa

    if pa.types.is_timestamp(kind):
        return kind.unit in ("ms", "us") and dtype == pl.Datetime(kind.unit, kind.tz)
    return dtype == _DTYPES.get(str(kind))


def _frames(
    file: File,
    parquet: Any,
    groups: Sequence[int],
    headers: Mapping[str, str],
    columns: Asked,
    rows: int,
) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    def frame(batches: list[Any]) -> pl.DataFrame:
        stored = pa.Table.from_batches(batches)
        return pl.DataFrame(
            {
                name: (numbering or _series)(stored[headers[name]])
                for name, (_, numbering) in columns.items()
            }
        )

    pending: list[Any] = []
    try:
        for batch in parquet.iter_batches(
            _BATCH_ROWS, groups, [*headers.values()], use_threads=False
        ):
            if pending and sum(map(len, pending)) + len(batch) > _BATCH_ROWS:
                yield frame(pending)
                pending = []
            pending.append(batch)
            rows -= len(batch)
        if rows:
            raise OSError("its pages and its footer disagree on the number of rows")
        if pending:
            yield frame(pending)
    except (pa.ArrowException, OSError, IndexError, UnicodeError) as error:
        file.confirm_unchanged()
        raise damaged_file(file.name, error) from None
    finally:
        parquet.close(force=True)


def _series(chunks: Any) -> pl.Series:
    return pl.Series(pl.from_arrow(chunks, rechunk=False))
