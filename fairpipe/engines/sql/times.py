"""Windows and days in SQL. No zone is named, so the session's own makes no difference."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl
from sqlglot import exp

from fairpipe.data.calendar import Calendar
from fairpipe.data.clock import Clock
from fairpipe.data.reader import Reader
from fairpipe.data.sources.databases.sql import Sql, aliased, form, ladder, literal
from fairpipe.data.sources.databases.table import DatabaseTable, Stored
from fairpipe.data.timeline import Spans
from fairpipe.engines.sql.columns import StoredColumn, table_of
from fairpipe.engines.sql.terms import UncountableError, numbered

FIRST, LAST, COUNT = "earliest", "latest", "n"
_YEAR, _MIDNIGHT = timedelta(days=366), datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Times:
    table: DatabaseTable
    stored: Stored
    clock: Clock
    as_of: int

    @staticmethod
    def of(reader: Reader) -> "Times | None":
        clock, as_of = reader.clock, reader.timeline.as_of
        if clock is None or as_of is None:
            return None
        column = StoredColumn.of(reader.source, clock.column)
        if column.term.sql is not column.stored.sql:
            raise UncountableError(f"column {clock.column!r} is not stored as the time it means")
        return Times(table_of(reader.source), column.stored, clock, as_of)

    def before(self, tick: int) -> Sql:
        return form("x < y", x=self.stored.sql, y=literal(self.clock.value(tick)))

    def within(self, start: int | None, end: int) -> Sql:
        if start is None:
            return self.before(end)
        first = literal(self.clock.value(start))
        return form("x >= y AND z", x=self.stored.sql, y=first, z=self.before(end))

    def span(self, spans: Spans, among: range) -> Sql:
        """Only of rows that lie among these spans, or have no time."""
        rungs = [(self.before(spans.cuts[span]), literal(span)) for span in among[:-1]]
        return ladder([*rungs, (form("x IS NOT NULL", x=self.stored.sql), literal(among[-1]))])

    def day(self, start: int | None) -> list[Sql]:
        """Keys that part the rows at each midnight since `start`, on each clock of that time."""
        if self.clock.dtype == pl.Date:
            return [self.stored.sql]
        if not self.clock.has_zone:
            return [form("CAST(x AS DATE)", x=self.stored.sql)]
        end = self.clock.moment(self.as_of)
        first = end - 40 * _YEAR if start is None else self.clock.moment(start)
        weeks = (first + timedelta(weeks=week) for week in range((end - first).days // 7 + 1))
        template, offsets = self.table.database.day, {*map(self._ahead, (*weeks, end))}
        midnights = {n: literal(_MIDNIGHT - timedelta(microseconds=n)) for n in sorted(offsets)}
        return [
            form(template, x=self.stored.sql, ahead=n, midnight=at) for n, at in midnights.items()
        ]

    def ends(self, times: Sql) -> dict[str, Sql]:
        extremes = {FIRST: "MIN(x)", LAST: "MAX(x)"}
        return {end: self.stored.sent(form(each, x=times)) for end, each in extremes.items()}

    def ticks(self, counted: pl.DataFrame, end: str) -> pl.Series:
        return self.clock.ticks(self.stored.received(counted[end]))

    def days(self, ticks: pl.Series) -> pl.Series:
        ends = ticks.min(), ticks.max()
        if isinstance(ends[0], int) and isinstance(ends[1], int):
            return self.clock.days(ticks, ends[0], ends[1])
        return ticks.cast(pl.Date)

    def calendar_query(self, without: tuple[int, int] | None = None) -> Sql:
        """Of all rows, or of those outside a stretch that another query counts by day."""
        lately = self.clock.tick(self.clock.moment(self.as_of) - 5 * _YEAR)
        keys = {
            f"k{n}": key
            for n, key in enumerate([numbered(self.before(self.as_of)), *self.day(lately)])
        }
        rows = self.table.select(aliased(keys | {"moment": self.stored.sql}))
        if without is not None:
            start, end = (literal(self.clock.value(tick)) for tick in without)
            outside = form("x < a OR x >= z OR x IS NULL", x=self.stored.sql, a=start, z=end)
            rows = rows.where(outside)
        query = exp.select(*aliased(self.ends(exp.column("moment")) | {COUNT: form("COUNT(*)")}))
        return query.from_(self.table.database.to_group(rows).subquery("r")).group_by(*keys)

    def calendar(self, counted: pl.DataFrame) -> Calendar:
        """From rows counted by day, and by whether they lie before the as-of time."""
        rows = pl.DataFrame({end: self.ticks(counted, end) for end in (FIRST, LAST)})
        rows = rows.with_columns(counted[COUNT]).drop_nulls()
        past = rows.filter(pl.col(FIRST) < self.as_of)
        by_day = past.with_columns(day=self.days(past[FIRST])).group_by("day").agg(pl.sum(COUNT))
        days = dict(by_day.sort("day").rows())
        first, last, dated = rows.select(pl.min(FIRST), pl.max(LAST), pl.sum(COUNT)).row(0)
        newest, later = past.select(pl.max(LAST)).item(), dated - sum(days.values())
        return Calendar(first, last, int(counted[COUNT].sum()) - dated, days, newest, later)

    def _ahead(self, moment: datetime) -> int:
        offset = moment.astimezone(self.clock.zone).utcoffset() or timedelta()
        return offset // timedelta(microseconds=1)
