"""A local Parquet file's numbers, times and dictionary codes, decoded in the caller's thread.

pyarrow hands over the file's own codes, where Polars takes twice as long to number them anew.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from fairpipe.base.errors import damaged_file
from fairpipe.data.packing import Codes, distinct_rows
from fairpipe.data.sources.files import File
from fairpipe.data.sources.table import Asked, Table
from fairpipe.data.world import TIMES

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
    return _frames(file, parquet, inside, headers, asked)


@lru_cache(maxsize=4)
def _footer(table: Table) -> tuple[Any, list[int]]:
    """With each row group's first row. A long file has a long one, and is read in many chunks."""
    import pyarrow.parquet as pq

    assert isinstance(table.origin, File)
    footer = pq.read_metadata(table.origin.path)
    sizes = (footer.row_group(k).num_rows for k in range(footer.num_row_groups))
    return footer, [*accumulate(sizes, initial=0)]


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
    file: File, parquet: Any, groups: Sequence[int], headers: Mapping[str, str], asked: Asked
) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    def frame() -> pl.DataFrame:
        stored = pa.Table.from_batches(pending)
        columns = {
            name: (numbering or _series)(stored[headers[name]])
            for name, (_, numbering) in asked.columns.items()
        }
        return pl.DataFrame(columns | ({TIMES: np.concatenate(times)} if times else {}))

    pending, times = list[Any](), list[Any]()
    rows, is_distinct = asked.rows, asked.is_distinct
    try:
        for batch in parquet.iter_batches(
            _BATCH_ROWS, groups, [*headers.values()], use_threads=False
        ):
            rows -= len(batch)
            found = _distinct(batch) if is_distinct else None
            is_distinct, is_full = bool(found), sum(map(len, pending)) + len(batch) > _BATCH_ROWS
            if pending and (not found if times else is_full):
                yield frame()
                pending, times = [], []
            pending.append(found[0] if found else batch)
            times += found[1:] if found else ()
        if rows:
            raise OSError("its pages and its footer disagree on the number of rows")
        if pending:
            yield frame()
    except (pa.ArrowException, OSError, IndexError, UnicodeError) as error:
        file.confirm_unchanged()
        raise damaged_file(file.name, error) from None
    finally:
        parquet.close(force=True)


def _distinct(batch: Any) -> tuple[Any, Any] | None:
    """Its distinct rows and how often each occurs, from the file's own codes, if they are few."""
    columns = [getattr(column, "indices", column) for column in batch.columns]
    if not all(str(column.type).startswith(("int", "uint", "bool")) for column in columns):
        return None
    # Each call on Polars would hand the interpreter to another thread, and wait to get it back.
    coded = [
        Codes.of(_series(c)) if c.null_count or c.type == "bool" else Codes([np.from_dlpack(c)])
        for c in columns
    ]
    found = distinct_rows([*filter(None, coded)], len(batch)) if all(coded) else None
    return found and (batch.take(found[0]), found[1])


def _series(chunks: Any) -> pl.Series:
    return pl.Series(pl.from_arrow(chunks, rechunk=False))
