"""Tables about the audit as a whole, made from cubes of the same read as the checks'."""

from typing import TYPE_CHECKING

import polars as pl

from fairpipe.audit.profiles import bins, calibration, hiring, labels, thresholds

if TYPE_CHECKING:
    from fairpipe.audit.model import Model
    from fairpipe.audit.planning.planner import Planner


def plan_profiles(planner: "Planner") -> None:
    """Ask for the cubes that the tables are made from."""
    config = planner.config
    hiring.plan(planner)
    labels.plan(planner)
    if bins.are_wanted(config):
        for scope, term in thresholds.disparities(config):
            planner.require(scope, bins.need(term.by))
        for by in calibration.groupings(config):
            planner.require(config.label_start, bins.need(by))


def profile_tables(model: "Model") -> dict[str, pl.DataFrame]:
    """Those that apply to this audit, by name."""
    pieces = {"hiring": hiring.tables(model), "labelled": labels.tables(model)}
    if bins.are_wanted(model.config):
        pieces |= {"thresholds": thresholds.tables(model), "calibration": calibration.tables(model)}
    found = {name: list(tables) for name, tables in pieces.items()}
    return {name: pl.concat(tables) for name, tables in found.items() if tables}
