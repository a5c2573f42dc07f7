"""The ways in which cells of text can be read as numbers, truth values or times."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fairpipe.data.keys import PADDING

MARKERS = (
    *("NA", "N/A", "na", "n/a", "NaN", "nan", "NAN", "-nan", "NaT", "<NA>", "#N/A", "\\N", "."),
    *("null", "NULL", "Null", "None", "none", "NONE"),
)
"""What programs write for a missing number or time."""

_SPACES = " \xa0\u202f\u2009"
_FRACTION = r"^-?[0-9]+\.[0-9]+$"
_CURRENCY = f"[{_SPACES}]?[$€£¥₹][{_SPACES}]?"


@dataclass(frozen=True)
class Reading:
    """Text as it is. Subclasses read it as another type."""

    @property
    def dtype(self) -> pl.DataType:
        return pl.String()

    @property
    def note(self) -> str | None:
        """What was guessed."""
        return None

    def parse(self, cells: pl.Expr) -> pl.Expr:
        """The values, null where a cell does not fit."""
        return cells

    def misfit(self, cells: pl.Expr) -> pl.Expr:
        return self.parse(cells).is_null() & ~cells.is_in(MARKERS).fill_null(True)

    def strict(self, cells: pl.Expr) -> pl.Expr:
        """The values; a cell that does not fit fails the query."""
        alarm = pl.when(self.misfit(cells)).then(pl.lit("a cell of another type")).cast(pl.Int8)
        return pl.when(alarm.is_null()).then(self.parse(cells))


@dataclass(frozen=True)
class Truth(Reading):
    markers: bool = False
    """Markers such as NA occur, which Polars' own parser refuses."""

    @property
    def dtype(self) -> pl.DataType:
        return pl.Boolean()

    def parse(self, cells: pl.Expr) -> pl.Expr:
        lower = cells.str.to_lowercase()
        return pl.when(lower == "true").then(True).when(lower == "false").then(False)


@dataclass(frozen=True)
class Number(Reading):
    decimal: str | None = None
    """None for whole numbers."""
    zeros: bool = False
    """007 is a number, not a code."""
    plus: bool = True
    """+1 is a whole number, not a code."""
    ornate: bool = False
    """There are thousands separators or currency signs."""
    percent: bool = False
    markers: bool = False
    stored: bool = False
    """The cells may be numbers that the file stores, so the point in 1.125 is a decimal one."""

    @property
    def dtype(self) -> pl.DataType:
        return pl.Int64() if self.decimal is None else pl.Float64()

    @property
    def is_plain(self) -> bool:
        return self.decimal != "," and not (self.ornate or self.percent or self.markers)

    @property
    def note(self) -> str | None:
        guesses = {
            "a decimal comma": self.decimal == ",",
            "thousands separators or currency signs": self.ornate,
            "percent signs (50% is 0.5)": self.percent,
        }
        made = [guess for guess, is_made in guesses.items() if is_made]
        return f"read as numbers with {' and '.join(made)}" if made else None

    @cached_property
    def pattern(self) -> str:
        """Valid in both Python and Polars."""
        whole = "0*[0-9]{1,18}" if self.zeros else "(?:0|[1-9][0-9]{0,17})"
        if self.decimal is None:
            return f"^[+-]?{whole}$" if self.plus else f"^-?{whole}$"
        mark, sign = re.escape(self.decimal), "[+−-]?"
        # A float keeps no more digits apart.
        whole = "[0-9]+" if self.zeros else "(?:0|[1-9][0-9]{0,14})"
        if self.ornate:
            gap = f"[{'.' if self.decimal == ',' else ','}'’{_SPACES}]"
            grouped = f"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+"
            if self.decimal == ".":
                # Indian figures group by two, then by three.
                grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
            whole = f"(?:{whole}|{grouped})"
        digits = f"(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)"
        if self.percent:
            return f"^(?:{sign}{digits}[{_SPACES}]?%|0)$"
        plain = f"{sign}(?:{digits}(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
        if self.ornate:
            money = f"(?:{_CURRENCY}{digits}|{digits}(?:{_CURRENCY})?)"
            return f"^(?:{plain}|{sign}{money}|{_CURRENCY}-{digits}|\\({money}\\))$"
        return f"^{plain}$"

    def parse(self, cells: pl.Expr) -> pl.Expr:
        bare = cells
        if self.ornate or self.percent:
            bare = bare.str.replace("(", "-", literal=True)
            bare = bare.str.replace_all(f"[^0-9A-Za-z+−{self.decimal}-]", "")
        if self.decimal == ",":
            bare = bare.str.replace(",", ".", literal=True)
        if self.decimal is not None:
            bare = bare.str.replace("−", "-", literal=True)
        if self.percent:
            # Dividing would round twice, and 7.1% would no longer equal 0.071.
            bare = bare + "e-2"
        fits = cells.str.contains(self.pattern)
        if self.stored and self.decimal == ",":
            fits &= ~cells.str.contains(_FRACTION)
        return pl.when(fits).then(bare.cast(self.dtype, strict=False))


