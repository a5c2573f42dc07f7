"""The tables about the rows themselves: labels, days and windows."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, time

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.publishing.report import charts, tables, trend
from fairpipe.publishing.report.parts import Cell, Panel, Section

_SHOWN_ELSEWHERE = (
    "hiring",
    "thresholds",
    "calibration",
    "decision_curve",
    "decision_changes",
    "drift",
    "proxies",
)


def sections(result: Result) -> Iterator[Section]:
    found = {name: frame for name, frame in result.tables.items() if not frame.is_empty()}
    panels = [
        _KNOWN[name](frame) if name in _KNOWN else tables.generic(name, frame)
        for name, frame in found.items()
        if name not in _SHOWN_ELSEWHERE
    ]
    yield Section("rows", "The rows", "", sorted(panels, key=lambda panel: panel.chart is None))


def _labelled(frame: pl.DataFrame) -> Panel:
    columns: tables.Columns = {
        "Group": "key",
        "Decision": "decision",
        "Rows": "rows",
        "Labelled": tables.percent("share"),
    }
    note = (
        "Statistics that need the true outcome use only these rows. Where the share depends on "
        "the group or on the decision, they can mislead."
    )
    frame = pl.concat(part.sort("key", maintain_order=True) for part in frame.partition_by("by"))
    return Panel("Rows whose outcome is known", note, table=tables.table(frame, columns))


def _coverage(frame: pl.DataFrame) -> Panel:
    columns: tables.Columns = {
        "Check": "check",
        "Cases": "cases",
        "Used": "used",
        "Without a group": "without_group",
        "In too small a group": "in_small_groups",
        "Without a label, decision or value": "without_value",
    }
    if frame["without_like_cases"].sum():
        columns = {**columns, "In a stratum of one group": "without_like_cases"}
    note = "The cases in each check’s window and scope, after any preparation."
    return Panel("Where the cases went", note, table=tables.table(frame, columns))


def _timeline(frame: pl.DataFrame) -> Panel:
    frame = frame.drop_nulls("day").sort("day").tail(trend.MOST_DAYS)
    axis, places = trend.time_axis([datetime.combine(day, time(), UTC) for day in frame["day"]])
    names = {"rows": "All", "labelled": "With a known outcome", "positives": "Positive outcome"}
    series = [
        charts.Line(name, list(zip(places, frame[column], strict=True)))
        for column, name in names.items()
        if frame[column].sum()
    ]
    return Panel("Rows each day", chart=charts.lines(series, axis, "plain", "Rows each day"))


def _windows(frame: pl.DataFrame) -> Panel:
    columns: tables.Columns = {
        "Rows": lambda row: Cell(row["world"] or "The audit’s own"),
        "From": lambda row: _local(row["start"]),
        "Until": lambda row: _local(row["end"]),
    }
    return Panel("Windows", table=tables.table(frame, columns))


def _local(text: str | None) -> Cell:
    return Cell(
        "the first row" if text is None else f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M %Z}"
    )


def _previous(frame: pl.DataFrame) -> Panel:
    columns: tables.Columns = {
        "Run": lambda row: Cell(row["run"], link=f"../{row['run']}/report.html"),
    }
    return Panel("Compared with the previous run", table=tables.table(frame, columns))


_KNOWN: dict[str, Callable[[pl.DataFrame], Panel]] = {
    "coverage": _coverage,
    "labelled": _labelled,
    "timeline": _timeline,
    "windows": _windows,
    "previous": _previous,
}
