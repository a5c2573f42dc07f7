"""From the statistics: intersections as heat maps, and every group's main figures."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from markupsafe import Markup

from fairpipe.audit import catalog
from fairpipe.audit.messages import decisive_path
from fairpipe.audit.result import Result
from fairpipe.publishing.report import tables, words
from fairpipe.publishing.report.parts import Cell, Panel, Section, Table, number
from fairpipe.statel import syntax as s

MOST_GROUPINGS = 8
MOST_ACROSS, MOST_DOWN, SHADES = 5, 20, 6
MAIN = (
    *("positive_rate", "true_positive_rate", "false_positive_rate", "positive_predictive_value"),
    *("accuracy", "mean_prediction", "mean_error", "mean_absolute_error"),
)


def leading_statistics(result: Result) -> list[s.Statistic]:
    """Those that the checks are about, failing comparisons first; then the task's main ones."""
    offered = result.statistics_frame.filter(pl.col("by").list.len() == 0, world="")
    known = [
        s.Statistic(name, None if of_class is None else s.Literal(of_class))
        for name, of_class in offered.select("statistic", "class").iter_rows()
    ]
    leaves = [decisive_path(each.finding)[-1] for each in result.verdicts if each.finding]
    leaves.sort(
        key=lambda leaf: (not (leaf.measure and leaf.measure.breakdown), leaf.status != "fail")
    )
    nodes = (node for leaf in leaves for node in s.walk(leaf.formula))
    tested = [
        s.Statistic(catalog.main_name(node.name), node.of_class)
        for node in nodes
        if isinstance(node, s.Statistic)
    ]
    main = [term for term in known if term.name in MAIN]
    return [term for term in dict.fromkeys([*tested, *main]) if term in known]


def rows_of(
    frame: pl.DataFrame, term: s.Statistic, by: s.Grouping, world: str = ""
) -> pl.DataFrame:
    of_class = pl.col("class").eq_missing(term.of_class and str(term.of_class.value))
    frame = frame.filter(of_class, statistic=term.name, world=world)
    return frame.filter(pl.col("by") == pl.lit(list(by), pl.List(pl.String)))


def intersections(result: Result, terms: list[s.Statistic]) -> Iterator[Section]:
    crossed = [by for by in dict.fromkeys(result.model.config.groups) if len(by) > 1]
    maps = (_heat_map(result, term, by) for by in crossed[:MOST_GROUPINGS] for term in terms[:2])
    lead = "A gap can hide in a combination of groups. Darker is higher."
    yield Section("intersections", "Intersections", lead, [*filter(None, maps)])


def figures(result: Result, terms: list[s.Statistic]) -> Iterator[Section]:
    groupings = [*dict.fromkeys(result.model.config.groups)][:MOST_GROUPINGS] or [()]
    panels = [_figures(result, terms[:6], by) for by in groupings if terms]
    yield Section("groups", "Every group", "The main statistics, whether checked or not.", panels)


def _heat_map(result: Result, term: s.Statistic, by: s.Grouping) -> Panel | None:
    key, config = pl.col("key"), result.model.config
    frame = rows_of(result.statistics_frame, term, by).filter(
        key.list.drop_nulls().list.len() == len(by)
    )
    frame = frame.with_columns(
        one=key.list.head(len(by) - 1).list.join(" · "), other=key.list.last()
    )
    if frame.is_empty():
        return None
    across, down = sorted(("one", "other"), key=lambda side: frame[side].n_unique())
    columns, rows = _largest(frame, across, MOST_ACROSS), _largest(frame, down, MOST_DOWN)
    shown = frame.filter(pl.col(across).is_in(columns), pl.col(down).is_in(rows))
    found = {(row[down], row[across]): row for row in shown.iter_rows(named=True)}
    # A weight that counts cases leaves `rows` far below the group's size.
    least = 1 if result.model.roles(()).weights == "counts" else config.min_group_size
    values = [row["value"] for row in found.values() if row["rows"] >= least]
    values = [value for value in values if value is not None] or [0]
    low, spread, unit = min(values), max(values) - min(values), words.unit_of(term)

    def shaded(row: dict[str, Any] | None) -> Cell:
        if row is None or row["value"] is None:
            return Cell("–", "heat")
        shade = f"h{min(int((row['value'] - low) / (spread or 1) * SHADES), SHADES - 1)}"
        is_small = row["rows"] < least
        size = "too few" if is_small else f"of {row['denominator']:,.0f}"
        text = Markup("{}<small>{}</small>").format(words.amount(row["value"], unit), size)
        return Cell(text, f"heat {'small' if is_small else shade}")

    cells = [
        [Cell(words.group([row])), *(shaded(found.get((row, column))) for column in columns)]
        for row in rows
    ]
    note = ""
    if shown.height < frame.height:
        note = f"Shown: the largest values of each, {shown.height:,} of {frame.height:,} groups."
    title = f"{words.title(term, config.positive_is)}, by {words.grouping(by)}"
    headings = ["", *(words.group([column]) for column in columns)]
    return Panel(title, note, table=Table(headings, cells, is_matrix=True))


def _largest(frame: pl.DataFrame, side: str, most: int) -> list[str]:
    """In the order that they come in."""
    sizes = frame.group_by(side, maintain_order=True).agg(pl.col("rows").sum())
    return sizes.filter(pl.col("rows").rank("ordinal", descending=True) <= most)[side].to_list()


def _figures(result: Result, terms: list[s.Statistic], by: s.Grouping) -> Panel:
    frame, polarity = result.statistics_frame, result.model.config.positive_is
    groupings = dict.fromkeys([(), by])
    parts = [pl.concat(rows_of(frame, term, each) for each in groupings) for term in terms]
    everyone = parts[0].select("key", "rows")
    shown = everyone.filter(pl.col("rows").rank("ordinal", descending=True) <= tables.MOST_ROWS)
    rows = [[tables.cell(key), tables.cell(size)] for key, size in shown.iter_rows()]
    for term, part in zip(terms, parts, strict=True):
        found = part.filter(pl.col("rows") >= shown["rows"].min())
        found = shown.join(found, on="key", how="left", maintain_order="left")
        for row, value in zip(rows, found["value"], strict=True):
            row.append(number(words.amount(value, words.unit_of(term))))
    headings = ["Group", "Rows", *(words.title(term, polarity) for term in terms)]
    omitted = everyone.height - shown.height
    return Panel(
        f"By {words.grouping(by)}" if by else "Overall",
        "The largest groups." if omitted else "",
        table=Table(headings, rows, omitted),
        is_folded=True,
    )
