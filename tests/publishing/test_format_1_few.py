"""Runs that the release stored verify, though they show figures that are now withheld."""

import json
import tarfile
from pathlib import Path

import polars as pl
import pytest

from fairpipe.store.run import digest
from tests.publishing.format_1.make_few import ARCHIVE, AUDITS, UNSTATED
from tests.support.commands import command


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def run_of(name):
    (run,) = Path("audits", name).glob("2*")
    return run


def verified(name):
    return command("verify", run_of(name), "--json").json()


@pytest.mark.parametrize("name", AUDITS)
def test_the_run_verifies(name):
    found = verified(name)
    assert found["differences"] == []
    assert "the statistics" in found["confirmed"]


@pytest.mark.parametrize("name", UNSTATED)
def test_checks_on_a_few_people_are_recomputed(name):
    checks = {f"check {check['name']!r}" for check in AUDITS[name]["checks"]}
    assert checks <= set(verified(name)["confirmed"])


@pytest.mark.parametrize(
    ("name", "key", "statistic"),
    [("group", "island", "positive_rate"), ("stated-regression", "c", "mean_error")],
)
def test_a_changed_figure_of_a_few_people_is_noticed(name, key, statistic):
    run = run_of(name)
    table = pl.read_ipc((run / "statistics.arrow").read_bytes())
    is_it = (pl.col("key") == [key]) & (pl.col("statistic") == statistic)
    assert table.filter(is_it)["denominator"].to_list() == [2]
    table.with_columns(pl.col("value") + is_it / 4).write_ipc(run / "statistics.arrow")
    manifest = json.loads((run / "manifest.json").read_bytes())
    manifest["files"]["statistics.arrow"] = digest((run / "statistics.arrow").read_bytes())
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert any(each.startswith("the statistics") for each in verified(name)["differences"])
