"""CSV and its kin. Polars reads a regular file where it lies, and any other from a tidy copy."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from fairpipe.data.sources.headers import TOTALS_NOTICE, Layout, find_layout, footer_rows
from fairpipe.data.sources.readings import Number, Reading, Truth, clean
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import SAMPLE_ROWS, Table
from fairpipe.data.sources.text.proof import quirks_if_regular
from fairpipe.data.sources.text.records import (
    Body,
    EncodingChangedError,
    QuoteError,
    Record,
    Regular,
    is_blank,
    lines_of,
    parse,
)
from fairpipe.data.sources.text.shapes import Quirk, regular_shape
from fairpipe.data.sources.text.stream import TextFile

_SEPARATORS = ",;\t|"
_SNIFFED_ROWS = 40
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w"\r\n.])"?[,;\t]*[\r\n]', re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class _Survey:
    quirks: Quirk
    copy: Spool | None = None


class DelimitedTable(Table):
    format = "csv"
    separator: str

    def __init__(self, text: TextFile, spec: SourceSpec, wanted: Wanted) -> None:
        self.name, self.origin = text.file.name, text.file
        start = text.start if text.start.count("\n") > _SNIFFED_ROWS else text.first(1 << 20)
        declared = _SEPARATOR_LINE.match(start)
        stated = spec.separator or (declared[1] if declared and declared[1].isascii() else None)
        self.separator = stated or _sniff(start, spec, wanted)
        rows = _first_rows(start, self.separator, SAMPLE_ROWS + (spec.header or 0))
        layout = find_layout(self.name, rows[bool(declared) :], spec, wanted)
        self.headers, self.dtypes = layout.headers, [pl.String()] * len(layout.headers)
        self._body = Body(text, self.separator, layout.skip, len(self.headers), spec.footer)
        self._sample = _sample(rows, layout, spec.footer)
        self._has_odd_head = bool(re.search("\r(?!\n)|\ufffd", start))
        self._survey: _Survey | None = None
        self._layout_notices = layout.notices
        self.notices = (*text.notices, *layout.notices)

    def __getstate__(self) -> dict[str, Any]:
        is_local = self._survey is not None and self._survey.copy is not None
        return self.__dict__ | ({"_survey": None} if is_local else {})

    def is_untyped(self, index: int) -> bool:
        return True

    def sample(self, index: int) -> pl.Series:
        return pl.Series([cells[index] for cells in self._sample], dtype=pl.String)

    def place(self, row: int) -> str:
        return f"line {self._body.line_of(row):,}"

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        survey = self._surveyed(columns.keys())
        schema = {
            str(index): _parsed_type(columns.get(index), survey.quirks)
            for index in range(len(self.headers))
        }
        options: dict[str, Any] = {"separator": self.separator, "schema": schema}
        options |= {"has_header": False, "raise_if_empty": False}
        if Quirk.QUOTED_BLANK in survey.quirks:
            options["null_values"] = [""]
        if survey.copy is None:
            path = self._body.text.file.path
            assert path is not None
            rows = pl.scan_csv(path, glob=False, skip_lines=self._body.skip, **options)
        else:
            rows = survey.copy.scan(pl.scan_csv, **options)
        cells = (pl.col(str(index)) for index in columns)
        is_padded = Quirk.PADDING in survey.quirks
        return rows.select(clean(each).name.keep() if is_padded else each for each in cells)

    def _surveyed(self, used: Collection[int]) -> _Survey:
        text = self._body.text
        if self._survey is None and text.is_plain and not self._has_odd_head:
            quirks = quirks_if_regular(self._body)
            self._survey = None if quirks is None else _Survey(quirks)
        while self._survey is None:
            with suppress(EncodingChangedError):
                self._survey = self._copy(used)
        totals = (TOTALS_NOTICE,) if self._body.skips_totals else ()
        self.notices = (*text.notices, *self._layout_notices, *totals)
        return self._survey

    def _copy(self, used: Collection[int]) -> _Survey:
        copy, quirks = Spool(self.name), Quirk(0)
        for piece in self._body.walk(used):
            if isinstance(piece, Regular):
                copy.write(piece.data)
                quirks |= piece.shape.quirks
            elif piece:
                text = io.StringIO()
                csv.writer(text, delimiter=self.separator).writerows(cells for _, cells in piece)
                data = text.getvalue().encode(errors="replace")
                copy.write(data)
                shape = regular_shape(data, self.separator, len(self.headers))
                quirks |= shape.quirks if shape else ~Quirk(0)
        return _Survey(quirks, copy)


def _parsed_type(reading: Reading | None, quirks: Quirk) -> pl.DataType:
    """The type that Polars' own parser can be trusted to give the column."""
    if Quirk.PADDING in quirks:
        return pl.String()
    if isinstance(reading, Number) and reading.is_plain:
        return reading.dtype if reading.zeros or Quirk.LEADING_ZERO not in quirks else pl.String()
    return reading.dtype if isinstance(reading, Truth) and not reading.markers else pl.String()


def _first_rows(start: str, separator: str, count: int) -> list[Record]:
    def until_a_bad_quote() -> Iterator[Record]:
        with suppress(QuoteError):
            yield from parse(lines_of(start), separator)

    return list(islice(until_a_bad_quote(), count))


def _sample(rows: list[Record], layout: Layout, footer: int | None) -> list[list[str]]:
    body = [cells for line, cells in rows if line > layout.skip and not is_blank(cells)]
    del body[max(len(body) - footer_rows(footer, body[-1] if body else []), 0) :]
    return [cells for cells in body if len(cells) == len(layout.headers)]


def _sniff(start: str, spec: SourceSpec, wanted: Wanted) -> str:
    """The separator that shows the most wanted names, or else gives the most even rows."""
    names = set(map(fold, wanted.named))

    def merit(separator: str) -> tuple[int, bool, float, int]:
        rows = [c for _, c in _first_rows(start, separator, _SNIFFED_ROWS) if not is_blank(c)]
        if not rows:
            return 0, False, 0, 0
        width, count = Counter(map(len, rows)).most_common(1)[0]
        named = max(len(names.intersection(map(fold, cells))) for cells in rows)
        is_split = width == len(spec.names) if spec.names else width > 1
        # In `1;0,5` the comma is a decimal mark.
        return named, is_split, count / len(rows), width + (separator != ",")

    present = [separator for separator in _SEPARATORS if separator in start] or [","]
    return present[0] if len(present) == 1 else max(present, key=merit)
