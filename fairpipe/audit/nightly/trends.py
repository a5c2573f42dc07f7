"""Labels day by day, and warnings where a share of them jumps or a group vanishes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from fairpipe.audit.config.model import Config
from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import TRUE, Cells, Floats, View
from fairpipe.audit.nightly.past import Past
from fairpipe.audit.planning.planner import Planner
from fairpipe.audit.planning.routes import need_of_groups
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import ACTUAL
from fairpipe.data.periods import DAY
from fairpipe.errors import InputError
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Period, Scope, Start, scope_id
from fairpipe.statistics.jumps import find_jump
from fairpipe.wording import figure, some

BY_DAY = need_of_groups((DAY,))
_ADVICE = "see whether the labels mean the same throughout, or have had time to arrive"


def with_run_up(period: Period) -> Scope:
    """The period and the one before it."""
    return (Start(period=replace(period, is_context=True)),)


def trend_start(config: Config) -> Scope | None:
    """The window of mature labels and the one before it, so a jump at its edge shows too."""
    if config.time is None or config.columns.label is None:
        return None
    return with_run_up(config.period(needs_labels=True))


def earlier_groups(planner: Planner) -> list[tuple[Scope, Need]]:
    """Each column that the window is grouped by, in the window and the one before it."""
    period = planner.config.period()
    columns = {column for need in planner.needs[()] for column in need.group_columns}
    return [
        (with_run_up(period), need_of_groups((column,)))
        for column in sorted(columns - {planner.config.time})
        if period.length is not None
    ]


def vanished_groups(model: Model, planner: Planner) -> Iterator[str]:
    for start, need in earlier_groups(planner):
        name = need.keys[0]
        now = pl.concat(cube[name] for cube in model.reading(()).cubes.values() if name in cube)
        before = model.reading(start).cubes[need.id][name].drop_nulls().unique().sort()
        if gone := before.filter(~before.is_in(now.drop_nulls().implode())).to_list():
            yield (
                f"column {name.partition(':')[2]!r} has no row of {some(gone)} in the window, "
                "as it had in the one before; `expect_groups` would keep its checks from passing"
            )


def timeline(model: Model) -> pl.DataFrame | None:
    view = by_day(model, trend_start(model.config))
    if view is None:
        return None
    is_binary = model.config.task == "binary"
    positives = (
        view.total("n", view.cells.truth(s.Outcome("actual")) == TRUE) if is_binary else None
    )
    counts = pl.DataFrame({"rows": view.total("n"), "labelled": _labelled(view, "n")})
    counts = counts.with_columns(positives=pl.lit(None) if positives is None else positives)
    return counts.cast(pl.Int64).insert_column(0, pl.Series("day", days_of(view), pl.Date))


def jumps_in_time(model: Model) -> Iterator[str]:
    if (view := by_day(model, trend_start(model.config))) is None:
        return
    days = days_of(view)
    for name, hits, trials in _shares(view, model.classes(model.config.label_start)):
        if (jump := find_jump(hits, trials)) is not None:
            yield (
                f"{name} jumps from {figure(jump.before)} to {figure(jump.after)} "
                f"on {days[jump.at]}; {_ADVICE}"
            )


def jumps_since_last_run(model: Model, past: Past) -> Iterator[str]:
    """For a source that holds no past of its own."""
    start = model.config.label_start
    if model.config.columns.label is None or not past.runs:
        return
    run = past.runs[0]
    then = past.readings(run).get(scope_id(start))
    if then is None or Need().id not in then.cubes or then.roles.task != model.config.task:
        return
    cells, classes = Cells(then.cubes[Need().id], then.roles), model.classes(start)
    earlier = _shares(View(cells, cells.grouped(()), np.ones(cells.frame.height, bool)), classes)
    pairs = zip(earlier, _shares(model.view(start, Need()), classes), strict=False)
    for (name, *before), (_, *now) in pairs:
        if (jump := find_jump(*map(np.concatenate, zip(before, now, strict=True)))) is not None:
            yield (
                f"{name} jumps from {figure(jump.before)} in run {run.run_id} "
                f"to {figure(jump.after)}; {_ADVICE}"
            )


def days_of(view: View) -> list[date]:
    """The day of each group, in a view that is grouped by DAY first."""
    days = [key[0] for key in view.grid.key_list]
    if None in days:
        raise InputError(f"`prepare` makes rows that belong to no day; give them a date in {DAY}")
    return [date.fromisoformat(str(day)) for day in days]


def by_day(model: Model, start: Scope | None) -> View | None:
    if start is None or not model.has(start, BY_DAY):
        return None
    return model.view(start, Need(), (DAY,))


def _shares(
    view: View, classes: Sequence[s.Literal | None]
) -> Iterator[tuple[str, Floats, Floats]]:
    labelled = _labelled(view, "size")
    yield "the share labelled", labelled, view.total("size")
    if view.cells.roles.task != "regression" and view.cells.roles.label is not None:
        for each in classes:
            hits = view.total("size", view.cells.truth(s.Outcome("actual", each)) == TRUE)
            yield f"the base rate{f' of {each.value!r}' if each else ''}", hits, labelled


def _labelled(view: View, measure: str) -> Floats:
    return view.total(measure, view.cells.is_known(ACTUAL.name))
