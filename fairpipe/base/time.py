"""Lengths of time, and the windows that they span."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

_UNITS = {"h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
_HOURS = {"h": 1, "d": 24, "w": 168, "mo": 730.5, "y": 8766}
_MONTHS = {"mo": 1, "y": 12}
_LONGEST = timedelta(days=36_525)


@dataclass(frozen=True)
class Interval:
    """From `start`, up to but not including `end`."""

    start: datetime | None
    end: datetime


def duration(given: object) -> str:
    """The short spelling of a length of time: `30d` for `30 days`."""
    found = re.fullmatch(r"([0-9]{1,9}) ?([a-z]+)", str(given).strip().lower())
    for unit, word in _UNITS.items():
        if found and int(found[1]) and found[2] in (unit, word, f"{word}s"):
            if int(found[1]) * _HOURS[unit] * 3600 > _LONGEST.total_seconds():
                raise ValueError("must be 100 years at most")
            return f"{int(found[1])}{unit}"
    raise ValueError(f"must be a length of time such as 12h, 30d, 4w, 3mo or 1y, not {given!r}")


def is_under_a_week(length: str) -> bool:
    return roughly(length) < timedelta(weeks=1)


def roughly(length: str) -> timedelta:
    count, unit = _parts(length)
    return timedelta(hours=count * _HOURS[unit])


def earlier(moment: datetime, length: str | None, zone: tzinfo) -> datetime:
    """Days and longer units follow the wall clock, so summer time does not move a window."""
    return _back(moment, length, zone).astimezone(UTC)


def window_start(
    as_of: datetime, length: str, lag: str | None, zone: tzinfo, schedule_zone: tzinfo | None
) -> datetime:
    """No later than where the window of a run `length` ago ended, however the clocks changed."""
    last_runs = [earlier(as_of, length, zone)]
    in_utc = earlier(as_of, length, UTC)
    is_same_date = in_utc.astimezone(zone).date() == last_runs[0].astimezone(zone).date()
    if schedule_zone is None and length == "1d" and is_same_date:
        # Another scheduler may keep UTC. That guess must not add a whole date to a column of dates.
        last_runs.append(in_utc)
    schedule_zone = schedule_zone or zone
    last_runs.append(earlier(as_of, length, schedule_zone))
    offset = (as_of - timedelta(hours=1)).astimezone(schedule_zone).utcoffset() or timedelta()
    if offset != as_of.astimezone(schedule_zone).utcoffset():
        # A run that was due at a skipped time starts an hour late by the wall clock.
        last_runs.append(earlier(as_of, length, timezone(offset)))
    return earlier(_back(as_of, lag, zone), length, zone) - (last_runs[0] - min(last_runs))


def _back(moment: datetime, length: str | None, zone: tzinfo) -> datetime:
    """In `zone`, where a time that the clocks skipped stays as it reads."""
    if length is None:
        return moment
    count, unit = _parts(length)
    if unit == "h":
        return moment.astimezone(UTC) - roughly(length)
    wall = moment.astimezone(zone)
    if unit not in _MONTHS:
        return wall - roughly(length)
    year, month = divmod(wall.year * 12 + wall.month - 1 - count * _MONTHS[unit], 12)
    return wall.replace(year, month + 1, min(wall.day, monthrange(year, month + 1)[1]), fold=0)


def _parts(length: str) -> tuple[int, str]:
    unit = length.lstrip("0123456789")
    return int(length.removesuffix(unit)), unit
