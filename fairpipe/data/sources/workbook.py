"""Excel and OpenDocument workbooks."""

import io
import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import ParseError

import polars as pl

from fairpipe.base.errors import InputError, damaged_file
from fairpipe.base.notices import notice
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.keys import PADDING
from fairpipe.data.sources.extent import refuse_far_cells, xlsx_extent
from fairpipe.data.sources.extras import driver
from fairpipe.data.sources.files import File
from fairpipe.data.sources.headers import Layout, Row, find_layout
from fairpipe.data.sources.opendocument import Merged, merged_cells
from fairpipe.data.sources.readings import Reading, clean
from fairpipe.data.sources.spec import SourceSpec, Wanted, fold
from fairpipe.data.sources.table import SAMPLE_ROWS, Table
from fairpipe.data.sources.totals import is_sum, starts_with_total, total_notice

_GROUPED = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")
_DECIMAL_COMMA = re.compile(r"\s*-?(0,\d+|[\d.]+,(\d\d?|\d{4,}))\s*")


class _Fraction(str):
    """A cell that was stored as a number, so that its point is a decimal point."""


class _Doubtful(str):
    """A cell such as 1.234 that was stored as text, not as a number."""


class SheetTable(Table):
    """Cells are typed like a CSV file's, since people mix numbers with numbers stored as text."""

    format = "excel"

    def __init__(self, file: File, spec: SourceSpec, wanted: Wanted) -> None:
        self.name, self.origin = file.name, file
        sheets = _sheets(file, spec.sheet)
        sheet, layout = _choose(file.name, sheets, spec, wanted)
        self.headers, self.dtypes = layout.headers, [pl.String()] * len(layout.headers)
        self.notices = layout.notices + (
            (notice("chose_sheet", sheet=sheet),) if len(sheets) > 1 else ()
        )
        below = [(number, cells) for number, cells in sheets[sheet] if number > layout.skip]
        body = [(number, cells) for number, cells in below if not layout.is_header(cells)]
        self.notices += (notice("repeated_header"),) if len(body) < len(below) else ()
        del body[max(len(body) - (spec.footer or 0), 0) :]
        if body and len(body[0][1]) < len(self.headers):
            raise InputError(f"{file.name}: `names` has more names than the sheet has columns")
        if spec.names and body and len(body[0][1]) > len(spec.names):
            raise InputError(f"{file.name}: `names` has fewer names than the sheet has columns")
        self._doubtful = {
            index
            for _, cells in body
            for index, cell in enumerate(cells)
            if type(cell) is _Doubtful
        }
        self._numbers = pl.Series([number for number, _ in body], dtype=pl.Int64)
        self._cells = pl.DataFrame(
            pl.Series(str(index), _column(body, index, spec.decimal), dtype=pl.String)
            for index in range(len(self.headers))
        ).select(clean(pl.all()).name.keep())
        if spec.footer is None and body and starts_with_total(body[-1][1]):
            others, last = self._cells.head(-1), [cell or "" for cell in self._cells.row(-1)]
            is_skipped = is_sum(f"{file.name}, {self.place(-1)}", last, others.lazy(), spec.decimal)
            self._cells = others if is_skipped else self._cells
            self.notices += (total_notice(is_skipped=is_skipped),)

    def is_untyped(self, index: int) -> bool:
        return True

    def may_group_with_points(self, index: int) -> bool:
        return index in self._doubtful

    def read(self, columns: Mapping[int, Reading | None]) -> pl.LazyFrame:
        return self._cells.lazy().select(map(str, columns))

    def sample(self, index: int) -> pl.Series:
        return self._cells.to_series(index).unique(maintain_order=True).head(SAMPLE_ROWS)

    def place(self, row: int) -> str:
        return f"row {self._numbers[row]:,}"


def _sheets(file: File, chosen: str | None) -> dict[str, list[Row]]:
    """The filled rows of the chosen sheet, or of every visible sheet that has some."""
    calamine = driver("python_calamine", "excel", file.name)
    try:
        with file.open() as stream:
            content = stream.read()
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and (chosen is not None or sheet.visible == calamine.SheetVisibleEnum.Visible)
        ]
        if chosen is not None:
            if not (matches := [name for name in names if fold(name) == fold(chosen)]):
                hint = did_you_mean(chosen, names) or f"; it has: {some(names)}"
                raise InputError(f"{file.name} has no sheet {chosen!r}{hint}")
            names = matches
        sheets, in_document = {}, None
        for name in names:
            place = f"the sheet {name!r} of {file.name}"
            refuse_far_cells(place, len(content), *xlsx_extent(content, name))
            try:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                merged = sheet.merged_cell_ranges
            except calamine.MergedCellsNotSupported:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                merged = (in_document := in_document or merged_cells(content))[name]
            # Other formats tell their extent only once calamine has loaded them.
            refuse_far_cells(place, len(content), *(last + 1 for last in sheet.end or (0, 0)))
            sheets[name] = _rows(sheet, merged)
    except calamine.PasswordError:
        raise InputError(f"{file.name} has a password; save a copy without it") from None
    except (calamine.CalamineError, ParseError) as error:
        raise damaged_file(file.name, error, "is not a workbook") from None
    if not any(sheets.values()):
        raise InputError(f"{file.name} has no rows: it is empty")
    return {name: rows for name, rows in sheets.items() if rows}


def _rows(sheet: Any, merged: Merged) -> list[Row]:
    grid = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in merged:
        # A cell merged down a column shows its value in every one of those rows.
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row) and any(row):
                row[left] = grid[top][left]
    used = [index for index, column in enumerate(zip(*grid, strict=True)) if any(column)]
    return [
        (number, [row[index] for index in used])
        for number, row in enumerate(grid, start=1)
        if "".join(row).strip(PADDING)
    ]


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return _Doubtful(value) if _GROUPED.fullmatch(value) else value
    if isinstance(value, float):
        is_exact = value.is_integer() and abs(value) < 2**53
        return str(int(value)) if is_exact else _Fraction(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _column(rows: list[Row], index: int, decimal: str | None) -> list[str]:
    """The cells, with stored numbers written like the numbers that were stored as text."""
    cells = [row[index] for _, row in rows]
    has_comma = decimal == "," if decimal else any(map(_DECIMAL_COMMA.fullmatch, cells))
    return [c.replace(".", ",") if has_comma and type(c) is _Fraction else c for c in cells]


def _choose(
    name: str, sheets: dict[str, list[Row]], spec: SourceSpec, wanted: Wanted
) -> tuple[str, Layout]:
    """The one sheet that has the most wanted columns; with no such names, the longest."""
    names, layouts, errors = set(map(fold, wanted.named)), {}, []
    for sheet, rows in sheets.items():
        try:
            first = rows[: SAMPLE_ROWS + (spec.header or 0)]
            layouts[sheet] = find_layout(name, first, spec, wanted, unit="row")
        except InputError as error:
            errors.append(error)
    if not layouts:
        raise errors[0]
    merits = {
        sheet: len(names.intersection(map(fold, layout.headers))) if names else len(sheets[sheet])
        for sheet, layout in layouts.items()
    }
    best = [sheet for sheet, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1 and names:
        raise InputError(
            f"{name} has several sheets that could hold the data ({some(best)}); "
            "set `sheet` in `source`"
        )
    return best[0], layouts[best[0]]
