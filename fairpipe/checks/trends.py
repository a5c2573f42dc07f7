"""Labels day by day, and warnings where a share of them jumps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.base.notices import Notice, notice
from fairpipe.cubes.cube import TRUE, Cube, WorldCubes
from fairpipe.cubes.fields import ACTUAL
from fairpipe.cubes.grid import Floats
from fairpipe.cubes.specs import TOTALS, AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.data.clock import DAY
from fairpipe.data.settings import DataSettings
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Period, Scope, Start
from fairpipe.statistics.jumps import find_jump

BY_DAY = AggregateSpec.by((DAY,))


def with_run_up(period: Period) -> Scope:
    """The period and the one before it."""
    return (Start(period=replace(period, is_context=True)),)


def trend_start(settings: DataSettings) -> Scope | None:
    """The window of mature labels and the one before it, so a jump at its edge shows too."""
    if settings.time is None or settings.columns.label is None:
        return None
    return with_run_up(settings.period(needs_labels=True))


def timeline(cubes: Cubes) -> pl.DataFrame | None:
    view = by_day(cubes, trend_start(cubes.settings))
    if view is None:
        return None
    is_binary = cubes.settings.task == "binary"
    positives = view.total("n", view.cube.truth(s.Outcome("actual")) == TRUE) if is_binary else None
    counts = pl.DataFrame({"rows": view.total("n"), "labelled": _labelled(view, "n")})
    counts = counts.with_columns(positives=pl.lit(None) if positives is None else positives)
    return counts.cast(pl.Int64).insert_column(0, pl.Series("day", days_of(view), pl.Date))


def jumps_in_time(cubes: Cubes) -> Iterator[Notice]:
    if (view := by_day(cubes, trend_start(cubes.settings))) is None:
        return
    days = days_of(view)
    for name, hits, trials in _shares(view, cubes.classes(cubes.settings.label_start)):
        if (jump := find_jump(hits, trials)) is not None:
            before, after, day = jump.before, jump.after, days[jump.at]
            yield notice("jump_in_time", share=name, before=before, after=after, day=day)


def jumps_since(run: str, then: WorldCubes, cubes: Cubes) -> Iterator[Notice]:
    """For a source that holds no past of its own. `then` is that run's world of mature labels."""
    start = cubes.settings.label_start
    if TOTALS.id not in then.cubes or then.roles.task != cubes.settings.task:
        return
    cube, classes = Cube(then.cubes[TOTALS.id], then.roles), cubes.classes(start)
    earlier = _shares(View(cube, cube.grouped(()), np.ones(cube.frame.height, bool)), classes)
    for (name, *before), (_, *now) in zip(
        earlier, _shares(cubes.view(start), classes), strict=False
    ):
        if (jump := find_jump(*map(np.concatenate, zip(before, now, strict=True)))) is not None:
            yield notice(
                "jump_since_run", share=name, before=jump.before, after=jump.after, run=run
            )


def days_of(view: View) -> list[date]:
    """The day of each group, in a view that is grouped by DAY first."""
    days = [key[0] for key in view.grid.key_list]
    if None in days:
        raise InputError(f"`prepare` makes rows that belong to no day; give them a date in {DAY}")
    return [date.fromisoformat(str(day)) for day in days]


def by_day(cubes: Cubes, start: Scope | None) -> View | None:
    if start is None or not cubes.has(start, BY_DAY):
        return None
    return cubes.view(start, by=(DAY,))


def _shares(
    view: View, classes: Sequence[s.Literal | None]
) -> Iterator[tuple[str, Floats, Floats]]:
    labelled = _labelled(view, "size")
    yield "the share labelled", labelled, view.total("size")
    if view.cube.roles.task != "regression" and view.cube.roles.label is not None:
        for each in classes:
            hits = view.total("size", view.cube.truth(s.Outcome("actual", each)) == TRUE)
            yield f"the base rate{f' of {each.value!r}' if each else ''}", hits, labelled


def _labelled(view: View, measure: str) -> Floats:
    return view.total(measure, view.cube.is_known(ACTUAL.name))
