"""Measured values as the rows of a chart, however many there are."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fairpipe.audit.result import Result
from fairpipe.base.wording import Unit, amount
from fairpipe.publishing.formats import status_text
from fairpipe.publishing.report import charts, others, words
from fairpipe.publishing.report.canvas import Span
from fairpipe.publishing.report.charts import Mark
from fairpipe.publishing.report.parts import Cell, Panel, Table, number
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.ranges import allows

MOST_ROWS = 12


def extremes(values: np.ndarray, kept: Sequence[int]) -> list[int]:
    """The places to show, highest value first: `kept`, some without a value, and both ends."""
    order = np.argsort(-values, kind="stable")
    if len(values) > MOST_ROWS:
        defined = order[: np.count_nonzero(~np.isnan(values))]
        ends = np.stack([defined[::-1][:MOST_ROWS], defined[:MOST_ROWS]], axis=1).ravel()
        ranked = [*kept, *order[len(defined) :][:2].tolist(), *ends.tolist()]
        order = order[np.isin(order, [*dict.fromkeys(ranked)][:MOST_ROWS])]
    return [int(place) for place in order]


def mark_of(
    measure: Measure | None,
    label: str,
    result: Result,
    interval: Span | None,
    test: s.Test | None = None,
) -> Mark:
    if measure is None or measure.value is None:
        return Mark(label, None, "no value", status="no_data")
    text = amount(
        measure.value, words.unit_of(measure.term), partial(allows, test.allowed) if test else None
    )
    share = others.counts(measure, result)
    return Mark(label, float(measure.value), text + (share and f" ({share})"), interval)


def interval_of(test: Finding, place: int = 0) -> Span | None:
    if test.shown is None or np.isnan(test.shown.lows[place] + test.shown.highs[place]):
        return None
    return test.shown.lows[place], test.shown.highs[place]


def panel(title: str, notes: list[str], marks: list[Mark], bands: list[Span], unit: Unit) -> Panel:
    rows = [
        [
            Cell(mark.label),
            number(mark.text),
            number(" to ".join(amount(end, unit) for end in mark.interval or ()) or "–"),
            Cell(status_text(mark.status) if mark.status else "–"),
        ]
        for mark in marks
    ]
    table = Table(["Of", "Value", "Interval", "Against the bound"], rows)
    chart = charts.intervals(marks, bands, unit, title)
    return Panel(title, " ".join(filter(None, notes)), chart, table)


def distribution(
    title: str, noun: str, values: np.ndarray, bands: list[Span], unit: Unit
) -> Iterator[Panel]:
    defined = values[np.isfinite(values)]
    if len(defined) <= MOST_ROWS:
        return
    heading, note = f"All {len(defined):,} {noun}s", f"How many {noun}s have each value."
    if bands:
        inside = [(low - 1e-12 <= defined) & (defined <= high + 1e-12) for low, high in bands]
        note += f" Outside the shade: {np.count_nonzero(~np.any(inside, axis=0)):,}."
    if lacking := len(values) - len(defined):
        heading = f"The {len(defined):,} {noun}s with a value"
        note += f" Without a value: {lacking:,}."
    yield Panel(heading, note, charts.distribution(defined, bands, unit, f"{heading}: {title}"))
