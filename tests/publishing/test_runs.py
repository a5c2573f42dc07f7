import csv
import hashlib
import io
import json
import os
import pickle
import re
from dataclasses import replace
from pathlib import Path

import jinja2
import pandas as pd
import polars as pl
import pyarrow.compute as pc
import pyarrow.feather as feather
import pytest
from polars.testing import assert_frame_equal

import fairpipe
from tests.support.commands import command
from tests.support.publishing import (
    HOSTILE,
    PARITY,
    ROWS,
    audit,
    latest,
    listed,
    manifest_of,
    people,
    settings,
    table_of,
    verified,
)
from tests.support.watching import file_events


def test_a_run_holds_every_promised_file_and_the_hash_of_each(tmp_path):
    result = audit()
    run = fairpipe.publish(result, tmp_path)
    assert result.run_dir == run == tmp_path / "loans" / latest(tmp_path)
    files = {p.relative_to(run).as_posix(): p for p in run.rglob("*") if p.is_file()}
    promised = "statistics.arrow verdicts.arrow evidence.arrow suite.json validation.json"
    assert {*promised.split(), "report.html", "cube/index.json"} < files.keys()
    manifest = json.loads(files.pop("manifest.json").read_bytes())
    hashes = {name: hashlib.sha256(p.read_bytes()).hexdigest() for name, p in files.items()}
    assert manifest["files"] == hashes
    assert (manifest["format_version"], manifest["rows"], manifest["seed"]) == (1, 300, 0)
    assert manifest["seconds"] == result.seconds
    assert manifest["versions"]["polars"] == pl.__version__

    table = feather.read_table(run / "statistics.arrow")
    assert table.drop(["audit", "run_id", "as_of"]).to_pylist() == result.statistics
    assert table.filter(pc.field("statistic") == "accuracy").num_rows == 4
    assert pd.read_feather(run / "verdicts.arrow")["check"].tolist() == ["parity"]
    stored = {(each["check"], each["name"]): each["file"] for each in manifest["tables"]}
    expected = result.verdicts[0].tables["significance"]
    assert_frame_equal(pl.read_ipc(run / stored["parity", "significance"]), expected)
    assert {name for check, name in stored if check is None} == result.tables.keys()


def test_latest_is_the_greatest_as_of_time_and_never_a_candidate(tmp_path):
    ROWS.write_csv(source := tmp_path / "rows.csv")
    config, output = settings(source=str(source)), tmp_path / "out"

    def published(as_of, **other):
        return fairpipe.publish(fairpipe.check(config, as_of=as_of, **other), output).name

    first = published("2026-01-01", source=source)
    assert not (output / "loans/latest.json").exists()
    march, february = published("2026-03-01"), published("2026-02-01")
    candidate = published("2026-04-01", source=source)
    assert latest(output) == march == Path(verified(output / "loans")["run"]).name
    again = published("2026-03-01")
    assert latest(output) == again
    runs = listed(output / "loans")
    assert runs == [first, february, march, again, candidate]
    assert [manifest_of(output / "loans" / run)["is_candidate"] for run in runs] == [
        True,
        False,
        False,
        False,
        True,
    ]


def test_a_table_in_place_of_the_configs_source_is_a_candidate(tmp_path):
    run = fairpipe.publish(audit(source="rows.csv"), tmp_path)
    assert manifest_of(run)["is_candidate"]
    assert not (tmp_path / "loans/latest.json").exists()


def test_publishing_a_result_again_gives_the_same_run_also_after_pickling(tmp_path):
    result = audit()
    copy = pickle.loads(pickle.dumps(result))  # noqa: S301
    assert fairpipe.publish(result, tmp_path) == fairpipe.publish(copy, tmp_path)
    assert len(listed(tmp_path / "loans")) == 1


def test_retention_removes_old_runs_whole_and_never_the_latest_or_what_is_no_run(tmp_path):
    def published(month):
        return fairpipe.publish(audit("true", as_of=f"2026-0{month}-01", retention=1), tmp_path)

    (notes := tmp_path / "loans" / "notes").mkdir(parents=True)
    _, before, new, backfilled = map(published, (2, 3, 4, 1))
    folders = {path for path in new.parent.iterdir() if path.is_dir()}
    assert folders == {notes, before, new, backfilled}
    assert latest(tmp_path) == new.name


def test_a_newer_format_is_refused_by_readers_and_by_writers(tmp_path):
    run = fairpipe.publish(audit(), tmp_path)
    for name in ("manifest.json", "summary.json"):
        (run / name).write_text('{"format_version": 2}')
    for reader in ("explain", "verify"):
        ran = command(reader, run)
        assert ran.status == 2
        assert re.search(r"format version 2.*upgrade fairpipe", ran.err)
    with pytest.raises(fairpipe.PublishError, match="upgrade fairpipe"):
        fairpipe.publish(audit(), tmp_path)


def test_a_damaged_run_and_strange_folders_do_not_stop_the_next_run(tmp_path, caplog):
    broken = fairpipe.publish(audit(), tmp_path)
    for name in ("manifest.json", "summary.json"):
        (broken / name).write_text("{")
    (tmp_path / "loans/notes").mkdir()
    assert fairpipe.publish(audit(), tmp_path).name == latest(tmp_path)
    assert "is passed over" in caplog.text
    caplog.clear()
    assert broken.exists()
    assert (tmp_path / "loans/notes").exists()


