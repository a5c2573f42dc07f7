"""Nightly runs that the release stored verify, are listed, and are continued by the next night."""

import json
import shutil
import tarfile
from pathlib import Path

import polars as pl
import pytest

import fairpipe
from tests.publishing.format_1.make_nights import (
    ARCHIVE,
    AUDITS,
    BIASED_DAYS,
    DAYS,
    NEXT_NIGHT,
    STORED_NIGHTS,
)
from tests.support.commands import command
from tests.support.naive_nights import Night
from tests.support.naive_results import wrong_statistics, wrong_verdicts
from tests.support.prefect_server import prefect_server  # noqa: F401

# What the release itself could not recompute: `auc` needs the rows.
NOT_RECOMPUTED = {"joint": {"c3"}}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def runs(name):
    return sorted(Path("audits", name).glob("2*"))


def naive_night(name, as_of, previous=None):
    config = json.loads(Path(f"{name}.json").read_text())
    tables = {"repaid.parquet": pl.read_parquet("repaid.parquet").to_dicts()}
    return Night(config, pl.read_parquet("decisions").to_dicts(), tables, as_of, previous)


def let_a_day_pass(name):
    """The source drops its first four days, so that only the stored runs know of them."""
    last_night = naive_night(name, STORED_NIGHTS[-1])
    for day in DAYS[:4]:
        Path(f"decisions/{day}.parquet").unlink()
    return naive_night(name, NEXT_NIGHT, last_night)


def next_night(name):
    return fairpipe.check(f"{name}.json", as_of=NEXT_NIGHT)


def monitor_of(result):
    return next(verdict for verdict in result.verdicts if verdict.check == "watch")


@pytest.mark.parametrize("name", AUDITS)
def test_the_runs_verify(name):
    checks = {check["name"] for check in AUDITS[name]["checks"]} - NOT_RECOMPUTED.get(name, set())
    first, second = (command("verify", run, "--json").json() for run in runs(name))
    assert first["differences"] == second["differences"] == []
    # Of a check whose intervals were drawn by older methods, only the values are recomputed.
    confirmed = {part.removeprefix("the values of ") for part in second["confirmed"]}
    assert {"the statistics", *(f"check {check!r}" for check in checks)} <= confirmed


@pytest.mark.parametrize("name", AUDITS)
def test_the_next_night_continues_them_and_history_lists_all_three(name):
    expected, old = let_a_day_pass(name), runs(name)
    result = next_night(name)
    assert [*wrong_verdicts(result, expected), *wrong_statistics(result, expected)] == []
    compared = [verdict for verdict in result.verdicts if "previous" in verdict.formula]
    assert {verdict.status for verdict in compared} == {"pass"}
    assert result.tables["previous"]["run"].to_list() == [old[-1].name]

    new = fairpipe.publish(result)
    assert command("verify", new, "--json").json()["differences"] == []
    listed = command("history", f"{name}.json", "--check", "c0", "--json").json()
    assert [(row["run_id"], row["value"]) for row in listed] == [
        (run.name, pl.read_ipc(run / "verdicts.arrow").filter(check="c0")["value"].item())
        for run in [*old, new]
    ]


@pytest.mark.parametrize("name", ["monitor", "maturity"])
def test_a_monitor_takes_the_days_that_the_source_has_dropped_from_their_ledger(name):
    shutil.move("audits", "aside")
    from_all_days = monitor_of(next_night(name))
    let_a_day_pass(name)
    from_last_days = monitor_of(next_night(name))
    shutil.move("aside", "audits")
    continued = monitor_of(next_night(name))

    ledger = continued.tables["monitor"]
    assert {*BIASED_DAYS} < {*ledger["day"]}
    assert ledger.drop("evidence").equals(from_all_days.tables["monitor"].drop("evidence"))
    assert [*ledger["evidence"]] == pytest.approx([*from_all_days.tables["monitor"]["evidence"]])
    assert (continued.status, from_last_days.status) == ("fail", "pass")


def test_history_follows_a_statistic_but_not_in_a_withheld_group():
    arguments = "--statistic", "positive_rate", "--by", "region", "--json"
    listed = command("history", "withholding.json", *arguments).json()
    assert [row["key"] for row in listed] == [["north"], ["south"]] * 2


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize("name", ["previous", "maturity"])
def test_their_cache_never_gives_stale_counts(name):
    assert any(Path("audits/.cache", name).iterdir())
    last_night = naive_night(name, STORED_NIGHTS[-1])
    corrected = Path(f"decisions/{DAYS[4]}.parquet")
    pl.read_parquet(corrected).with_columns(p=1 - pl.col("p")).write_parquet(corrected)
    result = fairpipe.audit_flow(f"{name}.json", as_of=NEXT_NIGHT.isoformat())
    expected = naive_night(name, NEXT_NIGHT, last_night)
    assert [*wrong_verdicts(result, expected), *wrong_statistics(result, expected)] == []
    assert result.passed
