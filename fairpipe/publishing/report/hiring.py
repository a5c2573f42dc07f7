"""The tables of Local Law 144: in the report, and as the summary that an employer posts."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import polars as pl
from markupsafe import Markup

from fairpipe.audit.result import Result
from fairpipe.base.wording import amount, counted
from fairpipe.publishing.report import tables, words
from fairpipe.publishing.report.pages import render
from fairpipe.publishing.report.parts import Cell, Panel, Section, number
from fairpipe.statel.ranges import allows
from fairpipe.statel.syntax import Bound
from fairpipe.store.manifest import Manifest

SUMMARY_PAGE = "hiring-summary.html"
MOST_CATEGORIES = 100
MOST_JOBS = 10
_FOUR_FIFTHS = Bound(">=", Fraction(4, 5))
_RATES = {
    "selection": "The selection rate is the share of a category that was selected.",
    "scoring": "The scoring rate is the share of a category strictly above the median score of all "
    "applicants.",
}


def sections(result: Result) -> Iterator[Section]:
    if not (jobs := _jobs(result)):
        return
    lead = f"In the form of New York City’s Local Law 144. {_lead(result)} "
    lead += Markup('<a href="{}">The summary for posting</a>').format(SUMMARY_PAGE)
    if len(jobs) > MOST_JOBS + 1:
        lead += f" has all {len(jobs) - 1:,} jobs; shown here: the first {MOST_JOBS}."
    else:
        lead += " has these tables alone."
    panels = [
        _panel(part, job, MOST_CATEGORIES, is_folded=place > 0)
        for place, (job, frame) in enumerate(jobs[: MOST_JOBS + 1])
        for part in frame.partition_by("by")
    ]
    yield Section("hiring", "Impact ratios", lead, panels)


def summary_files(result: Result, manifest: Manifest) -> dict[str, bytes]:
    """It is for the public, so it has no verdict, no config and no link."""
    hiring, jobs = result.plan.config.hiring, _jobs(result)
    if hiring is None or not jobs:
        return {}
    stated, frame = hiring.summary, result.tables["hiring"]
    facts = {
        "Tool": stated.tool,
        "Date of the audit": f"{manifest.published_at:%Y-%m-%d}",
        "Auditor": stated.auditor,
        "Distribution date of the tool": stated.distribution_date,
        "Source and explanation of the data": stated.data,
        "Why categories are left out": stated.exclusions,
    }
    needed = ["distribution_date", "data", *["exclusions"] * frame["excluded"].any()]
    ratios = [part["impact_ratio"].count() for part in jobs[0][1].partition_by("by")]
    page = render(
        "hiring.html",
        facts={name: words.prose(text) for name, text in facts.items() if text and text.strip()},
        lacking=[key for key in needed if not (getattr(stated, key) or "").strip()],
        is_guard_tripped=bool(result.guards),
        lacks_ratios=min(ratios) < 2,
        withheld_under=result.plan.config.withhold_under,
        lead=_lead(result),
        jobs=[
            (job, [_panel(part, "", len(part)) for part in own.partition_by("by")])
            for job, own in jobs
        ],
    )
    return {SUMMARY_PAGE: page.encode()}


def _jobs(result: Result) -> list[tuple[str, pl.DataFrame]]:
    """Each with its name, all applicants first."""
    frame, hiring = result.tables.get("hiring", pl.DataFrame()), result.plan.config.hiring
    if frame.is_empty() or hiring is None:
        return []
    if hiring.by is None:
        return [("", frame)]
    named = ((part["job"][0].to_list(), part) for part in frame.partition_by("job"))
    return [(words.group(job) if job else "All jobs", part) for job, part in named]


def _lead(result: Result) -> str:
    return (
        f"{_RATES[result.tables['hiring']['kind'][0]]} The impact ratio is that rate over the "
        "highest category’s. The law sets no pass mark, and these tables are no legal conclusion."
    )


def _panel(frame: pl.DataFrame, job: str, most: int, *, is_folded: bool = False) -> Panel:
    kind, is_known = frame["kind"][0], frame["key"].list.first().is_not_null()
    columns: tables.Columns = {
        "Category": "key",
        "Applicants": "rows",
        "Selected" if kind == "selection" else "Above the median": "selected",
        f"{kind.capitalize()} rate": tables.percent("rate"),
        "Impact ratio": _ratio,
    }
    unknown = frame.filter(~is_known).select(pl.col("rows") + pl.col("undecided"))["rows"]
    notes = [
        f"Not listed, since their category is unknown: {counted(int(unknown.sum()), 'applicant')}."
    ]
    if unknown.is_empty():
        notes = ["The number of applicants of unknown category is withheld."]
    if undecided := int(frame.filter(is_known)["undecided"].sum()):
        lacked = "decision" if kind == "selection" else "score"
        columns = {**columns, f"Others, with no {lacked}": "undecided"}
        notes.append(f"In no rate, since they have no {lacked}: {counted(undecided, 'applicant')}.")
    if frame["excluded"].any():
        notes.append("Categories under 2% of these applicants are left out of the impact ratios.")
    table = tables.table(frame.filter(is_known), columns, most=most)
    by = words.grouping(frame["by"][0].to_list())
    title = f"{job}, by {by}" if job else f"By {by}"
    return Panel(title, " ".join(notes), table=table, is_folded=is_folded)


def _ratio(row: tables.Row) -> Cell:
    ratio = row["impact_ratio"]
    if row["excluded"]:
        return number("left out")
    # A ratio just short of four fifths must not print as 0.800.
    return number(
        f"{ratio:.3f}" if ratio in (0, 1) else amount(ratio, "plain", partial(allows, _FOUR_FIFTHS))
    )
