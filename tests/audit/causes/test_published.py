"""An explanation wherever it is shown, stored or sent, and what is withheld from it."""

import re
import runpy
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairpipe
from fairpipe.audit import stages
from fairpipe.audit.plan import make_plan
from fairpipe.orchestration.news import News, message
from tests.support.causes import AS_OF, BASELINE, GAP, PHONED, WOMAN, applicants, audit, settings
from tests.support.commands import command, command_on
from tests.support.pages import HOSTILE, Page, report_of
from tests.support.publishing import rewrite, table_of, verified

ROOT = Path(__file__).resolve().parents[3]
ID, LATELY = pl.col("id"), pl.col("day") >= date(2026, 1, 14)
ROWS = applicants(PHONED & LATELY, 0.6)
FEATURES = ("channel", "income")


def files_with(run, text):
    return [
        path.name
        for path in run.rglob("*")
        if path.is_file() and text.encode() in path.read_bytes()
    ]


def test_the_terminal_and_explain_lead_with_it(tmp_path):
    why, config = audit(ROWS, *FEATURES).verdicts[0].why, settings(*FEATURES)
    assert f"alike  {why} gap(" in command_on(tmp_path, "check", config, ROWS).out
    assert command_on(tmp_path, "explain", config, ROWS).out.splitlines()[1] == why
    run = fairpipe.publish(audit(ROWS, *FEATURES), tmp_path / "out")
    assert command("explain", run).out.splitlines()[1] == why


def test_a_message_leads_with_it():
    result = audit(ROWS, *FEATURES)
    why, sent = result.verdicts[0].why, message("loans", News(result, result.as_of), "failed")
    assert sent.text.splitlines()[1].startswith(f"alike (fail): {why}")
    assert sent.details["violations"][0]["why"] == why


def test_the_report_says_and_draws_it():
    result = audit(ROWS, *FEATURES, **BASELINE)
    page = Page(report_of(result))
    charts = {attributes.get("aria-label") for tag, attributes in page.tags if tag == "svg"}
    assert charts >= {
        "What makes up the gap between F and M",
        "From the baseline to now",
        "The two groups, day by day",
        "Drift from the baseline",
        "Features that stand in for the group",
    }
    assert result.verdicts[0].why in page.text
    assert "explains the gap and does not justify it" in page.text


def test_hostile_names_stay_text_in_the_report():
    channel = pl.when(PHONED & LATELY).then(pl.lit(HOSTILE[0])).otherwise("channel")
    rows = ROWS.with_columns(channel.alias(HOSTILE[2]))
    page = Page(report_of(audit(rows, HOSTILE[2], **BASELINE)))
    assert HOSTILE[0] in page.text
    assert not {"script", "i"} & {tag for tag, _ in page.tags}


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"withhold_under": 11, "min_group_size": 11},
        {"columns": {"prediction": "p", "cluster": "id"}},
    ],
)
def test_no_file_holds_a_rare_value_a_rare_group_or_a_cube_of_features(tmp_path, keys):
    rows = ROWS.with_columns(
        channel=pl.when(ID >= 7997).then(pl.lit("RAREVALUE")).otherwise("channel"),
        sex=pl.when(ID % 2000 == 1).then(pl.lit("RAREGROUP")).otherwise("sex"),
        p=pl.col("p") & (ID % 2000 != 1),
    )
    result = audit(rows, *FEATURES, **BASELINE, **keys)
    if "withhold_under" not in keys:
        assert "between RAREGROUP and M" in result.verdicts[0].why
        assert ["RAREVALUE"] in result.tables["drift"]["new_values"].to_list()
    run = fairpipe.publish(result, tmp_path)
    assert [files_with(run, text) for text in ("RAREVALUE", "RAREGROUP", "feature:[")] == [[]] * 3
    assert "between F and M" in table_of(run, "verdicts.arrow")["why"][0]
    assert table_of(run, "tables/alike--drivers.arrow").height == 3
    assert verified(run)["differences"] == []


def test_a_days_few_people_are_withheld(tmp_path):
    rows = ROWS.filter((pl.col("day") != date(2026, 1, 5)) | ~WOMAN | (ID % 400 < 6))
    run = fairpipe.publish(audit(rows, "channel", time="day"), tmp_path)
    days = table_of(run, "tables/alike--days.arrow")
    assert days.filter(pl.col("lower").is_null())["day"].to_list() == [date(2026, 1, 5)]


