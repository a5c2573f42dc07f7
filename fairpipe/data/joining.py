"""Columns from another table, looked up by key."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from fairpipe.data.keys import as_key
from fairpipe.data.sources import Source
from fairpipe.data.sources.columns import common_type, is_text
from fairpipe.data.world import HIDDEN, named
from fairpipe.errors import InputError
from fairpipe.wording import counted, some

KeyRange = tuple[Any, Any]
"""The least and the greatest value of the first key among some rows."""


def matched_column(position: int) -> str:
    """Whether a row is in this table of `join`; null if it is too young, or lacks its key."""
    return f"{HIDDEN}matched_{position}"


@dataclass(eq=False)
class Lookup:
    """A table with one row a key. It is read once, and kept in memory."""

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

    @property
    def row_keys(self) -> list[pl.Expr]:
        return [
            _comparable(own, self.schema[own], self.table.schema[other]).alias(name)
            for name, (own, other) in zip(self._key_names, self.keys.items(), strict=True)
        ]

    @cached_property
    def frame(self) -> pl.DataFrame:
        frame = self._query(self.table.scan()).collect()
        keys = frame.select(self._key_names)
        if keys.n_unique() < keys.height:
            twice = keys.filter(keys.is_duplicated()).unique(maintain_order=True)
            shown = [", ".join(map(str, key)) for key in twice.head(5).rows()]
            raise InputError(
                f"{self.table.description} cannot be joined on {some([*self.keys.values()])}: "
                f"it repeats {counted(twice.height, 'key')} (first: {'; '.join(shown)}), "
                "so rows would count twice; keep one row for each key"
            )
        return frame

    def joined(
        self, rows: pl.LazyFrame, *, where: pl.Expr | bool = True, within: KeyRange | None = None
    ) -> pl.LazyFrame:
        """The rows in their order. The new columns are null unless `where` holds."""
        if where is False:
            table = self._query(pl.LazyFrame(schema=self.table.schema))
        else:
            table = (self.frame if within is None else self._sorted[self._slice(within)]).lazy()
        keys = self.row_keys if where is True else [pl.when(where).then(k) for k in self.row_keys]
        kept = [name for name in rows.collect_schema() if name not in self.columns]
        has_key = pl.all_horizontal(pl.col(self._key_names).is_not_null())
        return (
            rows.select(*map(named, kept), *keys)
            .join(table, on=self._key_names, how="left", maintain_order="left")
            .with_columns(pl.when(has_key).then(pl.col(self.matched).is_not_null()))
            .drop(self._key_names)
        )

    def digest(self, within: KeyRange | None) -> str:
        """Changes with any row of the table that rows with these keys could match."""
        part = slice(0, self.frame.height) if within is None else self._slice(within)
        total = self._running_hash[part.stop] - self._running_hash[part.start]
        return f"{part.stop - part.start} {total} {self.frame.schema}"

    @property
    def _key_names(self) -> list[str]:
        return [f"{HIDDEN}key_{position}" for position in range(len(self.keys))]

    def _query(self, table: pl.LazyFrame) -> pl.LazyFrame:
        keys = [
            _comparable(other, self.table.schema[other], self.schema[own]).alias(name)
            for name, (own, other) in zip(self._key_names, self.keys.items(), strict=True)
        ]
        brought = table.select(*keys, *map(named, self.columns)).drop_nulls(self._key_names)
        return brought.with_columns(pl.lit(True).alias(self.matched))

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
