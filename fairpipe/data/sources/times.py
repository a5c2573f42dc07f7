"""Dates and times in their usual spellings."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import polars as pl

from fairpipe.data.sources.readings import MARKERS, Reading

Spelling = tuple[str, str]
"""A pattern that a cell must match, since %Y alone would take 03 for a year; and its format."""

_DAY, _YEAR, _SHORT_YEAR = r"\d{1,2}", r"\d{4}", r"\d\d(\D|$)"


def _numeric(first: str, second: str, marks: str) -> list[Spelling]:
    return [
        (f"^{_DAY}[{mark}]{_DAY}[{mark}]{digits}", mark.join((first, second, year)))
        for mark in marks
        for digits, year in ((_YEAR, "%Y"), (_SHORT_YEAR, "%y"))
    ]


_UNMISTAKABLE: list[Spelling] = [
    *((f"^{_YEAR}[{mark}]", f"%Y{mark}%m{mark}%d") for mark in "-/."),
    (r"^(19|20)\d{6}(\D|$)", "%Y%m%d"),
    *_numeric("%d", "%m", "."),
    *(
        (f"^{_DAY}{mark}[A-Za-z]+{mark}{digits}", f"%d{mark}%B{mark}{year}")
        for mark in (" ", "-", "")
        for digits, year in ((_YEAR, "%Y"), (_SHORT_YEAR, "%y"))
    ),
    *((f"^[A-Za-z]+ {_DAY}{mark} {_YEAR}", f"%B %d{mark} %Y") for mark in (",", "")),
]
_ORDERS = {"day": _numeric("%d", "%m", "/-"), "month": _numeric("%m", "%d", "/-")}
_CLOCKS = (
    "",
    *(
        f"{gap}{clock}{zone}"
        for gap in ("T", " ")
        for clock in ("%H:%M:%S%.f", "%H:%M")
        for zone in ("", "%#z", " UTC", " %Z")
    ),
    *(f"{gap}%I:%M{seconds} %p" for gap in (" ", ", ") for seconds in (":%S", "")),
)
_SERIAL_OF_1970 = 25_569
_EPOCHS = {"seconds": r"^\d{10}(\.\d+)?$", "milliseconds": r"^\d{13}(\.0)?$"}


@dataclass(frozen=True)
class Time(Reading):
    spellings: tuple[Spelling, ...]
    first: str | None = None
    """Whether the day or the month was found to come first."""

    @property
    def dtype(self) -> pl.DataType:
        formats = [form for _, form in self.spellings]
        if any(map(_is_zoned, formats)):
            return pl.Datetime("us", "UTC")
        has_clock = any(f"%{code}" in form for form in formats for code in "HIklTRXcr")
        return pl.Datetime("us") if has_clock else pl.Date()

    @property
    def note(self) -> str | None:
        return self.first and f"read as dates with the {self.first} first"

    def parse(self, cells: pl.Expr) -> pl.Expr:
        return pl.coalesce(_spelt(cells, each).cast(self.dtype) for each in self.spellings)

    def misfit(self, cells: pl.Expr) -> pl.Expr:
        return super().misfit(cells) | _lies_ahead(cells, self.spellings)


@dataclass(frozen=True)
class Serial(Reading):
    """A spreadsheet's count of days, from 1982 to 2064."""

    @property
    def dtype(self) -> pl.DataType:
        return pl.Datetime("us")

    @property
    def note(self) -> str | None:
        return "read as a spreadsheet's day numbers (46023 is 1 January 2026)"

    def parse(self, cells: pl.Expr) -> pl.Expr:
        days = pl.when(cells.str.contains(r"^[345]\d{4}(\.\d+)?$")).then(cells).cast(pl.Float64)
        seconds = ((days - _SERIAL_OF_1970) * 86_400).round().cast(pl.Int64)
        return (seconds * 1_000_000).cast(self.dtype)


@dataclass(frozen=True)
class Epoch(Reading):
    unit: str

    @property
    def dtype(self) -> pl.DataType:
        return pl.Datetime("us", "UTC")

    @property
    def note(self) -> str | None:
        return f"read as {self.unit} since 1970"

    def parse(self, cells: pl.Expr) -> pl.Expr:
        count = pl.when(cells.str.contains(_EPOCHS[self.unit])).then(cells).cast(pl.Float64)
        scale = 1e6 if self.unit == "seconds" else 1e3
        return (count * scale).round().cast(pl.Int64).cast(self.dtype)


def time_readings(cells: list[str], declared: str | None) -> list[Reading]:
    """The readings that fit all cells: none, one, or day-first and month-first."""
    frame = pl.DataFrame({"cell": [c for c in cells if c not in MARKERS]}, {"cell": pl.String})
    found: list[Reading]
    if declared is not None:
        found = [Time((("", declared),))]
    elif frame.is_empty():
        found = [Time((_UNMISTAKABLE[0],))]
    else:
        plain = _occurring(frame, _UNMISTAKABLE)
        found = [Time(plain)] if plain else []
        if _fit(frame, found):
            return found
        for first, dates in _ORDERS.items():
            if ordered := _occurring(frame, dates):
                found.append(Time(plain + ordered, first))
        found += [*map(Epoch, _EPOCHS), Serial()]
    return _fit(frame, found)


