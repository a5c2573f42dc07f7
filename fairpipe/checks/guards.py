"""Reasons to fail an audit whatever its checks say: the rows are not tonight's, or not all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from math import ceil, sqrt
from statistics import median
from typing import Protocol

from fairpipe.base.errors import ConfigError
from fairpipe.base.notices import Notice, People, notice
from fairpipe.base.time import earlier
from fairpipe.base.wording import counted, figure
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.verdict import Verdict
from fairpipe.cubes.specs import CalendarSpec
from fairpipe.data.calendar import Calendar
from fairpipe.data.clock import Clock
from fairpipe.store.cubes import TrippedGuard
from fairpipe.store.manifest import RunSummary

FRESH, VOLUME, JOINED = GUARDS = "fresh data", "usual volume", "joined labels"

LEAST_AGE = timedelta(days=2)
LEAST_AGE_OF_KEPT_ROWS = timedelta(days=7)
DAYS_COMPARED = 60
DEFAULT_VOLUME = 0.5
RUNS_COMPARED = 14
WINDOWS_COMPARED = 4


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

    @property
    def calendar_spec(self) -> CalendarSpec:
        since = date.max
        if self._least_share:
            since = self._day(self.as_of) - timedelta(days=1, weeks=WINDOWS_COMPARED)
        if self._least_share and (window := self._window) is not None:
            days = max(window[0].toordinal() - WINDOWS_COMPARED * window[2].days, 1)
            since = min(since, date.fromordinal(days))
        is_usual_age = self.limits_age and not isinstance(self.settings.max_age, str)
        return CalendarSpec(since, DAYS_COMPARED if is_usual_age else 0)

    def staleness(self, arrivals: Arrivals, kept_days: Sequence[date]) -> Iterator[TrippedGuard]:
        """`kept_days` are the recent days with rows left, if `prepare` may drop some."""
        for newest, allowed, what in self._ages(arrivals, kept_days) if self.limits_age else ():
            if (age := self.as_of - newest) > allowed:
                yield TrippedGuard(
                    FRESH,
                    f"age in days <= {figure(_days(allowed))}",
                    f"the newest {what}, {counted(round(_days(age), 1), 'day')} before the "
                    "as-of time; bring the source up to date, or set `max_age`",
                    _days(age),
                )
                return

    def shortfall(self, arrivals: Arrivals, rows: int, past: Past) -> Iterator[TrippedGuard]:
        """Against the source's own earlier windows, and against earlier runs."""
        if not (share := self._least_share):
            return
        counts, against = self._in_earlier_windows(arrivals), "the source's earlier windows"
        if not (counts and _is_short(*counts, share)) and not self.is_candidate:
            runs, against = self._one_a_day(past), "earlier runs"
            if any(_is_short(rows, run.rows, share) for run in runs):
                runs = [run for run in runs if past.agrees(run, "window", "prepare", "source")]
            counts = (rows, self._usual(runs)) if runs else None
        if counts and _is_short(*counts, share):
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
        if _is_short(rows.get(day, 0), usual, self._least_share):
            yield notice(
                "thin_last_day", day=day, rows=People(rows.get(day, 0)), usual=round(usual)
            )

    def _ages(
        self, arrivals: Arrivals, kept_days: Sequence[date]
    ) -> Iterator[tuple[datetime, timedelta, str]]:
        """When something newest happened, how old it may be, and what it is."""
        settings, source, clock, given = self.settings, arrivals.source, arrivals.clock, None
        if isinstance(settings.max_age, str):
            given = self.as_of - earlier(self.as_of, settings.max_age, settings.zone)
        if clock is not None and (last := arrivals.calendar.newest) is not None:
            allowed = given or _usual_age(sorted(arrivals.calendar.days)[-DAYS_COMPARED:])
            yield clock.moment(last), allowed, f"row of {source} is of {clock.value(last)}"
            if kept_days:
                # These are too few days to tell a regular pause from an outage.
                longest = 1.5 * max(_pauses(kept_days), default=timedelta())
                allowed = given or max(allowed, longest, LEAST_AGE_OF_KEPT_ROWS)
                end = datetime.combine(kept_days[-1], time.max, settings.zone)
                yield end, allowed, f"row of {source} that `prepare` keeps is of {kept_days[-1]}"
        elif arrivals.written:
            newest = max(arrivals.written)
            what = f"file of {source} was written on {newest:%Y-%m-%d %H:%M} UTC"
            yield newest, given or _usual_age(self.due), what
        elif given and not self.is_candidate:
            raise ConfigError(f"`max_age` needs `time`, as {source} has no file to tell its age by")

    @property
    def _least_share(self) -> float:
        if self.settings.min_volume is not None:
            return self.settings.min_volume
        return DEFAULT_VOLUME if self.is_nightly else 0.0

    @property
    def _window(self) -> tuple[date, date, timedelta] | None:
        """Its first day, the day after its last whole one, and the whole weeks that hold it."""
        window = self.settings.interval(self.settings.period(), self.as_of)
        if window.start is None:
            return None
        start, end = self._day(window.start), self._day(window.end)
        return start, end, timedelta(weeks=ceil((end - start).days / 7))

    def _in_earlier_windows(self, arrivals: Arrivals) -> tuple[int, float] | None:
        """The rows of the window's whole days, and the median of as many days, weeks earlier."""
        if self._window is None or not (rows := arrivals.calendar.days):
            return None
        start, end, step = self._window
        totals = [
            sum(
                count
                for day, count in rows.items()
                if start - back * step <= day < end - back * step
            )
            for back in range(WINDOWS_COMPARED + 1)
            if start - back * step >= min(rows) or back == 0
        ]
        return (totals[0], median(totals[1:])) if totals[1:] else None

    def _one_a_day(self, past: Past) -> list[RunSummary]:
        """Retries do not make a shortfall usual."""
        days: dict[date, RunSummary] = {}
        for run in past.runs:
            day = self._day(run.as_of)
            if day not in days or run.rows > days[day].rows:
                days[day] = run
        today = self._day(self.as_of)
        return [run for day, run in days.items() if day != today or len(days) == 1][:RUNS_COMPARED]

    def _usual(self, runs: list[RunSummary]) -> float:
        weekday = self._day(self.as_of).weekday()
        alike = [run for run in runs if self._day(run.as_of).weekday() == weekday]
        return min(median(run.rows for run in some) for some in (runs, alike) if some)

    def _day(self, moment: datetime) -> date:
        return moment.astimezone(self.settings.zone).date()


def verdict_of(guard: TrippedGuard) -> Verdict:
    # Not no_data, which `fail_on` could let pass.
    return Verdict(guard.name, "fail", guard.value, guard.rule, guard.message)


def _usual_age(moments: Sequence[date]) -> timedelta:
    """Weekends and monthly batches are regular pauses; one outage, or one stray date, is not."""
    if len(pauses := _pauses(moments)) < 2:
        return LEAST_AGE
    return max(LEAST_AGE, 1.5 * sorted(pauses)[int(0.9 * (len(pauses) - 1))])


def _pauses(moments: Sequence[date]) -> list[timedelta]:
    return [abs(one - other) for one, other in pairwise(moments)]


def _is_short(rows: float, usual: float, share: float) -> bool:
    """Chance alone halves a handful of rows."""
    return rows < share * usual and usual - rows > 3 * sqrt(usual)


def _days(length: timedelta) -> float:
    return length / timedelta(days=1)
