"""Each gap and ratio against the threshold."""

from collections.abc import Iterator

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.base.wording import amount, figure
from fairpipe.publishing.report import charts, words
from fairpipe.publishing.report.canvas import Axis, span_of
from fairpipe.publishing.report.parts import Panel
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import allows
from fairpipe.statel.scope import scope_text


def thresholds(finding: Finding, result: Result) -> Iterator[Panel]:
    if (curves := result.tables.get("thresholds")) is None:
        return
    known = curves.partition_by("world", "term", as_dict=True)
    for part in finding.walk():
        test, measure = part.formula, part.measure
        if isinstance(test, s.Test) and measure is not None and len(part.scope) < 2:
            curve = known.get((scope_text(part.scope), to_text(test.term)))
            if curve is not None and curve["value"].count() > 1:
                yield _against_threshold(curve, part, test, result)


def _against_threshold(curve: pl.DataFrame, part: Finding, test: s.Test, result: Result) -> Panel:
    assert isinstance(test.term, s.Disparity)
    assert part.measure is not None
    now, value = result.cubes.roles(part.scope).threshold, part.measure.value
    assert isinstance(now, int | float)
    unit, points = words.unit_of(test.term), dict(curve.select("threshold", "value").iter_rows())
    marked = []
    if value is not None:
        points[float(now)] = float(value)
        marked = [(float(now), float(value), part.status, f"now: {figure(now)}")]
    subject = words.title(test.term.term, result.plan.config.positive_is)
    title = f"{subject}: the {test.term.kind} at each threshold"
    chart = charts.lines(
        [charts.Line("", sorted(points.items()))],
        Axis(span_of(points) or (0, 1), charts.ticks_in("plain"), "threshold"),
        unit,
        title,
        bands=charts.bands_of(test.allowed),
        marked=marked,
    )
    note = f"Shaded: {words.requirement(test.allowed, unit)}."
    if value is not None and not allows(test.allowed, value):
        note += " " + _nearest_inside(curve, test, now)
    return Panel(title, note, chart, is_printed=False)


def _nearest_inside(curve: pl.DataFrame, test: s.Test, now: float) -> str:
    # Treating nearly everyone alike closes any gap.
    is_selective = pl.col("positive_rate").is_between(0.02, 0.98)
    rows = curve.drop_nulls("value").filter(is_selective).iter_rows(named=True)
    inside = [row for row in rows if allows(test.allowed, row["value"])]
    if not inside:
        return "No threshold drawn here is inside, short of deciding nearly all cases alike."
    nearest = min(inside, key=lambda row: abs(row["threshold"] - now))
    return (
        f"The nearest threshold inside is {figure(nearest['threshold'])}, where "
        f"{amount(nearest['positive_rate'], 'percent')} of all decisions are positive."
    )
