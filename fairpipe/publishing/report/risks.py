"""Scores read as risks: calibration, and the decision curve."""

from collections.abc import Iterator

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.base.wording import Unit, amount, figure
from fairpipe.publishing.report import charts, tables, words
from fairpipe.publishing.report.canvas import Axis, Span, span_of
from fairpipe.publishing.report.order import Order
from fairpipe.publishing.report.parts import Cell, Panel, Section, number

FEWEST_ROWS_FOR_A_POINT = 20
MOST_CURVES = 6


def sections(result: Result) -> Iterator[Section]:
    order = Order(result.plan.config)
    if (frame := result.tables.get("calibration")) is not None:
        frame = frame.filter(pl.col("rows") >= FEWEST_ROWS_FOR_A_POINT)
        parts = (order.sorted(part, "key") for part in frame.partition_by("by") if len(part) > 1)
        lead = (
            "Does a score mean the same in every group? Where the lines lie together, it does. "
            "Each point is a band of scores, drawn at their mean, with "
            f"{FEWEST_ROWS_FOR_A_POINT} rows or more. {_about_lines(frame, result)}"
        )
        yield Section("calibration", "Calibration", lead, [*map(_calibration, parts)])
    threshold = result.cubes.roles(()).threshold
    frame = result.tables.get("decision_curve")
    if frame is not None and isinstance(threshold, int | float):
        groups = frame.partition_by("by", "key")
        lead = (
            "Is acting on the model better than treating everyone, or no one? Net benefit is the "
            "true positives for each case, less the false positives weighed by the threshold: at "
            "10%, nine false positives cancel one true one. The highest line is the best policy. "
            f"{_about_lines(frame, result)}"
        )
        if len(groups) > MOST_CURVES:
            lead += f" Shown: {MOST_CURVES} of {len(groups)} groups."
        shown = sorted(groups, key=lambda part: -part["rows"][0])[:MOST_CURVES]
        shown.sort(key=lambda part: (part["by"][0].to_list(), order.rank(part["key"][0].to_list())))
        panels = [_decision_curve(part, threshold) for part in shown]
        yield Section("decision-curves", "Decision curves", lead, panels)


def _calibration(frame: pl.DataFrame) -> Panel:
    groups, is_probability = frame.partition_by("key"), frame["is_probability"][0]
    largest = sorted(range(len(groups)), key=lambda place: -groups[place]["rows"].sum())
    shown = [groups[place] for place in sorted(largest[: charts.MOST_LINES])]
    by, frame = frame["by"][0].to_list(), pl.concat(shown)
    title = "Positive outcomes at each score" + (f", by {words.grouping(by)}" if by else "")
    span = span_of([*frame["score"], *[0] * is_probability]) or (0, 1)
    chart = charts.lines(
        [
            charts.Line(
                words.group(part["key"][0].to_list()),
                part["score", "base_rate"].rows(),
                _intervals(part),
            )
            for part in shown
        ],
        Axis(span, charts.ticks_in("percent" if is_probability else "plain"), "score"),
        "percent",
        title,
        guide=[(0, 0), (span[1], span[1])] if is_probability else (),
    )
    notes = []
    if is_probability:
        notes.append("On the faint line the scores are right. Above it they are too low.")
    if len(shown) < len(groups):
        notes.append(f"Shown: the {len(shown)} largest of {len(groups)} groups.")
    columns: tables.Columns = {
        "Group": "key",
        "Mean score": "score",
        "Rows": "rows",
        "Positive": lambda row: _with_interval(row, "base_rate", "percent"),
    }
    return Panel(title, " ".join(notes), chart, tables.table(frame, columns, most=72))


def _decision_curve(frame: pl.DataFrame, threshold: float) -> Panel:
    by, key = frame["by"][0].to_list(), frame["key"][0].to_list()
    title = "Net benefit" + (f", where {words.grouping(by)} is {words.group(key)}" if by else "")
    end = min(max(3 * threshold, 0.2), (1 + threshold) / 2)
    # At a threshold of 0 the model treats all, so both lines start at the share of positives.
    at, of_all = frame["threshold", "treat_all"].row(0)
    start = at + of_all * (1 - at)
    frame = frame.filter(pl.col("threshold") <= end + 1e-9)
    # Treating all falls without end, and is drawn until it is clearly worse than treating none.
    floor = -start / 4
    last = min(end, (start - floor) / (1 - floor))
    everyone = [(x, (start - x) / (1 - x)) for x in (last * step / 20 for step in range(21))]
    model = [(0.0, start), *frame["threshold", "net_benefit"].rows()]
    chart = charts.lines(
        [
            charts.Line("The model", model, [None, *_intervals(frame)]),
            charts.Line("Treat all", everyone),
            charts.Line("Treat none", [(end * step / 20, 0) for step in range(21)]),
        ],
        Axis((0, end), charts.ticks_in("percent"), "threshold"),
        "plain",
        title,
        rule=(threshold, f"now: {figure(100 * threshold)}%"),
    )
    columns: tables.Columns = {
        "Threshold": tables.percent("threshold"),
        "The model": lambda row: _with_interval(row, "net_benefit", "plain"),
        "Treat all": lambda row: number(amount(row["treat_all"], "plain")),
    }
    return Panel(title, chart=chart, table=tables.table(frame, columns, most=50))


def _intervals(frame: pl.DataFrame) -> list[Span | None]:
    return [None if None in ends else ends for ends in frame["low", "high"].rows()]


def _with_interval(row: tables.Row, column: str, unit: Unit) -> Cell:
    return tables.with_interval(row, unit, column, "low", "high")


def _about_lines(frame: pl.DataFrame, result: Result) -> str:
    if frame["low"].is_null().all():
        return "There are no intervals, as the rows come in clusters."
    return f"Upright lines: {words.intervals(result.plan.config.confidence)}."
