"""Champion against challenger: the audited model beside each world that it is compared with."""

from collections.abc import Iterator

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.audit.usage import Usage
from fairpipe.data.steps.use import Use
from fairpipe.publishing.report import charts, words
from fairpipe.publishing.report.exhibits import MOST_ROWS
from fairpipe.publishing.report.groups import rows_of
from fairpipe.publishing.report.parts import Cell, Panel, Section, Table, number
from fairpipe.statel import syntax as s

MOST_RIVALS = 3


def sections(result: Result, terms: list[s.Statistic]) -> Iterator[Section]:
    config, usage = result.model.config, Usage(result.model.config)
    nodes = (node for formula in usage.formulas for node in s.walk(formula))
    worlds = [node.world for node in nodes if isinstance(node, s.Change | s.FlipRate)]
    worlds += [
        name
        for name, steps in usage.step_lists.items()
        if any(isinstance(step, Use) and step.decides for step in steps)
    ]
    reported = set(result.statistics_frame["world"].unique()) if worlds else set()
    rivals = [world for world in dict.fromkeys(worlds) if world in reported][:MOST_RIVALS]
    for place, world in enumerate(rivals, start=1):
        panels = [_overall(result, terms[:6], world)]
        panels += [_by_group(result, terms[0], by, world) for by in config.groups[:3]]
        lead = "The audited decisions beside those that they are compared with."
        yield Section(f"against-{place}", f"Against “{world}”", lead, panels)


def _beside(result: Result, term: s.Statistic, by: s.Grouping, world: str) -> pl.DataFrame:
    here, there = (rows_of(result.statistics_frame, term, by, each) for each in ("", world))
    return here.join(
        there.select("key", other="value"), on="key", how="left", maintain_order="left"
    )


def _overall(result: Result, terms: list[s.Statistic], world: str) -> Panel:
    rows = []
    for term in terms:
        for here, there in _beside(result, term, (), world)["value", "other"].iter_rows():
            change = None if None in (here, there) else here - there
            rows.append(
                [
                    Cell(words.title(term, result.model.config.positive_is)),
                    *(number(words.amount(each, words.unit_of(term))) for each in (here, there)),
                    number(words.amount(change, words.unit_of(s.Change(term, world)))),
                ]
            )
    return Panel("Overall", table=Table(["Statistic", "Audited", world, "Difference"], rows))


def _by_group(result: Result, term: s.Statistic, by: s.Grouping, world: str) -> Panel:
    frame, unit = _beside(result, term, by, world), words.unit_of(term)
    shown = frame.filter(pl.col("rows").rank("ordinal", descending=True) <= MOST_ROWS)
    marks = [
        charts.Mark(
            words.group(key),
            here,
            f"{words.amount(there, unit)} → {words.amount(here, unit)}",
            other=there,
        )
        for key, here, there in shown["key", "value", "other"].iter_rows()
    ]
    title = f"{words.title(term, result.model.config.positive_is)}, by {words.grouping(by)}"
    note = f"From “{world}” (hollow) to the audited decisions (solid)."
    if shown.height < frame.height:
        note += f" Shown: the {shown.height} largest of {frame.height:,} groups."
    return Panel(title, note, charts.intervals(marks, [], unit, title))