@dataclass(frozen=True)
class Code(Reading):
    """Numbers that name something. Each has one spelling, so 1.10 does not fit."""

    point: str
    """What may follow a whole number, such as .0"""

    @property
    def dtype(self) -> pl.DataType:
        return pl.Float64()

    def parse(self, cells: pl.Expr) -> pl.Expr:
        values = cells.cast(self.dtype, strict=False)
        is_whole = cells.str.contains(f"^-?(0|[1-9][0-9]{{0,14}})({re.escape(self.point)})?$")
        is_shortest = cells.str.contains(r"\.[0-9]*[1-9]$") & (values.cast(pl.String) == cells)
        return pl.when(is_whole | is_shortest).then(values)


@dataclass(frozen=True)
class ClassName(Reading):
    """Text that must match a column of numbers, to which 428.0 and +428 are 428."""

    def parse(self, cells: pl.Expr) -> pl.Expr:
        return cells.str.replace(r"^(?:\+([0-9]+)|(-?[0-9]+))(?:\.0)?$", "${1}${2}")


def code_readings(cells: list[str]) -> list[Reading]:
    """As numbers only if that keeps all codes apart."""
    found = number_readings(cells, zeros=False, decimal=".")
    if not found or any(cell.startswith("+") for cell in cells):
        return []
    if isinstance(found[0], Number) and found[0].decimal is None:
        return [replace(found[0], plus=False)]
    code = Code(next((end[0] for cell in cells if (end := re.search(r"\.0+$", cell))), ".0"))
    return [] if pl.select(code.misfit(pl.lit(pl.Series(cells))).any()).item() else [code]


def number_readings(
    cells: list[str], *, zeros: bool, decimal: str | None, stored: bool = False
) -> list[Reading]:
    """The simplest readings that fit all cells: none, one, or two that disagree."""
    values = [cell for cell in cells if cell not in MARKERS]
    base = Number(zeros=zeros, markers=len(values) < len(cells), stored=stored)
    if stored and any(re.match(_FRACTION, value) for value in values):
        decimal = "."

    def fitting(decimal: str | None) -> Iterator[Reading]:
        for percent in (False, True) if decimal else (False,):
            for ornate in (False, True) if decimal else (False,):
                reading = replace(base, decimal=decimal, ornate=ornate, percent=percent)
                if all(map(re.compile(reading.pattern).match, values)):
                    yield reading

    if whole := next(fitting(None), None):
        return [whole]
    found = [reading for mark in decimal or ".," if (reading := next(fitting(mark), None))]
    has_mark = any("," in value or "." in value for value in values)
    return found if has_mark else found[:1]


def clean(cells: pl.Expr) -> pl.Expr:
    """Cells without their padding, null where nothing is left."""
    stripped = cells.str.strip_chars(PADDING)
    return pl.when(stripped != "").then(stripped)
