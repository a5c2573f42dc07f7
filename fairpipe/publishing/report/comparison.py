"""Champion against challenger: the audited model beside each world that it is compared with."""

from collections.abc import Iterator

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.base.wording import amount
from fairpipe.data.steps.use import Use
from fairpipe.publishing.report import charts, tables, words
from fairpipe.publishing.report.dot_plots import MOST_ROWS
from fairpipe.publishing.report.parts import Cell, Panel, Section, Table, number
from fairpipe.publishing.report.selection import Statistics
from fairpipe.statel import syntax as s

MOST_COMPARED = 3


def sections(result: Result, statistics: Statistics) -> Iterator[Section]:
    config, usage = result.plan.config, result.plan.usage
    nodes = (node for formula in usage.formulas for node in s.walk(formula))
    worlds = [node.world for node in nodes if isinstance(node, s.Change | s.FlipRate)]
    worlds += [
        name
        for name, steps in usage.step_lists.items()
        if any(isinstance(step, Use) and step.decides for step in steps)
    ]
    reported = (
        set(result.statistics_frame["world"].unique()) if worlds and statistics.leading else set()
    )
    compared = [world for world in dict.fromkeys(worlds) if world in reported][:MOST_COMPARED]
    for place, world in enumerate(compared, start=1):
        panels = [_overall(statistics, world)]
        panels += [
            _by_group(statistics, statistics.leading[0], by, world) for by in config.groups[:3]
        ]
        lead = "The audited decisions beside those that they are compared with."
        yield Section(f"against-{place}", f"Against “{world}”", lead, panels)


def changes(result: Result) -> Iterator[Section]:
    if (frame := result.tables.get("decision_changes")) is not None:
        lead = "Two models can have the same rates, and still decide differently about many people."
        panels = [*map(_decision_changes, frame.partition_by("world"))]
        yield Section("changes", "Changed decisions", lead, panels)


def _decision_changes(frame: pl.DataFrame) -> Panel:
    columns: tables.Columns = {
        "Group": "key",
        "Rows": "rows",
        "Changed": "changed",
        "Share": tables.percent("share"),
    }
    if frame["gained"].count():
        columns = {**columns, "Now positive": "gained", "Now negative": "lost"}
    frame = frame.with_columns(share=pl.col("changed") / pl.col("rows"))
    return Panel(f"From “{frame['world'][0]}”", table=tables.table(frame, columns))


def _beside(statistics: Statistics, term: s.Statistic, by: s.Grouping, world: str) -> pl.DataFrame:
    here, there = (statistics.of(term, by, each) for each in ("", world))
    return here.join(
        there.select("key", other="value"), on="key", how="left", maintain_order="left"
    )


def _overall(statistics: Statistics, world: str) -> Panel:
    rows = []
    for term in statistics.leading:
        for here, there in _beside(statistics, term, (), world)["value", "other"].iter_rows():
            change = None if None in (here, there) else here - there
            rows.append(
                [
                    Cell(statistics.title(term)),
                    *(number(amount(each, words.unit_of(term))) for each in (here, there)),
                    number(amount(change, words.unit_of(s.Change(term, world)))),
                ]
            )
    return Panel(
        "Overall",
        table=Table(["Statistic", "Audited", words.shortened(world, 16), "Difference"], rows),
    )


def _by_group(statistics: Statistics, term: s.Statistic, by: s.Grouping, world: str) -> Panel:
    frame, unit = _beside(statistics, term, by, world), words.unit_of(term)
    shown = frame.filter(pl.col("rows").rank("ordinal", descending=True) <= MOST_ROWS)
    marks = [
        charts.Mark(
            words.group(key),
            here,
            f"{amount(there, unit)} → {amount(here, unit)}",
            other=there,
        )
        for key, here, there in shown["key", "value", "other"].iter_rows()
    ]
    title = f"{statistics.title(term)}, by {words.grouping(by)}"
    note = f"From “{world}” (hollow) to the audited decisions (solid)."
    if shown.height < frame.height:
        note += f" Shown: the {shown.height} largest of {frame.height:,} groups."
    return Panel(title, note, charts.intervals(marks, [], unit, title))
