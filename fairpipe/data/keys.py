"""Values as keys: the one text by which a group or a class is known."""

from fractions import Fraction

import polars as pl

from fairpipe.base.errors import InputError

Scalar = str | bool | int | float | Fraction

PADDING = " \t\r\n\xa0\ufeff\0"
_NO_NAMES = ("", "\\N", "NULL", "#N/A")
_LARGEST_WHOLE_FLOAT = 2**53
_GLANCE = 1 << 10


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
        return without_trailing_zeros(values.cast(pl.String))
    if dtype.is_float():
        is_whole = (values == values.floor()) & (values.abs() <= _LARGEST_WHOLE_FLOAT)
        whole = values.cast(pl.Int64, strict=False).cast(pl.String)
        return pl.when(is_whole).then(whole).otherwise(values.fill_nan(None).cast(pl.String))
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    return values.cast(pl.String)


def without_trailing_zeros(decimals: pl.Expr) -> pl.Expr:
    return decimals.str.replace(r"(\.[0-9]*[1-9])0+$|\.0+$", "${1}")


def as_names(text: pl.Series) -> pl.Series:
    """Text trimmed and in NFC, and null where it is empty or a database's word for that.

    Only the few values that may change are normalised, which is slow.
    """
    is_repetitive = text.head(_GLANCE).n_unique() < _GLANCE // 2
    old = (text.unique() if is_repetitive else text).cast(pl.String)
    is_plain = old.str.strip_chars(PADDING).str.len_chars() == old.str.len_bytes()
    old = old.filter(~is_plain | old.is_in(_NO_NAMES)).unique()
    new = old.str.strip_chars(PADDING).str.normalize("NFC")
    new = new.set(new.is_in(_NO_NAMES), None)
    if new.equals(old):
        return text
    return text.cast(pl.String).replace(old, new).cast(text.dtype)
