"""Dates that an expression finds as text.

Each cell is read by itself, so no batch, file or cached count can read it otherwise.
"""

import re
from collections.abc import Sequence

import polars as pl

from fairpipe.base.errors import RowError
from fairpipe.data.sources.readings import MARKERS
from fairpipe.data.sources.times import plain_times, years_ahead

_EITHER_ORDER = r"^\d{1,2}[/-]\d{1,2}[/-](\d\d|\d{4})(\D|$)"
_UTC = "+00:00"
_ISO = r"^\d{4}-\d\d-\d\d"


def is_date(text: str) -> bool:
    """Digits alone are more likely a code."""
    if text.isdigit() or not re.search(r"\d.*\d", text):
        return False
    return bool(re.match(_EITHER_ORDER, text)) or not _times(text)["time"].has_nulls()


def has_zone(text: str) -> bool:
    return bool(_times(text)["has_zone"].item())


def as_times(
    operands: Sequence[pl.Series], *, place: str, strict: bool = True, zoned: bool | None = None
) -> pl.Series:
    """Those with a zone are in UTC. `zoned` says whether all must have one, or none."""
    (cells,) = operands
    found = _read(cells, place)
    odd = found.filter(pl.col("time").is_null(), ~pl.col("cell").is_in([*MARKERS, ""]))
    if strict and len(odd):
        raise RowError(
            f"{place}: {odd['cell'][0]!r} is not a date; give the format, as in "
            "DATE(day, '%Y %m %d'), or make it missing with TRY_CAST(day AS DATE)"
        )
    if zoned is not None and (found["has_zone"] != zoned).any():
        raise _zones_differ(place)
    return found["time"]


def in_order(operands: Sequence[pl.Series], *, place: str) -> pl.Series:
    """The first operand with its dates in ISO 8601, which sorts as time does."""
    keys = [_sortable(cells, place) for cells in operands]
    first, *others = (pl.when(key.str.contains(_ISO)).then(key.str.ends_with(_UTC)) for key in keys)
    if any(pl.select((first != other).any()).item() for other in others):
        raise _zones_differ(place)
    return keys[0]


def _sortable(cells: pl.Series, place: str) -> pl.Series:
    time, cell = pl.col("time"), pl.col("cell")
    text = time.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    return (
        _read(cells, place)
        .select(
            pl.when(time.is_null() | cell.str.contains(r"^\d+$"))
            .then(cells.cast(pl.String))
            .when("has_zone")
            .then(text + _UTC)
            .otherwise(text.str.strip_suffix(" 00:00:00"))
        )
        .to_series()
    )


def _read(cells: pl.Series, place: str) -> pl.DataFrame:
    cells = cells.cast(pl.String).str.strip_chars().alias("cell")
    distinct = cells.unique(maintain_order=True)
    if len(unclear := distinct.filter(distinct.str.contains(_EITHER_ORDER))):
        raise RowError(
            f"{place}: in dates such as {unclear[0]!r} the day or the month may come first; "
            "say which, as in DATE(day, '%m/%d/%Y') or TIMESTAMP(at, '%d/%m/%Y %H:%M')"
        )
    if ahead := years_ahead(distinct.filter(~distinct.str.contains(_ISO)).to_list()):
        raise RowError(
            f"{place}: the year of {ahead[0]!r} may be of this century or the last; write four "
            "digits, or if it does lie ahead, give the format, as in DATE(day, '%d-%b-%y')"
        )
    return cells.to_frame().join(plain_times(distinct), "cell", "left", maintain_order="left")


def _times(text: str) -> pl.DataFrame:
    return plain_times(pl.Series([text]))


def _zones_differ(place: str) -> RowError:
    return RowError(
        f"{place}: a time with a zone is compared with one without; give both a zone, as in "
        "'2026-03-01 00:00Z', or take the time in UTC with CAST(at AS TIMESTAMP)"
    )
