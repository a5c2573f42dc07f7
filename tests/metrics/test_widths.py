"""Bounds are nearly as narrow as those of the usual method, where that one holds."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fairpipe
from benchmarks.sampled_audits import DECISIONS, REGRESSION, SOFT, population
from tests.support import nights
from tests.support.audits import audit, settings, span, statuses


@pytest.fixture(scope="module")
def people():
    return population(np.random.default_rng(2), 1.0, 0.4)[:30_000]


def width(rows, term, keys):
    return np.ptp(span(audit(rows, f"{term} <= 1", confidence=0.95, **keys)))


def test_a_soft_rate_is_as_sure_as_students_mean(people):
    wanted = np.ptp(stats.ttest_1samp(people["score"], 0).confidence_interval())
    assert wanted < width(people, "positive_rate", SOFT) < 1.05 * wanted


def test_scores_that_are_all_alike_leave_room_for_a_rare_other():
    rows = {"score": [0.02] * 100, "outcome": [0, 1] * 50}
    assert span(audit(rows, "positive_rate <= 1", confidence=0.95, **SOFT))[1] > 0.02 + 0.98 * 0.03


def test_auc_has_delongs_variance(people):
    rows = people[:3000]
    low, high = (rows.filter(outcome=each)["score"].to_numpy() for each in (False, True))
    wins = high[:, None] > low
    error = np.sqrt(wins.mean(1).var() / len(high) + wins.mean(0).var() / len(low))
    assert 1 < width(rows, "auc", DECISIONS) / (3.92 * error) < 1.1


def test_a_gap_within_strata_is_as_sure_as_a_bootstrap_finds_it(people):
    rows = people.filter(pl.col("group") > 0).with_columns(stratum=pl.col("amount") // 0.2)
    cells = rows.group_by("stratum", "group", said=pl.col("score") >= 0.5).len().sort(pl.all())
    drawn = (
        np.random.default_rng(0).poisson(cells["len"], (4000, cells.height)).reshape(-1, 5, 2, 2)
    )
    rates, mix = drawn[..., 1] / drawn.sum(-1), drawn.sum((-2, -1))
    error = ((rates[..., 0] - rates[..., 1]) * mix / mix.sum(-1, keepdims=True)).sum(-1).std()
    found = width(rows, "gap(positive_rate by group below 1 control stratum)", DECISIONS)
    assert 0.97 < found / (3.92 * error) < 1.1


@pytest.mark.parametrize("prefix", ["", "given stratum > 0: "])
@pytest.mark.parametrize(("term", "keys"), [("positive_rate", DECISIONS), ("positive_rate", SOFT)])
def test_a_filter_is_paired_with_the_rows_that_it_leaves(people, prefix, term, keys):
    keys = keys | {"transforms": {"most": [{"filter": "weight < 10"}]}}
    rows = people.filter(pl.col("stratum") > 0) if prefix else people
    x = (rows["score"] if keys["threshold"] == "soft" else rows["score"] >= 0.5).cast(float)
    x, stays = x.to_numpy(), (rows["weight"] < 10).to_numpy()
    pulls = (x - x.mean()) / len(x) - stays * (x - x[stays].mean()) / stays.sum()
    found = width(people, f"{prefix}change({term} from most)", keys)
    assert 1 < found / (3.92 * np.linalg.norm(pulls)) < 1.25


def test_two_windows_are_compared_as_two_samples(tmp_path):
    rows = nights.days(range(20), rows=500)
    rows.write_parquet(tmp_path / "rows.parquet")
    config = nights.config(
        "change(positive_rate from previous) <= 1",
        time="at",
        window="10d",
        confidence=0.95,
        output=str(tmp_path),
        source=str(tmp_path / "rows.parquet"),
    )
    nights.run(config, nights.night(9))
    found = np.ptp(span(nights.run(config, nights.night(19))))
    assert 1 < found / (3.92 * np.sqrt(2 * 0.25 / 5000)) < 1.1


def test_chance_does_not_fail_the_calibration_of_a_small_group(people):
    keys = {"columns": {"label": "calibrated", "score": "score"}, "threshold": 0.5}
    formula = "calibration_error <= 0.02"
    assert statuses(audit(people[:100], formula, **keys)) == ["fail"]
    assert statuses(audit(people[:100], formula, confidence=0.95, **keys)) == ["inconclusive"]
    assert statuses(audit(people, formula, confidence=0.95, **keys)) == ["pass"]
    squared = people[:2000].with_columns(pl.col("score") ** 2)
    assert statuses(audit(squared, formula, confidence=0.95, **keys)) == ["fail"]


def test_a_heavy_tail_widens_its_own_side_alone():
    errors = np.random.default_rng(0).lognormal(0, 2, 2000)
    rows = {"score": errors, "amount": np.zeros(2000)}
    low, high = span(audit(rows, "mean_error <= 99", confidence=0.95, **REGRESSION))
    least, most = stats.ttest_1samp(errors, 0).confidence_interval()
    assert errors.mean() - low < 1.1 * (errors.mean() - least)
    assert high - errors.mean() > 1.5 * (most - errors.mean())


def test_a_mean_is_not_paired_on_a_few_dropped_rows(people):
    keys = REGRESSION | {"transforms": {"most": [{"filter": "amount < 0.945"}]}}
    few, many = people[:1000], people[:10_000]
    assert width(few, "change(mean_error from most)", keys) > width(few, "mean_error", keys)
    assert width(many, "change(mean_error from most)", keys) < width(many, "mean_error", keys) / 4


@pytest.mark.parametrize(
    "check",
    [
        {"formula": "recall >= 0.8", "confidence": 0},
        {"scan": "recall", "over": ["group"], "max_gap": 0.1, "confidence": False},
    ],
)
def test_what_is_no_opting_out_is_refused(people, check):
    checks = [{"name": "c", **check}]
    with pytest.raises(fairpipe.InputError, match="confidence"):
        fairpipe.check(settings(**DECISIONS, checks=checks), people)


def test_a_check_may_opt_out_of_the_audits_confidence(people):
    check = {"formula": "recall >= 0.8"}
    checks = [check | {"name": "sure"}, check | {"name": "exact", "confidence": False}]
    result = fairpipe.check(settings(**DECISIONS, confidence=0.95, checks=checks), people[:30])
    assert [(each.status == "inconclusive", each.confidence) for each in result.verdicts] == [
        (True, 0.95),
        (False, None),
    ]
