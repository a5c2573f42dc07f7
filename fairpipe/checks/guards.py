"""Reasons to fail an audit whatever its checks say: the rows are not tonight's, or not all."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from math import ceil, sqrt
from statistics import median
from typing import Protocol

from fairpipe.base.errors import ConfigError
from fairpipe.base.notices import Notice, People, notice
from fairpipe.base.time import earlier
from fairpipe.base.wording import counted, figure, some
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.verdict import Verdict
from fairpipe.cubes.specs import CalendarSpec
from fairpipe.data.calendar import Calendar
from fairpipe.data.clock import Clock
from fairpipe.statel.scope import Period
from fairpipe.store.cubes import TrippedGuard
from fairpipe.store.manifest import RunSummary

GUARDS = "fresh data", "usual volume", "joined labels", "usable baseline"
FRESH, VOLUME, JOINED, USABLE_BASELINE = GUARDS

LEAST_AGE = timedelta(days=2)
DAYS_COMPARED = 60
DEFAULT_VOLUME = 0.5
RUNS_COMPARED = 14
WINDOWS_COMPARED = 4
FEWEST_THIN_DAYS = 3


class Past(Protocol):
    @property
    def runs(self) -> Sequence[RunSummary]:
        """Newest first."""

    def agrees(self, run: RunSummary, *keys: str) -> bool: ...


@dataclass(frozen=True)
class Arrivals:
    """When a source's rows were decided or, without a clock, when its files were written."""

    source: str
    clock: Clock | None
    calendar: Calendar
    written: Sequence[datetime]


