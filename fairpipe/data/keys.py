"""Values as keys: the one text by which a group or a class is known."""

from fractions import Fraction

import polars as pl

from fairpipe.base.errors import InputError

Scalar = str | bool | int | float | Fraction

_LARGEST_WHOLE_FLOAT = 2**53


def key_of(value: Scalar) -> str:
    """The key of a value from a config or a formula: `true`, `5` for 5.0, text as it is."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return value
    if value == int(value) and (not isinstance(value, float) or abs(value) <= _LARGEST_WHOLE_FLOAT):
        return str(int(value))
    return str(pl.select(pl.lit(float(value)).cast(pl.String)).item())


def as_key(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The keys of a column, null where it is missing."""
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        name = values.meta.output_name()
        raise InputError(f"column {name!r} holds {dtype} values, which cannot name a group")
    if dtype.is_decimal():
        return as_key(values.cast(pl.Float64), pl.Float64())
    if dtype.is_float():
        is_whole = (values == values.floor()) & (values.abs() <= _LARGEST_WHOLE_FLOAT)
        whole = values.cast(pl.Int64, strict=False).cast(pl.String)
        return pl.when(is_whole).then(whole).otherwise(values.fill_nan(None).cast(pl.String))
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    return values.cast(pl.String)
