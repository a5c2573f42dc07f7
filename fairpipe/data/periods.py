"""Lengths of time, and a column of times as an audit's time zone sees it."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from fairpipe.data.world import HIDDEN, named

DAY = HIDDEN + "day"
"""The column of each row's date in the audit's time zone."""

_UNITS = {"h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
_HOURS = {"h": 1, "d": 24, "w": 168, "mo": 730.5, "y": 8766}
_LONGEST = timedelta(days=36_525)
# Every time zone's midnight falls on a quarter of an hour.
_QUARTER_HOUR = 15 * 60 * 1_000_000


def duration(given: object) -> str:
    """The short spelling of a length of time: `30d` for `30 days`."""
    found = re.fullmatch(r"([0-9]{1,9}) ?([a-z]+)", str(given).strip().lower())
    for unit, word in _UNITS.items():
        if found and int(found[1]) and found[2] in (unit, word, f"{word}s"):
            if int(found[1]) * _HOURS[unit] * 3600 > _LONGEST.total_seconds():
                raise ValueError("must be 100 years at most")
            return f"{int(found[1])}{unit}"
    raise ValueError(f"must be a length of time such as 12h, 30d, 4w, 3mo or 1y, not {given!r}")


def roughly(length: str) -> timedelta:
    unit = length.lstrip("0123456789")
    return timedelta(hours=int(length.removesuffix(unit)) * _HOURS[unit])


def earlier(moment: datetime, length: str | None, zone: ZoneInfo) -> datetime:
    """Days and longer units follow the wall clock, so summer time does not move a window."""
    if length is None:
        return moment
    if length.endswith("h"):
        return moment.astimezone(UTC) - roughly(length)
    wall = pl.Series([moment.astimezone(zone).replace(tzinfo=None)]).dt.offset_by(f"-{length}")
    shifted: datetime = wall.item()
    return shifted.replace(tzinfo=zone).astimezone(UTC)


@dataclass(frozen=True)
class Span:
    """From `start`, up to but not including `end`."""

    start: datetime | None
    end: datetime


@dataclass(frozen=True)
class Clock:
    """Times without a zone are read as local ones. A date counts once its day is over."""

    column: str
    dtype: pl.DataType
    zone: ZoneInfo

    @property
    def has_zone(self) -> bool:
        return isinstance(self.dtype, pl.Datetime) and self.dtype.time_zone is not None

    def stored(self, moment: datetime) -> date:
        """A moment as the column would hold it."""
        if self.has_zone:
            return moment.astimezone(UTC)
        local = moment.astimezone(self.zone).replace(tzinfo=None)
        return local.date() if self.dtype == pl.Date else local

    def moment(self, value: date) -> datetime:
        """When a row with this value has happened."""
        if not isinstance(value, datetime):
            value = datetime.combine(value + timedelta(days=1), time())
        return value if self.has_zone else value.replace(tzinfo=self.zone)

    def is_before(self, value: date) -> pl.Expr:
        return self._times < pl.lit(value)

    def day(self, calendar: pl.DataFrame) -> pl.Expr:
        """Each row's day, for rows that are all in the calendar."""
        times = self._in_range(self._times)
        if not self.has_zone or self.zone.key == "UTC":
            return times.dt.date()
        # Looking each quarter of an hour up is four times faster than converting each time.
        slot = pl.int_ranges(self._slot(pl.col("first")), self._slot(pl.col("last")) + 1)
        days = calendar.drop_nulls().select("day", slot=slot).explode("slot").unique("slot")
        return self._slot(times).replace_strict(days["slot"], days["day"], return_dtype=pl.Date)

    def calendar(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """For each day, its number of rows and its first and last time. Null is a day too."""
        times, first = pl.col("time"), pl.col("first")
        slots = (
            rows.select(time=self._times)
            .group_by(self._slot(times).alias("slot"))
            .agg(rows=pl.len().cast(pl.Int64), first=times.min(), last=times.max())
            .with_columns(self._in_range(pl.col("first", "last")))
        )
        local = first.dt.convert_time_zone(self.zone.key) if self.has_zone else first
        return slots.group_by(day=local.dt.date()).agg(
            pl.col("rows").sum(), first.min(), pl.col("last").max()
        )

    def _slot(self, times: pl.Expr) -> pl.Expr:
        return times if self.dtype == pl.Date else times.to_physical() // _QUARTER_HOUR

    def _in_range(self, times: pl.Expr) -> pl.Expr:
        """Placeholders such as 9999-12-31 must not leave Python's years in another time zone."""
        if self.has_zone:
            return times.clip(datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC))
        return times

    @property
    def _times(self) -> pl.Expr:
        times = named(self.column)
        common = pl.Datetime("us", "UTC" if self.has_zone else None)
        return times if self.dtype in (pl.Date, common) else times.cast(common)
