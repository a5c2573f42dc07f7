"""Reasons to fail an audit whatever its checks say: the rows are not tonight's, or not all."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from math import ceil, sqrt
from statistics import median
from typing import TYPE_CHECKING

import polars as pl

from fairpipe.audit.config.model import Config
from fairpipe.audit.nightly.coherence import FRESH, VOLUME
from fairpipe.audit.nightly.past import Past
from fairpipe.audit.reading.aggregation import Objection
from fairpipe.audit.reading.feed import Feed
from fairpipe.data.periods import earlier
from fairpipe.errors import ConfigError
from fairpipe.wording import counted, figure

if TYPE_CHECKING:
    from fairpipe.audit.archive import RunSummary

LEAST_AGE = timedelta(days=2)
LEAST_AGE_OF_KEPT_ROWS = timedelta(days=7)
DAYS_COMPARED = 60
DEFAULT_VOLUME = 0.5
RUNS_COMPARED = 14
WINDOWS_COMPARED = 4


def is_nightly(config: Config) -> bool:
    """Whether the config speaks of the present, and not of some finished set of rows."""
    periods = [config.period(), *(config.period(check.window) for check in config.checks)]
    has_monitor = any(check.keyword == "monitor" for check in config.checks)
    return config.schedule is not None or has_monitor or any(each.length for each in periods)


def limits_age(config: Config) -> bool:
    return is_nightly(config) if config.max_age is None else config.max_age is not False


def staleness(feed: Feed, kept_days: Sequence[date]) -> Iterator[Objection]:
    """`kept_days` are the recent days with rows left, if `prepare` may drop some."""
    plan, config = feed.plan, feed.plan.config
    if not limits_age(config):
        return
    for newest, allowed, what in _ages(feed, kept_days):
        if (age := plan.as_of - newest) > allowed:
            yield Objection(
                FRESH,
                f"age in days <= {figure(_days(allowed))}",
                f"the newest {what}, {counted(round(_days(age), 1), 'day')} before the "
                "as-of time; bring the source up to date, or set `max_age`",
                _days(age),
            )
            return


def _ages(feed: Feed, kept_days: Sequence[date]) -> Iterator[tuple[datetime, timedelta, str]]:
    """When something newest happened, how old it may be, and what it is."""
    config, as_of, source = feed.plan.config, feed.plan.as_of, feed.source.description
    given = None
    if isinstance(config.max_age, str):
        given = as_of - earlier(as_of, config.max_age, config.zone)
    if feed.clock is not None:
        days = feed.calendar.filter(pl.col("first") < feed.clock.stored(as_of))["day"]
        allowed = given or _usual_age(_pauses(days.unique().sort().tail(DAYS_COMPARED).to_list()))
        last = feed.newest(recent=as_of - allowed)
        yield feed.clock.moment(last), allowed, f"row of {source} is of {last}"
        if kept_days:
            # These are too few days to tell a regular pause from an outage.
            longest = 1.5 * max(_pauses(kept_days), default=timedelta())
            allowed = given or max(allowed, longest, LEAST_AGE_OF_KEPT_ROWS)
            end = datetime.combine(kept_days[-1], time.max, config.zone)
            yield end, allowed, f"row of {source} that `prepare` keeps is of {kept_days[-1]}"
    elif times := [part.modified for part in feed.source.parts if part.modified is not None]:
        allowed = given or _usual_age(_scheduled_pauses(config, as_of))
        yield (
            max(times),
            allowed,
            f"file of {source} was written on {max(times):%Y-%m-%d %H:%M} UTC",
        )
    elif given and not feed.plan.is_candidate:
        raise ConfigError(f"`max_age` needs `time`, as {source} has no file to tell its age by")


def _usual_age(pauses: Sequence[timedelta]) -> timedelta:
    """Weekends and monthly batches are regular pauses; one outage, or one stray date, is not."""
    if len(pauses) < 2:
        return LEAST_AGE
    return max(LEAST_AGE, 1.5 * sorted(pauses)[int(0.9 * (len(pauses) - 1))])


def _pauses(moments: Sequence[date]) -> list[timedelta]:
    return [abs(one - other) for one, other in pairwise(moments)]


def shortfall(feed: Feed, rows: int, past: Past) -> Iterator[Objection]:
    """Against the source's own earlier windows, and against earlier runs."""
    config = feed.plan.config
    share = _least_share(config)
    if not share:
        return
    counts = _in_earlier_windows(feed)
    against = "the source's earlier windows"
    if not (counts and _is_short(*counts, share)) and not feed.plan.is_candidate:
        runs, against = _one_a_day(past, feed.plan.as_of, config), "earlier runs"
        if any(_is_short(rows, run.rows, share) for run in runs):
            runs = [run for run in runs if past.agrees(run, "window", "prepare", "source")]
        counts = (rows, _usual(runs, feed.plan.as_of, config)) if runs else None
    if counts and _is_short(*counts, share):
        yield Objection(
            VOLUME,
            f"rows / usual rows >= {figure(share)}",
            f"there are {counted(counts[0], 'row')}, where {against} have about "
            f"{counts[1]:,.0f}; see whether input is lacking, or lower `min_volume`",
            counts[0] / counts[1],
        )


