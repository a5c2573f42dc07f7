"""Windows and days in SQL. No zone is named, so the session's own makes no difference."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from fairpipe.data.clock import Clock
from fairpipe.data.reader import Reader
from fairpipe.data.sources.databases.sql import Sql, form, ladder, literal
from fairpipe.data.sources.databases.table import DatabaseTable, Stored
from fairpipe.data.timeline import Spans
from fairpipe.engines.sql.columns import StoredColumn, table_of
from fairpipe.engines.sql.terms import UncountableError

FIRST, LAST, COUNT = "earliest", "latest", "n"
YEAR, _MIDNIGHT = timedelta(days=366), datetime(2000, 1, 1, tzinfo=UTC)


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

    def not_before(self, tick: int) -> Sql:
        return form("x >= y", x=self.stored.sql, y=literal(self.clock.value(tick)))

    def within(self, start: int | None, end: int) -> Sql:
        if start is None:
            return self.before(end)
        return form("x AND y", x=self.not_before(start), y=self.before(end))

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
        first = end - 40 * YEAR if start is None else self.clock.moment(start)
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

    def _ahead(self, moment: datetime) -> int:
        offset = moment.astimezone(self.clock.zone).utcoffset() or timedelta()
        return offset // timedelta(microseconds=1)
