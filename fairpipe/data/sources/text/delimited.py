"""CSV and its kin. Polars reads a regular file where it lies, and any other from a tidy copy."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from fairpipe.base.notices import Notice, notice
from fairpipe.data.sources.headers import Layout, find_layout
from fairpipe.data.sources.readings import Number, Reading, Truth, clean
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.spool import Spool
from fairpipe.data.sources.table import SAMPLE_ROWS, Table
from fairpipe.data.sources.text.dialect import Dialect, QuoteError, Record, lines_of
from fairpipe.data.sources.text.proof import quirks_if_regular
from fairpipe.data.sources.text.records import Body, Regular, is_blank
from fairpipe.data.sources.text.shapes import Quirk, regular_shape
from fairpipe.data.sources.text.stream import TextFile
from fairpipe.data.sources.totals import is_sum, starts_with_total, total_notice

_SEPARATORS = ",;\t|"
_SNIFFED_ROWS = 40
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w"\r\n.])"?[,;\t]*[\r\n]', re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class _Survey:
    quirks: Quirk
    copy: Spool | None = None
    notices: tuple[Notice, ...] = ()


class DelimitedTable(Table):
    format = "csv"
    separator: str

    def __init__(self, text: TextFile, spec: SourceSpec, wanted: Wanted) -> None:
        self.name, self.origin = text.file.name, text.file
        start = text.start if text.start.count("\n") > _SNIFFED_ROWS else text.first(1 << 20)
        declared = _SEPARATOR_LINE.match(start)
        stated = spec.separator or (declared[1] if declared and declared[1].isascii() else None)
        self.separator = stated or _sniff(start, spec, wanted)
        dialect = _dialect(self.separator, spec)
        rows = _first_rows(start, dialect, SAMPLE_ROWS + (spec.header or 0))
        layout = find_layout(self.name, rows[bool(declared) :], spec, wanted)
        self.headers, self.dtypes = layout.headers, [pl.String()] * len(layout.headers)
        is_lacking = set(map(fold, wanted.named)).difference(map(fold, self.headers))
        if layout.header and (is_lacking or wanted.everything) and "\ufffd" in str(self.headers):
            raise text.undecodable(layout.header[0])
        self._body = Body(text, dialect, layout, spec.footer, *_header_line(start, layout))
        self._sample = _sample(rows, layout, spec.footer)
        self._has_odd_head = bool(re.search("\r(?!\n)|\ufffd", start))
        self._survey: _Survey | None = None
        self._decimal, self.notices = spec.decimal, layout.notices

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
        survey = self._surveyed()
        if lines := [line for index, line in self._body.undecodable.items() if index in columns]:
            raise self._body.text.undecodable(min(lines))
        return self._scan(survey, columns)

    def _scan(self, survey: _Survey, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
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
            rows = pl.scan_csv(path, glob=False, skip_lines=self._body.layout.skip, **options)
        else:
            rows = survey.copy.scan(pl.scan_csv, **options)
        cells = (pl.col(str(index)) for index in columns)
        is_padded = Quirk.PADDING in survey.quirks
        return rows.select(clean(each).name.keep() if is_padded else each for each in cells)

    def _surveyed(self) -> _Survey:
        if self._survey is None and self._body.text.is_plain and not self._has_odd_head:
            quirks = quirks_if_regular(self._body)
            self._survey = None if quirks is None else _Survey(quirks)
        self._survey = self._survey or self._copy()
        self.notices = (*self._body.layout.notices, *self._survey.notices)
        return self._survey

    def _copy(self) -> _Survey:
        body, copy, quirks = self._body, Spool(self.name), Quirk(0)
        for piece in body.walk():
            quirks |= self._write(piece, copy)
        notices = [notice("repeated_header")] if body.repeats_header else []
        if body.total is not None:
            line, cells = body.total
            rows = self._scan(_Survey(quirks, copy), dict.fromkeys(range(body.width)))
            is_skipped = is_sum(f"{self.name}, line {line:,}", cells, rows, self._decimal)
            notices.append(total_notice(is_skipped=is_skipped))
            quirks |= self._write([] if is_skipped else [body.checked(line, cells)], copy)
        return _Survey(quirks, copy, tuple(notices))

    def _write(self, piece: Regular | list[Record], copy: Spool) -> Quirk:
        if isinstance(piece, Regular):
            copy.write(piece.data)
            return piece.shape.quirks
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator).writerows(cells for _, cells in piece)
        copy.write(data := text.getvalue().encode(errors="replace"))
        shape = regular_shape(data, self.separator, len(self.headers))
        return shape.quirks if shape else ~Quirk(0) if piece else Quirk(0)


def _dialect(separator: str, spec: SourceSpec) -> Dialect:
    quote = None if spec.quote == "none" else spec.quote
    return Dialect(separator, quote, None if spec.escape == quote else spec.escape)


def _header_line(start: str, layout: Layout) -> tuple[bytes, int]:
    """That line, and whichever of its bytes is rarest in the rows below."""
    if layout.header is None:
        return b"", 0
    lines = list(islice(lines_of(start), layout.skip + SAMPLE_ROWS))
    header = "".join(lines[layout.header[0] - 1 : layout.skip]).strip().encode()
    return header, min(set(header), key="".join(lines[layout.skip :]).encode().count, default=0)


def _parsed_type(reading: Reading | None, quirks: Quirk) -> pl.DataType:
    """The type that Polars' own parser can be trusted to give the column."""
    if Quirk.PADDING in quirks:
        return pl.String()
    if isinstance(reading, Number) and reading.is_plain:
        return reading.dtype if reading.zeros or Quirk.LEADING_ZERO not in quirks else pl.String()
    return reading.dtype if isinstance(reading, Truth) and not reading.markers else pl.String()


def _first_rows(start: str, dialect: Dialect, count: int) -> list[Record]:
    def until_a_bad_quote() -> Iterator[Record]:
        with suppress(QuoteError):
            yield from dialect.parse(lines_of(start))

    return list(islice(until_a_bad_quote(), count))


def _sample(rows: list[Record], layout: Layout, footer: int | None) -> list[list[str]]:
    body = [cells for line, cells in rows if line > layout.skip and not is_blank(cells)]
    del body[max(len(body) - (footer or 0), 0) :]
    if footer is None and body and starts_with_total(body[-1]):
        body.pop()
    return [c for c in body if len(c) == len(layout.headers) and not layout.is_header(c)]


def _sniff(start: str, spec: SourceSpec, wanted: Wanted) -> str:
    """The separator that shows the most wanted names, or else gives the most even rows."""
    names = set(map(fold, wanted.named))

    def merit(separator: str) -> tuple[int, bool, float, int]:
        first = _first_rows(start, _dialect(separator, spec), _SNIFFED_ROWS)
        rows = [cells for _, cells in first if not is_blank(cells)]
        if not rows:
            return 0, False, 0, 0
        width, count = Counter(map(len, rows)).most_common(1)[0]
        named = max(len(names.intersection(map(fold, cells))) for cells in rows)
        is_split = width == len(spec.names) if spec.names else width > 1
        # In `1;0,5` the comma is a decimal mark.
        return named, is_split, count / len(rows), width + (separator != ",")

    present = [separator for separator in _SEPARATORS if separator in start] or [","]
    return present[0] if len(present) == 1 else max(present, key=merit)
