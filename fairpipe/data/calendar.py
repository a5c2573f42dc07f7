"""When some rows were decided, as of one time. Calendars add."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

from fairpipe.data.clock import Clock


@dataclass(frozen=True)
class Calendar:
    """Times are ticks of a `Clock`."""

    first: int | None = None
    last: int | None = None
    undated: int = 0
    """The rows whose time is missing."""
    days: Mapping[date, int] = field(default_factory=dict)
    """The rows of each day, before the as-of time."""
    newest: int | None = None
    """The last time before the as-of time."""
    later: int = 0
    """The rows from the as-of time on."""
    is_exact: bool = True
    """Otherwise only `first` and `last` are sure, and the rows are put down to the first day."""

    @staticmethod
    def of_extent(
        first: int, last: int, rows: int | None, undated: int, clock: Clock, as_of: int
    ) -> "Calendar":
        """As much as the least and the greatest time of the dated `rows` tell."""
        if first >= as_of:
            return Calendar(first, last, undated, later=rows or 0, is_exact=rows is not None)
        day, newest = clock.day(first), last if last < as_of else first
        is_exact = rows is not None and last < as_of and day == clock.day(last)
        days = {clock.day(newest): 0, day: rows or 0}
        return Calendar(first, last, undated, days, newest, is_exact=is_exact)

    @staticmethod
    def total(parts: Iterable["Calendar"]) -> "Calendar":
        calendars, days = list(parts), Counter[date]()
        for each in calendars:
            days.update(each.days)
        return Calendar(
            min((each.first for each in calendars if each.first is not None), default=None),
            max((each.last for each in calendars if each.last is not None), default=None),
            sum(each.undated for each in calendars),
            dict(days),
            max((each.newest for each in calendars if each.newest is not None), default=None),
            sum(each.later for each in calendars),
            all(each.is_exact for each in calendars),
        )

    def as_of(self, tick: int, clock: Clock) -> "Calendar":
        """What an exact calendar that was made at another time still tells."""
        if self.first is None or self.last is None or (self.last < tick and not self.later):
            return self
        rows = sum(self.days.values()) + self.later
        return Calendar.of_extent(self.first, self.last, rows, self.undated, clock, tick)
