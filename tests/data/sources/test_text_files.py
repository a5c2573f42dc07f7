import bz2
import gzip
import io
import json
import lzma
import zipfile

import polars as pl
import pyarrow as pa
import pytest

from fairpipe.base.errors import InputError
from tests.support import inner
from tests.support.sources import (
    CLEAN,
    FRAME,
    LATE,
    ROWS,
    Wanted,
    after_pickling,
    collect,
    notes,
    opened,
    read,
)

HEADER, BODY = CLEAN.split("\n", 1)
JSON_LINES = FRAME.write_ndjson()


def zipped(data, names=("data.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": quoted(CLEAN).replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs, one quoted as padding": CLEAN.replace(",", "\t").replace("b", '"b\t"'),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "no last break": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "all quoted": quoted(CLEAN),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": quoted(CLEAN).replace(",", " , "),
    "no-break spaces": CLEAN.replace("b", "b\xa0"),
    "upper-case header": HEADER.upper() + "\n" + BODY,
    "title": "Decisions, by region\nExported today\n\n" + CLEAN,
    "title that names a column": "s\n" + CLEAN,
    "comments": "# made by a script, version 2\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", '\n\n,,\n"","",""\n \n'),
    "separator ends every line": CLEAN.replace("\n", ",\n"),
    "separator ends the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator ends the header": HEADER + ",\n" + BODY,
    "totals": CLEAN + "Total,2.4,\n",
    "short totals": CLEAN + '"Grand Total:",2.4\n\n',
    "fixed width": CLEAN.replace("b", "b\0"),
    "percent": "y,s,g\n1,90%,Métis\n0,50 %,Métis\n1,75.0%,b\n0,25%,b\n",
    "exponents": CLEAN.replace("0.9", "9E-01").replace("0.5", ".5"),
    "unnamed index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "unused column twice": "".join(f"{line},x,x\n" for line in CLEAN.splitlines()),
    "unused notes": HEADER + ",note\n" + BODY.replace("\n", ',"a,\n""b"""\n'),
    "unused inches": HEADER + ",height\n" + BODY.replace("\n", ",5'10\"\n"),
    "unused stray byte": (HEADER + ",n\n").encode() + BODY.encode().replace(b"\n", b",\xe9\n"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "header twice": CLEAN.replace("1,0.75", f"\ufeff{HEADER}\n1,0.75"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN, ["data.csv", "__MACOSX/._data.csv"]),
    "json lines": JSON_LINES,
    "json lines, blank and crlf": JSON_LINES.replace("\n", "\r\n\r\n"),
    "json lines, utf-16": JSON_LINES.encode("utf-16"),
    "json lines, marked": JSON_LINES.encode("utf-8-sig"),
    "json lines, gzip": gzip.compress(JSON_LINES.encode()),
    "json lines, unused NaN": JSON_LINES.replace("}", ',"n":NaN}'),
    "json lines, numbers as text": FRAME.cast(pl.String).write_ndjson(),
    "json objects, indented": "\n".join(json.dumps(row, indent=1) for row in FRAME.to_dicts()),
    "json list": json.dumps(FRAME.to_dicts(), indent=2),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_clean_rows(save, way):
    rows, source = collect(opened(save(SAVED[way], "data.txt")))
    assert rows.rows() == ROWS
    assert after_pickling(source).rows() == ROWS


@pytest.mark.parametrize(
    ("way", "guess"),
    [
        ("decimal commas", "decimal comma"),
        ("percent", "percent"),
        ("totals", "totals"),
        ("header twice", "repeat the header"),
        ("title", "skipped 2 rows"),
    ],
)
def test_guesses_are_noted(save, way, guess):
    (note,) = notes(collect(opened(save(SAVED[way])))[1])
    assert guess in note


def test_a_clean_file_has_no_notes(save):
    assert notes(collect(opened(save(CLEAN)))[1]) == ()


@pytest.mark.parametrize("before", [1, LATE])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("1,0.", "2 cells"),
        ("1,0,5,a\n1,0.5\n", "4 cells"),
        ("1,0,5,\n", "4 cells"),
        ('1,0.5,"a\n1,0.5,b\n', "quote"),
        ('1,0.5,"a\n1,0.5,"b\n', "quote"),
        ("1,high,a\n", "'high'"),
        ("1,50%,a\n", "'50%'"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(save, monkeypatch, before, fault, cause):
    inner.set_size(monkeypatch, "text block", 1 << 14)
    path = save("y,s,g\n" + "1,0.5,a\n" * (before + 1) + fault)
    with pytest.raises(InputError, match=f"data.csv, line {before + 3:,}: .*{cause}"):
        read(path)


@pytest.mark.parametrize(("ending", "line"), [("\n\n", 11), ("\r", 6), ("\r\n", 6)])
def test_lines_are_counted_whatever_ends_them(save, ending, line):
    with pytest.raises(InputError, match=f"line {line}: column 's' must hold numbers"):
        read(save((CLEAN + "1,x,a\n").replace("\n", ending)))


def test_lines_are_counted_through_titles_blank_rows_and_quoted_breaks(save):
    with pytest.raises(InputError, match="line 6: column 's' must hold numbers"):
        read(save('Title\ny,s,g\n1,0.5,"a\nb"\n\n1,x,a\n'))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("y,s,g,g\n1,0.5,a,b\n", "'g' is there twice"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (zipped(CLEAN, ["a.csv", "b.csv"]), "one file"),
        (bytes(range(256)) * 4, "not a table|not valid"),
        (CLEAN.encode() + b"1,0.5,\xe9\n", "line 6: the text is not valid utf-8"),
        (CLEAN.encode("cp1252"), "line 2: .*`encoding`.*cp1252"),
        (JSON_LINES.encode("cp1252"), "line 1: .*`encoding`"),
        (CLEAN.encode("utf-16-le"), "`encoding`.*utf-16-le"),
        (CLEAN.encode()[:-1] + bytes(40), "zero bytes"),
        (CLEAN.encode()[:-1] + bytes(4096) + b"\n", "zero bytes"),
        (JSON_LINES.encode() * LATE + bytes(4096), "zero bytes"),
        (JSON_LINES + '{"y": 1, "s"', "line 5: this is not a whole JSON object"),
        (JSON_LINES * (LATE // 4) + "[1]\n", f"line {LATE + 1:,}: this is not a whole"),
        (json.dumps(FRAME.to_dicts())[:-1], "cut short"),
        (json.dumps(FRAME.to_dict(as_series=False)), "an object for each row"),
        ("{}\n{}\n", "empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content))


@pytest.mark.parametrize(("options", "kept"), [({}, 0), ({"footer": 0}, 1), ({"footer": 2}, -1)])
@pytest.mark.slow
def test_a_long_file_loses_only_its_footer(save, options, kept):
    rows = read(save("g,y,s\n" + "a,1,0.5\n" * 393_215 + "Total,393215,0.5\n"), **options)
    assert len(rows) == 393_215 + kept


@pytest.mark.parametrize("note", ["plain", '"two\nlines"'])
@pytest.mark.parametrize("at", [0, 9_999, 10_000, 19_999])
@pytest.mark.slow
def test_a_file_checked_in_stretches_is_checked_everywhere(save, monkeypatch, note, at):
    inner.set_size(monkeypatch, "checked stretch", 1000)
    lines = [f"1,0.5,a,{note}\n"] * 20_000
    assert len(read(save("y,s,g,note\n" + "".join(lines)))) == 20_000
    lines[at] = "1,0.5,a\n"
    with pytest.raises(InputError, match="3 cells"):
        read(save("y,s,g,note\n" + "".join(lines)))


def test_a_copy_in_several_pieces_gives_all_rows(save, monkeypatch):
    inner.set_size(monkeypatch, "copied piece", 1)
    rows = read(save((CLEAN + BODY * 99_999).encode("utf-16")))
    assert rows.equals(FRAME.select(pl.all().gather(pl.int_range(400_000) % 4)))


def test_a_header_alone_gives_no_rows(save):
    assert read(save(HEADER)).shape == (0, 3)


def test_an_exact_header_wins_over_one_in_another_case(save):
    assert read(save("G,g,y,s\nwrong,right,1,0.5\n"))["g"].to_list() == ["right"]


@pytest.mark.slow
def test_a_late_legacy_byte_is_refused_with_its_line(save):
    with pytest.raises(InputError, match=r"line 300,002: .*`encoding`"):
        read(save(("y,s,g\n" + "1,1,a\n" * 300_000 + BODY).encode("cp1252")))


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le"])
def test_a_declared_encoding_is_used(save, encoding):
    assert read(save("y,s,g\n1,1,Łódź\n".encode(encoding)), encoding=encoding)["g"][0] == "Łódź"


def test_a_declared_encoding_is_not_forced_on_utf8(save):
    with pytest.raises(InputError, match="is in UTF-8, but `encoding` says cp1250"):
        read(save(CLEAN), encoding="cp1250")


@pytest.mark.parametrize(
    ("cell", "options", "name"),
    [
        ("'a, b''s'", {"quote": "'"}, "a, b's"),
        ('"a', {"quote": "none"}, '"a'),
        (r'"a, \"b\""', {"escape": "\\"}, 'a, "b"'),
        (r"a\, b", {"escape": "\\"}, "a, b"),
        (r"\N", {"escape": "\\"}, None),
    ],
)
def test_other_quote_and_escape_characters_can_be_declared(save, cell, options, name):
    assert read(save(f"{CLEAN}1,1,{cell}\n"), **options).rows() == [*ROWS, (1, 1, name)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, {}),
        ("|a remark\n" + BODY, {}),
        (CLEAN, {}),
        ("a,b,c\n" + BODY, {"header": 1}),
        (BODY + "Total,2.4,\n\nEnd of report\n", {"footer": 2}),
    ],
)
def test_names_from_the_config_lose_no_row(save, content, options):
    assert read(save(content), names=["y", "s", "g"], **options).rows() == ROWS


def test_names_do_not_turn_a_header_into_a_row(save):
    with pytest.raises(InputError, match="header: 1"):
        read(save("a,b,c\n" + BODY), names=["y", "s", "g"])


def test_a_short_first_row_is_not_taken_for_a_title(save):
    with pytest.raises(InputError, match="line 1: 2 cells"):
        read(save("1,0.5\n" + BODY), names=["y", "s", "g"])


def test_a_json_key_that_appears_late_is_found_on_a_second_look(save):
    source = opened(save('{"y": 1, "s": 1}\n' * LATE + JSON_LINES))
    assert "g" not in source.schema
    assert collect(source.reconsider(InputError("absent")))[0].tail(4).rows() == ROWS


def test_headers_that_polars_takes_for_patterns_are_plain_names(save):
    rows = read(save("*,^a$,a\n1,2,3\n"), Wanted(names=frozenset(["*", "^a$"])))
    assert rows.rows() == [(1, 2)]


def test_everything_keeps_all_columns_under_distinct_names(save):
    rows = read(save(",G,x,x\n1,a,2,3\n"), Wanted(names=frozenset("g"), everything=True))
    assert rows.to_dicts() == [{"column_1": 1, "g": "a", "x": 2, "x_4": 3}]


def test_a_scan_outlives_its_source_and_leaves_no_file(save, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path = save(CLEAN.encode("utf-16"))
    scan = opened(path).scan()
    assert scan.collect().rows() == scan.collect().rows() == ROWS
    assert list(tmp_path.iterdir()) == [path]
