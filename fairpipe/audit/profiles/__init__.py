"""Tables about the audit as a whole, made from cubes of the same read as the checks'."""

from collections.abc import Iterable
from datetime import datetime

import polars as pl

from fairpipe.audit.causes import drift, proxies
from fairpipe.audit.profiles import bins, calibration, hiring, labels, net_benefit, thresholds
from fairpipe.checks import trends
from fairpipe.checks.decision_changes import Comparison, changes_spec, comparisons, decision_changes
from fairpipe.checks.planner import Planner
from fairpipe.checks.previous import previous_run
from fairpipe.config.model import Config
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import Scope, Transform, scope_text


def plan_profiles(planner: Planner, config: Config) -> None:
    """Ask for the cubes that the tables are made from."""
    hiring.plan(planner, config)
    for by in [(), *config.groups]:
        planner.require(config.label_start, AggregateSpec.by(by))
    if bins.are_wanted(config):
        for scope, term in thresholds.disparities(config):
            planner.require(scope, bins.spec(term.by))
        for by in calibration.groupings(config):
            planner.require(config.label_start, bins.spec(by, sums_scores=True))
    for start, name, by in compared_worlds(config):
        planner.require((*start, Transform(name)), changes_spec(name, by, config))


def profile_tables(config: Config, cubes: Cubes, as_of: datetime) -> dict[str, pl.DataFrame]:
    """Those that apply to this audit, by name."""
    run, has_bins = previous_run(cubes), bins.are_wanted(config)
    pieces: dict[str, Iterable[pl.DataFrame | None]] = {
        "hiring": hiring.tables(config, cubes),
        "labelled": labels.tables(cubes),
        "thresholds": thresholds.tables(config, cubes) if has_bins else (),
        "calibration": calibration.tables(config, cubes) if has_bins else (),
        "decision_curve": net_benefit.tables(config, cubes) if has_bins else (),
        "decision_changes": decision_changes(cubes, compared_worlds(config)),
        "drift": drift.tables(config, cubes, as_of),
        "proxies": proxies.tables(config, cubes),
        "timeline": [trends.timeline(cubes)],
        "windows": [None if config.time is None else _windows(config, as_of)],
        "previous": [None if run is None else pl.DataFrame({"run": [run]})],
    }
    found = {name: [each for each in tables if each is not None] for name, tables in pieces.items()}
    return {name: pl.concat(tables) for name, tables in found.items() if tables}


def compared_worlds(config: Config) -> list[Comparison]:
    of_checks = (comparisons(c.outline(config), c.start(config), config) for c in config.checks)
    return [*dict.fromkeys(each for found in of_checks for each in found)]


def _windows(config: Config, as_of: datetime) -> pl.DataFrame:
    def row(start: Scope) -> list[str | None]:
        window = config.interval(config.period_of(start), as_of)
        first, end = (
            None if moment is None else moment.astimezone(config.zone).isoformat(timespec="seconds")
            for moment in (window.start, window.end)
        )
        return [scope_text(start), first, end]

    starts = dict.fromkeys([(), config.label_start, *(c.start(config) for c in config.checks)])
    schema = dict.fromkeys(("world", "start", "end"), pl.String)
    return pl.DataFrame([*map(row, starts)], schema, orient="row")
