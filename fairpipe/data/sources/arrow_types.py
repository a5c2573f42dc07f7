"""Types of Arrow and pandas that Polars lacks, as types that it has."""

import json
import re
from functools import partial
from typing import Any

import polars as pl

from fairpipe.data.world import named

_ODD_OFFSET = re.compile(r"tz=[+-]\d\d:?(?!00)\d\d")


def has_odd_offset(kind: Any) -> bool:
    """A zone such as +05:30 makes Polars panic, even in a column that is not read."""
    return _ODD_OFFSET.search(str(kind)) is not None


def is_too_wide(kind: Any) -> bool:
    return "decimal256" in str(kind)


def plain(values: Any) -> Any:
    """An Arrow array that Polars can take."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = values.type
    if not (has_odd_offset(kind) or is_too_wide(kind)):
        return values
    if pa.types.is_timestamp(kind):
        return values.cast(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_decimal(kind):
        zeros = r"(\.\d*[1-9])0+$|\.0+$|^(0)E.*"
        return pc.replace_substring_regex(values.cast(pa.string()), zeros, r"\1\2")
    if pa.types.is_struct(kind):
        whole = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return pa.StructArray.from_arrays([*map(plain, whole.flatten())], [f.name for f in kind])
    return pa.nulls(len(values))


def plain_table(table: Any) -> Any:
    for index, (name, values) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if (converted := plain(values)) is not values:
            table = table.set_column(index, name, converted)
    return table


def without_extensions(frame: pl.LazyFrame) -> pl.LazyFrame:
    """pandas' periods and intervals as the text that it shows; others as what they store."""
    for name, dtype in frame.collect_schema().items():
        if isinstance(dtype, pl.Extension):
            values = named(name).ext.storage()
            if dtype.ext_name() in ("pandas.period", "pandas.interval"):
                show = partial(_as_shown, **json.loads(dtype.ext_metadata() or ""))
                values = values.map_batches(show, pl.String, is_elementwise=True)
            frame = frame.with_columns(values)
    return frame


def _as_shown(stored: pl.Series, freq: str = "", closed: str = "", **_: object) -> pl.Series:
    import pandas as pd

    distinct = stored.drop_nulls().unique()
    shown = [
        str(pd.Period(ordinal=value, freq=freq) if freq else pd.Interval(*value.values(), closed))
        for value in distinct
    ]
    return stored.replace_strict(distinct, shown, default=None, return_dtype=pl.String)
