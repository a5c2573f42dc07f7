"""Champion against challenger: the audited model beside each world that it is compared with."""

from collections.abc import Iterator

import polars as pl

from fairpipe.audit.profiles import compared_worlds
from fairpipe.audit.result import Result
from fairpipe.base.wording import amount
from fairpipe.checks.decision_changes import paired_view
from fairpipe.cubes.specs import TOTALS
from fairpipe.cubes.view import View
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
        for by in config.groups[:3]:
            term = statistics.leading[0]
            if config.changed_by.get(world, frozenset()).isdisjoint(by):
                frame = _beside(statistics, term, by, world)
                panels.append(_by_group(frame, statistics, term, by, world))
            else:
                panels += _same_people(result, statistics, by, world)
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


def _same_people(result: Result, statistics: Statistics, by: s.Grouping, world: str) -> list[Panel]:
    """After a swap a group's name stands for other people, so its own statistics will not do."""
    cubes, config = result.cubes, result.plan.config
    terms = (each for each in statistics.leading if cubes.metric(each).spec(each, config) == TOTALS)
    starts = (start for start, name, _ in compared_worlds(config) if name == world)
    term, start = next(terms, None), next(starts, None)
    if term is None or start is None or config.columns.label in config.changed_by[world]:
        return []
    if (after := paired_view(cubes, start, world, by)) is None:
        return []

    def values(view: View) -> pl.Series:
        estimate = cubes.estimate_in(view, term)
        found = (estimate.measure(group, term, ()).value for group in range(view.grid.size))
        return pl.Series(
            [None if each is None else float(each) for each in found], dtype=pl.Float64
        )

    before = View(after.cube.before, after.grid, after.kept)
    both = pl.DataFrame(
        {"key": after.grid.key_column, "value": values(before), "other": values(after)}
    )
    frame = statistics.of(term, by).select("key", "rows").join(both, "key", maintain_order="left")
    return [_by_group(frame, statistics, term, by, world)]


def _by_group(
    frame: pl.DataFrame, statistics: Statistics, term: s.Statistic, by: s.Grouping, world: str
) -> Panel:
    unit = words.unit_of(term)
    shown = frame.filter(pl.col("rows").rank("ordinal", descending=True) <= MOST_ROWS)
    shown = statistics.order.sorted(shown, "key")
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
