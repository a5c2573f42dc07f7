"""A reader's rows in SQL: the source with its joins, and each of the audit's columns."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl
from sqlglot import exp

from fairpipe.data.clock import DAY
from fairpipe.data.reader import Reader
from fairpipe.data.sources.databases.sql import Sql, form
from fairpipe.data.sources.databases.table import Stored
from fairpipe.data.timeline import Spans
from fairpipe.engines.sql.columns import StoredColumn, table_of
from fairpipe.engines.sql.joins import SqlJoin
from fairpipe.engines.sql.terms import Key, Term, kind_of
from fairpipe.engines.sql.times import Times
from fairpipe.engines.sql.translation import Translator

BY_DAY = Key(frozenset([DAY]))


def ticks_of(cuts: Spans, spans: range) -> tuple[int | None, int | None]:
    ends = (None, *cuts.cuts, None)
    return ends[spans.start], ends[spans.stop]


class SqlRows:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.table, self.times = reader, table_of(reader.source), Times.of(reader)
        self.columns = {name: StoredColumn.of(reader.source, name) for name in reader.source.schema}
        self.stored = {name: column.stored for name, column in self.columns.items()}
        self.joins: list[SqlJoin] = []
        terms = {name: column.term for name, column in self.columns.items()}
        for joined, tick in zip(reader.joins, reader.maturities, strict=True):
            lookup, is_mature = joined.lookup, None
            if self.times is not None and tick is not None and joined.join.maturity:
                is_mature = self.times.before(tick)
            self.joins.append(join := SqlJoin(joined, self.table, self.columns, is_mature))
            for name in lookup.columns:
                self.columns[name] = column = StoredColumn.of(lookup.table, name)
                self.stored[name], terms[name] = column.stored, column.term
            self.stored[lookup.matched] = Stored(join.matched, pl.Boolean())
            terms[lookup.matched] = Term.of_column(lookup.matched, join.matched, pl.Boolean())
            if (label := joined.label) is not None:
                operands = lookup.matched, *({label} & {*lookup.columns})
                terms[label] = Term(frozenset(Key(frozenset([name])) for name in operands))
        kinds = {name: kind_of(each.dtype) for name, each in self.stored.items()}
        self.translator = Translator(terms | {DAY: Term(frozenset([BY_DAY]))}, kinds)

    def within(self, cuts: Spans, spans: range) -> Sql | None:
        start, end = ticks_of(cuts, spans)
        return None if self.times is None or end is None else self.times.within(start, end)

    def select(self, columns: Sequence[Sql]) -> exp.Select:
        """With the joins that the columns need."""
        query = self.table.select(columns)
        for join in self.joins_for(columns):
            clause = exp.Join(this=join.table.relation.copy(), on=join.on.copy(), side="LEFT")
            query.append("joins", clause)
        return query

    def joins_for(self, parts: Iterable[Sql]) -> list[SqlJoin]:
        used, joins = {c.table for part in parts for c in part.find_all(exp.Column)}, []
        for join in reversed(self.joins):
            if join.table.alias in used:
                used.update(column.table for column in join.on.find_all(exp.Column))
                joins.append(join)
        return joins[::-1]

    def some(self, ticks: tuple[int | None, int | None], most: int, share: float) -> pl.LazyFrame:
        """The first rows of a window, among a random share of them."""
        (start, end), names = ticks, [*self.stored]
        query = self.select(
            [exp.alias_(self.stored[name].sent(), f"c{n}") for n, name in enumerate(names)]
        )
        if self.times is not None and end is not None:
            query = query.where(self.times.within(start, end))
        query = query.where(form("RAND() < x", x=share) if share < 1 else None)
        found = self.table.ask(query.limit(most))
        values = {n: self.stored[n].received(each) for n, each in zip(names, found, strict=True)}
        if self.times is not None:
            values[DAY] = self.times.days(self.times.clock.ticks(values[self.times.clock.column]))
        return self.typed(values, found.height).lazy()

    def typed(self, values: Mapping[str, pl.Series], height: int) -> pl.DataFrame:
        """As the reader would give them. The columns that nothing here asks for are null."""

        def column(name: str, dtype: pl.DataType) -> pl.Series:
            if stored := self.columns.get(name):
                dtype = stored.part.columns[name].dtype
            if name not in values:
                return pl.Series(dtype=dtype).clear(height).alias(name)
            return (stored.typed(values[name]) if stored else values[name]).alias(name)

        rows = pl.DataFrame([column(*each) for each in self.reader.schema.items()])
        for joined in self.reader.joins:
            rows = joined.labelled(rows)
        return rows
