"""A check over the earlier runs."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from markupsafe import Markup

from fairpipe.base.wording import amount, counted
from fairpipe.checks.verdict import Verdict
from fairpipe.publishing.formats import SIGNS, status_text
from fairpipe.publishing.report import charts, words
from fairpipe.publishing.report.canvas import Axis
from fairpipe.publishing.report.pages import moment
from fairpipe.publishing.report.parts import Cell, Panel, Table, number
from fairpipe.statel import syntax as s
from fairpipe.store.manifest import RunSummary, VerdictSummary

MOST_RUNS = 60
MOST_LISTED = 10
MOST_DAYS = 400
Past = Sequence[tuple[RunSummary, VerdictSummary]]


def by_check(runs: Sequence[RunSummary]) -> dict[str, Past]:
    found: dict[str, list[tuple[RunSummary, VerdictSummary]]] = {}
    for run in runs:
        for verdict in run.verdicts:
            found.setdefault(verdict.check, []).append((run, verdict))
    return dict(found)


def news(past: Past) -> str:
    """How this run's status, the last of `past`, stands to the earlier ones."""
    *earlier, (run, now) = past
    if not earlier or run.is_candidate:
        return ""
    if (before := earlier[-1][1].status) != now.status:
        return f"Changed: it was {status_text(before)} in the run before."
    if now.status == "pass":
        return ""
    changes = [place for place, (_, then) in enumerate(past) if then.status != now.status]
    streak = past[changes[-1] + 1 :] if changes else past
    if len({each.label for each, _ in streak}) > 1:
        since = f"since {streak[0][0].as_of:%Y-%m-%d}"
        return f"The same status in {len(streak)} runs {since}, with different models or tags."
    return f"Unchanged for {counted(len(streak), 'run')}, since {streak[0][0].as_of:%Y-%m-%d}."


def panel(verdict: Verdict, past: Past) -> Panel | None:
    past = past[-MOST_RUNS:]
    if len(past) < 2:
        return None
    test = _single_test(verdict)
    unit = "plain" if test is None else words.unit_of(test.term)
    axis, places = time_axis([run.as_of for run, _ in past])
    points = [(place, then) for place, (_, then) in zip(places, past, strict=True)]
    title = f"The last {len(past)} runs"
    chart = charts.lines(
        [charts.Line("", [(place, then.value) for place, then in points])],
        axis,
        unit,
        title,
        bands=[] if test is None else charts.bands_of(test.allowed),
        marked=[
            (place, then.value, then.status, "")
            for place, then in points
            if then.value is not None and then.status != "pass"
        ],
    )
    has_labels = any(run.label for run, _ in past)
    rows = [
        [
            Cell(moment(run.as_of), link=f"../{run.run_id}/report.html"),
            Cell(status_text(then.status)),
            number(amount(then.value, unit)),
            *[Cell(run.label or "–")] * has_labels,
        ]
        for run, then in past[: -MOST_LISTED - 1 : -1]
    ]
    passes = sum(then.status == "pass" for _, then in past)
    note = f"It passed in {passes or 'none'} of them."
    if chart is None:
        signs = strip((run, then.status, f"../{run.run_id}/report.html") for run, then in past)
        chart, note = Markup('<p class="strip">{}</p>').format(signs), f"Newest last. {note}"
    else:
        note += " Squares mark where it did not." if passes < len(past) else ""
        if test is not None:
            note += f" Shaded: today’s bound, {words.requirement(test.allowed, unit)}."
    return Panel(
        title, note, chart, Table(["As of", "Status", "Value", *["Model"] * has_labels], rows)
    )


def strip(runs: Iterable[tuple[RunSummary, str, str]]) -> Markup:
    """A sign for each run, given its status and its address."""
    link = Markup('<a class="{}" href="{}" title="{}">{}</a>')
    return Markup().join(
        link.format(status, address, moment(run.as_of), SIGNS[status])
        for run, status, address in runs
    )


def time_axis(times: Sequence[datetime]) -> tuple[Axis, list[float]]:
    """An axis from the first time to the last, and each time's place on it."""
    first, length = times[0].astimezone(UTC), times[-1] - times[0]
    pattern = "%d %b %Y" if length > timedelta(days=300) else "%d %b"
    if length < timedelta(days=2):
        pattern = "%H:%M" if length else "%d %b"
    ticks = [0.0, 0.5, 1.0] if length else [0.5]
    axis = Axis((0, 1), lambda place: format(first + length * place, pattern), ticks=ticks)
    return axis, [(time - first) / length if length else 0.5 for time in times]


def _single_test(verdict: Verdict) -> s.Test | None:
    finding = verdict.finding
    while finding is not None and len(finding.parts) == 1:
        finding = finding.parts[0]
    return finding.formula if finding and isinstance(finding.formula, s.Test) else None
