"""Columns from another table, looked up by key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.base.wording import counted, some
from fairpipe.data.categories import Categories
from fairpipe.data.key_index import KeyIndex
from fairpipe.data.keys import as_key
from fairpipe.data.sources import Source
from fairpipe.data.sources.columns import common_type, is_text
from fairpipe.data.world import HIDDEN, named, with_series

KeyRange = tuple[Any, Any]
"""The least and the greatest value of the first key among some rows."""

_GLANCE = 1 << 12
_MOST_ENTRIES = 1 << 15
_ROUNDED = HIDDEN + "rounded"
LONG_FLOAT = r"^-?([0-9]{16,}\.0|[0-9](\.[0-9]+[eE]\+?|[eE]\+)[0-9]+)$"


def matched_column(position: int) -> str:
    """Whether a row is in this table of `join`; null if it is too young, or lacks its key."""
    return f"{HIDDEN}matched_{position}"


@dataclass(eq=False)
class Lookup:
    """A table with one row a key. It is read once, and reduced to a code for each key."""

    table: Source
    keys: Mapping[str, str]
    """Each key's name in the rows, and in the table."""
    columns: tuple[str, ...]
    """What the table brings."""
    schema: Mapping[str, pl.DataType]
    """Of the rows that it is joined to."""
    matched: str

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def keys_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        _refuse_rounded(rows.select(_rounded(self.keys, self.schema)), "the audit's rows")
        return rows.select(
            _comparable(own, self.schema[own], self.table.schema[other]).alias(name)
            for name, (own, other) in zip(self._key_names, self.keys.items(), strict=True)
        )

    def looked_up(
        self, keys: pl.DataFrame, is_mature: pl.Series | bool, as_codes: frozenset[str]
    ) -> pl.DataFrame:
        """The table's columns and `matched` for each key; all null unless it is mature."""
        if is_mature is False or keys.is_empty():
            schema = {name: self.table.schema[name] for name in self.columns}
            schema |= {n: each.dtype for n, each in self._categories.items() if n in as_codes}
            return _blank(schema | {self.matched: pl.Boolean()}, keys.height)
        index, entries = self.indexed
        codes, is_asked = index.codes(keys), is_mature
        if any(column.has_nulls() for column in keys):
            is_asked = keys.select(pl.all_horizontal(pl.all().is_not_null())).to_series() & is_asked
        if isinstance(is_asked, pl.Series):
            codes[~is_asked.to_numpy()] = entries.height - 1
        places = pl.Series(codes, dtype=pl.UInt32)

        def as_stored(rows: pl.DataFrame) -> pl.DataFrame:
            texts = self._categories.keys() - as_codes
            return with_series(rows, *(rows[n].cast(self.table.schema[n]) for n in texts))

        is_short = entries.height < len(codes)
        return as_stored(entries)[places] if is_short else as_stored(entries[places])

    @cached_property
    def indexed(self) -> tuple[KeyIndex, pl.DataFrame]:
        """Each key's code, and the codes' entries. The last two are: no match, and not asked."""
        keys = self.frame.select(self._key_names)
        if keys.n_unique() < keys.height:
            twice = keys.filter(keys.is_duplicated()).unique(maintain_order=True)
            raise self.repeating(twice.height, twice.head(5).rows())
        entries, codes = _distinct(self.frame.drop(self._key_names))
        rest = with_series(_blank(entries.schema, 2), pl.Series(self.matched, [False, None]))
        narrow = codes.astype(np.min_scalar_type(entries.height + 1))
        return KeyIndex(keys, narrow, entries.height), pl.concat([entries, rest], rechunk=True)

    @cached_property
    def frame(self) -> pl.DataFrame:
        keys = [
            _comparable(other, self.table.schema[other], self.schema[own]).alias(name)
            for name, (own, other) in zip(self._key_names, self.keys.items(), strict=True)
        ]
        brought = [
            named(name).cast(pl.String).cast(self._categories[name].dtype)
            if name in self._categories
            else named(name)
            for name in self.columns
        ]
        rounded = _rounded(self.keys.values(), self.table.schema)
        rows = self.table.scan().select(*keys, *brought, rounded).collect()
        _refuse_rounded(rows, self.table.description)
        rows = rows.drop(_ROUNDED).drop_nulls(self._key_names)
        return rows.with_columns(pl.lit(True).alias(self.matched))

    @property
    def height(self) -> int:
        return self.frame.height if self.table.remote is None else self.table.remote.count()

    def repeating(self, count: int, first: Iterable[tuple[Any, ...]]) -> InputError:
        shown = "; ".join(", ".join(map(str, key)) for key in first)
        gist = (
            f"{self.table.description} cannot be joined on {some([*self.keys.values()])}: "
            f"it repeats {counted(count, 'key')}"
        )
        remedy = "so rows would count twice; keep one row for each key"
        return InputError(f"{gist} (first: {shown}), {remedy}", shared=gist)

    def digest(self, within: KeyRange) -> str:
        """Changes with any row of the table that rows with these keys could match."""
        part = self._slice(within)
        total = self._running_hash[part.stop] - self._running_hash[part.start]
        return f"{part.stop - part.start} {total} {self.table.schema}"

    @property
    def _key_names(self) -> list[str]:
        return [f"{HIDDEN}key_{position}" for position in range(len(self.keys))]

    @cached_property
    def _categories(self) -> dict[str, Categories]:
        return {name: Categories() for name in self.columns if is_text(self.table.schema[name])}

    @cached_property
    def _sorted(self) -> pl.DataFrame:
        return self.frame.sort(self._key_names[0])

    @cached_property
    def _running_hash(self) -> pl.Series:
        # The codes of categories differ from one process to the next.
        as_text = self._sorted.with_columns(pl.col(pl.Categorical).cast(pl.String))
        return pl.Series([0], dtype=pl.Int128).append(as_text.hash_rows().cast(pl.Int128)).cum_sum()

    def _slice(self, within: KeyRange) -> slice:
        least, greatest = within
        if least is None:
            return slice(0, 0)
        keys = self._sorted.to_series()
        ends = pl.Series([least, greatest], dtype=keys.dtype)
        return slice(keys.search_sorted(ends, "left")[0], keys.search_sorted(ends, "right")[1])


