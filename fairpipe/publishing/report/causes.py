"""Why a check failed, and what the features show: their drift, and which are proxies."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time
from itertools import accumulate

import polars as pl
from markupsafe import Markup

from fairpipe.audit.result import Result
from fairpipe.base.wording import Unit, amount, some
from fairpipe.checks.messages import decisive_path, group_name
from fairpipe.checks.verdict import Verdict
from fairpipe.publishing.formats import visible
from fairpipe.publishing.report import charts, tables, trend, words
from fairpipe.publishing.report.canvas import Axis, Canvas, Pen, span_of
from fairpipe.publishing.report.parts import Cell, Panel, Section, number
from fairpipe.publishing.report.tables import Columns, Row
from fairpipe.statel import syntax as s

MOST_BARS = 8
_CAUSES = {
    "baseline": "The gap in the baseline",
    "new_values": "New values",
    "missing_values": "More missing values",
    "people": "The people changed",
    "model": "Like cases fare differently",
}


def with_why(summary: Markup, verdict: Verdict) -> Markup:
    if verdict.why is None:
        return summary
    why = words.shortened(visible(verdict.why), 1_000)
    return Markup("{}<br><b>Why:</b> <bdi>{}</bdi>").format(summary, why)


def panels(verdict: Verdict) -> Iterator[Panel]:
    found = verdict.tables
    if verdict.finding is None or "drivers" not in found:
        return
    measure = decisive_path(verdict.finding)[-1].measure
    assert measure is not None
    assert isinstance(measure.term, s.Disparity)
    names = [group_name(part) for part in sorted(measure.parts, key=lambda part: part.value or 0)]
    unit = words.unit_of(measure.term.term)
    gap_unit: Unit = "points" if unit == "percent" else unit
    if "change" in found:
        yield _change(found["change"], gap_unit)
    if "days" in found and found["days"].height > 1:
        yield _days(found["days"], names, unit)
    yield _drivers(found["drivers"], names, gap_unit)
    if not found["segments"].is_empty():
        yield _segments(found["segments"], names, unit, gap_unit)


def sections(result: Result) -> Iterator[Section]:
    drawn = {"drift": _drift, "proxies": _proxies}
    found = {name: frame for name, frame in result.tables.items() if not frame.is_empty()}
    panels = [draw(found[name]) for name, draw in drawn.items() if name in found]
    yield Section("features", "The features", "", panels)


def _drivers(frame: pl.DataFrame, names: Sequence[str], unit: Unit) -> Panel:
    parts = [
        ("Left among like cases" if name is None else f"Mix of {name}", part)
        for name, part in frame.rows()
    ]
    note = (
        "How much of the gap goes with the groups’ different mix of each feature. This explains "
        "the gap and does not justify it: a feature may itself carry unequal treatment."
    )
    title = f"What makes up the gap between {words.grouping(names)}"
    return Panel(title, note, _waterfall(parts, "The gap", unit, title))


def _change(frame: pl.DataFrame, unit: Unit) -> Panel:
    by_cause = frame.group_by("cause", maintain_order=True).agg(pl.sum("contribution"))
    parts = [(_CAUSES[cause], part) for cause, part in by_cause.rows()]
    columns: Columns = {
        "Part": lambda row: Cell(_CAUSES[row["cause"]]),
        "Feature": "feature",
        "Of the gap": lambda row: number(amount(round(row["contribution"], 6), unit)),
    }
    note = "Where like cases fare differently, the model has changed, or what the features omit."
    title = "From the baseline to now"
    chart = _waterfall(parts, "The gap now", unit, title)
    return Panel(title, note, chart, tables.table(frame, columns))


def _days(frame: pl.DataFrame, names: Sequence[str], unit: Unit) -> Panel:
    began, title = frame.filter("is_since_onset").head(1), "The two groups, day by day"
    frame = frame.tail(trend.MOST_DAYS)
    axis, places = trend.time_axis([datetime.combine(day, time(), UTC) for day in frame["day"]])
    series = [
        charts.Line(name, [*zip(places, frame[side], strict=True)])
        for name, side in zip(names, ("lower", "higher"), strict=True)
    ]
    marked = [
        (place, row["lower"], "fail", "")
        for place, row in zip(places, frame.iter_rows(named=True), strict=True)
        if row["day"] in began["day"] and row["lower"] is not None
    ]
    note = f"The gap widened on {began['day'][0]}." if began.height else "No day stands out."
    return Panel(title, note, charts.lines(series, axis, unit, title, marked=marked))


def _segments(frame: pl.DataFrame, names: Sequence[str], unit: Unit, gap_unit: Unit) -> Panel:
    columns: Columns = {
        "Cases where": lambda row: Cell(words.code(row["formula"])),
        "Share of cases": tables.percent("share"),
        "Part of the gap": lambda row: number(amount(row["contribution"], gap_unit)),
        f"{names[0]} there": lambda row: number(amount(row["lower"], unit)),
        f"{names[1]} there": lambda row: number(amount(row["higher"], unit)),
    }
    note = (
        "Without these cases the gap shrinks by their part; each row leaves out those above it. "
        "Only segments that stand after allowing for the search are listed."
    )
    return Panel("Where the gap sits", note, table=tables.table(frame, columns))


def _drift(frame: pl.DataFrame) -> Panel:
    def news(row: Row) -> str:
        new = row["new_values"] and f"new: {some(row['new_values'], most=3)}"
        missing = row["missing_jumped"] and f"missing in {amount(row['missing'], 'percent')}"
        return "; ".join(filter(None, [new, missing]))

    frame = frame.sort("distance", descending=True, maintain_order=True)
    overall = [*frame.filter(pl.col("by").list.len() == 0).head(MOST_BARS).iter_rows(named=True)]
    bars = [
        (row["feature"] + (news(row) and f" ({news(row)})"), 0, row["distance"]) for row in overall
    ]
    columns: Columns = {
        "Feature": "feature",
        "Group": "key",
        "Moved": tables.percent("distance"),
        "News": lambda row: Cell(words.shortened(news(row), 200)),
    }
    note = "The share of cases that would have to change their value to match the baseline."
    title = "Drift from the baseline"
    return Panel(title, note, _bars(bars, "percent", title, most=0.2), tables.table(frame, columns))


def _proxies(frame: pl.DataFrame) -> Panel:
    frame = frame.sort("strength", descending=True, maintain_order=True)
    bars = [
        (f"{feature}, for {words.grouping(by)}", 0, strength)
        for feature, by, strength in frame.select("feature", "by", "strength")
        .head(MOST_BARS)
        .rows()
    ]
    columns: Columns = {
        "Feature": "feature",
        "Group that it tells best": "key",
        "Strength": lambda row: number(amount(round(row["strength"], 3), "plain")),
    }
    note = "From 0, where a feature tells nothing of the group, to 1, where it gives it away."
    title = "Features that stand in for the group"
    return Panel(title, note, _bars(bars, "plain", title, most=1), tables.table(frame, columns))


def _waterfall(
    parts: Sequence[tuple[str, float]], whole: str, unit: Unit, description: str
) -> Markup | None:
    """Each bar starts where the one above it ends, and the last is their sum."""
    ends = [0, *accumulate(part for _, part in parts)]
    bars = [
        (name, start, end) for (name, _), start, end in zip(parts, ends, ends[1:], strict=False)
    ]
    return _bars([*bars, (whole, 0, ends[-1])], unit, description)


def _bars(
    bars: Sequence[tuple[str, float, float]], unit: Unit, description: str, most: float = 0
) -> Markup | None:
    if not bars or (span := span_of([most, *(end for _, *ends in bars for end in ends)])) is None:
        return None
    canvas = Canvas(Axis(span, charts.ticks_in(unit)), Axis((0, 1)))
    digits = 3 if span[1] - span[0] >= 0.005 else 9

    def draw(pen: Pen) -> None:
        for place, (name, start, end) in enumerate(bars, start=1):
            top, (left, right) = (
                place * pen.height / len(bars) - 14,
                sorted(map(pen.x, (start, end))),
            )
            pen.add("text", "name", words.shortened(name, 38), x=0, y=top - 4)
            size = amount(round(end - start, digits), unit)
            pen.add("text", "figure", size, x=pen.width, y=top - 4)
            pen.add("rect", "lane", x=0, y=top, width=pen.width, height=14)
            style = "bar" if end >= start else "other"
            pen.add("rect", style, x=left, y=top, width=max(right - left, 1), height=14)

    canvas.draw(draw)
    return canvas.svg(len(bars) * 38 + 60, description, "lanes")
