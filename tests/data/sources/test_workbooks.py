import sys
import zipfile
from datetime import date, datetime

import pytest

from fairpipe.base.errors import InputError
from tests.support.sources import ROWS, Wanted, after_pickling, collect, notes, opened, read

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")

TABLE = [("y", "s", "g"), *ROWS]


@pytest.fixture
def workbook(tmp_path):
    def write(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize(
    "rows",
    [
        TABLE,
        [("Decisions",), (), *TABLE, (), (" ",)],
        [(), *((None, None, *row) for row in TABLE)],
        [TABLE[0], *(tuple(f" {cell}" for cell in row) for row in ROWS[:2]), *ROWS[2:]],
        [("X1", "X2", "X3"), *TABLE],
        [*TABLE, ("Total", 2.4)],
    ],
    ids=["plain", "title", "offset", "numbers as text", "two headers", "totals"],
)
def test_a_sheet_gives_the_clean_rows(workbook, rows):
    found, source = collect(opened(workbook(Data=rows)))
    assert found.rows() == after_pickling(source).rows() == ROWS


def test_the_sheet_with_the_columns_is_chosen_and_named(workbook):
    rows, source = collect(opened(workbook(Notes=[("Read me",)] * 9, Data=TABLE, Empty=[])))
    assert rows.rows() == ROWS
    assert "'Data'" in notes(source)[0]


def test_two_sheets_of_data_need_a_choice(workbook):
    path = workbook(May=TABLE[:2], June=TABLE)
    with pytest.raises(InputError, match=r"May, June.*`sheet`"):
        opened(path)
    with pytest.raises(InputError, match="did you mean 'June'"):
        opened(path, sheet="Juni")
    assert read(path, sheet="June").rows() == ROWS


def test_a_cell_merged_downwards_fills_its_rows(workbook):
    assert read(workbook(lambda book: book["Data"].merge_cells("C2:C3"), Data=TABLE)).rows() == ROWS


def test_an_opendocument_sheet_is_read_with_its_merged_cells(tmp_path):
    def row(*cells, more=""):
        return f"<table:table-row {more}>{''.join(cells)}</table:table-row>"

    def cell(value, more=""):
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        text = f"<text:p>{value}</text:p>"
        return f"<table:table-cell {more} office:value-type={kind}>{text}</table:table-cell>"

    margin, covered = (
        '<table:table-cell table:number-columns-repeated="2"/>',
        "<table:covered-table-cell/>",
    )
    twice = 'table:number-rows-spanned="2"'
    groups = cell("Métis", twice), covered, cell("b", twice), covered
    sheets = {
        "Notes": [row(cell("Read me", twice)), row(covered)],
        "Data": [
            row(margin, more='table:number-rows-repeated="3"'),
            row(margin, *map(cell, TABLE[0])),
            *(row(margin, cell(y), cell(s), g) for (y, s, _), g in zip(ROWS, groups, strict=True)),
        ],
    }
    tables = (
        f'<table:table table:name="{n}">{"".join(r)}</table:table>' for n, r in sheets.items()
    )
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f"{''.join(tables)}</office:spreadsheet></office:body></office:document-content>",
        )
    assert read(path).rows() == ROWS


def test_late_text_among_numbers_is_refused_with_its_row(workbook):
    with pytest.raises(InputError, match=r"row 2,002: .*'high'"):
        read(workbook(Data=[TABLE[0], *((1, n, "a") for n in range(2000)), (1, "high", "a")]))


def test_dates_and_small_numbers_keep_their_values(workbook):
    noon = datetime.fromisoformat("2026-03-04T12:00")
    path = workbook(Data=[("t", "s"), (date(2026, 3, 4), 1.234e-12), (noon, 1.234)])
    rows = read(path, Wanted(numbers=frozenset("s"), times=frozenset("t"))).rows()
    assert rows == [(noon.replace(hour=0), 1.234e-12), (noon, 1.234)]


def test_a_number_stored_as_text_may_be_ambiguous(workbook):
    assert read(workbook(Data=[TABLE[0], (1, 1.234, "a")]))["s"][0] == 1.234
    with pytest.raises(InputError, match="`decimal: "):
        read(workbook(Data=[TABLE[0], (0.5, "1.234", "a")]))


def test_a_number_stored_as_text_is_as_ambiguous_in_a_partition(workbook, tmp_path):
    (tmp_path / "site=a").mkdir()
    workbook(Data=[TABLE[0], (1, "1.234", "a")]).rename(tmp_path / "site=a/book.xlsx")
    with pytest.raises(InputError, match="`decimal: "):
        read(tmp_path)


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [("0,5", {}, 0.5), ("1.234,5", {}, 1234.5), ("1.234", {"decimal": ","}, 1234)],
)
def test_a_stored_number_keeps_its_value_beside_decimal_commas(workbook, text, options, value):
    path = workbook(Data=[TABLE[0], (1, 1.125, "a"), (1, text, "a")])
    assert read(path, **options)["s"].to_list() == [1.125, value]


def test_a_cut_workbook_is_refused(workbook):
    path = workbook(Data=TABLE)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        opened(path)


def test_a_missing_driver_gets_its_install_line(workbook, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"pip install 'fairpipe-audit\[excel\]'"):
        opened(workbook(Data=TABLE))