@dataclass(frozen=True)
class Guards:
    settings: CheckSettings
    as_of: datetime
    is_nightly: bool
    limits_age: bool
    is_candidate: bool
    due: Sequence[datetime]
    """The last times of the schedule, if there is one."""
    periods: Collection[Period]
    """The checks' own."""

    @property
    def calendar_spec(self) -> CalendarSpec:
        since, windows = date.max, map(self.whole_days, {*self.periods, self.settings.period()})
        if self.least_share:
            since = self._day(self.as_of) - timedelta(days=1, weeks=WINDOWS_COMPARED)
        for start, _, step in filter(None, windows):
            # Whatever the `min_volume`, it is compared with the window and the weeks before it.
            back = max(WINDOWS_COMPARED * (step.days if self.least_share else 7), step.days + 7)
            since = min(since, date.fromordinal(max(start.toordinal() - back, 1)))
        is_usual_age = self.limits_age and not isinstance(self.settings.max_age, str)
        return CalendarSpec(since, DAYS_COMPARED if is_usual_age else 0)

    def staleness(self, arrivals: Arrivals) -> Iterator[TrippedGuard]:
        for newest, allowed, what in self._ages(arrivals) if self.limits_age else ():
            if (age := self.as_of - newest) > allowed:
                yield TrippedGuard(
                    FRESH,
                    f"age in days <= {figure(in_days(allowed))}",
                    f"the newest {what}, {counted(round(in_days(age), 1), 'day')} before the "
                    "as-of time; bring the source up to date, or set `max_age`",
                    in_days(age),
                )
                return

    def shortfall(self, arrivals: Arrivals, rows: int, past: Past) -> Iterator[TrippedGuard]:
        """Against the source's own earlier windows, and against earlier runs."""
        if not (share := self.least_share):
            return
        counts = self.in_earlier_windows(arrivals, self.settings.period())
        against = "the source's earlier windows"
        if not (counts and is_short(*counts, share)) and (thin := self._on_thin_days(arrivals)):
            counts, against = thin, "on most days of the window, such days"
        if not (counts and is_short(*counts, share)) and not self.is_candidate:
            runs, against = self.one_a_day(past), "earlier runs"
            if any(is_short(rows, run.rows, share) for run in runs):
                runs = [run for run in runs if past.agrees(run, "window", "prepare", "source")]
            counts = (rows, self.usual(runs, lambda run: run.rows)) if runs else None
        if counts and is_short(*counts, share):
            yield TrippedGuard(
                VOLUME,
                f"rows / usual rows >= {figure(share)}",
                f"there are {counted(counts[0], 'row')}, where {against} have about "
                f"{counts[1]:,.0f}; see whether input is lacking, or lower `min_volume`",
                counts[0] / counts[1],
            )

    def thin_last_day(self, arrivals: Arrivals) -> Iterator[Notice]:
        """A file that was cut short hardly shows in a long window. A holiday looks the same."""
        rows, day = arrivals.calendar.days, self._day(self.as_of) - timedelta(days=1)
        usual = median(rows.get(day - timedelta(weeks=k + 1), 0) for k in range(WINDOWS_COMPARED))
        if is_short(rows.get(day, 0), usual, self.least_share):
            yield notice(
                "thin_last_day", day=day, rows=People(rows.get(day, 0)), usual=round(usual)
            )

    def absent_days(self, arrivals: Arrivals) -> Iterator[Notice]:
        """Inside the windows, on weekdays that mostly have rows. A holiday looks the same."""
        rows, absent = arrivals.calendar.days, set[date]()
        for start, end, _ in filter(None, map(self.whole_days, self.periods)) if rows else ():
            first = max(start, min(rows))
            for day in (first + timedelta(days=k) for k in range((end - first).days)):
                alike = (day + timedelta(weeks=k) for k in range(-WINDOWS_COMPARED, 2) if k)
                counts = [rows.get(each, 0) for each in alike if min(rows) <= each <= max(rows)]
                if day not in rows and is_short(0, median(counts or rows.values()), 1):
                    absent.add(day)
        if absent:
            yield notice("absent_days", days=some([str(day) for day in sorted(absent)], most=31))

    @property
    def given_age(self) -> timedelta | None:
        if not isinstance(self.settings.max_age, str):
            return None
        return self.as_of - earlier(self.as_of, self.settings.max_age, self.settings.zone)

    def _ages(self, arrivals: Arrivals) -> Iterator[tuple[datetime, timedelta, str]]:
        """When something newest happened, how old it may be, and what it is."""
        source, clock, given = arrivals.source, arrivals.clock, self.given_age
        if clock is not None and (last := arrivals.calendar.newest) is not None:
            allowed = given or usual_age(sorted(arrivals.calendar.days)[-DAYS_COMPARED:])
            yield clock.moment(last), allowed, f"row of {source} is of {clock.day(last)}"
        elif arrivals.written:
            newest = max(arrivals.written)
            what = f"file of {source} was written on {newest:%Y-%m-%d %H:%M} UTC"
            yield newest, given or usual_age(self.due), what
        elif given and not self.is_candidate:
            raise ConfigError(f"`max_age` needs `time`, as {source} has no file to tell its age by")

    @property
    def least_share(self) -> float:
        if self.settings.min_volume is not None:
            return self.settings.min_volume
        return DEFAULT_VOLUME if self.is_nightly else 0.0

    def whole_days(self, period: Period) -> tuple[date, date, timedelta] | None:
        """Its first day, the day after its last whole one, and the whole weeks that hold it."""
        window = self.settings.interval(period, self.as_of)
        if window.start is None:
            return None
        start, end = self._day(window.start), self._day(window.end)
        return start, end, timedelta(weeks=ceil((end - start).days / 7))

    def in_earlier_windows(self, arrivals: Arrivals, period: Period) -> tuple[int, float] | None:
        """The rows of the window's whole days, and the median of as many days, weeks earlier."""
        if (window := self.whole_days(period)) is None or not (rows := arrivals.calendar.days):
            return None
        start, end, step = window
        totals = [
            sum(
                count
                for day, count in rows.items()
                if start - back * step <= day < end - back * step
            )
            for back in range(WINDOWS_COMPARED + 1)
            if start - back * step >= min(rows) or back == 0
        ]
        # An outage, or the time since one stray date, says nothing of what is usual.
        usual = [total for total in totals[1:] if total]
        return (totals[0], median(usual)) if usual else None

    def _on_thin_days(self, arrivals: Arrivals) -> tuple[int, float] | None:
        """Their rows and their usual rows, if most days are thin. A doubled file can hide that."""
        rows, window = arrivals.calendar.days, self.whole_days(self.settings.period())
        if window is None:
            return None
        start, end, step = window
        days = []
        for day in (start + timedelta(days=k) for k in range((end - start).days)):
            earlier_days = (day - step - timedelta(weeks=k) for k in range(WINDOWS_COMPARED))
            if usual := median(rows.get(each, 0) for each in earlier_days):
                days.append((rows.get(day, 0), usual))
        thin = [each for each in days if is_short(*each, self.least_share)]
        if len(thin) < FEWEST_THIN_DAYS or 2 * len(thin) <= len(days):
            return None
        return sum(count for count, _ in thin), sum(usual for _, usual in thin)

    def one_a_day(self, past: Past) -> list[RunSummary]:
        """Retries do not make a shortfall usual."""
        days: dict[date, RunSummary] = {}
        for run in past.runs:
            day = self._day(run.as_of)
            if day not in days or run.rows > days[day].rows:
                days[day] = run
        today = self._day(self.as_of)
        return [run for day, run in days.items() if day != today or len(days) == 1][:RUNS_COMPARED]

    def usual(self, runs: Sequence[RunSummary], size: Callable[[RunSummary], float]) -> float:
        weekday = self._day(self.as_of).weekday()
        alike = [run for run in runs if self._day(run.as_of).weekday() == weekday]
        return min(median(map(size, chosen)) for chosen in (runs, alike) if chosen)

    def _day(self, moment: datetime) -> date:
        return moment.astimezone(self.settings.zone).date()


def verdict_of(guard: TrippedGuard) -> Verdict:
    # Not no_data, which `fail_on` could let pass.
    return Verdict(guard.name, "fail", guard.value, guard.rule, guard.message)


def usual_age(moments: Sequence[date]) -> timedelta:
    """Weekends and monthly batches are regular pauses; one outage, or one stray date, is not."""
    if len(pauses := pauses_between(moments)) < 2:
        return LEAST_AGE
    return max(LEAST_AGE, 1.5 * sorted(pauses)[int(0.9 * (len(pauses) - 1))])


def pauses_between(moments: Sequence[date]) -> list[timedelta]:
    return [abs(one - other) for one, other in pairwise(moments)]


def is_short(rows: float, usual: float, share: float) -> bool:
    """Chance alone halves a handful of rows."""
    return rows < share * usual and usual - rows > 3 * sqrt(usual)


def in_days(length: timedelta) -> float:
    return length / timedelta(days=1)
