"""A column of times as an audit's time zone sees it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from fairpipe.data.world import HIDDEN

DAY = HIDDEN + "day"
"""The column of each row's date in the audit's time zone."""

# Every time zone's midnight falls on a quarter of an hour.
_QUARTER_HOUR = 15 * 60 * 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FIRST_DAY, _LAST_DAY = date(1, 1, 2), date(9999, 12, 31)


@dataclass(frozen=True)
class Clock:
    """Times without a zone are read as local ones. A date counts once its day is over.

    A tick is a value of the column as a whole number: of days, or of microseconds.
    """

    column: str
    dtype: pl.DataType
    zone: ZoneInfo

    @property
    def has_zone(self) -> bool:
        return isinstance(self.dtype, pl.Datetime) and self.dtype.time_zone is not None

    def tick(self, moment: datetime) -> int:
        if not self.has_zone:
            moment = moment.astimezone(self.zone).replace(tzinfo=UTC)
        return (moment - _EPOCH) // self._unit

    def ticks(self, times: pl.Series) -> pl.Series:
        times = times.alias("tick")  # Polars may take its own name for a pattern.
        if isinstance(times.dtype, pl.Datetime) and times.dtype.time_unit != "us":
            times = times.dt.cast_time_unit("us")
        return times.to_physical()

    def value(self, tick: int) -> date:
        """As the column holds it. A placeholder such as 9999-12-31 stays within Python's years."""
        least, most = map(self._midnight, (_FIRST_DAY, _LAST_DAY))
        moment = _EPOCH + min(max(tick, least), most) * self._unit
        if self.dtype == pl.Date:
            return moment.date()
        return moment if self.has_zone else moment.replace(tzinfo=None)

    def moment(self, tick: int) -> datetime:
        """When a row with this tick has happened."""
        value = self.value(tick)
        if not isinstance(value, datetime):
            value = datetime.combine(value + timedelta(days=1), time())
        return value if self.has_zone else value.replace(tzinfo=self.zone)

    def day(self, tick: int) -> date:
        value = self.value(tick)
        if not isinstance(value, datetime):
            return value
        return (value.astimezone(self.zone) if self.has_zone else value).date()

    def days(self, ticks: pl.Series, first: int, last: int) -> pl.Series:
        """The day of each tick, all of which lie from `first` to `last`."""
        if self.dtype == pl.Date:
            return ticks.clip(*map(self._midnight, (_FIRST_DAY, _LAST_DAY))).cast(pl.Date)
        start, end = first // _QUARTER_HOUR, last // _QUARTER_HOUR + 1
        if end - start > len(ticks):
            return self._converted(ticks)
        # Looking each quarter of an hour up is four times faster than converting each time.
        days = self._converted(pl.int_range(start, end, eager=True) * _QUARTER_HOUR)
        return days.gather((ticks - start * _QUARTER_HOUR).cast(pl.UInt64) // _QUARTER_HOUR)

    def _converted(self, ticks: pl.Series) -> pl.Series:
        times = ticks.clip(lower_bound=self._midnight(_FIRST_DAY))
        return times.cast(pl.Datetime("us", self.zone.key if self.has_zone else None)).dt.date()

    def _midnight(self, day: date) -> int:
        return (day - _EPOCH.date()) // self._unit

    @property
    def _unit(self) -> timedelta:
        return timedelta(days=1) if self.dtype == pl.Date else _MICROSECOND