def test_verify_recomputes_it_with_the_private_file_and_says_so_without(tmp_path):
    run = fairpipe.publish(audit(ROWS, *FEATURES, **BASELINE), tmp_path / "out")
    here = verified(run)
    assert (here["differences"], "tables" in "".join(here["not_recomputed"])) == ([], False)
    elsewhere = verified(shutil.copytree(run, tmp_path / "copy" / "loans" / run.name))
    assert elsewhere["differences"] == []
    assert "alike--drivers" in "".join(elsewhere["not_recomputed"])
    name = "tables/alike--drivers.arrow"
    rewrite(run, name, table_of(run, name).with_columns(pl.col("contribution") / 2))
    assert "alike--drivers" in "".join(verified(run)["differences"])


def test_features_from_a_join_explain_a_check_that_waits_for_labels(tmp_path):
    rows = applicants(PHONED, 0.6)
    rows.select("id", "channel").write_parquet(tmp_path / "people.parquet")
    rows.select("id", "y").write_parquet(tmp_path / "labels.parquet")
    join = [
        {"source": str(tmp_path / "people.parquet"), "key": "id"},
        {"source": str(tmp_path / "labels.parquet"), "key": "id", "maturity": "8d"},
    ]
    keys = {"time": "day", "window": "10d", "checks": [GAP | {"parity": "recall"}]}
    verdict = audit(rows.drop("channel", "y"), "channel", join=join, **keys).verdicts[0]
    assert verdict.tables["segments"]["formula"].to_list() == ['channel == "phone"']
    assert verdict.tables["days"]["day"].max() == date(2026, 1, 12)


def test_cached_counts_give_the_same_explanation(tmp_path):
    for (day,), rows in ROWS.group_by("day"):
        rows.write_parquet(tmp_path / f"{day}.parquet")
    keys = {"source": f"{tmp_path}/*.parquet", "output": str(tmp_path / "out"), **BASELINE}
    config = settings(*FEATURES, **keys)
    fresh = fairpipe.check(config, as_of=AS_OF)
    for _ in range(2):
        cached = stages.run(make_plan(config, as_of=AS_OF, incremental=True))
        assert cached.verdicts[0].why == fresh.verdicts[0].why
        assert_frame_equal(cached.tables["drift"], fresh.tables["drift"])


def test_a_database_counts_the_same_explanation(tmp_path):
    duckdb, features = pytest.importorskip("duckdb"), (*FEATURES, "case")
    case = pl.when(ID % 3 == 0).then(pl.lit("usual")).otherwise(ID.cast(pl.String))
    rows = ROWS.with_columns(pl.when(ID % 9 > 0).then("income"), case=case)
    with duckdb.connect(tmp_path / "loans.duckdb") as database:
        database.from_arrow(rows.to_arrow()).create("loans")
    source = {"database": str(tmp_path / "loans.duckdb"), "table": "loans"}
    counted = audit(None, *features, source=source, **BASELINE)
    assert not any("rows are fetched" in text for text in counted.warnings)
    expected = audit(rows, *features, **BASELINE)
    assert counted.verdicts[0].why == expected.verdicts[0].why
    assert_frame_equal(counted.tables["drift"], expected.tables["drift"])


def test_the_walk_from_an_alert_to_a_fix_is_as_the_manual_says(tmp_path):
    text = (ROOT / "docs/after-the-alarm.md").read_text()
    page = " ".join(text.replace("\n> ", " ").split())
    config = ROOT / "configs/incident.yaml"
    blocks = re.findall("^extends:.*?(?=```)", text, re.M | re.S)
    for block, passed in zip(blocks, (2, 0), strict=True):
        (tmp_path / "next.yaml").write_text(block.replace("incident.yaml", str(config)))
        result = fairpipe.check(tmp_path / "next.yaml", as_of="2026-03-22")
        assert [each.status for each in result.verdicts] == ["fail", *["pass"] * passed]
    assert result.passed
    verdict = fairpipe.check(config).verdicts[0]
    assert (verdict.status, verdict.why in page) == ("fail", True)
    assert f"given {verdict.tables['segments']['formula'][0]}:" in page
    assert (
        command("check", config, "--source", ROOT / "configs/data/incident/rescored.parquet").status
        == 0
    )
    runpy.run_path(str(ROOT / "configs/data/incident/generate.py"))["write"](tmp_path)
    for made in tmp_path.glob("*.parquet"):
        assert_frame_equal(
            pl.read_parquet(made), pl.read_parquet(config.parent / "data/incident" / made.name)
        )
