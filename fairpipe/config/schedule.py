"""A cron schedule, and the times at which Prefect runs it."""

import re
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import field_validator, model_validator

from fairpipe.base.errors import ConfigError
from fairpipe.base.schema import Section
from fairpipe.data.values import Zone

_LONGEST_CLOCK_CHANGE = timedelta(hours=3)
_NAMES = (
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    ["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
)
_NUMBERS = {name: n for n, name in (*enumerate(_NAMES[0], 1), *enumerate(_NAMES[1]))}


class Schedule(Section):
    """When `fairpipe serve` runs the audit."""

    cron: str
    """Minute, hour, day of the month, month and day of the week, such as "0 2 * * *"."""
    timezone: Zone = "UTC"
    """An IANA name, such as America/New_York."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_cron_line(cls, given: Any) -> Any:
        return {"cron": given} if isinstance(given, str) else given

    @field_validator("cron")
    @classmethod
    def _comes_due(cls, given: str) -> str:
        try:
            if len(given.split()) == 5:
                next(CronSim(given, datetime.now(UTC)))
                return given
            reason = "it needs five fields"
        except CronSimError as error:
            reason = str(error).lower()
        except StopIteration:
            reason = "it never comes due"
        raise ValueError(f'{given!r} is not a schedule like "0 2 * * *": {reason}')

    def confirm_unambiguous(self) -> None:
        """No part of validation, since a stored run's config must open whatever its line."""
        if reason := _ambiguity(self.cron):
            raise ConfigError(f"schedule.cron: {self.cron!r} cannot be served: {reason}")

    def due_between(self, after: datetime, until: datetime) -> list[datetime]:
        """The due times in (after, until], oldest first."""
        end = self._on_the_wall(until) + _LONGEST_CLOCK_CHANGE
        ticks = CronSim(self.cron, self._on_the_wall(after) - _LONGEST_CLOCK_CHANGE)
        moments = {self._moment(tick) for tick in takewhile(lambda tick: tick <= end, ticks)}
        return sorted(moment for moment in moments if after < moment <= until)

    def last_due(self, count: int, until: datetime) -> list[datetime]:
        """The last `count` due times, oldest first."""
        ticks = CronSim(self.cron, self._on_the_wall(until), reverse=True)
        earliest = min(map(self._moment, islice(ticks, count)), default=until)
        return self.due_between(earliest - _LONGEST_CLOCK_CHANGE, until)[-count:]

    def _on_the_wall(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.timezone)).replace(tzinfo=None)

    def _moment(self, tick: datetime) -> datetime:
        """As in Prefect, a repeated time is due once, and a skipped one after the change."""
        return tick.replace(tzinfo=ZoneInfo(self.timezone), fold=0).astimezone(UTC)


def _ambiguity(line: str) -> str | None:
    """Why Prefect would refuse a line of cron, or run it at other times than cron does."""
    fields = re.sub("[a-z]{3}", lambda name: str(_NUMBERS.get(name[0])), line.lower()).split()
    day, weekday = fields[2], fields[4]
    if "w" in day or "l" in weekday:
        return "Prefect knows no last weekday; L is the last day, and 5#4 the fourth Friday"
    for field, last in zip(fields, (59, 23, 31, 12, 0), strict=True):
        for item in field.split(","):
            if (ends := re.match(r"(\d+)-(\d+)", item)) and int(ends[1]) == int(ends[2]):
                return f"Prefect reads the range {item} as every value; write {ends[1]}"
            if (start := re.match(r"(\d+)/", item)) and int(start[1]) >= last:
                return f"Prefect reads {item} otherwise than cron; list the values"
    if "#" in weekday and (day != "*" or not all("#" in item for item in weekday.split(","))):
        return "a weekday with # cannot be combined with other days"
    if "*" not in (day, weekday) and "*" in day + weekday:
        return (
            "cron takes the days that match both day fields here, and Prefect those that match "
            "either; make one of the two a plain *"
        )
    return None
