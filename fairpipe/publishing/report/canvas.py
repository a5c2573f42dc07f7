"""Static SVG through leather, which lays out the plot and draws its axes, lines and dots.

A drawn chart needs no script, so it prints, passes any content policy, and adds a few kilobytes.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import leather
from markupsafe import Markup

from fairpipe.publishing.formats import visible

WIDTH = 380
Point = tuple[float, float | None]
Span = tuple[float, float]
_LARGEST = 1e100
_MOST_STEPS = 5
_LONG_FRACTION = re.compile(r"(?<=\d\.\d)\d+")
_STYLED_BY_THE_PAGE = {"fill", "stroke", "stroke-width", "font-family", "font-size"}


@dataclass(frozen=True)
class Axis:
    span: Span
    label: Callable[[float], str] | None = None
    """Without it the axis is not drawn."""
    title: str | None = None
    ticks: Sequence[float] | None = None


@dataclass(frozen=True)
class Pen:
    """Draws in the plot's area, in the units of its axes."""

    parent: Element
    width: float
    height: float
    scales: tuple["_Scale", "_Scale"]

    def x(self, value: float) -> float:
        return self.scales[0].project(value, 0, self.width)

    def y(self, value: float) -> float:
        return self.scales[1].project(value, self.height, 0)

    def add(self, tag: str, style: str, text: str | None = None, **places: float) -> None:
        attributes = {name: f"{place:.1f}" for name, place in places.items()}
        SubElement(self.parent, tag, {"class": style, **attributes}).text = text and visible(text)


@dataclass(frozen=True)
class _Layer:
    """A leather shape. Legends are left to the page, where text can wrap."""

    style: str
    shape: Any = None
    draw: Callable[[Pen], None] | None = None

    def validate_series(self, series: Any) -> None:
        """Every series here holds numbers."""

    def legend_to_svg(self, series: Any, palette: Any) -> list[Element]:
        return []

    def to_svg(self, width: float, height: float, x: Any, y: Any, *rest: Any) -> Element:
        group: Element = (
            self.shape.to_svg(width, height, x, y, *rest) if self.shape else Element("g")
        )
        group.set("class", self.style)
        if self.draw is not None:
            self.draw(Pen(group, width, height, (x, y)))
        return group


class _Scale:
    """A leather scale with round ticks. Its own is slower than all the rest of a chart."""

    def __init__(self, span: Span) -> None:
        low, high = span
        power = 10.0 ** math.floor(math.log10((high - low) / _MOST_STEPS))
        for step in (power * factor for factor in (1, 2, 5, 10, 20)):
            first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
            if last - first <= _MOST_STEPS:
                break
        self._ticks = [place * step for place in range(first, last + 1)]

    def ticks(self) -> list[float]:
        return self._ticks

    def contains(self, value: float) -> bool:
        return True

    def project(self, value: float, start: float, end: float) -> float:
        """An open end stops at the edge of the plot."""
        low, high = self._ticks[0], self._ticks[-1]
        return start + (end - start) * (min(max(value, low), high) - low) / (high - low)


class _NoAxis:
    def estimate_label_margin(self, *_: Any) -> int:
        return 0

    def to_svg(self, *_: Any) -> Element:
        return Element("g")


@dataclass
class Canvas:
    x: Axis
    y: Axis
    _layers: list[tuple[Sequence[Point], _Layer]] = field(default_factory=list)

    def line(self, points: Sequence[Point], style: str) -> None:
        self._add(points, _Layer(f"line {style}", leather.Line("#000")))

    def dots(self, points: Sequence[Point], style: str) -> None:
        self._add(points, _Layer(f"dots {style}", leather.Dots("#000", 3)))

    def draw(self, draw: Callable[[Pen], None]) -> None:
        self._add([(self.x.span[0], self.y.span[0])], _Layer("marks", draw=draw))

    def svg(self, height: float, description: str, style: str = "plot") -> Markup:
        chart = leather.Chart()
        chart.set_x_scale(_Scale(self.x.span))
        chart.set_y_scale(_Scale(self.y.span))
        chart.set_x_axis(_axis(self.x))
        chart.set_y_axis(_axis(self.y))
        for points, layer in self._layers:
            chart.add_series(leather.Series(points), layer)
        drawn = chart.to_svg_group(WIDTH, height)
        drawn.remove(drawn.find("rect"))
        for element in drawn.iter():
            element.attrib = {
                name: _LONG_FRACTION.sub("", value)
                for name, value in element.attrib.items()
                if value and name not in _STYLED_BY_THE_PAGE
            }
        # leather leaves room above for a title and a legend.
        top = 28 if len(self._layers) > 1 else 10
        box = f"0 {top} {WIDTH} {height - top - (26 if self.x.title else 10):.0f}"
        root = Element("svg", {"viewBox": box, "role": "img", "aria-label": visible(description)})
        root.set("class", style)
        root.append(drawn)
        return Markup(tostring(root, encoding="unicode"))

    def _add(self, points: Sequence[Point], layer: _Layer) -> None:
        if any(y is not None for _, y in points):
            self._layers.append((points, layer))


def span_of(values: Iterable[float | None]) -> Span | None:
    """A range that holds all finite values and is not a point; None if there is none to draw."""
    finite = [float(value) for value in values if value is not None and math.isfinite(value)]
    if not finite or (size := max(map(abs, finite))) > _LARGEST:
        return None
    low, high = min(finite), max(finite)
    if high - low > max(size * 1e-6, 1e-12):
        return low, high
    return (low - size / 10, high + size / 10) if size > 1e-12 else (min(low, 0), 1)


def _axis(axis: Axis) -> Any:
    if (label := axis.label) is None:
        return _NoAxis()
    return leather.Axis(axis.ticks, lambda value, *_: label(value), axis.title)
