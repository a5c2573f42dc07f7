"""A run that the first version wrote stays readable."""

import json
import shutil
import tarfile
from pathlib import Path

import polars as pl

import fairpipe
from tests.publishing.format_1 import make_soft, make_tie
from tests.publishing.format_1.make import CONFIG
from tests.support.commands import command
from tests.support.publishing import people

RUN = Path(__file__).with_name("format_1") / "run"
DOCS = Path(__file__).parents[2] / "docs"


def manifest(run):
    return json.loads((run / "manifest.json").read_bytes())


def test_a_later_version_verifies_it(monkeypatch):
    monkeypatch.setattr(fairpipe, "__version__", "later")
    found = command("verify", RUN, "--json").json()
    assert found["differences"] == []
    checks = {f"check {name!r}" for name in ("parity", "by-age", "no-worse")}
    assert {*checks, "the statistics"} < set(found["confirmed"])


def verified(maker, folder):
    with tarfile.open(maker.ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    (run,) = folder.glob("audits/*/2*")
    found = command("verify", run, "--json").json()
    assert found["differences"] == []
    return found


def test_a_run_of_soft_scores_and_unknown_groups_verifies(tmp_path):
    assert "check 'parity'" in verified(make_soft, tmp_path)["confirmed"]


def test_a_run_that_failed_by_rounding_verifies(tmp_path):
    assert "took rounding for a difference" in str(verified(make_tie, tmp_path)["not_recomputed"])


def test_it_serves_as_the_previous_run(tmp_path):
    run_id = manifest(RUN)["run_id"]
    shutil.copytree(RUN, tmp_path / "loans" / run_id)
    listed = command("history", tmp_path / "loans", "--check", "parity", "--json").json()
    assert [row["run_id"] for row in listed] == [run_id]
    then, now = (people({"a": 300, "b": 200}, seed=day) for day in (2, 3))
    result = fairpipe.check(CONFIG | {"output": str(tmp_path)}, now)
    right = [((rows["s"] >= 0.5) == rows["y"]).sum() for rows in (then, now)]
    assert result.verdicts[2].value == (right[1] - right[0]) / 500


def test_new_runs_keep_its_columns_and_the_docs_name_them_all(tmp_path):
    docs = "".join((DOCS / page).read_text() for page in ("outputs.md", "great-expectations.md"))
    result = fairpipe.check(CONFIG | {"output": str(tmp_path)}, people({"a": 30, "b": 20}))
    new = fairpipe.publish(result)
    for name in (
        "statistics",
        "verdicts",
        "evidence",
        "expectations",
        "tables/parity--significance",
    ):
        schema = pl.read_ipc_schema(new / f"{name}.arrow")
        assert pl.read_ipc_schema(RUN / f"{name}.arrow").items() <= schema.items()
        assert [column for column in schema if f"`{column}`" not in docs] == []
    assert [key for key in manifest(new) if f"`{key}`" not in docs] == []
