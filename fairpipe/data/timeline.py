"""Where a source's rows lie in time, from its footers and from what has been read of it."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

from fairpipe.base.time import Interval
from fairpipe.data.calendar import Calendar
from fairpipe.data.clock import Clock
from fairpipe.data.sources import Source


@dataclass(frozen=True)
class Segment:
    """Consecutive rows of one part."""

    part: int
    offset: int = 0
    rows: int | None = None
    """None for all of a part whose size is not known."""
    calendar: Calendar | None = None
    """None where nothing is known of their times."""


@dataclass(frozen=True)
class Spans:
    """Time, cut at every boundary of every window. Span k follows k cuts."""

    cuts: tuple[int, ...] = ()

    def between(self, start: int | None, end: int | None) -> range:
        """Both must be among the cuts."""
        first = 0 if start is None else self.of(start)
        return range(first, len(self.cuts) + 1 if end is None else self.of(end))

    def of(self, tick: int) -> int:
        return bisect_right(self.cuts, tick)

    def touched(self, calendar: Calendar | None) -> range:
        """Those that rows of this calendar may lie in."""
        if calendar is None:
            return self.between(None, None)
        if calendar.first is None or calendar.last is None:
            return range(0)
        return range(self.of(calendar.first), self.of(calendar.last) + 1)


class Timeline:
    """Without a clock it knows only how the parts divide into row groups."""

    def __init__(self, source: Source, clock: Clock | None, as_of: datetime) -> None:
        self.source, self.clock = source, clock
        self.as_of = None if clock is None else clock.tick(as_of)
        self.known: dict[int, Calendar] = {}
        """The calendar of each part that has been read, in this run or an earlier one."""

    def ticks(self, interval: Interval) -> tuple[int | None, int | None]:
        if (clock := self.clock) is None:
            return None, None
        return None if interval.start is None else clock.tick(interval.start), clock.tick(
            interval.end
        )

    def segments(self, part: int) -> Sequence[Segment]:
        """One for each row group, where the part has them."""
        found = self._footers[part]
        if len(found) == 1 and part in self.known:
            return [replace(found[0], calendar=self.known[part])]
        return found

    def calendar_of(self, part: int) -> Calendar | None:
        return self.known[part] if part in self.known else self._by_footers[part]

    @property
    def calendar(self) -> Calendar:
        return Calendar.total(filter(None, map(self.calendar_of, range(len(self.source.parts)))))

    def learn(self, part: int, measured: Sequence[Segment]) -> None:
        """Take in the calendars of segments whose times were decoded."""
        known = self.known.get(part)
        if known is not None and known.is_exact:
            return
        rest = (
            each
            for each in self._footers[part]
            if not any(
                done.offset <= each.offset < done.offset + (done.rows or 1) for done in measured
            )
        )
        self.known[part] = Calendar.total(filter(None, (s.calendar for s in (*measured, *rest))))

    def first_of_last_days(self, count: int) -> date:
        """A day from which on at least so many days have rows, or else the beginning of time."""
        days = sorted(self.calendar.days)
        return days[-count] if len(days) >= count else date.min

    @cached_property
    def _footers(self) -> list[list[Segment]]:
        return [[*self._from_footer(index)] for index in range(len(self.source.parts))]

    @cached_property
    def _by_footers(self) -> list[Calendar | None]:
        parts = ([each.calendar for each in segments] for segments in self._footers)
        return [Calendar.total(filter(None, each)) if all(each) else None for each in parts]

    def _from_footer(self, index: int) -> Iterable[Segment]:
        clock, offset = self.clock, 0
        for group in self.source.parts[index].row_groups(clock.column if clock else None):
            calendar = None
            if clock is not None and self.as_of is not None and group.nulls is not None:
                calendar = Calendar(undated=group.nulls)
                if group.least is not None and group.greatest is not None:
                    dated = None if group.rows is None else group.rows - group.nulls
                    ends = group.least, group.greatest
                    calendar = Calendar.of_extent(*ends, dated, group.nulls, clock, self.as_of)
            yield Segment(index, offset, group.rows, calendar)
            offset += group.rows or 0
