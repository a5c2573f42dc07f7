"""Telling a row of totals from a group that is called Total."""

import math
import re

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.base.notices import Notice, notice
from fairpipe.data.keys import PADDING
from fairpipe.data.sources.readings import MARKERS, clean, number_readings
from fairpipe.data.sources.table import SAMPLE_ROWS

TOTAL = r"(?:(?:grand |sub-?)?totals?|summe|gesamt(?:ergebnis)?|totaal|totale):?"
"""In any case."""


def starts_with_total(cells: list[str]) -> bool:
    first = next(filter(None, (cell.strip(PADDING) for cell in cells)), "")
    return re.fullmatch(TOTAL, first, re.IGNORECASE) is not None


def is_sum(place: str, last: list[str], rows: pl.LazyFrame, decimal: str | None) -> bool:
    """Whether the last row adds up `rows`, which hold text. Its fractions may be averages."""
    cells = zip(rows.collect_schema(), (cell.strip(PADDING) for cell in last), strict=False)
    (column, label), *others = [(name, cell) for name, cell in cells if cell] or [("0", "")]
    if rows.select((clean(pl.col(column)) == label).any()).collect().item():
        return False
    agreements = {
        (name, cell): _agrees(cell, rows.select(clean(pl.col(name))), decimal)
        for name, cell in others
        if cell not in MARKERS and number_readings([cell], zeros=True, decimal=decimal)
    }
    if not any(agreements.values()):
        return not others
    if any(cell.isdigit() and not agrees for (_, cell), agrees in agreements.items()):
        raise InputError(
            f"{place} starts with {label!r}, but only some of its figures are sums of the rows "
            "above; in `source`, set `footer: 1` to skip it or `footer: 0` to read it"
        )
    return True


def total_notice(*, is_skipped: bool) -> Notice:
    return notice("totals_row" if is_skipped else "total_is_no_sum")


def _agrees(figure: str, column: pl.LazyFrame, decimal: str | None) -> bool:
    sample = column.drop_nulls().head(SAMPLE_ROWS).collect().to_series()
    places = re.search(r"[.,](\d+)\D*$", figure)
    rounding = 0.5 * 10 ** -(len(places[1] if places else "") + 2 * ("%" in figure))
    for reading in number_readings([figure, *sample], zeros=True, decimal=decimal):
        total = column.select(reading.parse(pl.first()).cast(pl.Float64).sum()).collect().item()
        stated = pl.select(reading.parse(pl.lit(figure))).item()
        if len(sample) and math.isclose(total, stated, rel_tol=1e-12, abs_tol=rounding):
            return True
    return False
