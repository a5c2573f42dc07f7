"""Groups whose rows have stopped, beyond what chance explains."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from fairpipe.checks.baseline import BEYOND_CHANCE
from fairpipe.checks.guards import Guards
from fairpipe.checks.planner import Planner
from fairpipe.checks.trends import with_run_up
from fairpipe.checks.usable import Past
from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.fields import ClassOf, Dimension, GroupKey, Truth
from fairpipe.cubes.specs import AggregateSpec, size_measure
from fairpipe.data.clock import DAY
from fairpipe.data.world import World
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import grouping_text, to_text
from fairpipe.statel.scope import Scope, scope_id

ON_DAY = "day"
CHANCE_BY_DAYS = 1e-3
FEWEST_DAYS_ABSENT = 3
"""For a group that still has rows in the window."""
FEWEST_DAYS_PRESENT = 7
LONGEST_MISSED = timedelta(weeks=1)


@dataclass(frozen=True)
class _Day(Dimension):
    is_optional = True
    most_cells = 1_000_000
    name = ON_DAY

    def of(self, world: World) -> pl.Expr:
        return world.column(DAY)


@dataclass(frozen=True)
class Grouped:
    """The groups of a check's window that it compares, or the one that it is restricted to."""

    start: Scope
    by: s.Grouping | s.Compare
    needs: tuple[ClassOf, ...] = ()
    """What a case must have to count."""

    def __str__(self) -> str:
        if isinstance(self.by, s.Compare):
            return "the window"
        return f"column {self.by[0]!r}" if len(self.by) == 1 else grouping_text(self.by)

    def plan(self, planner: Planner) -> None:
        planner.require(self.start, self._spec)
        if (period := planner.settings.period_of(self.start)).length:
            planner.require(with_run_up(period), self._spec)
            planner.require(with_run_up(period), self._spec | AggregateSpec.of(_Day()))

    def lacks_days(self, cubes: Cubes, guards: Guards) -> bool:
        """Whether its groups were too many to count by day."""
        if not (period := guards.settings.period_of(self.start)).length:
            return False
        counted = cubes.world(with_run_up(period)).cubes
        by_day = counted.get((self._spec | AggregateSpec.of(_Day())).id)
        return (by_day is None or by_day.is_empty()) and not counted[self._spec.id].is_empty()

    def vanished(self, cubes: Cubes, guards: Guards, past: Past) -> list[tuple[str, float]]:
        """Each such group, and the cases that it had."""
        period, now = guards.settings.period_of(self.start), self._sizes(cubes.world(self.start))
        assert now is not None
        whole = self._sizes(cubes.world(with_run_up(period))) if period.length else None
        if whole is not None and whole["size"].sum() > now["size"].sum():
            by_day = self._sizes(cubes.world(with_run_up(period)), _Day())
            window = guards.whole_days(period)
            if by_day is not None and window is not None and by_day.height:
                is_earlier = pl.col("day") < window[0]
                return [*_stopped(by_day.with_columns(is_earlier=is_earlier), {*now["key"]})]
            left = whole.join(now, "key", "left").fill_null(0)
            before = left.select("key", size=pl.col("size") - pl.col("size_right"))
        elif (before := self._in_last_run(guards, past)) is None:  # type: ignore[assignment]
            return []
        stretches = (
            each.with_columns(day=pl.lit(place), is_earlier=not place)
            for place, each in enumerate((before, now))
        )
        return [*_stopped(pl.concat(stretches), {*now["key"]})]

    @property
    def _spec(self) -> AggregateSpec:
        if isinstance(self.by, s.Compare):
            return AggregateSpec.deciding(self.by)
        return AggregateSpec.by(self.by)

    @property
    def _key(self) -> pl.Expr:
        if isinstance(self.by, s.Compare):
            return pl.when(Truth(self.by).name).then(pl.lit(to_text(self.by)))
        names = pl.concat_str([GroupKey(name).name for name in self.by], separator=", ")
        return names if len(self.by) == 1 else "(" + names + ")"

    def _sizes(self, world: WorldCubes | None, *more: Dimension) -> pl.DataFrame | None:
        spec = self._spec | AggregateSpec.of(*more)
        if world is None or (cube := world.cubes.get(spec.id)) is None:
            return None
        size = pl.col(size_measure(world.roles)).cast(pl.Float64).sum()
        keys = [each.name for each in more]
        usable = cube.drop_nulls([side.name for side in self.needs]) if self.needs else cube
        return usable.group_by(*keys, key=self._key).agg(size=size).filter(pl.col("size") > 0)

    def _in_last_run(self, guards: Guards, past: Past) -> pl.DataFrame | None:
        """The newest that passed, so that a second night does not make the loss usual."""
        runs = () if guards.is_candidate else past.runs
        recent = (r for r in runs if r is runs[0] or guards.as_of - r.as_of <= LONGEST_MISSED)
        run = next((run for run in recent if run.passed), None)
        if run is None or not past.agrees(run, "window", "prepare", "source"):
            return None
        return self._sizes(past.worlds(run).get(scope_id(self.start)))


def _stopped(sizes: pl.DataFrame, present: set[str]) -> Iterator[tuple[str, float]]:
    """A rare group comes and goes, and some rest at weekends, so both cases and days must tell."""
    days = sizes.group_by("day").agg(pl.col("size").sum(), pl.col("is_earlier").first()).sort("day")
    days = days.select("day", "is_earlier", total=pl.col("size").cum_sum()).with_row_index(
        "place", 1
    )
    groups = (
        sizes.drop_nulls("key").group_by("key").agg(pl.col("size").sum(), pl.max("day"), pl.len())
    )
    stopped = groups.join(days, "day").filter(pl.col("place") < days.height).sort("key")
    earlier, everyone = days["is_earlier"].sum(), days["total"].last()
    for key, size, seen, place, total in stopped["key", "size", "len", "place", "total"].rows():
        absent = days.height - place
        if key in present and (absent < FEWEST_DAYS_ABSENT or seen < FEWEST_DAYS_PRESENT):
            continue
        is_steady = seen == place or (1 - seen / (place + 1)) ** absent <= CHANCE_BY_DAYS
        is_missed = min(size, size * (everyone - total) / total) >= BEYOND_CHANCE
        if is_steady and is_missed and (key in present or 2 * seen >= earlier):
            yield key, size
