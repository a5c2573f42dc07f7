"""A table's calendar, without counting the days of years that no guard looks at."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time

import polars as pl
from sqlglot import exp

from fairpipe.cubes.specs import CalendarSpec
from fairpipe.data.calendar import Calendar
from fairpipe.data.sources.databases.sql import Sql, aliased, form
from fairpipe.engines.sql.terms import numbered
from fairpipe.engines.sql.times import COUNT, FIRST, LAST, YEAR, Times

_GLANCE = 1_000

Stretch = tuple[int | None, int | None]
"""From one tick and before another."""
_ALL: Stretch = None, None


@dataclass(frozen=True)
class SqlCalendar:
    times: Times
    wanted: CalendarSpec

    def statements(self, without: Stretch | None) -> list[Sql]:
        """For the rows outside a stretch that another query counts by day."""
        if (since := self._since(without)) is None:
            return self._by_day(without, None)
        return [*self._by_day(without, since), self._first_query()]

    def counted(self, without: Stretch | None = None, *known: pl.DataFrame) -> Calendar:
        """`known` are the days of that stretch. Of older days it may hold only the first."""

        def counted_since(tick: int | None) -> Calendar:
            others = map(self.times.table.ask, self._by_day(without, tick))
            return _calendar(self.times, pl.concat([*known, *others]))

        if (since := self._since(without)) is not None:
            lately = counted_since(since)
            has_enough = len(lately.days) >= max(self.wanted.last_days, 1)
            if has_enough and (first := self._first()) is not None:
                days = {self.times.clock.day(first): 0, **lately.days}
                return replace(lately, first=first, days=days)
        return counted_since(None)

    def _since(self, without: Stretch | None) -> int | None:
        """From when the days are wanted, if a glance finds older rows. Without such rows, to ask
        for the first time would only be one more pass."""
        clock, wanted = self.times.clock, self.wanted
        # Enough where rows come only on working days.
        working = clock.day(self.times.as_of).toordinal() - wanted.last_days * 8 // 5
        if (day := min(working, wanted.since.toordinal()) - 1) < YEAR.days or without == _ALL:
            return None
        since = clock.tick(datetime.combine(date.fromordinal(day), time(), clock.zone))
        first = self._first(among=_GLANCE)
        return since if first is not None and first < since else None

    def _first(self, among: int | None = None) -> int | None:
        found = self.times.table.ask(self._first_query(among))
        first: int | None = self.times.ticks(found, FIRST).item()
        return first

    def _first_query(self, among: int | None = None) -> Sql:
        rows = self.times.table.select(aliased({"moment": self.times.stored.sql}))
        query = exp.select(exp.alias_(self.times.ends(exp.column("moment"))[FIRST], FIRST))
        return query.from_((rows.limit(among) if among else rows).subquery("r"))

    def _by_day(self, without: Stretch | None, since: int | None) -> list[Sql]:
        if without == _ALL:
            return []
        times, (start, end) = self.times, without or (None, since)
        lately = times.clock.tick(times.clock.moment(times.as_of) - 5 * YEAR)
        keys = numbered(times.before(times.as_of)), *times.day(lately if since is None else since)
        named = {f"k{n}": key for n, key in enumerate(keys)}
        rows = times.table.select(aliased(named | {"moment": times.stored.sql}))
        if end is not None:
            earlier = None if start is None else times.within(since, start)
            undated = form("x IS NULL", x=times.stored.sql)
            rows = rows.where(exp.or_(earlier, times.not_before(end), undated))
        query = exp.select(*aliased(times.ends(exp.column("moment")) | {COUNT: form("COUNT(*)")}))
        return [query.from_(times.table.database.to_group(rows).subquery("r")).group_by(*named)]


def _calendar(times: Times, counted: pl.DataFrame) -> Calendar:
    """From rows counted by day, and by whether they lie before the as-of time."""
    rows = pl.DataFrame({end: times.ticks(counted, end) for end in (FIRST, LAST)})
    rows = rows.with_columns(counted[COUNT]).drop_nulls()
    past = rows.filter(pl.col(FIRST) < times.as_of)
    by_day = past.with_columns(day=times.days(past[FIRST])).group_by("day").agg(pl.sum(COUNT))
    days = dict(by_day.sort("day").rows())
    first, last, dated = rows.select(pl.min(FIRST), pl.max(LAST), pl.sum(COUNT)).row(0)
    newest, later = past.select(pl.max(LAST)).item(), dated - sum(days.values())
    return Calendar(first, last, int(counted[COUNT].sum()) - dated, days, newest, later)
