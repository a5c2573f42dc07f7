"""Any frame as a table that fits a page."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import polars as pl

from fairpipe.base.wording import Unit, amount, figure, p_text
from fairpipe.publishing.report import words
from fairpipe.publishing.report.pages import moment
from fairpipe.publishing.report.parts import Cell, Panel, Table, number
from fairpipe.statel import syntax as s

MOST_ROWS = 30
MOST_COLUMNS = 16
Row = Mapping[str, Any]
Columns = Mapping[str, str | Callable[[Row], Cell]]
"""By heading: a column's name, or how to make the cell from its row."""


def table(frame: pl.DataFrame, columns: Columns, *, most: int = MOST_ROWS) -> Table:
    rows = [
        [cell(row[how]) if isinstance(how, str) else how(row) for how in columns.values()]
        for row in frame.head(most).iter_rows(named=True)
    ]
    return Table(list(columns), rows, frame.height - len(rows))


def generic(name: str, frame: pl.DataFrame) -> Panel:
    """For a table that the report knows nothing about."""
    filled = [column.name for column in frame if column.null_count() < len(column)]
    columns = {words.heading(column): column for column in filled[:MOST_COLUMNS]}
    more = len(filled) - MOST_COLUMNS
    note = f"The run’s tables hold {more} more columns." if more > 0 else ""
    return Panel(words.heading(name), note, table=table(frame, columns), is_folded=True)


def cell(value: object) -> Cell:
    match value:
        case None:
            return Cell("–")
        case bool():
            return Cell("yes" if value else "no")
        case int() | float():
            return number(figure(value) if value == value else "–")
        case datetime() if value.tzinfo:
            return Cell(moment(value))
        case list():
            return Cell(words.group([None if each is None else str(each) for each in value]))
    return Cell(words.shortened(str(value), 500))


def with_interval(row: Row, unit: Unit, *columns: str) -> Cell:
    value, *ends = (amount(row[name], unit) for name in columns)
    if "–" in ends:
        return number(value)
    return number(f"{value} ({' to '.join(end.removesuffix(' points') for end in ends)})")


def statistic(frame: pl.DataFrame) -> Columns:
    """A column that names it, only where the table has several."""

    def named(row: Row) -> Cell:
        of_class = None if row["class"] is None else s.Literal(row["class"])
        return Cell(words.title(s.Statistic(row["statistic"], of_class), None))

    return {"Statistic": named} if frame.n_unique(["statistic", "class"]) > 1 else {}


def p_value(p: float | None) -> Cell:
    return number("–" if p is None else p_text(p).lstrip("p ="))


def percent(column: str) -> Callable[[Row], Cell]:
    return lambda row: number(amount(row[column], "percent"))
