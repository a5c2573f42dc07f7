"""Measured values as the rows of a chart, however many there are."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fairpipe.audit.result import Result
from fairpipe.base.wording import Unit, amount
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.ratios import RatioMetric
from fairpipe.metrics.samples import shown_intervals
from fairpipe.publishing.formats import status_text
from fairpipe.publishing.report import charts, sentences, words
from fairpipe.publishing.report.canvas import Span
from fairpipe.publishing.report.charts import Mark
from fairpipe.publishing.report.parts import Cell, Panel, Table, number
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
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
    test: s.Test | None = None,
    *,
    has_interval: bool = True,
) -> Mark:
    if measure is None or measure.value is None:
        return Mark(label, None, "no value", status="no_data")
    text = amount(
        measure.value, words.unit_of(measure.term), partial(allows, test.allowed) if test else None
    )
    share = sentences.counts(measure, result)
    interval = _interval(measure, result) if has_interval else None
    return Mark(label, float(measure.value), text + (share and f" ({share})"), interval)


def _interval(measure: Measure, result: Result) -> Span | None:
    cubes, scope, term, metric = result.cubes, measure.scope, measure.term, metric_of(measure.term)
    if not isinstance(metric, RatioMetric):
        return None
    if not cubes.has(scope, spec := metric.spec(term, cubes.settings)):
        return None
    ratio = cubes.ratio_in(cubes.view(scope, spec), term)
    if (group := cubes.group_of(scope, ratio.view)) is None:
        return None
    confidence = cubes.settings.confidence
    low, high = cubes.remember(ratio, lambda: shown_intervals([ratio], [metric], confidence))
    return None if np.isnan(low[group] + high[group]) else (float(low[group]), float(high[group]))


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
