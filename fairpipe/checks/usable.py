"""Freshness and volume for each check, on the cases that it can use, in its own window."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Protocol

import polars as pl

from fairpipe.base.wording import counted, figure
from fairpipe.checks import guards as whole
from fairpipe.checks.base import Check
from fairpipe.checks.baseline import BEYOND_CHANCE
from fairpipe.checks.guards import Arrivals, Guards, in_days, is_short, usual_age
from fairpipe.checks.planner import Planner
from fairpipe.checks.previous import nodes_in
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.trends import days_of, with_run_up
from fairpipe.cubes.cube import TRUE, WorldCubes
from fairpipe.cubes.fields import ACTUAL, PREDICTED, ClassOf, Dimension
from fairpipe.cubes.specs import AggregateSpec, size_measure
from fairpipe.data.clock import DAY
from fairpipe.data.settings import DataSettings
from fairpipe.data.world import World
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Period, Scope, scope_id, scope_text
from fairpipe.store.cubes import TrippedGuard
from fairpipe.store.manifest import RunSummary

_ENOUGH_PAUSES = 20


class Past(whole.Past, Protocol):
    def worlds(self, run: RunSummary) -> Mapping[str, WorldCubes]: ...


@dataclass(frozen=True)
class _Complete(Dimension):
    """Whether a row has all of these columns, as far as they exist before any transformation."""

    columns: tuple[str, ...]
    reads_values = False

    @property
    def name(self) -> str:
        return f"complete:{[*self.columns]}"

    def of(self, world: World) -> pl.Expr:
        known = (world.column(name).is_not_null() for name in self.columns if name in world.schema)
        return pl.all_horizontal(pl.repeat(True, pl.len()), *known)


@dataclass(frozen=True)
class Usable:
    """The cases of a window that have all that some checks need."""

    start: Scope
    columns: tuple[str, ...]
    needs_label: bool
    is_timed: bool

    @staticmethod
    def of(check: Check, settings: CheckSettings) -> "Usable":
        nodes = nodes_in(check.outline(settings), settings)
        columns = {name for node in nodes for name in settings.columns_behind(s.columns_in(node))}
        worlds = (getattr(node, "transform", getattr(node, "world", "")) for node in nodes)
        steps = (step for name in worlds for step in settings.transforms.get(name, ()))
        columns.update(*(step.reads for step in steps if step.decides))
        statistics = [m for n in nodes if isinstance(n, s.Statistic) and (m := metric_of(n))]
        if settings.missing == "skip" and any(each.needs_score for each in statistics):
            columns.update(filter(None, [settings.columns.score]))
        # A check that asks whether a value is missing has a use for rows without it.
        columns.difference_update(*(s.columns_in(n) for n in nodes if isinstance(n, s.IsMissing)))
        outcomes = (node.kind for node in nodes if isinstance(node, s.Outcome))
        needs_label = settings.columns.label is not None and (
            any(each.needs_label for each in statistics) or bool({*outcomes} - {"predicted"})
        )
        start = check.window_start(settings)
        return Usable(start, tuple(sorted(columns)), needs_label, settings.time is not None)

    @property
    def spec(self) -> AggregateSpec:
        return AggregateSpec.of(_Complete(self.columns)) | AggregateSpec.by((DAY,) * self.is_timed)

    def plan(self, planner: Planner) -> None:
        planner.require(self.start, self.spec)
        if self.is_timed and (period := planner.settings.period_of(self.start)).length:
            planner.require(with_run_up(period), self.spec)

    def needs(self, settings: DataSettings) -> tuple[ClassOf, ...]:
        """The sides that a judged row may lack."""
        return (PREDICTED, *[ACTUAL] * self.needs_label) if settings.missing == "skip" else ()

    def by_day(self, cubes: Cubes, scope: Scope, *, positive: bool = False) -> dict[date, float]:
        """The days that have such cases, or such with a positive label."""
        view = cubes.view(scope, self.spec, (DAY,))
        cells = self._cells(view.cube.frame, cubes.settings).to_numpy()
        if positive:
            cells = cells & (view.cube.truth(s.Outcome("actual")) == TRUE)
        sizes = view.total("size", cells)
        return {day: size for day, size in zip(days_of(view), sizes.tolist(), strict=True) if size}

    def cases(self, world: WorldCubes | None, settings: DataSettings) -> float | None:
        if world is None or (cube := world.cubes.get(self.spec.id)) is None:
            return None
        return float(cube[size_measure(world.roles)].filter(self._cells(cube, settings)).sum())

    def _cells(self, cube: pl.DataFrame, settings: DataSettings) -> pl.Series:
        cells = cube[_Complete(self.columns).name]
        for side in {*self.needs(settings), *[ACTUAL] * self.needs_label}:
            cells &= cube[side.name].is_not_null()
        return cells


@dataclass(frozen=True)
class UsableGuards:
    guards: Guards
    cubes: Cubes
    arrivals: Arrivals
    past: Past

    def tripped(self, usable: Usable, name: str) -> Iterator[TrippedGuard]:
        """`name` is that of a check which uses these cases."""
        guards, settings = self.guards, self.guards.settings
        period = settings.period_of(usable.start)
        what = f"that check {name!r} can use"
        what += f" in {scope_text(usable.start)}" if usable.start else ""
        counts = None
        if usable.is_timed:
            now = usable.by_day(self.cubes, usable.start)
            days = usable.by_day(self.cubes, with_run_up(period)) | now if period.length else now
            if guards.limits_age and days:
                yield from self._staleness(days, period, what)
            if guards.limits_age and usable.needs_label and settings.lists_only_positives:
                # A table that has stopped makes every label negative, and none missing.
                scope = with_run_up(period) if period.length else usable.start
                if listed := usable.by_day(self.cubes, scope, positive=True):
                    yield from self._staleness(listed, period, f"with a positive label {what}")
            counts = self._in_earlier_windows(now, days, period)
        if not guards.least_share:
            return
        counts = counts or self._in_earlier_runs(usable)
        if counts and is_short(*counts, guards.least_share):
            yield TrippedGuard(
                whole.VOLUME,
                f"cases / usual cases >= {figure(guards.least_share)}",
                f"there are {counted(counts[0], 'case')} {what}, where about {counts[1]:,.0f} are "
                "usual; see whether rows, labels or joined columns are lacking, or lower "
                "`min_volume`",
                counts[0] / counts[1],
            )

    def _staleness(
        self, days: Mapping[date, float], period: Period, what: str
    ) -> Iterator[TrippedGuard]:
        guards, settings, last = self.guards, self.guards.settings, max(days)
        end = settings.interval(period, guards.as_of).end
        age = end - datetime.combine(last + timedelta(days=1), time(), settings.zone)
        allowed = guards.given_age or self._usual_age(sorted(days))
        a_day = sum(days.values()) / ((last - min(days)).days + 1)
        # Rare cases pause by chance.
        if age > allowed and (guards.given_age or a_day * in_days(age) >= BEYOND_CHANCE):
            yield TrippedGuard(
                whole.FRESH,
                f"age in days <= {figure(in_days(allowed))}",
                f"the newest case {what} is of {last}, {counted(round(in_days(age), 1), 'day')} "
                "before the window ends; see whether labels, decisions or joined columns have "
                "stopped, or set a join's `maturity` or `max_age`",
                in_days(age),
            )

    def _usual_age(self, days: Sequence[date]) -> timedelta:
        pauses = whole.pauses_between(days)
        # Few days cannot tell a regular pause from an outage.
        longest = 1.5 * max(pauses) if 0 < len(pauses) < _ENOUGH_PAUSES else timedelta()
        source = sorted(self.arrivals.calendar.days)[-whole.DAYS_COMPARED :]
        return max(usual_age(days), usual_age(source), longest)

    def _in_earlier_windows(
        self, now: Mapping[date, float], days: Mapping[date, float], period: Period
    ) -> tuple[float, float] | None:
        """The usual rows, times the cases that a row gave before the window."""
        window, rows = self.guards.whole_days(period), self.arrivals.calendar.days
        if window is None or window[0] == window[1]:
            return None
        start, end, step = window
        run_up = self.guards.whole_days(Period(period.length, period.lag, is_context=True))
        assert run_up is not None
        # The first day of either stretch may be a part of one.
        earlier = [day for day in rows if run_up[0] < day < start]
        if step == timedelta(weeks=1):
            earlier = [day for day in earlier if day < end - step] or earlier
        if not earlier:
            return None
        a_row = sum(days.get(day, 0) for day in earlier) / sum(rows[day] for day in earlier)
        inside = sum(count for day, count in rows.items() if start <= day < end)
        usual = (self.guards.in_earlier_windows(self.arrivals, period) or (0, inside))[1]
        cases = sum(size for day, size in now.items() if start < day < end)
        return cases + max(now.get(start, 0), days.get(start, 0)), a_row * usual

    def _in_earlier_runs(self, usable: Usable) -> tuple[float, float] | None:
        """For a source that holds no past of its own."""
        settings, world = self.guards.settings, self.cubes.world(usable.start)
        cases = usable.cases(world, settings) or 0.0
        if self.guards.is_candidate or cases == self.cubes.rows:
            return None
        sizes = {
            run.run_id: usable.cases(self.past.worlds(run).get(scope_id(usable.start)), settings)
            for run in self.guards.one_a_day(self.past)
            if self.past.agrees(run, "window", "prepare", "source")
        }
        runs = [run for run in self.past.runs if sizes.get(run.run_id) is not None]
        return (
            (cases, self.guards.usual(runs, lambda run: sizes[run.run_id] or 0)) if runs else None
        )
