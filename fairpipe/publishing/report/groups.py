"""From the statistics: intersections as heat maps, and every group's main figures."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from markupsafe import Markup

from fairpipe.base.wording import amount
from fairpipe.publishing.report import tables, words
from fairpipe.publishing.report.parts import Cell, Panel, Section, Table, number
from fairpipe.publishing.report.selection import Statistics
from fairpipe.statel import syntax as s

MOST_GROUPINGS = 8
MOST_ACROSS, MOST_DOWN, SHADES = 5, 15, 6


def intersections(statistics: Statistics) -> Iterator[Section]:
    crossed = [by for by in dict.fromkeys(statistics.config.groups) if len(by) > 1]
    terms = statistics.leading[:2]
    maps = (_heat_map(statistics, term, by) for by in crossed[:MOST_GROUPINGS] for term in terms)
    lead = "A gap can hide in a combination of groups. Darker is higher."
    yield Section("intersections", "Intersections", lead, [*filter(None, maps)])


def figures(statistics: Statistics) -> Iterator[Section]:
    groupings = [*dict.fromkeys(statistics.config.groups)][:MOST_GROUPINGS] or [()]
    panels = [_figures(statistics, by) for by in groupings if statistics.leading]
    yield Section("groups", "Every group", "The main statistics, whether checked or not.", panels)


def _heat_map(statistics: Statistics, term: s.Statistic, by: s.Grouping) -> Panel | None:
    key, least = pl.col("key"), statistics.config.min_group_size
    frame = statistics.of(term, by).filter(key.list.drop_nulls().list.len() == len(by))
    frame = frame.with_columns(
        one=key.list.head(len(by) - 1).list.join(" · "), other=key.list.last()
    )
    if frame.is_empty():
        return None
    across, down = sorted(("one", "other"), key=lambda side: frame[side].n_unique())
    columns, rows = _largest(frame, across, MOST_ACROSS), _largest(frame, down, MOST_DOWN)
    for names in (columns, rows):
        names.sort(key=lambda name: statistics.order.rank(name.split(" · ")))
    shown = frame.filter(pl.col(across).is_in(columns), pl.col(down).is_in(rows))
    found = {(row[down], row[across]): row for row in shown.iter_rows(named=True)}
    values = [row["value"] for row in found.values() if row["rows"] >= least]
    values = [value for value in values if value is not None] or [0]
    low, spread, unit = min(values), max(values) - min(values), words.unit_of(term)
    # Values that are nearly alike must not look far apart.
    spread = max(spread, 0.2 if unit == "percent" else abs(low) / 4)

    def shaded(row: dict[str, Any] | None) -> Cell:
        if row is None or row["value"] is None:
            return Cell("–", "heat")
        shade = f"h{min(int((row['value'] - low) / (spread or 1) * SHADES), SHADES - 1)}"
        is_small = row["rows"] < least
        size = "too few" if is_small else f"of {row['denominator']:,.0f}"
        text = Markup("{}<small>{}</small>").format(amount(row["value"], unit), size)
        return Cell(text, f"heat {'small' if is_small else shade}")

    cells = [
        [Cell(words.group([row])), *(shaded(found.get((row, column))) for column in columns)]
        for row in rows
    ]
    note = ""
    if shown.height < frame.height:
        note = f"Shown: the commonest categories, {shown.height:,} of {frame.height:,} groups."
    title = f"{statistics.title(term)}, by {words.grouping(by)}"
    headings = ["", *(words.group([column]) for column in columns)]
    return Panel(title, note, table=Table(headings, cells, is_matrix=True))


def _largest(frame: pl.DataFrame, side: str, most: int) -> list[str]:
    sizes = frame.group_by(side, maintain_order=True).agg(pl.col("rows").sum())
    return sizes.filter(pl.col("rows").rank("ordinal", descending=True) <= most)[side].to_list()


def _figures(statistics: Statistics, by: s.Grouping) -> Panel:
    terms, omitted = statistics.leading, 0
    rows: list[list[Cell]] = []
    for grouping in dict.fromkeys([(), by]):
        groups = statistics.of(terms[0], grouping)
        shown = groups.filter(pl.col("rows").rank("ordinal", descending=True) <= tables.MOST_ROWS)
        shown = statistics.order.sorted(shown, "key")
        columns = [[*map(tables.cell, shown[name].to_list())] for name in ("key", "rows")]
        for term in terms:
            found = statistics.of(term, grouping).select("key", "value")
            found = found.filter(pl.col("key").is_in(shown["key"].implode()))
            values = {tuple(key): value for key, value in found.iter_rows()}
            texts = (amount(values.get(tuple(key)), words.unit_of(term)) for key in shown["key"])
            columns.append([*map(number, texts)])
        rows += map(list, zip(*columns, strict=True))
        omitted += groups.height - shown.height
    return Panel(
        f"By {words.grouping(by)}" if by else "Overall",
        "The largest groups." if omitted else "",
        table=Table(["Group", "Size", *map(statistics.title, terms)], rows, omitted),
        is_folded=True,
    )