def thin_last_day(feed: Feed) -> Iterator[str]:
    """A file that was cut short hardly shows in a long window. A holiday looks the same."""
    config = feed.plan.config
    if feed.clock is None or not (share := _least_share(config)):
        return
    rows, today = _by_day(feed), feed.plan.as_of.astimezone(config.zone).date()
    day = today - timedelta(days=1)
    usual = median(rows.get(day - timedelta(weeks=k + 1), 0) for k in range(WINDOWS_COMPARED))
    if _is_short(rows.get(day, 0), usual, share):
        yield f"{day} has {counted(rows.get(day, 0), 'row')}; a {day:%A} has about {usual:,.0f}"


def _least_share(config: Config) -> float:
    if config.min_volume is not None:
        return config.min_volume
    return DEFAULT_VOLUME if is_nightly(config) else 0.0


def _is_short(rows: float, usual: float, share: float) -> bool:
    """Chance alone halves a handful of rows."""
    return rows < share * usual and usual - rows > 3 * sqrt(usual)


def _in_earlier_windows(feed: Feed) -> tuple[int, float] | None:
    """The rows of the window's whole days, and the median of as many days, weeks earlier."""
    config = feed.plan.config
    span = config.span(config.period(), feed.plan.as_of)
    if feed.clock is None or span.start is None:
        return None
    rows = _by_day(feed)
    start, end = (moment.astimezone(config.zone).date() for moment in (span.start, span.end))
    step = timedelta(weeks=ceil((end - start).days / 7))
    totals = [
        sum(count for day, count in rows.items() if start - back * step <= day < end - back * step)
        for back in range(WINDOWS_COMPARED + 1)
        if start - back * step >= min(rows) or back == 0
    ]
    return (totals[0], median(totals[1:])) if totals[1:] else None


def _by_day(feed: Feed) -> dict[date, int]:
    return dict(feed.calendar.drop_nulls().group_by("day").agg(pl.col("rows").sum()).rows())


def _one_a_day(past: Past, as_of: datetime, config: Config) -> list["RunSummary"]:
    """Retries do not make a shortfall usual."""
    days: dict[date, RunSummary] = {}
    for run in past.runs:
        day = run.as_of.astimezone(config.zone).date()
        if day not in days or run.rows > days[day].rows:
            days[day] = run
    today = as_of.astimezone(config.zone).date()
    return [run for day, run in days.items() if day != today or len(days) == 1][:RUNS_COMPARED]


def _usual(runs: list["RunSummary"], as_of: datetime, config: Config) -> float:
    weekday = as_of.astimezone(config.zone).weekday()
    alike = [run for run in runs if run.as_of.astimezone(config.zone).weekday() == weekday]
    return min(median(run.rows for run in some) for some in (runs, alike) if some)


def _scheduled_pauses(config: Config, as_of: datetime) -> list[timedelta]:
    if config.schedule is None:
        return []
    return _pauses(config.schedule.last_due(20, as_of))


def _days(length: timedelta) -> float:
    return length / timedelta(days=1)
