"""The tables of Local Law 144."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.base.wording import amount, counted
from fairpipe.publishing.report import tables, words
from fairpipe.publishing.report.parts import Cell, Panel, Section, number
from fairpipe.statel.ranges import allows
from fairpipe.statel.syntax import Bound

MOST_CATEGORIES = 100
_FOUR_FIFTHS = Bound(">=", Fraction(4, 5))
_RATES = {
    "selection": "The selection rate is the share of a category that was selected.",
    "scoring": "The scoring rate is the share of a category strictly above the median of all.",
}


def sections(result: Result) -> Iterator[Section]:
    frame = result.tables.get("hiring", pl.DataFrame())
    if frame.is_empty():
        return
    lead = (
        f"In the form of New York City’s Local Law 144. {_RATES[frame['kind'][0]]} The impact "
        "ratio is that rate over the highest category’s. The law sets no pass mark, and these "
        "tables are no legal conclusion."
    )
    yield Section("hiring", "Impact ratios", lead, [*map(_panel, frame.partition_by("by"))])


def _panel(frame: pl.DataFrame) -> Panel:
    kind, is_known = frame["kind"][0], frame["key"].list.first().is_not_null()
    columns: tables.Columns = {
        "Category": "key",
        "Applicants": "rows",
        "Selected" if kind == "selection" else "Above the median": "selected",
        f"{kind.capitalize()} rate": tables.percent("rate"),
        "Impact ratio": _ratio,
    }
    unknown = frame.filter(~is_known)["rows"]
    notes = [
        f"Not listed, since their category is unknown: {counted(int(unknown.sum()), 'applicant')}."
    ]
    if unknown.is_empty():
        notes = ["The number of applicants of unknown category is withheld."]
    if frame["excluded"].any():
        notes.append("Categories under 2% of all applicants are left out of the impact ratios.")
    table = tables.table(frame.filter(is_known), columns, most=MOST_CATEGORIES)
    return Panel(f"By {words.grouping(frame['by'][0].to_list())}", " ".join(notes), table=table)


def _ratio(row: tables.Row) -> Cell:
    ratio = row["impact_ratio"]
    if row["excluded"]:
        return number("left out")
    # A ratio just short of four fifths must not print as 0.800.
    return number(
        f"{ratio:.3f}" if ratio in (0, 1) else amount(ratio, "plain", partial(allows, _FOUR_FIFTHS))
    )
