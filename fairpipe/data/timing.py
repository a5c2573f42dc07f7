"""Time, windows and joined tables."""

from datetime import datetime, time
from functools import cached_property
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import PlainValidator, WithJsonSchema

from fairpipe.base.schema import Section, written_as
from fairpipe.base.time import Interval, duration, earlier, is_under_a_week, roughly, window_start
from fairpipe.data.baseline import Baseline
from fairpipe.data.sources import SourceSpec
from fairpipe.data.values import Name, Names, Zone, listed_section
from fairpipe.statel.scope import (
    BASELINE_FILE,
    Period,
    Scope,
    Start,
    Transform,
    origin,
    start_of,
    starting_with,
)
from fairpipe.statel.syntax import BASELINE

ALL = "all"


def _window(given: Any) -> str:
    return ALL if given == ALL else duration(given)


def _age(given: Any) -> str | bool:
    return given if given is False else duration(given)


def _retention(given: Any) -> str | int:
    if type(given) is not int:
        return duration(given)
    if given < 1:
        raise ValueError("must keep one run at least")
    return given


def _json_types(*kinds: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(kinds)})


Duration = Annotated[str, PlainValidator(duration), _json_types("string")]
Window = Annotated[str, PlainValidator(_window), _json_types("string")]
Age = Annotated[str | bool, PlainValidator(_age), _json_types("string", "boolean")]
Retention = Annotated[str | int, PlainValidator(_retention), _json_types("string", "integer")]


class Join(Section):
    """A table that adds columns to the source's rows, such as demographics or late labels."""

    source: Annotated[SourceSpec, written_as(str | SourceSpec)]
    """A file, folder or glob, or a mapping for options and databases."""
    key: Names
    """The column, or columns, that a row is looked up by. The table has each key once at most."""
    table_key: Names | None = None
    """The key's name in the table, where it differs."""
    columns: Names | None = None
    """What to take, in place of any such column of the source; by default what is lacking."""
    maturity: Duration | None = None
    """How long a row waits for its entry. Checks that need the label look that far back."""
    absent: Literal["missing", "negative"] = "missing"
    """With `negative`, the table lists only the rows whose label is positive."""


class TimeSettings(Section):
    """Time, windows and joined tables."""

    time: Name | None = None
    """The column that says when each row was decided. Rows from the as-of time on are left out."""
    timezone: Zone | None = None
    """Where days begin, and the zone of times that name none; by default the schedule's, or UTC."""
    window: Window | None = None
    """How far back from the as-of time rows count: 12h, 30d, 4w, 3mo or 1y."""
    join: Annotated[tuple[Join, ...], written_as(Join | list[Join], listed_section)] = ()
    baseline: Baseline | None = None
    """Fixed rows to compare with, as the world `baseline`: a period, a run or a file."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone or self.schedule_zone or "UTC")

    @property
    def schedule_zone(self) -> str | None:
        """Whose clock the runs keep, if they are scheduled."""
        return None

    @cached_property
    def maturity(self) -> str | None:
        """How long labels take to arrive."""
        return max(filter(None, (join.maturity for join in self.join)), key=roughly, default=None)

    @property
    def pinned_run(self) -> str | None:
        return None if self.baseline is None else self.baseline.run

    @property
    def lists_only_positives(self) -> bool:
        return any(join.absent == "negative" for join in self.join)

    @property
    def label_start(self) -> Scope:
        """The audit's window, moved back to where its labels are mature."""
        return self.start_at(None, needs_labels=True)

    def period(self, window: str | None = None, *, needs_labels: bool = False) -> Period:
        length = window or self.window
        return Period(None if length == ALL else length, self.maturity if needs_labels else None)

    def start_at(self, window: str | None, *, needs_labels: bool) -> Scope:
        period = self.period(window, needs_labels=needs_labels)
        return () if period == self.period() else (Start(period=period),)

    def period_of(self, scope: Scope) -> Period:
        return start_of(scope).period or self.period()

    def resolved(self, scope: Scope) -> Scope:
        """`after baseline` as a start: its rows take the source's place under all other moves."""
        if self.baseline is None or Transform(BASELINE) not in scope:
            return scope
        baseline, lag = self.baseline, self.period_of(scope).lag
        moves = tuple(move for move in scope[len(origin(scope)) :] if move != Transform(BASELINE))
        if baseline.run is not None:
            run = {"is_previous": True, "is_pinned": True, "relation": None, "file": None}
            return starting_with(origin(scope) + moves, **run)
        if baseline.source is not None:
            return (Start(BASELINE_FILE, period=Period(lag=self.maturity)), *moves)
        return (Start(period=Period(None, lag, baseline.since, until=baseline.to)), *moves)

    def interval(self, period: Period, as_of: datetime) -> Interval:
        zone = self.zone
        end = earlier(as_of, period.lag, zone)
        if period.since is not None and period.until is not None:
            days = (datetime.combine(day, time(), zone) for day in (period.since, period.until))
            return Interval(*(min(moment, end) for moment in days))
        if period.since is not None:
            return Interval(datetime.combine(period.since, time(), zone), end)
        if period.length is None:
            return Interval(None, end)
        runs = ZoneInfo(self.schedule_zone) if self.schedule_zone else None
        start = window_start(as_of, period.length, period.lag, zone, runs)
        if period.is_context:
            # A whole week, so that each weekday of the window has its like before it.
            start = earlier(start, "8d" if is_under_a_week(period.length) else period.length, zone)
        return Interval(start, end)
