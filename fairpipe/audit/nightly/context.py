"""What a run learns beside its own cubes: from its source's past, its joins and earlier runs."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from fairpipe.audit.checks.monitor import MonitorCheck
from fairpipe.audit.model import Model
from fairpipe.audit.nightly import decisions, guards, trends
from fairpipe.audit.nightly.coherence import JOINED
from fairpipe.audit.nightly.monitoring import with_ledger
from fairpipe.audit.nightly.past import Past
from fairpipe.audit.nightly.previous import recalled
from fairpipe.audit.planning import routes
from fairpipe.audit.planning.planner import Planner
from fairpipe.audit.reading.aggregation import Objection
from fairpipe.audit.reading.dataset import Dataset
from fairpipe.data.cube import Need
from fairpipe.data.joining import matched_column
from fairpipe.statel.scope import Scope, Transform, scope_id, scope_text
from fairpipe.wording import counted


def plan_context(planner: Planner) -> None:
    config = planner.config
    for position, join in enumerate(config.join):
        start = config.label_start if join.maturity else ()
        planner.require(start, routes.need_of_groups((matched_column(position),)))
    if (trend := trends.trend_start(config)) is not None:
        planner.require(trend, trends.BY_DAY)
    for start, need in trends.earlier_groups(planner):
        planner.require(start, need)
    for start, name, by in decisions.comparisons(config):
        need = routes.DECISIONS_BEFORE | routes.need_of_groups(by)
        planner.require((*start, Transform(name)), need)


def in_context(model: Model, planner: Planner, dataset: Dataset) -> Model:
    """Everything goes into the readings, since they are all that a replay has."""
    plan, config, feed = model.plan, model.config, dataset.feeds[None]
    past = Past(plan)
    readings = {**model.readings, **recalled(planner.recalled, model.readings, past)}
    model = Model(plan, readings, model.files, model.worlds)

    notes = [*trends.jumps_in_time(model), *guards.thin_last_day(feed), *_left_out(dataset)]
    notes += trends.vanished_groups(model, planner)
    if not plan.is_candidate:
        if guards.is_nightly(config) and not any("jumps" in note for note in notes):
            notes += trends.jumps_since_last_run(model, past)
        for check in config.checks:
            if isinstance(check, MonitorCheck):
                readings[scope_id(check.start(config))] = with_ledger(check, model, past)
    rows = int(model.view((), Need()).total("n")[0])
    objections = [*guards.staleness(feed), *guards.shortfall(feed, rows, past)]
    for found in _unmatched(model, dataset):
        if isinstance(found, Objection):
            objections.append(found)
        else:
            notes.append(found)
    source = readings[scope_id(())]
    source = replace(source, notes=(*source.notes, *notes), objections=tuple(objections))
    return Model(plan, readings | {scope_id(()): source}, model.files, model.worlds)


def context_tables(model: Model) -> dict[str, pl.DataFrame]:
    run = next((reading.run for reading in model.readings.values() if reading.run), None)
    tables = {
        "decision_changes": decisions.decision_changes(model),
        "timeline": trends.timeline(model),
        "windows": None if model.config.time is None else _windows(model),
        "previous": None if run is None else pl.DataFrame({"run": [run]}),
    }
    return {name: table for name, table in tables.items() if table is not None}


def _windows(model: Model) -> pl.DataFrame:
    config = model.config

    def row(start: Scope) -> list[str | None]:
        span = config.span(config.period_of(start), model.plan.as_of)
        first, end = (
            None if moment is None else moment.astimezone(config.zone).isoformat(timespec="seconds")
            for moment in (span.start, span.end)
        )
        return [scope_text(start), first, end]

    starts = dict.fromkeys([(), config.label_start, *(c.start(config) for c in config.checks)])
    schema = dict.fromkeys(("world", "start", "end"), pl.String)
    return pl.DataFrame([*map(row, starts)], schema, orient="row")


def _left_out(dataset: Dataset) -> Iterator[str]:
    feed, plan = dataset.feeds[None], dataset.plan
    column = plan.config.time
    if rows := feed.undated:
        yield f"column {column!r} is missing in {counted(rows, 'row')}; they are left out"
    if feed.clock is not None and plan.is_as_of_now:
        later = feed.calendar.filter(pl.col("first") >= feed.clock.stored(plan.as_of))
        if rows := int(later["rows"].sum()):
            yield (
                f"column {column!r} runs to {later['last'].max()!s}; {counted(rows, 'row')} that "
                "are not yet in the past are left out, unless --as-of is later"
            )


def _unmatched(model: Model, dataset: Dataset) -> Iterator[str | Objection]:
    config = model.config
    for position, (join, table) in enumerate(zip(config.join, dataset.tables, strict=True)):
        start = config.label_start if join.maturity else ()
        view = model.view(start, Need(), (matched_column(position),))
        counts = dict(zip(view.grid.key_list, view.total("n"), strict=True))
        lacking, rows = counts.get(("false",), 0), sum(counts.values())
        where = f" of {scope_text(start)}" if start else ""
        found = f"{lacking:,.0f} of the {counted(rows, 'row')}{where} have no match in "
        found += f"{table.description} on {', '.join(join.key)}"
        if join.absent == "negative" and lacking == rows > 0:
            message = f"{found}, which would make every label negative; see whether the keys agree"
            yield Objection(JOINED, "matched rows > 0", message, 0.0)
        elif lacking:
            outcome = "count as negative" if join.absent == "negative" else "lack its columns"
            yield f"{found}; they {outcome}"
