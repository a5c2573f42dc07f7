"""A file that changes during an audit is no bad input, and is not taken for the one before."""

import gzip
import io
import json
import os

import polars as pl
import pytest

import fairpipe
from tests.support.commands import command
from tests.support.watching import file_events

ROWS = pl.DataFrame({"p": [1, 0, 1, 1] * 100, "g": list("aabb") * 100})
CONFIG = {
    "name": "changing",
    "columns": {"prediction": "p"},
    "checks": [{"name": "any", "formula": "gap(positive_rate by g) < 1"}],
}


def written(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def workbook(buffer):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [ROWS.columns, *ROWS.rows()]:
        book.active.append(row)
    book.save(buffer)


CSV = ROWS.write_csv().encode()
# What is appended is as a writer leaves it: half done.
FORMATS = {
    "a.csv": (lambda: CSV, b"1"),
    "no decision.csv": (lambda: CSV, b",a\n"),
    "a.csv.gz": (lambda: gzip.compress(CSV), gzip.compress(CSV)[:30]),
    "a.jsonl": (lambda: written(ROWS.write_ndjson), b'{"p": 1, "g'),
    "no decision.jsonl": (lambda: written(ROWS.write_ndjson), b'{"g": "a"}\n'),
    "a.parquet": (lambda: written(ROWS.write_parquet), b"PAR1 and a part"),
    "a.arrow": (lambda: written(ROWS.write_ipc), b"ARROW1"),
    "a.arrows": (lambda: written(ROWS.write_ipc_stream), b"\xff\xff"),
    "a.xlsx": (lambda: written(workbook), b"PK"),
}


@pytest.mark.parametrize("change", ["append", "cut", "remove"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_change_at_any_moment_of_the_read_is_a_transient_error(tmp_path, name, change):
    content, path = FORMATS[name][0](), tmp_path / name
    outcomes = []

    def change_before_open(_, opened):
        nonlocal opens
        opens += opened == path
        if opened == path and opens == moment:
            if change == "remove":
                path.unlink()
            else:
                more = FORMATS[name][1]
                path.write_bytes(content + more if change == "append" else content[:-3])

    # The audit begins for a file with its first opening.
    for moment in range(2, 100):  # noqa: B007
        path.write_bytes(content)
        opens = 0
        try:
            with file_events(change_before_open):
                fairpipe.check(CONFIG | {"source": str(path)})
        except fairpipe.FairpipeError as error:
            outcomes.append(error)
        else:
            break
    assert opens < moment
    assert outcomes
    assert [each for each in outcomes if not isinstance(each, fairpipe.TransientError)] == []


def test_a_file_that_leaves_a_folder_gives_exit_status_3(tmp_path):
    (folder := tmp_path / "days").mkdir()
    for name in "ab":
        ROWS.write_csv(folder / f"{name}.csv")
    (tmp_path / "audit.json").write_text(json.dumps(CONFIG | {"source": "days"}))

    def remove_the_second(_, opened):
        if opened.name == "a.csv":
            (folder / "b.csv").unlink(missing_ok=True)

    with file_events(remove_the_second):
        ran = command("check", tmp_path / "audit.json")
    assert (ran.status, "b.csv changed while it was read" in ran.err) == (3, True)


@pytest.fixture
def fingerprint(tmp_path, monkeypatch):
    """As published, on a mount that has this inode for the file, and a clock that stands still."""

    def on_mount(path, inode):
        def mounted(real):
            def status(*arguments, **options):
                found = real(*arguments, **options)
                if not os.path.samestat(found, target):
                    return found
                times = {f"st_{kind}time{unit}": 0 for kind in "amc" for unit in ("", "_ns")}
                return os.stat_result((found[0], inode, *found[2:7], 0, 0, 0), times)

            return status

        target = path.stat()
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", mounted(os.stat))
            patch.setattr(os, "fstat", mounted(os.fstat))
            run = fairpipe.publish(fairpipe.check(CONFIG | {"source": str(path)}), tmp_path / "out")
        (entry,) = json.loads((run / "manifest.json").read_bytes())["inputs"]
        assert entry["modified"].startswith("1970")
        assert entry["sha256"]
        return entry["fingerprint"]

    return on_mount


def test_a_file_is_the_same_on_every_mount_and_its_replacement_is_not(tmp_path, fingerprint):
    ROWS.write_csv(path := tmp_path / "a.csv")
    first = fingerprint(path, inode=1)
    assert fingerprint(path, inode=2) == first
    ROWS.with_columns(p=1 - pl.col("p")).write_csv(tmp_path / "b.csv")
    (tmp_path / "b.csv").replace(path)
    assert fingerprint(path, inode=1) != first
