"""Drift, proxies, the day on which a gap began, and what has changed since the baseline."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss

import fairpipe
from benchmarks import incidents
from tests.support.causes import AS_OF, BASELINE, PHONED, WOMAN, applicants, audit, settings, table
from tests.support.publishing import verified

DAY, ID = pl.col("day"), pl.col("id")
LATELY = date(2026, 1, 11) <= DAY


def moved():
    """Lately a quarter of the women use an app, and a fifth of all incomes are missing."""
    app = pl.when(LATELY & WOMAN & (ID % 4 == 0)).then(pl.lit("app")).otherwise("channel")
    income = pl.when(~LATELY | (ID % 5 > 0)).then("income")
    return applicants(PHONED & LATELY).with_columns(channel=app, income=income)


def drift(result, feature, *key):
    rows = result.tables["drift"].filter(feature=feature).to_dicts()
    return next(row for row in rows if row["key"] == [*key])


@pytest.mark.parametrize("key", [(), ("F",), ("M",)])
def test_drift_is_the_weighted_total_variation(key):
    rows = moved()
    result = audit(rows, "channel", columns={"prediction": "p", "weight": "w"}, **BASELINE)
    rows = rows.filter(pl.col("sex").is_in(key or ["F", "M"]))
    signed = pl.col("w") / pl.sum("w").over(LATELY) * (2 * LATELY - 1)
    apart = rows.with_columns(w=signed).group_by("channel").agg(pl.sum("w"))["w"]
    found = drift(result, "channel", *key)
    assert found["distance"] == pytest.approx(apart.abs().sum() / 2)
    assert found["new_values"] == ([] if key == ("M",) else ["app"])


def test_nulls_that_have_jumped_are_flagged():
    result = audit(moved(), "income", "region", **BASELINE)
    income, region = drift(result, "income"), drift(result, "region")
    assert (income["missing"], income["baseline_missing"]) == (pytest.approx(0.2), 0)
    assert (income["missing_jumped"], region["missing_jumped"]) == (True, False)


def test_a_period_a_file_and_a_pinned_run_are_the_same_baseline(tmp_path):
    rows, features = moved(), ("channel", "region")
    rows.filter(~LATELY).drop("day").write_parquet(tmp_path / "then.parquet")
    keys = {"time": "day", "window": "10d", "output": str(tmp_path / "out")}
    first = fairpipe.check(settings(*features, "income", **keys), rows, as_of="2026-01-11")
    baselines = [
        BASELINE["baseline"],
        {"source": str(tmp_path / "then.parquet")},
        {"run": fairpipe.publish(first).name},
    ]
    period, *others = (audit(rows, *features, "income", baseline=b, **keys) for b in baselines)
    for result in others:
        assert drift(result, "channel", "F") == drift(period, "channel", "F")
        assert drift(result, "income")["missing_jumped"]
        assert table(result, "change").row(0) == table(period, "change").row(0)


def test_a_pinned_run_without_the_features_says_so(tmp_path):
    keys = {"time": "day", "window": "10d", "output": str(tmp_path)}
    run = fairpipe.publish(fairpipe.check(settings(**keys), moved(), as_of="2026-01-11"))
    result = audit(moved(), "channel", baseline={"run": run.name}, **keys)
    assert "drift" not in result.tables
    assert any("the baseline has no counts of channel" in text for text in result.warnings)
    assert [verdict.check for verdict in result.verdicts if verdict.why] == ["alike"]


def test_the_day_on_which_a_gap_began_needs_no_baseline():
    result = audit(applicants(WOMAN & (date(2026, 1, 14) <= DAY), 0.3), "region", time="day")
    assert table(result, "days").filter("is_since_onset")["day"].min() == date(2026, 1, 14)
    assert "widened on 2026-01-14" in result.verdicts[0].why


def test_a_gap_that_was_always_there_has_no_such_day():
    result = audit(applicants(WOMAN, 0.3), "region", **BASELINE)
    assert not table(result, "days")["is_since_onset"].any()
    assert "has not clearly grown since the baseline" in result.verdicts[0].why


@pytest.mark.parametrize("name", incidents.INCIDENTS)
def test_an_incidents_cause_comes_first_and_the_parts_sum_to_the_gap(name):
    verdict = incidents.explanation(incidents.feed(name, 0)[0])
    assert incidents.is_named_first(verdict, incidents.INCIDENTS[name]), verdict.why
    assert verdict.tables["change"]["contribution"].sum() == pytest.approx(verdict.value)


def test_a_version_that_has_replaced_the_other_is_not_a_change_of_people():
    rows = applicants(WOMAN & LATELY, 0.2).with_columns(version=LATELY + 1)
    result = audit(rows, "version", "region", **BASELINE)
    assert table(result, "change")["cause"][1] == "model"
    assert "the model changed" in result.verdicts[0].why
    assert drift(result, "version")["new_values"] == ["2"]


def test_a_proxys_strength_is_its_brier_skill_on_each_case_left_out():
    rows = applicants(size=200).with_columns(
        channel=pl.when(WOMAN & (ID % 2 == 0)).then(pl.lit("phone")).otherwise("channel")
    )
    is_woman, channel = rows.select(WOMAN).to_numpy()[:, 0], rows["channel"].to_numpy()
    others = (channel == channel[:, None]) & ~np.eye(200, dtype=bool)
    guesses = ((others * is_woman).sum(1) + is_woman.mean()) / (others.sum(1) + 1)
    skill = 1 - brier_score_loss(is_woman, guesses) / is_woman.var()
    assert audit(rows, "channel").tables["proxies"]["strength"].item() == pytest.approx(skill)


def test_a_customers_own_rows_do_not_make_a_proxy():
    rows = pl.concat([applicants(size=50)] * 100).with_columns(name=pl.format("n{}", "id"))
    tables = [
        audit(rows, "name", columns={"prediction": "p", "cluster": c}).tables for c in (False, "id")
    ]
    assert [round(each["proxies"]["strength"].item(), 1) for each in tables] == [1, 0]


def test_an_id_and_a_weight_are_no_proxies_and_a_small_groups_marker_is():
    rows = applicants(size=2000).with_columns(
        case=pl.format("case {}", "id"), sex=pl.when(ID < 40).then(pl.lit("X")).otherwise("sex")
    )
    result = fairpipe.check(
        settings("case", "luck", "mark"), rows.with_columns(mark=ID < 40), as_of=AS_OF
    )
    first, *others = result.tables["proxies"].to_dicts()
    assert (first["feature"], first["key"], first["strength"] > 0.95) == ("mark", ["X"], True)
    assert [row["strength"] < 0.01 for row in others] == [True, True]


def test_a_feature_that_arrives_late_is_not_taken_for_missing(tmp_path):
    rows = applicants(WOMAN & LATELY)
    rows.select("id", "region").write_parquet(tmp_path / "late.parquet")
    late = {"source": str(tmp_path / "late.parquet"), "key": "id", "columns": ["region"]}
    keys = BASELINE | {"join": [late | {"maturity": "6d"}], "output": str(tmp_path)}
    result = audit(rows.drop("region"), "region", "channel", **keys)
    region = drift(result, "region")
    assert (region["missing"], region["missing_jumped"], region["rows"]) == (0, False, 4000)
    assert region["distance"] < 0.05
    assert result.tables["proxies"]["feature"].sort().to_list() == ["channel", "region"]
    assert table(result, "change")["feature"].drop_nulls().to_list() == ["channel"]
    assert verified(fairpipe.publish(result))["differences"] == []
