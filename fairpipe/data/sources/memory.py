"""Polars, pandas and Arrow tables."""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data.sources.arrow_types import plain
from fairpipe.data.sources.spec import Wanted
from fairpipe.data.sources.table import FrameTable, Table

NAME = "the table"


def open_table(given: Any, wanted: Wanted) -> Table:
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return FrameTable(NAME, "table", given.lazy())
    convert: Callable[[Any], pl.Series]
    if hasattr(given, "iloc") and hasattr(given, "columns"):
        columns = list(_pandas_columns(given))
        convert = _from_pandas
    elif hasattr(given, "__arrow_c_stream__") or isinstance(given, dict):
        columns = _arrow_columns(given)
        convert = _from_arrow
    else:
        raise InputError(
            f"`data` must be a Polars, pandas, Arrow or Spark table, not {type(given).__name__}"
        )
    # Converting a column costs time and can fail, so those that are not needed stay behind.
    frame = pl.DataFrame(
        convert(values).alias(str(index))
        if wanted.takes(name)
        else pl.repeat(None, len(values), eager=True).alias(str(index))
        for index, (name, values) in enumerate(columns)
    )
    table = FrameTable(NAME, "table", frame.lazy())
    table.headers = [name for name, _ in columns]
    return table


def _arrow_columns(given: Any) -> list[tuple[str, Any]]:
    import pyarrow as pa

    try:
        table = pa.table(given)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"`data` cannot be read as a table: {error}") from None
    return list(zip(table.column_names, table.columns, strict=True))


def _pandas_columns(frame: Any) -> Iterator[tuple[str, Any]]:
    for position, name in enumerate(frame.columns):
        yield str(name), frame.iloc[:, position]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            yield str(name), frame.index.get_level_values(level).to_series()


def _from_arrow(values: Any) -> pl.Series:
    return pl.Series(plain(values))


def _from_pandas(values: Any) -> pl.Series:
    import pyarrow as pa

    try:
        array = pa.array(values, from_pandas=True)
        # pandas' intervals, as `cut` makes them, and its periods are extension types.
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return _from_arrow(array)
    except (pa.ArrowException, OverflowError):
        pass
    pairs = zip(values, values.isna(), strict=True)
    return pl.Series([None if absent else str(value) for value, absent in pairs], dtype=pl.String)