def test_only_changed_inputs_are_hashed_again_and_never_other_bytes(tmp_path):
    (folder := tmp_path / "days").mkdir()
    for day in range(3):
        people({"a": 9, "b": 9}, seed=day).write_parquet(folder / f"{day}.parquet")
    hashed = []

    def hashes(result):
        with file_events(lambda _, path: path.parent == folder and hashed.append(path.name)):
            run = fairpipe.publish(result, tmp_path / "out")
        return [each["sha256"] for each in manifest_of(run)["inputs"]]

    config = settings(source=str(folder))
    hashes(fairpipe.check(config))
    hashed.clear()
    ROWS.write_parquet(folder / "1.parquet")
    true = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(folder.iterdir())]
    assert hashes(fairpipe.check(config)) == true
    assert {*hashed} == {"1.parquet"}

    ROWS.write_parquet(folder / "3.parquet")
    result = fairpipe.check(config)
    ROWS.head(50).write_parquet(folder / "3.parquet")
    assert hashes(result) == [*true, None]


def unchanged(rows, **options):
    return rows


def test_secrets_given_to_own_code_are_in_no_file(tmp_path):
    options = {
        "api_key": "SECRET1",
        "db": {"url": "postgres://me:SECRET2@db/x?sig=SECRET3"},
        "n": 3,
        "pwd": "SECRET4",
        "dsn": "host=db password=SECRET5",
        "skip": {"SECRET6": True},
    }
    step = {"python": {"function": f"{__name__}:unchanged", "options": options}}
    run = fairpipe.publish(audit(prepare=[step]), tmp_path)
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"SECRET" in p.read_bytes()]
    stored = manifest_of(run)["config"]["prepare"][0]["python"]["options"]
    assert stored.keys() == options.keys()
    assert all(re.fullmatch("digest:[0-9a-f]{16}", value) for value in stored.values())


def test_a_failed_report_index_or_clean_up_does_not_lose_the_run(tmp_path, monkeypatch, caplog):
    oldest, _ = (fairpipe.publish(audit("true", as_of=f"2026-0{n}-01"), tmp_path) for n in (1, 2))

    def hold_on(event, path):
        if (event, path) == ("os.rename", oldest):
            raise PermissionError("it is in use")

    monkeypatch.setattr(jinja2.Environment, "get_template", lambda *_: 1 / 0)
    with file_events(hold_on):
        run = fairpipe.publish(audit(PARITY | {"name": HOSTILE[0]}, retention=1), tmp_path)
    assert run.name == latest(tmp_path)
    assert caplog.text.count("the run is published, but") == 3
    assert "&lt;script&gt;alert(1)" in (run / "report.html").read_text()
    caplog.clear()


def test_an_output_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    result = audit()
    with pytest.raises(fairpipe.PublishError, match=r"could not be published to .*file/loans"):
        fairpipe.publish(result, tmp_path / "file")
    with pytest.raises(fairpipe.ConfigError, match="s3://"):
        fairpipe.publish(result, "ftp://127.0.0.1/audits")
    assert result.run_dir is None


def test_runs_are_as_readable_as_the_umask_allows(tmp_path):
    before = os.umask(0o022)
    try:
        run = fairpipe.publish(audit(), tmp_path)
    finally:
        os.umask(before)
    assert all(p.stat().st_mode & 0o004 for p in [run, *run.rglob("*"), run.parent / "latest.json"])


def test_hostile_names_are_kept_in_arrow_and_are_no_formulas_in_csv(tmp_path):
    rows = people(dict.fromkeys(HOSTILE, 20)).rename({"g": "=g"})
    checks = [PARITY | {"name": name, "by": "=g"} for name in [*HOSTILE, "../../up", "A", "a"]]
    run = fairpipe.publish(audit(*checks, rows=rows, groups=["=g"]), tmp_path)
    assert set(table_of(run, "statistics.arrow")["key"].list.first().drop_nulls()) == set(HOSTILE)
    files = [table["file"] for table in manifest_of(run)["tables"]]
    assert len(set(files)) == len(files) >= len(checks)
    for path in run.rglob("*.csv"):
        for separator in ",;":
            text = io.StringIO(path.read_text("utf-8-sig"), newline="")
            cells = [cell for line in csv.reader(text, delimiter=separator) for cell in line]
            assert not [c for c in cells if c.lstrip().startswith(("=", "@", "+"))], path


def test_csv_keeps_negative_numbers_as_numbers(tmp_path):
    table = pl.DataFrame({"-name": ["-1", "-1+1", " =1", None], "value": [-0.5, 1.0, None, 2.0]})
    run = fairpipe.publish(replace(audit(), tables={"signs": table}), tmp_path)
    lines = list(csv.reader((run / "csv/tables/signs.csv").read_text("utf-8-sig").splitlines()))
    assert lines == [
        ["'-name", "value"],
        ["-1", "-0.5"],
        ["'-1+1", "1.0"],
        ["' =1", ""],
        ["", "2.0"],
    ]
