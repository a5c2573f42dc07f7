"""The three kinds of chart: values with intervals, a distribution, and lines."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from unicodedata import east_asian_width

import numpy as np
from markupsafe import Markup

from fairpipe.base.wording import Unit, round_amount
from fairpipe.publishing.formats import SIGNS, visible
from fairpipe.publishing.report import words
from fairpipe.publishing.report.canvas import Axis, Canvas, Pen, Point, Span, span_of
from fairpipe.statel import syntax as s
from fairpipe.statel.ranges import Allowed

MOST_LINES = 6
_ROW_HEIGHT = 38
_LETTERS_ACROSS = 46
_LANE = 14
_BARS = 30


@dataclass(frozen=True)
class Mark:
    """One row of a chart."""

    label: str
    value: float | None
    text: str
    interval: Span | None = None
    status: str = ""
    """Any but `pass` is drawn with its sign."""
    other: float | None = None
    """A second value, drawn hollow."""


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[Point]
    intervals: Sequence[Span | None] = ()
    """One for each point, if any."""


def bands_of(allowed: Allowed) -> list[Span]:
    if not isinstance(allowed, s.Bound):
        return [(float(each.low), float(each.high)) for each in allowed]
    edge = float(allowed.number)
    below, above = (-math.inf, edge), (edge, math.inf)
    return {"<": [below], ">": [above], "=": [(edge, edge)], "!": [below, above]}[
        allowed.operator[0]
    ]


def ticks_in(unit: Unit) -> Callable[[float], str]:
    return lambda value: round_amount(value, unit).replace(" point", " pt")


def intervals(
    marks: Sequence[Mark], bands: Sequence[Span], unit: Unit, description: str
) -> Markup | None:
    values = [end for m in marks for end in (m.value, m.other, *(m.interval or ()))]
    span = _span_for(values, bands, unit)
    if span is None or all(mark.value is None for mark in marks):
        return None
    canvas = Canvas(Axis(span, ticks_in(unit)), Axis((0, 1)))

    def draw(pen: Pen) -> None:
        for place, mark in enumerate(marks, start=1):
            _row(pen, mark, bands, place * pen.height / len(marks) - _LANE)

    canvas.draw(draw)
    return canvas.svg(len(marks) * _ROW_HEIGHT + 60, description, "lanes")


def distribution(
    values: np.ndarray, bands: Sequence[Span], unit: Unit, description: str
) -> Markup | None:
    span = _span_for([values.min(), values.max()], bands, unit)
    if span is None:
        return None
    counts, edges = np.histogram(values, _BARS, span)
    groups = Axis((0, max(int(counts.max()), 4)), lambda n: f"{n:,.0f}" if n.is_integer() else "")
    canvas = Canvas(Axis(span, ticks_in(unit)), groups)

    def draw(pen: Pen) -> None:
        _upright_bands(pen, bands, 0, pen.height)
        for count, start, end in zip(counts.tolist(), edges[:-1], edges[1:], strict=True):
            if count:
                left, top = pen.x(float(start)), min(pen.y(count), pen.height - 1.5)
                width = max(pen.x(float(end)) - left - 1, 1)
                pen.add("rect", "bar", x=left, y=top, width=width, height=pen.height - top)

    canvas.draw(draw)
    return canvas.svg(220, description)


def lines(
    series: Sequence[Line],
    x: Axis,
    unit: Unit,
    description: str,
    *,
    bands: Sequence[Span] = (),
    guide: Sequence[Point] = (),
    marked: Sequence[tuple[float, float, str, str]] = (),
    rule: tuple[float, str] | None = None,
    y_label: Callable[[float], str] | None = None,
) -> Markup | None:
    """`guide` is a faint line, and `rule` an upright one with its text. Each of `marked` is a point
    with its status and its text."""
    values = [y for line in (*series, Line("", guide)) for _, y in line.points]
    values += [y for _, y, _, _ in marked] + ([0] if unit == "points" else [])
    values += [end for line in series for ends in line.intervals for end in ends or ()]
    span = _span_for(values, bands, unit)
    if span is None or not any(y is not None for line in series for _, y in line.points):
        return None
    canvas = Canvas(x, Axis(span, y_label or ticks_in(unit)))
    canvas.draw(lambda pen: _level_bands(pen, bands))
    canvas.line(guide, "guide")
    canvas.draw(lambda pen: _uprights(pen, series, rule))
    for place, line in enumerate(series):
        canvas.line(line.points, f"s{place}")
        if len(line.points) <= 15 or any(y is None for _, y in line.points):
            canvas.dots(line.points, f"s{place}")
    canvas.draw(lambda pen: _marked(pen, marked))
    chart = canvas.svg(260 if x.title else 230, description)
    return chart if len(series) == 1 else chart + _legend(series)


def _span_for(values: Sequence[float | None], bands: Sequence[Span], unit: str) -> Span | None:
    """Some room around the values, so that a band that starts at the last of them still shows."""
    span = span_of([*values, *(end for band in bands for end in band)])
    if span is None:
        return None
    low, high = span
    room = (high - low) / 12
    floor = 0 if low >= 0 else -math.inf
    ceiling = 1 if high <= 1 and (unit == "percent" or high == 1) else math.inf
    return max(low - room, floor), min(high + room, ceiling)


def _row(pen: Pen, mark: Mark, bands: Sequence[Span], top: float) -> None:
    """A lane with the value, under a line of text."""
    if mark.status not in ("", "pass"):
        mark = replace(mark, text=f"{SIGNS[mark.status]} {mark.text}")
    label = _fitted(visible(mark.label), max(_LETTERS_ACROSS - len(mark.text), 12))
    pen.add("text", "name", label, x=0, y=top - 4)
    pen.add("text", f"figure {mark.status}", mark.text, x=pen.width, y=top - 4)
    pen.add("rect", "lane", x=0, y=top, width=pen.width, height=_LANE)
    _upright_bands(pen, bands, top, _LANE)
    y = top + _LANE / 2
    if mark.interval is not None:
        start, end = map(pen.x, mark.interval)
        pen.add("line", f"interval {mark.status}", x1=start, x2=end, y1=y, y2=y)
    if mark.other is not None:
        pen.add("circle", "other", cx=pen.x(mark.other), cy=y, r=5.5)
    if mark.value is not None:
        _point(pen, pen.x(mark.value), y, mark.status)


def _fitted(text: str, letters: int) -> str:
    """SVG text does not wrap, so it is cut to the room of so many ordinary letters."""
    widths = accumulate(1.8 if c in "MWmw" or east_asian_width(c) in "WF" else 1 for c in text)
    fitting = sum(width <= letters for width in widths)
    return words.shortened(text, fitting)


def _point(pen: Pen, x: float, y: float, status: str) -> None:
    if status in ("", "pass"):
        pen.add("circle", "point", cx=x, cy=y, r=4.5)
    else:
        pen.add("rect", f"point {status}", x=x - 4.5, y=y - 4.5, width=9, height=9)


def _marked(pen: Pen, marked: Sequence[tuple[float, float, str, str]]) -> None:
    for x, y, status, text in marked:
        _point(pen, pen.x(x), pen.y(y), status)
        if text:
            above = pen.y(y) - 10 if pen.y(y) > 22 else pen.y(y) + 20
            pen.add("text", "callout", text, x=min(max(pen.x(x), 30), pen.width - 24), y=above)


def _uprights(pen: Pen, series: Sequence[Line], rule: tuple[float, str] | None) -> None:
    for place, line in enumerate(series):
        for (x, _), ends in zip(line.points, line.intervals, strict=False):
            if ends is not None:
                low, high = map(pen.y, ends)
                pen.add("line", f"whisker s{place}", x1=pen.x(x), x2=pen.x(x), y1=low, y2=high)
    if rule is not None:
        x = pen.x(rule[0])
        pen.add("line", "rule", x1=x, x2=x, y1=0, y2=pen.height)
        pen.add("text", "callout", rule[1], x=x + 34, y=12)


def _upright_bands(pen: Pen, bands: Sequence[Span], top: float, height: float) -> None:
    for band in bands:
        left, right = map(pen.x, band)
        pen.add("rect", "band", x=left, y=top, width=right - left, height=height)
        for x in (pen.x(end) for end in band if math.isfinite(end)):
            pen.add("line", "edge", x1=x, x2=x, y1=top, y2=top + height)


def _level_bands(pen: Pen, bands: Sequence[Span]) -> None:
    for band in bands:
        bottom, top = map(pen.y, band)
        pen.add("rect", "band", x=0, y=top, width=pen.width, height=bottom - top)
        for y in (pen.y(end) for end in band if math.isfinite(end)):
            pen.add("line", "edge", x1=0, x2=pen.width, y1=y, y2=y)


def _legend(series: Sequence[Line]) -> Markup:
    entry = Markup(
        '<li><svg viewBox="0 0 28 8" aria-hidden="true"><g class="line s{}">'
        '<path d="M0 4H28"/></g></svg>{}</li>'
    )
    entries = (entry.format(place, words.name(line.name)) for place, line in enumerate(series))
    return Markup('<ul class="legend">{}</ul>').format(Markup().join(entries))
