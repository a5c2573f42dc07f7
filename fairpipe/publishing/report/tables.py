"""Any frame as a table that fits a page."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import polars as pl

from fairpipe.base.wording import amount, figure
from fairpipe.publishing.report import words
from fairpipe.publishing.report.pages import moment
from fairpipe.publishing.report.parts import Cell, Panel, Table, number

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


def percent(column: str) -> Callable[[Row], Cell]:
    return lambda row: number(amount(row[column], "percent"))