def _blank(schema: Mapping[str, pl.DataType], rows: int) -> pl.DataFrame:
    """`DataFrame.clear` would take some names for patterns."""
    return pl.DataFrame(
        [pl.Series(dtype=dtype).clear(rows).alias(name) for name, dtype in schema.items()]
    )


def _distinct(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """The distinct rows, where they are few, and each row's place among them."""
    is_plain = not any(dtype.is_nested() or dtype == pl.Object for dtype in rows.dtypes)
    if is_plain and rows.head(_GLANCE).n_unique() < _GLANCE // 2:
        distinct = rows.unique(maintain_order=True)
        if distinct.height < _MOST_ENTRIES:
            numbered = distinct.with_row_index(HIDDEN)
            on = [*map(named, rows.columns)]
            places = rows.join(numbered, on, "left", nulls_equal=True, maintain_order="left")
            return distinct, places[HIDDEN].to_numpy()
    return rows, np.arange(rows.height)


def _rounded(keys: Iterable[str], schema: Mapping[str, pl.DataType]) -> pl.Expr:
    """The name of a key that is a float, or written as one, too large to tell ids apart."""
    found = []
    for name in keys:
        values, dtype = named(name), schema[name]
        if is_text(dtype):
            text = values.cast(pl.String)
            values = pl.when(text.str.contains(LONG_FLOAT)).then(text)
        elif not dtype.is_float():
            continue
        size = values.cast(pl.Float64).fill_nan(None).abs()
        found.append(pl.when(size >= 2 ** (24 if dtype == pl.Float32 else 53)).then(pl.lit(name)))
    return pl.coalesce(*found, pl.lit(None, pl.String)).alias(_ROUNDED)


def _refuse_rounded(rows: pl.DataFrame, place: str) -> None:
    if len(names := rows[_ROUNDED].drop_nulls()):
        raise InputError(
            f"the key {names[0]!r} in {place} has been through floating point, which rounds ids "
            "this long, so rows would match other people's; export it again as integers or text"
        )


def _comparable(name: str, dtype: pl.DataType, other: pl.DataType) -> pl.Expr:
    """A key in a type that both sides share: 7, 7.0 and "007" are one, if a side holds numbers."""
    values = named(name)
    if dtype.is_integer() and other.is_integer():
        return values.cast(common_type([dtype, other]) or dtype)
    if dtype == other and (dtype.is_temporal() or dtype == pl.Binary):
        return values
    if dtype == pl.Datetime and other == pl.Datetime and (common := common_type([dtype, other])):
        return values.cast(common)
    text = as_key(values, dtype)
    if is_text(dtype) and other.is_numeric():
        whole = text.str.strip_chars().str.replace(r"\.0+$", "").cast(pl.Int128, strict=False)
        return pl.coalesce(whole.cast(pl.String), text)
    return pl.when(text != "").then(text)
