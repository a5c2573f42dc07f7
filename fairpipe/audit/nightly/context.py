"""What a run learns beside its own cubes: from its source's past, its joins and earlier runs."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from fairpipe.audit.checks.monitor import MonitorCheck
from fairpipe.audit.config.model import Config
from fairpipe.audit.model import Model
from fairpipe.audit.nightly import guards, trends
from fairpipe.audit.nightly.coherence import JOINED
from fairpipe.audit.nightly.monitoring import with_ledger
from fairpipe.audit.nightly.past import Past
from fairpipe.audit.nightly.previous import previous_run, recalled
from fairpipe.audit.planning import routes
from fairpipe.audit.planning.planner import Planner
from fairpipe.audit.profiles import decisions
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
    for start in filter(None, (trends.trend_start(config), _kept_start(config))):
        planner.require(start, trends.BY_DAY)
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

    jumps = [*trends.jumps_in_time(model)]
    notes = [*jumps, *guards.thin_last_day(feed), *_left_out(dataset)]
    notes += trends.vanished_groups(model, planner)
    if not plan.is_candidate:
        if guards.is_nightly(config) and not jumps:
            notes += trends.jumps_since_last_run(model, past)
        for check in config.checks:
            if isinstance(check, MonitorCheck):
                readings[scope_id(check.start(config))] = with_ledger(check, model, past)
    rows = int(model.view((), Need()).total("n")[0])
    kept = trends.by_day(model, _kept_start(config))
    kept_days = [] if kept is None else sorted(trends.days_of(kept))
    objections = [*guards.staleness(feed, kept_days), *guards.shortfall(feed, rows, past)]
    for found in _unmatched(model, dataset):
        if isinstance(found, Objection):
            objections.append(found)
        else:
            notes.append(found)
    source = readings[scope_id(())]
    source = replace(source, notes=(*source.notes, *notes), objections=tuple(objections))
    return Model(plan, readings | {scope_id(()): source}, model.files, model.worlds)


def context_tables(model: Model) -> dict[str, pl.DataFrame]:
    run = previous_run(model)
    tables = {
        "decision_changes": decisions.decision_changes(model),
        "timeline": trends.timeline(model),
        "windows": None if model.config.time is None else _windows(model),
        "previous": None if run is None else pl.DataFrame({"run": [run]}),
    }
    return {name: table for name, table in tables.items() if table is not None}


def _kept_start(config: Config) -> Scope | None:
    """Where to see whether the rows that `prepare` keeps have stopped, while the source goes on."""
    may_drop = not all(step.keeps_rows for step in config.prepare)
    if config.time is None or not may_drop or not guards.limits_age(config):
        return None
    return trends.with_run_up(config.period())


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
        rows, matched = sum(counts.values()), counts.get(("true",), 0)
        # Without its key a row cannot be looked up, so it is not known to be negative.
        negative = counts.get(("false",), 0) if join.absent == "negative" else 0
        where = f" of {scope_text(start)}" if start else ""
        lacking = f"of the {counted(rows, 'row')}{where} have no match in "
        lacking += f"{table.description} on {', '.join(join.key)}"
        if negative and not matched:
            outcome = "which would make every label negative; see whether the keys agree"
            yield Objection(
                JOINED, "matched rows > 0", f"{negative:,.0f} {lacking}, {outcome}", 0.0
            )
        elif negative:
            yield f"{negative:,.0f} {lacking}; they count as negative"
        if others := rows - matched - negative:
            why = ", as their key is missing" if join.absent == "negative" else ""
            yield f"{others:,.0f} {lacking}{why}; they lack its columns"
