"""A table or query in a database that can count. Its rows stay there until they are read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa
from sqlglot import exp

from fairpipe.base.errors import InputError, shareable_error
from fairpipe.data.batches import rebatched, spilled
from fairpipe.data.keys import without_trailing_zeros
from fairpipe.data.sources.databases.base import INT128, Database
from fairpipe.data.sources.databases.sql import Sql, form, literal, name, relation
from fairpipe.data.sources.readings import Reading
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.table import SAMPLE_ROWS, Table

_PIECE_ROWS = 1 << 19
_MOST_VALUES = 10_000
_AS_THEY_ARE = (
    *(pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating),
    *(pa.types.is_time, pa.types.is_nested, pa.types.is_binary),
)


@dataclass(frozen=True, eq=False)
class Stored:
    """One column, as SQL compares it and as Polars holds it."""

    sql: Sql
    dtype: pl.DataType
    is_decimal: bool = False
    """Its digits travel as text."""
    may_be_infinite: bool = False
    key: Sql | None = None
    """What groups as it does, only faster."""
    of_key: str = "x"
    """Its value where that is `x`."""

    def sent(self, values: Sql | None = None) -> Sql:
        """The column, or some of its values, in a form that Arrow can hold."""
        values = self.sql if values is None else values
        if not self.may_be_infinite:
            return form("CAST(x AS TEXT)", x=values) if self.is_decimal else values
        ends: list[date] = [date(1, 1, 2), date(9999, 12, 31)]
        if isinstance(self.dtype, pl.Datetime):
            zone = UTC if self.dtype.time_zone else None
            ends = [datetime(end.year, end.month, end.day, tzinfo=zone) for end in ends]
        first, last = map(literal, ends)
        template = "CASE x WHEN '-infinity' THEN a WHEN 'infinity' THEN z ELSE x END"
        return form(template, x=values, a=first, z=last)

    def received(self, values: pl.Series) -> pl.Series:
        if self.is_decimal:
            values = values.to_frame().select(without_trailing_zeros(pl.first())).to_series()
        return values.cast(self.dtype)

    def equals(self, value: Any) -> Sql:
        """`value` is one that was received."""
        if value is None:
            return form("x IS NULL", x=self.sql)
        if self.is_decimal:
            return form("x = y", x=self.sql, y=literal(Decimal(value)))
        return form("x = y", x=self.sent(), y=literal(value))


class DatabaseTable(Table):
    keeps_rows = False
    most_rows: int | None = None
    where: Sql | None = None
    """The rows that anyone will need, if that is known before they are fetched."""

    def __init__(self, place: str, database: Database, spec: SourceSpec, wanted: Wanted) -> None:
        self.name, self.format, self.database, self.remote = place, database.format, database, self
        self.alias = f"t{database.tables}"
        database.tables += 1
        self.relation = relation(spec.table, spec.query, database.dialect, self.alias)
        columns = database.columns(self.relation, place)
        self.headers = [header for header, _ in columns]
        for header, count in Counter(self.headers).items():
            if count > 1 and wanted.takes(header):
                raise InputError(
                    f"column {header!r} is there twice in {place}; select only one, or rename "
                    "the other with AS"
                )
        self.stored = [self._stored(header, field, wanted) for header, field in columns]
        self.dtypes = [each.dtype for each in self.stored]
        self._taken = [i for i, header in enumerate(self.headers) if wanted.takes(header)] or [0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_rows"}

    @property
    def snapshot(self) -> str | None:
        return self.database.snapshot

    @property
    def statements(self) -> list[str]:
        return self.database.statements

    def close(self) -> None:
        self.database.close()

    def select(self, columns: Iterable[Sql]) -> exp.Select:
        return exp.Select(expressions=[*columns]).from_(self.relation.copy(), copy=False)

    def ask(self, query: Sql) -> pl.DataFrame:
        return pl.DataFrame(self.database.ask(query, self.name))

    def sample(self, index: int) -> pl.Series:
        query = self._selecting([index]).limit(SAMPLE_ROWS)
        return self.stored[index].received(self.ask(query).to_series())

    def cells(self, index: int) -> Iterator[pl.Series]:
        rows = self._selecting([index])
        rows = rows.limit(self.most_rows) if self.most_rows else rows
        query = exp.select("*").distinct().from_(rows.subquery("r"))
        for batch in self.database.stream(query, self.name):
            yield self.stored[index].received(pl.DataFrame(batch).to_series())

    def count(self) -> int:
        return int(self.ask(self.select([form("COUNT(*)")])).item())

    def distinct(self, index: int) -> pl.Series:
        query = self._selecting([index]).distinct().limit(_MOST_VALUES)
        return self.stored[index].received(self.ask(query).to_series())

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        if self.keeps_rows:
            names = ", ".join(repr(self.headers[index]) for index in columns)
            raise shareable_error(
                f"`engine: sql` keeps the rows of {self.name} in the database, but every value of "
                f"{names} must be looked at; cast in a `query`, or set `engine: auto`"
            )
        return self._rows.select(map(str, columns))

    @cached_property
    def _rows(self) -> pl.LazyFrame:
        query = self._selecting(self._taken).where(self.where)
        query = query.limit(self.most_rows) if self.most_rows else query
        batches = (
            pl.DataFrame(
                self.stored[index].received(values.alias(str(index)))
                for index, values in zip(self._taken, pl.DataFrame(batch), strict=True)
            )
            for batch in self.database.stream(query, self.name)
        )
        pieces = [spilled([rows]) for rows in rebatched(batches, _PIECE_ROWS)]
        schema = {str(index): self.dtypes[index] for index in self._taken}
        return pl.concat(pieces) if pieces else pl.LazyFrame(schema=schema)

    def _selecting(self, columns: Iterable[int]) -> exp.Select:
        return self.select(exp.alias_(self.stored[i].sent(), f"c{i}") for i in columns)

    def _stored(self, header: str, field: pa.Field, wanted: Wanted) -> Stored:
        kind, column, types = (
            self.database.stored_type(field),
            name(field.name, self.alias),
            pa.types,
        )
        if kind is not None and types.is_decimal(kind):
            column = form(self.database.decimal, x=column)
            if kind.scale == 0 and kind.precision <= 18:
                return Stored(form("CAST(x AS BIGINT)", x=column), pl.Int64())
            if kind.scale == 0 and kind.precision <= 38:
                return Stored(column, pl.Decimal(38, 0), is_decimal=True)
            if kind == INT128:
                return Stored(column, pl.Int128(), is_decimal=True)
            # As floats, long ids would merge.
            spelt = next((n for n in wanted.named if fold(n) == fold(header)), header)
            if wanted.is_code(spelt):
                return Stored(column, pl.String(), is_decimal=True)
            return Stored(form("CAST(x AS DOUBLE)", x=column), pl.Float64())
        if kind is not None and (types.is_date(kind) or types.is_timestamp(kind)):
            dtype: pl.DataType = pl.Date()
            if types.is_timestamp(kind):
                dtype = pl.Datetime("us", kind.tz and "UTC")
                if kind.unit != "us":
                    column = form(f"CAST(x AS TIMESTAMP{'TZ' if kind.tz else 'NTZ'})", x=column)
            return Stored(column, dtype, may_be_infinite=self.database.has_infinite_times)
        is_plain = kind is not None and any(is_so(kind) for is_so in _AS_THEY_ARE)
        # Polars has no type for some that a list or a struct can hold.
        if is_plain and wanted.takes(header):
            return Stored(column, pl.Series(pa.array([], kind)).dtype)
        key, of_key = self.database.text_key(field)
        text = form(self.database.text, x=column)
        return Stored(text, pl.String(), key=form(key, x=column), of_key=of_key)
