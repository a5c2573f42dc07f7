"""Where an audit's column is stored, and what the source's options make of it."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fairpipe.data.sources import Part, Source
from fairpipe.data.sources.databases.table import DatabaseTable, Stored
from fairpipe.engines.sql.terms import Term, UncountableError, kind_of
from fairpipe.engines.sql.translation import Translator


def table_of(source: Source) -> DatabaseTable:
    if not isinstance(source.remote, DatabaseTable):
        raise UncountableError(f"{source.description} is not in the database")
    return source.remote


@dataclass(frozen=True, eq=False)
class StoredColumn:
    name: str
    part: Part
    index: int
    stored: Stored

    @staticmethod
    def of(source: Source, name: str) -> "StoredColumn":
        table, (part,) = table_of(source), source.parts
        index = part.columns[name].index
        if index is None or index >= len(table.stored):
            raise UncountableError(f"column {name!r} lies inside another")
        return StoredColumn(name, part, index, table.stored[index])

    @cached_property
    def term(self) -> Term:
        place, dtype = str(self.index), self.stored.dtype
        plain = Term.of_column(self.name, self.stored.sql, dtype)
        translator = Translator({place: plain}, {self.name: kind_of(dtype)})
        return translator.term(self.part.values(self.name, pl.Schema({place: dtype})))

    @property
    def is_text(self) -> bool:
        """As stored and as read, but for tidying and the values that mean missing."""
        column = self.part.columns[self.name]
        is_stored_so = self.stored.dtype == pl.String and not self.stored.is_decimal
        return is_stored_so and column.dtype == pl.String and column.reading is None

    def typed(self, values: pl.Series) -> pl.Series:
        """From values that were received."""
        rows = values.alias(str(self.index)).to_frame().lazy()
        return self.part.typed(rows, [self.name]).collect(engine="in-memory").to_series()