def plain_times(cells: pl.Series) -> pl.DataFrame:
    """Each `cell` with the `time` that it means by itself, if any, and whether it `has_zone`."""
    frame = cells.to_frame("cell")
    spellings = _occurring(frame, _UNMISTAKABLE)

    def parsed(*, zoned: bool) -> pl.Expr:
        fitting = tuple(each for each in spellings if _is_zoned(each[1]) == zoned)
        return (Time(fitting).parse(pl.col("cell")) if fitting else pl.lit(None)).cast(
            pl.Datetime("us")
        )

    local, utc = parsed(zoned=False), parsed(zoned=True)
    time = pl.coalesce(local, utc)
    return frame.with_columns(time=time, has_zone=pl.when(time.is_not_null()).then(local.is_null()))


def years_ahead(cells: list[str]) -> list[str]:
    """The dates whose two-digit year would be a later one than this: 55 may well be 1955."""
    frame = pl.DataFrame({"cell": cells}, {"cell": pl.String})
    short = [
        each for ways in (_UNMISTAKABLE, *_ORDERS.values()) for each in ways if "%y" in each[1]
    ]
    return frame.filter(_lies_ahead(pl.col("cell"), _occurring(frame, short)))["cell"].to_list()


def _lies_ahead(cells: pl.Expr, spellings: tuple[Spelling, ...]) -> pl.Expr:
    # A declared format has no pattern, and is taken at its word.
    years = (_spelt(cells, each).dt.year() for each in spellings if each[0] and "%y" in each[1])
    now = datetime.now(UTC).year
    return pl.any_horizontal(False, *((year > now).fill_null(False) for year in years))


def _fit(frame: pl.DataFrame, readings: list[Reading]) -> list[Reading]:
    def is_of_one_kind(reading: Reading) -> bool:
        # A time without a zone cannot be put in order with one that has a zone.
        spellings = reading.spellings if isinstance(reading, Time) else ()
        return len({_is_zoned(form) for _, form in spellings}) <= 1

    return [
        reading
        for reading in filter(is_of_one_kind, readings)
        if not frame.select(reading.misfit(pl.col("cell")).any()).item()
    ]


def _occurring(frame: pl.DataFrame, dates: list[Spelling]) -> tuple[Spelling, ...]:
    """The spellings, with or without a time of day, that some cell needs."""
    found = []
    for pattern, date in dates:
        left = frame.filter(pl.col("cell").str.contains(pattern))
        for clock in _CLOCKS:
            if left.is_empty():
                break
            spelling = (pattern, date + clock)
            rest = left.filter(_spelt(pl.col("cell"), spelling).is_null())
            if len(rest) < len(left):
                found.append(spelling)
            left = rest
    return tuple(found)


def _spelt(cells: pl.Expr, spelling: Spelling) -> pl.Expr:
    pattern, form = spelling
    fits = cells.str.contains(pattern)
    if form.endswith(" %Z"):
        convert = partial(_in_named_zones, form=form.removesuffix(" %Z"))
        times = cells.map_batches(convert, pl.Datetime("us", "UTC"), is_elementwise=True)
        return pl.when(fits).then(times)
    zone = "UTC" if _is_zoned(form) else None
    if any(hour in form for hour in ("%H", "%I")) and "%M" not in form:
        # Polars wants minutes with an hour.
        cells, form = cells + " 00", form + " %M"
    times = cells.str.to_datetime(form, time_unit="us", time_zone=zone, strict=False)
    return pl.when(fits).then(times)


def _in_named_zones(cells: pl.Series, form: str) -> pl.Series:
    """Polars would drop the name. An abbreviation such as CST stands for several zones."""
    rows = cells.str.extract_groups(r"^(?<clock>.*) (?<zone>UTC|GMT|\w+/\S+)$").struct.unnest()
    times = pl.Series(dtype=pl.Datetime("us", "UTC")).extend_constant(None, len(cells))
    clocks = rows.select(_spelt(pl.col("clock"), ("", form))).to_series()
    for zone in rows["zone"].drop_nulls().unique():
        with suppress(pl.exceptions.PolarsError):
            local = clocks.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            is_there = rows["zone"].eq_missing(zone)
            times = local.dt.convert_time_zone("UTC").zip_with(is_there, times)
    return times


def _is_zoned(form: str) -> bool:
    return any(code in form for code in ("%z", "%:z", "%#z", "%Z", "UTC", "GMT", "%s", "%+"))


def look_like_times(cells: list[str], declared: str | None) -> bool:
    """Whether some cell is a date, and no number."""
    dates = [c for c in cells if c not in MARKERS and not re.fullmatch(r"[-+]?\d*[.,]?\d*", c)]
    patterns = [each for ways in (_UNMISTAKABLE, *_ORDERS.values()) for each, _ in ways]
    likely = [cell for cell in dates if any(re.match(each, cell) for each in patterns)]
    return any(time_readings([cell], None) or years_ahead([cell]) for cell in likely[:5]) or (
        declared is not None and any(time_readings([cell], declared) for cell in dates[:5])
    )
