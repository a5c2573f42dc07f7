"""A repair as a page: the frontier, and who gains and loses."""

from collections.abc import Sequence

import polars as pl

from fairpipe.base.wording import figure
from fairpipe.config.model import Config
from fairpipe.publishing.report import charts, tables
from fairpipe.publishing.report.canvas import Axis, span_of
from fairpipe.publishing.report.pages import render
from fairpipe.publishing.report.parts import Cell, Panel
from fairpipe.repairing.frontier import MOST_POINTS, Lead
from fairpipe.statel.ranges import allows

ENDING = ": repair"
"""Of the page's title."""


def drawn(
    config: Config,
    summary: str,
    notes: Sequence[str],
    lead: Lead | None,
    objective: str,
    frontier: pl.DataFrame,
    alternatives: pl.DataFrame,
    changes: pl.DataFrame | None,
) -> str:
    panels = [Panel("", note) for note in notes if note]
    if lead is not None and frontier["disparity"].count():
        panels.append(_frontier(frontier, alternatives.row(0, named=True), lead, objective))
    if changes is not None:
        panels.append(_changes(changes.filter(pl.col("rows") >= config.least_published), config))
    if alternatives.height > 2:
        panels.append(
            Panel("Each score column", table=tables.table(alternatives, _all(alternatives)))
        )
    return render("index.html", title=config.name + ENDING, lead=summary, up="", panels=panels)


def _frontier(frontier: pl.DataFrame, now: tables.Row, lead: Lead, objective: str) -> Panel:
    known = frontier.drop_nulls([objective, "disparity"]).sort(objective)
    lines = [
        charts.Line(part["score"][0], part.select(objective, "disparity").rows())
        for part in known.partition_by("score")[: charts.MOST_LINES]
    ]
    chosen = known.filter("chosen")[objective, "disparity"].rows()
    marked = [(value, disparity, "pass", "repair") for value, disparity in chosen]
    if now[objective] is not None and now["disparity"] is not None:
        status = "pass" if allows(lead.bound, now["disparity"]) else "fail"
        marked.append((now[objective], now["disparity"], status, "now"))
    low, high = span_of([*known[objective], now[objective]]) or (0, 1)
    room = (high - low) / 20
    axis = Axis((low - room, high + room), charts.ticks_in("plain"), objective)
    title = f"What it costs: {lead.term} against {objective}"
    chart = charts.lines(
        lines, axis, "plain", title, bands=charts.bands_of(lead.bound), marked=marked
    )
    note = (
        f"Shaded: {lead.bound.operator} {figure(lead.bound.number)}, as “{lead.check}” demands. "
        "Other checks, and a margin for new rows, can put the repair off the line or deeper inside."
    )
    return Panel(title, note, chart, tables.table(frontier, _all(frontier), most=3 * MOST_POINTS))


def _changes(changes: pl.DataFrame, config: Config) -> Panel:
    columns: tables.Columns = {
        "By": lambda row: Cell(", ".join(row["by"]) or "Everyone"),
        "Group": lambda row: tables.cell(row["key"] or None),
        "Cases": "rows",
        "Become positive": "gained",
        "Become negative": "lost",
    }
    note = (
        f"A positive decision is {config.positive_is} for the person." if config.positive_is else ""
    )
    return Panel("Who gains and who loses", note, table=tables.table(changes, columns, most=100))


def _all(frame: pl.DataFrame) -> tables.Columns:
    return {name: name for name in frame.columns}
