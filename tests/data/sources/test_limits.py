"""Small inputs that would crash, swell or crawl get an answer, or a refusal that says why."""

import gzip
import json
import os

import polars as pl
import pytest

import fairpipe
from tests.support.commands import command

ROWS = pl.DataFrame({"p": [1, 0, 1, 1], "g": list("aabb")})
CONFIG = {
    "name": "limits",
    "columns": {"prediction": "p"},
    "checks": [{"name": "even", "formula": "ratio(positive_rate by g) >= 0.5"}],
}


def ratio(source=None, **keys):
    result = fairpipe.check(CONFIG | {"source": source} | keys, None if source else ROWS)
    return result.verdicts[0].value


def derived(**columns):
    return ratio(prepare=[{"derive": columns}], columns={"prediction": "decided"})


@pytest.mark.parametrize(
    "sql",
    [
        "p" + " + 0" * 20_000,
        "p = 1" + " OR p = 7" * 20_000,
        "p" + " = p" * 20_000,
        "p" + "::int" * 20_000,
        "p IN (1" + ", p" * 20_000 + ")",
        "CASE" + " WHEN false THEN 0" * 20_000 + " ELSE p END",
        "(" * 20_000 + "p" + ")" * 20_000,
        "NOT " * 20_000 + "p",
    ],
    ids=lambda sql: sql[:12],
)
def test_a_very_long_expression_is_refused(sql):
    with pytest.raises(fairpipe.ConfigError, match=r"'decided'.*the limit is 500"):
        derived(decided=sql)


def test_very_many_derived_columns_are_refused():
    with pytest.raises(fairpipe.ConfigError, match="20,001, and the limit is 500"):
        derived(**{f"c{number}": "p" for number in range(20_000)}, decided="p")


def test_a_long_list_of_values_counts_as_one_term():
    values = ", ".join(str(-number) for number in range(1, 3000))
    assert derived(decided=f"p IN (1, {values})") == 0.5
    assert derived(decided="p" + " + 0" * 40) == 0.5


@pytest.fixture
def book():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [ROWS.columns, *ROWS.rows()]:
        book.active.append(row)
    return book


def test_a_stray_cell_far_from_the_table_is_refused(book, tmp_path):
    book.create_sheet("notes").cell(200_000, 300, "note to self")
    book.save(path := tmp_path / "data.xlsx")
    with pytest.raises(fairpipe.InputError, match=r"'notes' of .*row 200,000 and column 300"):
        ratio(path)
    assert ratio({"path": path, "sheet": "Sheet"}) == 0.5


def test_a_far_cell_that_has_only_a_format_is_no_obstacle(book, tmp_path):
    book.active.cell(200_000, 300).number_format = "0.00"
    book.save(path := tmp_path / "data.xlsx")
    assert ratio(path) == 0.5


@pytest.mark.slow
def test_a_small_archive_of_blank_lines_is_refused(tmp_path):
    path = tmp_path / "data.csv.gz"
    path.write_bytes(gzip.compress(ROWS.write_csv().encode() + b"\n" * 50_000_000, 1))
    with pytest.raises(fairpipe.InputError, match=r"data.csv.gz has .* blank lines .* limit"):
        ratio(path)


@pytest.mark.slow
def test_a_sheets_worth_of_blank_lines_is_skipped(tmp_path):
    (path := tmp_path / "data.csv").write_bytes(ROWS.write_csv().encode() + b"\r\n" * 2**20)
    assert ratio(path) == 0.5


@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet", "ipc"])
@pytest.mark.parametrize("name", [b"m\xe4rz", b"monat=m\xe4rz/a"])
def test_a_file_whose_name_is_not_utf_8_is_read(tmp_path, name, kind):
    path = tmp_path / "parts" / os.fsdecode(name)
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        getattr(ROWS, f"write_{kind}")(file)
    assert ratio(tmp_path / "parts", groups=["monat"] if b"=" in name else []) == 0.5


def test_such_a_name_is_printed_and_published_with_its_bytes_escaped(tmp_path):
    (tmp_path / "parts").mkdir()
    (path := tmp_path / "parts" / os.fsdecode(b"m\xe4rz.csv")).write_text(ROWS.write_csv())
    (config := tmp_path / "audit.json").write_text(json.dumps(CONFIG | {"source": "parts"}))
    assert command("check", config, "--source", path, "--json").json()["rows"] == 4
    run = fairpipe.publish(fairpipe.check(config), tmp_path / "out")
    (entry,) = json.loads((run / "manifest.json").read_bytes())["inputs"]
    assert entry["name"] == "parts/m\\xe4rz.csv"
    path.write_text("p,g\n1\n")
    ran = command("check", config)
    assert (ran.status, "m\\xe4rz.csv, line 2" in ran.err) == (2, True)
